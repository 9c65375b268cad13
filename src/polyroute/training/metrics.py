"""What a router's predictions amount to."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

RESAMPLES = 2000
USAGE = ("calls", "tokens", "cost")
UNTRAINED_RULES = ("retry", "majority")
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


def paired_bootstrap(rows: pd.DataFrame, difference: pd.Series, seed: int = 0) -> Interval:
    """The mean over languages of a difference, with a 95% interval from resampling groups of questions.

    Rows without a `group` column are grouped by their id.
    """
    cells = difference.astype(float).groupby([rows["group" if "group" in rows else "id"], rows["language"]])
    sums, counts = (table.unstack(fill_value=0).to_numpy(float) for table in (cells.sum(), cells.count()))
    means: list[float] = []
    for weights in np.array_split(_draws(len(sums), seed), _BLOCKS):
        totals, drawn = np.hsplit(weights @ np.hstack([sums, counts]), 2)
        means += list(np.nanmean(totals / np.where(drawn > 0, drawn, np.nan), axis=1))
    low, high = np.percentile(means, [2.5, 97.5])
    return Interval(float(np.mean(sums.sum(axis=0) / counts.sum(axis=0))), float(low), float(high))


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
    """The route with the highest accuracy on these rows, as a mean over languages."""
    return str(outcomes(rows, routes)[list(routes)].groupby(rows["language"]).mean().mean().idxmax())


def baseline_outcomes(rows: pd.DataFrame, routes: Sequence[str], best: str) -> pd.DataFrame:
    """Each question's score under `retry` and `majority`, and the expected one under `chance_oracle`.

    That is the oracle of the `best` route and a random guesser in place of each other route. A column is NaN
    if no question has options, or if the run is older than the baseline.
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


def summarise(rows: pd.DataFrame, routes: Sequence[str], comparative: bool = False) -> dict[str, Any]:
    """A dataset's entry of metrics.json. `comparative` confidence is judged where just one route is right."""
    scores = outcomes(rows, routes)
    by_language = scores.groupby(rows["language"]).mean()
    accuracy = by_language.mean()
    best = best_route(rows, routes)
    headroom = accuracy["oracle"] - accuracy[best]
    gain = paired_bootstrap(rows, scores["router"] - scores[best])
    judged = rows[(scores[list(routes)] >= 0.5).sum(axis=1) == 1] if comparative else rows
    return {
        "n": len(rows),
        **{f"{name}_per_question": known_mean(rows[name]) for name in USAGE},
        "cost_share": cost_share(rows["cost"], rows[f"{best}.cost"]),
        "accuracy": accuracy.to_dict(),
        **_against_baselines(rows, routes, best),
        "best_fixed": best,
        "gain": gain._asdict(),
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
        "languages": {
            language: {"n": int((rows["language"] == language).sum()), "accuracy": values.to_dict()}
            for language, values in by_language.iterrows()
        },
    }
