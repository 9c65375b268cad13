"""A dataset's entry of metrics.json, in words."""

from typing import Any


def interval(gain: dict[str, float]) -> str:
    return (
        f"{100 * gain['mean']:+.1f} points (95% interval {100 * gain['low']:+.1f} to "
        f"{100 * gain['high']:+.1f})"
    )


def gain_of(result: dict[str, Any]) -> str:
    gain, recovered = result["gain"], result["headroom_recovered"]
    share = "" if recovered is None else f", {recovered:.0%} of the headroom"
    noise = " That is within noise." if gain["low"] <= 0 <= gain["high"] else ""
    return f"{interval(gain)} against {result['best_fixed']}{share}.{noise}"


def usage(calls: float, tokens: float | None, cost: float | None) -> str:
    known = [f"{calls:.2f} calls", *([] if tokens is None else [f"{tokens:,.0f} tokens"])]
    price = "cost unknown" if cost is None else f"${1000 * cost:,.2f} per 1,000 questions"
    return f"{' and '.join(known)} per question ({'tokens and ' * (tokens is None and cost is None)}{price})"


def cost_of(result: dict[str, Any]) -> str:
    return usage(*(result[f"{name}_per_question"] for name in ("calls", "tokens", "cost")))
