"""`Results`, the long frame of what each method scored and spent on each question, and `compare`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from polyroute.languages import display_order
from polyroute.results.comparison import Comparison, MeanOver, Outcome
from polyroute.results.methods import UNTRAINED_RULES, method_name
from polyroute.routes import best_route
from polyroute.stats import Difference, Estimate, Sample, language_differences, paired_difference

QUESTION = ["dataset", "language", "question"]
MEASURES = ["score", "calls", "tokens", "cost", "seconds"]
COLUMNS = ["dataset", "method", "seed", "use", "language", "question", "group", *MEASURES, "asked", "choice"]
CURVE_LIMITS = ("max_cost", "tolerance")


def known_mean(values: pd.Series | np.ndarray) -> float | None:
    """The mean, or None if any value was not recorded."""
    mean = float(np.asarray(values, float).mean()) if len(values) else math.nan
    return None if math.isnan(mean) else mean


def most_accurate_route(predictions: pd.DataFrame, routes: Sequence[str]) -> str:
    return routes[best_route([predictions[f"{route}.correct"].mean() for route in routes])]


def chance_oracle(predictions: pd.DataFrame, routes: Sequence[str], best: str) -> pd.Series:
    """The expected score of an oracle over the route `best` and a random guesser for each other route.

    It is NaN if no question has options to guess from.
    """
    chance = predictions["chance"].astype(float)
    if chance.isna().all():
        return chance
    all_miss = (1 - predictions[f"{best}.correct"]) * (1 - chance.fillna(0)) ** (len(routes) - 1)
    return 1 - all_miss


def _with_scores(rows: pd.DataFrame) -> pd.DataFrame:
    has_score = rows["score"].notna()
    return rows if has_score.all() else rows[has_score]


def _method_rows(table: pd.DataFrame, method: str, score: pd.Series, prefix: str | None) -> pd.DataFrame:
    """One method's rows of a wide table, where its usage has this prefix. None means that it has none."""
    columns = {name: table[name] for name in ("dataset", "use", "language", "group") if name in table}
    for name in (*MEASURES[1:], "asked", "choice"):
        if prefix is not None and f"{prefix}{name}" in table:
            columns[name] = table[f"{prefix}{name}"]
    return _with_scores(pd.DataFrame({"method": method, "question": table["id"], "score": score, **columns}))


@dataclass(frozen=True, eq=False)
class Results:
    """A `frame` with the `COLUMNS`, and a row for each method, seed and question that was answered.

    A `group` joins a question's copies and translations. A benchmark has one `use`, named as its dataset.
    `asked` has the routes that were paid for, with commas between them, and `choice` the one that answered.
    What was not recorded is NaN.
    With a `reference`, scores are agreement with the method of that name.
    """

    frame: pd.DataFrame
    reference: str | None = None

    @classmethod
    def of(cls, rows: pd.DataFrame, reference: str | None = None) -> Self:
        """Results from rows with at least `method`, `language`, `question` and `score`, as of stored routes.

        A row without a score is left out, and a question without a group is its own.
        """
        frame = _with_scores(rows).reset_index(drop=True)
        defaults = {"dataset": "", "seed": 0, "use": frame.get("dataset", ""), "group": frame["question"]}
        for name, default in defaults.items():
            frame[name] = frame[name].fillna(default) if name in frame else default
        return cls(frame.reindex(columns=COLUMNS).astype(dict.fromkeys(MEASURES, float)), reference)

    @classmethod
    def of_predictions(
        cls,
        predictions: pd.DataFrame,
        routes: Sequence[str],
        reference: str | None = None,
        seed: int = 0,
        curve: pd.DataFrame | None = None,
    ) -> Self:
        """Results from one dataset's rows of a run's predictions.parquet and curve.parquet.

        The methods are each route, `per_language`, `router`, `oracle`, `learned` (the router before any
        fallback), `chance_oracle`, the untrained rules that apply, and points such as `max_cost=0.7`.
        """
        parts = []
        for route in routes:
            rows = _method_rows(predictions, route, predictions[f"{route}.correct"], f"{route}.")
            parts.append(rows.assign(asked=route, choice=route))
        best = reference or most_accurate_route(predictions, routes)
        others = {
            "per_language": (predictions["per_language"], None),
            "router": (predictions["correct"], ""),
            "oracle": (predictions[[f"{route}.correct" for route in routes]].max(axis=1), None),
            "learned": (predictions["learned"], None),
            "chance_oracle": (chance_oracle(predictions, routes, best), None),
            **{rule: (predictions[rule], f"{rule}_") for rule in UNTRAINED_RULES if rule in predictions},
        }
        for name, (score, prefix) in others.items():
            parts.append(_method_rows(predictions, method_name(name, routes), score.astype(float), prefix))
        if curve is not None:
            traced = curve.merge(predictions.filter(["dataset", "language", "id", "group", "use"]))
            for limit in CURVE_LIMITS:
                for value, rows in traced.groupby(limit):
                    parts.append(_method_rows(rows, f"{limit}={value:g}", rows["correct"].astype(float), ""))
        return cls.of(pd.concat(parts, ignore_index=True).assign(seed=seed), reference)

    @classmethod
    def join(cls, parts: Iterable["Results"]) -> Self:
        """Several results as one, such as those of a router's seeds. They must be scored alike."""
        parts = list(parts)
        [reference] = {part.reference for part in parts}
        return cls(pd.concat([part.frame for part in parts], ignore_index=True), reference)

    @cached_property
    def _by_method(self) -> dict[str, pd.DataFrame]:
        return {str(method): rows for method, rows in self.frame.groupby("method", sort=False)}

    @property
    def methods(self) -> list[str]:
        return list(self._by_method)

    @property
    def mean_over(self) -> MeanOver:
        """Accuracy is a mean over languages, as in the paper. Agreement is over questions, as promised."""
        return "questions" if self.reference else "languages"

    def rows(self, method: str) -> pd.DataFrame:
        return self._by_method[method]

    def where(self, **wanted: Any) -> Self:
        """The rows whose columns have these values: `where(language=["de", "sw"], use="triage")`."""
        is_kept = np.ones(len(self.frame), bool)
        for column, values in wanted.items():
            is_kept &= self.frame[column].isin([values] if np.isscalar(values) else list(values)).to_numpy()
        return type(self)(self.frame[is_kept], self.reference)

    def renamed(self, names: Mapping[str, str]) -> Self:
        frame = self.frame.assign(method=self.frame["method"].replace(dict(names)))
        return type(self)(frame, self.reference and names.get(self.reference, self.reference))

    def outcome(self, method: str, over: MeanOver | None = None) -> Outcome:
        """A method's mean score and usage, on all its questions."""
        return _outcome(method, self.rows(method), over or self.mean_over)

    def scores_by_language(self) -> pd.DataFrame:
        """The mean scores, with a row per method and a column per language."""
        return self.frame.groupby(["method", "language"], sort=False)["score"].mean().unstack()

    def estimate(self, method: str, over: MeanOver | None = None) -> Estimate:
        """A method's mean score with its own interval. Use `compare` to set it against another method."""
        rows = self.rows(method)
        return Estimate.of(_sample(rows["score"].to_numpy(), rows, over or self.mean_over))


def _outcome(method: str, rows: pd.DataFrame, over: MeanOver) -> Outcome:
    scores = rows["score"].groupby(rows["language"]).mean() if over == "languages" else rows["score"]
    return Outcome(method, float(scores.mean()), *(known_mean(rows[name]) for name in MEASURES[1:]))


def _sample(values: np.ndarray, rows: pd.DataFrame, over: MeanOver) -> Sample:
    group = pd.factorize(rows["group"], sort=True)[0]
    language = pd.factorize(rows["language"], sort=True)[0] if over == "languages" else np.zeros_like(group)
    return Sample(values, group, language)


def _paired(results: Results, method: str, baseline: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both methods' rows on the questions that both answered, in the same order.

    A question weighs as often as `method` was tested on it. The baseline's seeds are averaged.
    """
    own, other = results.rows(method), results.rows(baseline)
    if all(own[name].array.equals(other[name].array) for name in ("seed", *QUESTION)):
        return own, other
    if other["seed"].nunique() > 1:
        other = other.groupby(QUESTION, as_index=False)[MEASURES].mean()
    both = own.merge(other[[*QUESTION, *MEASURES]], on=QUESTION, suffixes=("", "_baseline"))
    return both, both.assign(**{name: both[f"{name}_baseline"] for name in MEASURES})


def compare(results: Results, method: str, baseline: str, over: MeanOver | None = None) -> Comparison:
    """A method against a baseline, on the questions that both answered: scores, costs and the gain."""
    over = over or results.mean_over
    own, other = _paired(results, method, baseline)
    sample = _sample(own["score"].to_numpy() - other["score"].to_numpy(), own, over)
    gain = paired_difference(sample, is_shortfall=baseline == results.reference)
    return _comparison(results, (method, own), (baseline, other), gain, over)


def compare_by_language(results: Results, method: str, baseline: str) -> dict[str, Comparison]:
    """`compare` in each language, in the order in which languages are shown."""
    own, other = _paired(results, method, baseline)
    sample = _sample(own["score"].to_numpy() - other["score"].to_numpy(), own, "languages")
    gains = language_differences(sample, is_shortfall=baseline == results.reference)
    comparisons = {}
    for position, (language, gain) in enumerate(zip(sorted(own["language"].unique()), gains, strict=True)):
        rows = sample.language == position
        comparisons[language] = _comparison(
            results, (method, own[rows]), (baseline, other[rows]), gain, "questions"
        )
    return {language: comparisons[language] for language in sorted(comparisons, key=display_order)}


def _comparison(
    results: Results,
    own: tuple[str, pd.DataFrame],
    baseline: tuple[str, pd.DataFrame],
    gain: Difference,
    over: MeanOver,
) -> Comparison:
    rows = own[1]
    questions = len(rows) if rows["seed"].nunique() <= 1 else len(rows.drop_duplicates(QUESTION))
    return Comparison(
        _outcome(*own, over), _outcome(*baseline, over), gain, questions, over, results.reference
    )
