"""A dataset's entry of metrics.json, worked out from its test predictions. docs/formats.md lists the keys."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from polyroute.results.comparison import Comparison
from polyroute.results.frame import Results, compare, compare_by_language, known_mean, most_accurate_route
from polyroute.results.methods import UNTRAINED_RULES, USAGE, cheaper_choices, method_name

_CALIBRATION_BINS = 10
# A score from here up counts as right.
_RIGHT = 0.5
_TIMED_SHARE = 0.95


def calibration(confidence: pd.Series, correct: pd.Series) -> dict[str, float | None]:
    """The expected calibration error over ten equal bins, and the Brier score."""
    error = confidence - correct.astype(float)
    if error.empty:
        return {"ece": None, "brier": None}
    bins = (confidence * _CALIBRATION_BINS).astype(int).clip(upper=_CALIBRATION_BINS - 1)
    return {
        "ece": float(error.groupby(bins).sum().abs().sum() / len(error)),
        "brier": float((error**2).mean()),
    }


def _gain(comparison: Comparison) -> dict[str, Any]:
    gain = comparison.gain
    low, high = (gain.low, gain.high) if gain.has_interval else (None, None)
    return {"mean": gain.mean, "low": low, "high": high, "differing": gain.differing}


def _disagreement(comparison: Comparison) -> dict[str, Any]:
    """The entry's `disagreement`, if the comparison is with a reference."""
    if comparison.disagreement is None:
        return {}
    return {"disagreement": dict(zip(("rate", "low", "high"), comparison.disagreement, strict=True))}


def routed_uses(entry: dict[str, Any]) -> list[str]:
    """The uses that a dataset's entry in metrics.json shows to be routed. Empty unless it has several."""
    uses = entry.get("uses", {})
    return [name for name, own in uses.items() if own["routed_share"] and len(uses) > 1]


def _seconds(results: Results, method: str) -> dict[str, float] | None:
    """The median and the 95th percentile of a method's time, if nearly all of its calls were timed."""
    seconds = results.rows(method)["seconds"]
    if seconds.notna().mean() < _TIMED_SHARE:
        return None
    return {"median": float(seconds.median()), "p95": float(seconds.quantile(0.95))}


def _routes(predictions: pd.DataFrame, routes: Sequence[str]) -> dict[str, dict[str, float | None]]:
    figures = (*USAGE, "unparsed", "truncated")
    return {
        route: {
            "chosen": known_mean(predictions["choice"] == route),
            **{name: known_mean(predictions[f"{route}.{name}"]) for name in figures},
        }
        for route in routes
    }


def _languages(results: Results, scores: pd.DataFrame, router: str, best: str) -> dict[str, dict[str, Any]]:
    """`dear_share` is the share of a language's questions on which the router asks the best route."""
    rows = results.rows(router)
    asks_best = rows["asked"].map({names: best in names.split(",") for names in rows["asked"].unique()})
    dear_shares = asks_best.groupby(rows["language"]).mean()
    return {
        language: {
            "n": comparison.questions,
            "accuracy": scores[language].to_dict(),
            "gain": _gain(comparison),
            "dear_share": float(dear_shares[language]),
            **_disagreement(comparison),
        }
        for language, comparison in sorted(compare_by_language(results, router, best).items())
    }


def summarise(
    predictions: pd.DataFrame, routes: Sequence[str], comparative: bool = False, reference: str | None = None
) -> dict[str, Any]:
    """A dataset's entry of metrics.json.

    A `comparative` confidence says which of the routes is right, so it is judged only where just one is.
    """
    results = Results.of_predictions(predictions, routes, reference)
    router, best = method_name("router", routes), reference or most_accurate_route(predictions, routes)
    gain, gain_by_question = (compare(results, router, best, over) for over in ("languages", "questions"))
    rules = {rule: method_name(rule, routes) for rule in UNTRAINED_RULES if rule in predictions}
    over_rules = {rule: compare(results, router, name, "languages") for rule, name in rules.items()}

    shown = [*routes, *(method_name(name, routes) for name in ("per_language", "router", "oracle"))]
    scores = results.scores_by_language()
    accuracy = scores.mean(axis=1).to_dict()
    headroom = accuracy[method_name("oracle", routes)] - accuracy[best]
    languages, by_route = _languages(results, scores.loc[shown], router, best), _routes(predictions, routes)
    worst = min(languages, key=lambda language: languages[language]["gain"]["mean"])
    mix, best_cheaper = cheaper_choices(by_route, accuracy, best, gain.own.cost)
    right_routes = (predictions[[f"{route}.correct" for route in routes]] >= _RIGHT).sum(axis=1)
    judged = predictions[right_routes == 1] if comparative else predictions

    entry = {
        "n": gain.questions,
        **{f"{name}_per_question": getattr(gain.own, name) for name in USAGE},
        "cost_share": gain.cost_share,
        "saving": None if gain.cost_share is None else 1 - gain.cost_share,
        "seconds": {"router": _seconds(results, router), "reference": _seconds(results, best)},
        "accuracy": {method: accuracy[method] for method in shown},
        "accuracy_by_question": {method: float(results.rows(method)["score"].mean()) for method in accuracy},
        "learned": accuracy[method_name("learned", routes)],
        "baselines": {
            **{name: accuracy.get(method_name(name, routes)) for name in (*UNTRAINED_RULES, "chance_oracle")},
            "mix": mix,
        },
        "baseline_usage": {
            rule: {name: getattr(comparison.baseline, name) for name in USAGE}
            for rule, comparison in over_rules.items()
        },
        "gain_over": {rule: _gain(comparison) for rule, comparison in over_rules.items()},
        "best_fixed": best,
        "best_cheaper": best_cheaper,
        "gain": _gain(gain),
        "gain_by_question": _gain(gain_by_question),
        "worst_language": {"language": worst, "n": languages[worst]["n"], **languages[worst]["gain"]},
        "headroom": headroom,
        "headroom_recovered": gain.gain.mean / headroom if headroom > 1e-12 else None,
        "calibration": calibration(judged["confidence"], judged["correct"]),
        "fallback_share": known_mean(predictions["fallback"]),
        "routes": by_route,
        "languages": languages,
        **_disagreement(gain_by_question),
    }
    if reference:
        entry["gain_over_by_question"] = {
            rule: _gain(compare(results, router, name, "questions")) for rule, name in rules.items()
        }
    return entry
