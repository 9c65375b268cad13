"""What a router's predictions amount to."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyroute.routes import best_route as best_position

RESAMPLES = 2000
USAGE = ("calls", "tokens", "cost")
UNTRAINED_RULES = ("retry", "majority", "agreement")
# Resamples are weighed in this many blocks, to bound memory.
_BLOCKS = 20
_CALIBRATION_BINS = 10


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


@lru_cache(maxsize=2)
def _draws(size: int, seed: int) -> np.ndarray:
    """How often each of `size` questions is drawn, [resample, question]."""
    random = np.random.default_rng(seed)
    resamples = (random.integers(size, size=size) for _ in range(RESAMPLES))
    return np.array([np.bincount(drawn, minlength=size).astype(np.uint8) for drawn in resamples])


def _resampled(rows: pd.DataFrame, values: pd.Series, seed: int) -> tuple[pd.Series, np.ndarray]:
    """Each language's mean, and the same by [resample, language]: NaN where none of its questions is drawn.

    Groups of questions are resampled. Rows without a `group` column are grouped by their id.
    """
    if not values.index.equals(rows.index):
        values = values.reindex(rows.index)
    group, groups = pd.factorize(rows["group" if "group" in rows else "id"], sort=True)
    language, languages = pd.factorize(rows["language"], sort=True)
    numbers, shape = values.to_numpy(float), (len(groups), len(languages))
    sums, counts = (
        np.bincount(group * shape[1] + language, each, shape[0] * shape[1]).reshape(shape)
        for each in (np.nan_to_num(numbers), ~np.isnan(numbers))
    )
    both = np.hstack([sums, counts]).astype(np.float32)
    blocks = [
        weights.astype(np.float32) @ both for weights in np.array_split(_draws(len(groups), seed), _BLOCKS)
    ]
    totals, drawn = np.hsplit(np.vstack(blocks).astype(float), 2)
    means = pd.Series(sums.sum(axis=0) / counts.sum(axis=0), languages)
    return means, totals / np.where(drawn > 0, drawn, np.nan)


def _interval(mean: float, resamples: np.ndarray) -> Interval:
    low, high = np.nanpercentile(resamples, [2.5, 97.5])
    return Interval(float(mean), float(low), float(high))


def paired_bootstrap(rows: pd.DataFrame, difference: pd.Series, seed: int = 0) -> Interval:
    """The mean over languages of a difference, with a 95% interval from resampling groups of questions."""
    means, resamples = _resampled(rows, difference, seed)
    return _interval(np.mean(means.to_numpy()), np.nanmean(resamples, axis=1))


def language_intervals(rows: pd.DataFrame, difference: pd.Series, seed: int = 0) -> dict[str, Interval]:
    """The same for each language."""
    means, resamples = _resampled(rows, difference, seed)
    return {
        str(code): _interval(mean, own) for (code, mean), own in zip(means.items(), resamples.T, strict=True)
    }


def question_interval(rows: pd.DataFrame, values: pd.Series) -> Interval:
    """The same for the mean over questions, in which a language weighs by its size."""
    return paired_bootstrap(rows.filter(["id", "group"]).assign(language=""), values)


def calibration(confidence: pd.Series, correct: pd.Series) -> dict[str, float | None]:
    """Expected calibration error over ten equal bins, and the Brier score."""
    error = confidence - correct.astype(float)
    if error.empty:
        return {"ece": None, "brier": None}
    bins = (confidence * _CALIBRATION_BINS).astype(int).clip(upper=_CALIBRATION_BINS - 1)
    return {
        "ece": float(error.groupby(bins).sum().abs().sum() / len(error)),
        "brier": float((error**2).mean()),
    }


def outcomes(rows: pd.DataFrame, routes: Sequence[str]) -> pd.DataFrame:
    """Each question's score under each route, the per-language choice, the router and the oracle."""
    fixed = pd.DataFrame({route: rows[f"{route}.correct"] for route in routes})
    return fixed.assign(
        per_language=rows["per_language"], router=rows["correct"].astype(float), oracle=fixed.max(axis=1)
    )


def best_route(rows: pd.DataFrame, routes: Sequence[str]) -> str:
    """The route with the highest accuracy on these rows."""
    return routes[best_position([rows[f"{route}.correct"].mean() for route in routes])]


def mixed_accuracy(costs: Sequence[float], accuracies: Sequence[float], budget: float) -> float:
    """The most that a random mix of two fixed routes gives within a cost, or else what the cheapest gives."""
    points = list(zip(costs, accuracies, strict=True))
    budget = max(budget, min(costs))
    within = [(cost, accuracy) for cost, accuracy in points if cost <= budget]
    mixes = (
        low + (high - low) * (budget - cheap) / (dear - cheap)
        for cheap, low in within
        for dear, high in points
        if dear > budget
    )
    return float(max([*mixes, *(accuracy for _, accuracy in within)]))


def baseline_outcomes(rows: pd.DataFrame, routes: Sequence[str], best: str) -> pd.DataFrame:
    """Each question's score under each untrained rule, and the expected one under `chance_oracle`.

    That is the oracle of the `best` route and a random guesser in place of each other route. A column is NaN
    if the rule does not apply, as when no question has options, or if the run is older than the baseline.
    """
    recorded = rows.reindex(columns=[*UNTRAINED_RULES, "chance"]).astype(float)
    chance = recorded.pop("chance")
    all_miss = (1 - rows[f"{best}.correct"]) * (1 - chance.fillna(0)) ** (len(routes) - 1)
    return recorded.assign(chance_oracle=1 - all_miss if chance.notna().any() else np.nan)


def _against_baselines(rows: pd.DataFrame, routes: Sequence[str], best: str) -> dict[str, Any]:
    scores = baseline_outcomes(rows, routes, best)
    by_language = scores.groupby(rows["language"]).mean()
    rules = [name for name in UNTRAINED_RULES if name in rows]
    return {
        "baselines": {name: known_mean(by_language[name]) for name in scores},
        "baseline_usage": {
            name: {usage: known_mean(rows[f"{name}_{usage}"]) for usage in USAGE} for name in rules
        },
        "gain_over": {
            name: paired_bootstrap(rows, rows["correct"].astype(float) - scores[name])._asdict()
            for name in rules
        },
    }


def cost_share(cost: pd.Series, best_cost: pd.Series) -> float | None:
    """A mean cost as a share of the best route's. None if either is unknown, or that route is free."""
    own, best = known_mean(cost), known_mean(best_cost)
    return own / best if own is not None and best else None


def known_mean(values: pd.Series | np.ndarray) -> float | None:
    """The mean, or None if any value was not recorded."""
    mean = float(np.asarray(values, float).mean())
    return None if math.isnan(mean) else mean


def _against_fixed_routes(rows: pd.DataFrame, accuracy: pd.Series, best: str) -> tuple[float | None, Any]:
    """The accuracy of a random mix at the router's cost, and the best route that is cheaper than `best`."""
    costs = pd.Series({route: rows[f"{route}.cost"].mean(skipna=False) for route in accuracy.index})
    if costs.isna().any():
        return None, None
    mix = mixed_accuracy(costs.tolist(), accuracy.tolist(), rows["cost"].mean())
    if (cheaper := accuracy[costs < costs[best]]).empty:
        return mix, None
    route = cheaper.idxmax()
    return mix, {"route": route, "accuracy": accuracy[route], "cost_share": costs[route] / costs[best]}


def _languages(rows: pd.DataFrame, scores: pd.DataFrame, best: str) -> dict[str, dict[str, Any]]:
    """`dear_share` is the share of a language's questions on which the best route is asked."""
    gains = language_intervals(rows, scores["router"] - scores[best])
    asks_best = rows["asked"].map({names: f",{best}," in f",{names}," for names in set(rows["asked"])})
    sizes, dear_shares = rows["language"].value_counts(), asks_best.groupby(rows["language"]).mean()
    return {
        str(code): {
            "n": int(sizes[code]),
            "accuracy": values.to_dict(),
            "gain": gains[str(code)]._asdict(),
            "dear_share": float(dear_shares[code]),
        }
        for code, values in scores.groupby(rows["language"]).mean().iterrows()
    }


def _disagreement(gain: Mapping[str, float], rows: pd.DataFrame) -> dict[str, float]:
    """A gain over the reference, which always agrees with itself, as a rate of disagreement.

    Resampling shows no width where nothing differs, so the interval reaches at least as high as Wilson's.
    """
    rate, unseen = abs(gain["mean"]), 1.96**2 / rows["group"].nunique()
    wilson = (rate + unseen / 2 + math.sqrt(unseen * rate * (1 - rate) + unseen**2 / 4)) / (1 + unseen)
    return {"rate": rate, "low": abs(gain["high"]), "high": max(abs(gain["low"]), wilson)}


def summarise(
    rows: pd.DataFrame, routes: Sequence[str], comparative: bool = False, reference: str | None = None
) -> dict[str, Any]:
    """A dataset's entry of metrics.json. `comparative` confidence is judged where just one route is right."""
    scores = outcomes(rows, routes)
    accuracy = scores.groupby(rows["language"]).mean().mean()
    best = reference or best_route(rows, routes)
    headroom, ahead = accuracy["oracle"] - accuracy[best], scores["router"] - scores[best]
    gain, languages = paired_bootstrap(rows, ahead), _languages(rows, scores, best)
    worst = min(languages, key=lambda code: languages[code]["gain"]["mean"])
    judged = rows[(scores[list(routes)] >= 0.5).sum(axis=1) == 1] if comparative else rows
    share = cost_share(rows["cost"], rows[f"{best}.cost"])
    mix, cheaper = _against_fixed_routes(rows, accuracy[list(routes)], best)
    entry = {
        "n": len(rows),
        **{f"{name}_per_question": known_mean(rows[name]) for name in USAGE},
        "cost_share": share,
        "saving": None if share is None else 1 - share,
        "accuracy": accuracy.to_dict(),
        "learned": float(rows.get("learned", scores["router"]).groupby(rows["language"]).mean().mean()),
        **_against_baselines(rows, routes, best),
        "best_fixed": best,
        "best_cheaper": cheaper,
        "gain": gain._asdict(),
        "gain_by_question": question_interval(rows, ahead)._asdict(),
        "worst_language": {"language": worst, "n": languages[worst]["n"], **languages[worst]["gain"]},
        "headroom": headroom,
        "headroom_recovered": gain.mean / headroom if headroom > 1e-12 else None,
        "calibration": calibration(judged["confidence"], judged["correct"]),
        "fallback_share": known_mean(rows["fallback"]),
        "routes": {
            route: {
                "chosen": known_mean(rows["choice"] == route),
                **{name: known_mean(rows[f"{route}.{name}"]) for name in (*USAGE, "unparsed", "truncated")},
            }
            for route in routes
        },
        "languages": languages,
    }
    entry["baselines"]["mix"] = mix
    if reference:
        entry["disagreement"] = _disagreement(entry["gain_by_question"], rows)
        for code, own in languages.items():
            own["disagreement"] = _disagreement(own["gain"], rows[rows["language"] == code])
    return entry
