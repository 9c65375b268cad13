"""Numbers and runs in words, the same in the terminal, the verdicts and the tables."""

from collections.abc import Mapping, Sequence
from typing import Any

_MOST_LISTED = 4


def tidy(value: float) -> float:
    """A value to six significant digits, as CSV files hold it and as every shown figure is rounded from.

    Sums taken in another order differ in their last bits, and would round 13.15 now up and now down.
    """
    return float(f"{round(value, 12):z.6g}")


def percent(share: float) -> str:
    return f"{tidy(100 * share):.1f}%"


def points(share: float) -> str:
    return f"{tidy(100 * share):+z.1f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def brief(models: str) -> str:
    """Models that are joined by `+`, in a few words if they are many."""
    first, *others = models.split("+")
    return models if len(others) < _MOST_LISTED - 1 else f"{first} and {len(others)} more"


def route_list(names: Sequence[str]) -> str:
    return "+".join(names) if len(names) <= _MOST_LISTED else f"{len(names)} routes"


def interval(gain: Mapping[str, float]) -> str:
    """Resampling gives no width where there is one question, or where all differ alike."""
    if gain["low"] == gain["high"]:
        return f"{points(gain['mean'])} points (the same on every question)"
    return f"{points(gain['mean'])} points (95% interval {points(gain['low'])} to {points(gain['high'])})"


def gain_of(result: dict[str, Any]) -> str:
    gain, recovered = result["gain"], result["headroom_recovered"]
    share = "" if recovered is None else f", {recovered:.0%} of the headroom"
    noise = " That is within noise." if gain["low"] <= 0 <= gain["high"] else ""
    return f"{interval(gain)} against {result['best_fixed']}{share}.{noise}"


def dollars(amount: float) -> str:
    """With cents, and with two digits of an amount under ten cents."""
    return f"${tidy(amount):.2g}" if 0.0001 <= amount < 0.1 else f"${tidy(amount):,.2f}"


def usage(calls: float, tokens: float | None, cost: float | None) -> str:
    known = [f"{tidy(calls):.2f} calls", *([] if tokens is None else [f"{tidy(tokens):,.0f} tokens"])]
    unknown = "tokens and cost unknown" if tokens is None else "cost unknown"
    price = unknown if cost is None else f"{dollars(1000 * cost)} per 1,000 questions"
    return f"{' and '.join(known)} per question ({price})"


def cost_of(result: dict[str, Any]) -> str:
    return usage(*(result[f"{name}_per_question"] for name in ("calls", "tokens", "cost")))


def method_name(about: Mapping[str, Any]) -> str:
    """A run's POLICY/CLASSIFIER, with its limit after an @: calls, cost, points or disagreement."""
    if about.get("max_disagreement") is not None:
        limit = f"@{100 * about['max_disagreement']:g}%differ"
    elif about["budget"]:
        limit = f"@{about['budget']:g}"
    elif about.get("max_cost") is not None:
        limit = f"@{100 * about['max_cost']:g}%"
    elif about.get("tolerance") is not None:
        limit = f"@{about['tolerance']:g}pt"
    else:
        limit = ""
    return f"{about['policy']}{limit}/{about['classifier']}"
