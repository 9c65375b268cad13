"""A dataset's entry of metrics.json, read back as the comparisons that it was written from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from polyroute.results.comparison import Comparison, MeanOver, Outcome
from polyroute.results.methods import USAGE, method_name
from polyroute.results.run import Run
from polyroute.stats import Difference


def _difference(stored: Mapping[str, Any]) -> Difference:
    low, high = (math.nan if stored[bound] is None else stored[bound] for bound in ("low", "high"))
    return Difference(stored["mean"], low, high, p_value=math.nan, differing=stored["differing"])


@dataclass(frozen=True)
class Scorecard:
    """A router's result on one dataset. It needs no pandas, so that `status` answers at once.

    Its figures are all means of one kind: over languages for accuracy, and over questions for agreement.
    """

    entry: Mapping[str, Any]

    @classmethod
    def of(cls, run: Run, dataset: str) -> Self:
        entry = run.metrics[dataset]
        if "accuracy_by_question" not in entry:
            # An earlier release wrote it, whose intervals are not those that the report now gives.
            from polyroute.results.metrics import summarise

            again = summarise(run.tested_on(dataset), run.route_names, reference=run.reference)
            entry = entry | again | {"calibration": entry["calibration"]}
        return cls(entry)

    @property
    def best_route(self) -> str:
        """The route that the router is set against: the most accurate one, or the reference."""
        return self.entry["best_fixed"]

    @property
    def reference(self) -> str | None:
        return self.best_route if "disagreement" in self.entry else None

    @property
    def over(self) -> MeanOver:
        return "questions" if self.reference else "languages"

    def name(self, method: str) -> str:
        """The name in `scores` of a method that is no route."""
        return method_name(method, self.entry["routes"])

    @property
    def scores(self) -> dict[str, float]:
        """The mean score of each route, rule and oracle, and of the router."""
        entry = self.entry
        if self.reference:
            return entry["accuracy_by_question"]
        others = {**entry["baselines"], "learned": entry["learned"]}
        return entry["accuracy"] | {self.name(name): own for name, own in others.items() if own is not None}

    def _against(self, baseline: str, usage: Mapping[str, Any], gain: Mapping[str, Any]) -> Comparison:
        spent = (self.entry[f"{name}_per_question"] for name in USAGE)
        return Comparison(
            own=Outcome("router", self.scores[self.name("router")], *spent),
            baseline=Outcome(baseline, self.scores[baseline], *(usage[name] for name in USAGE)),
            gain=_difference(gain),
            questions=self.entry["n"],
            over=self.over,
            reference=self.reference,
        )

    @property
    def against_best(self) -> Comparison:
        gain = self.entry["gain_by_question" if self.reference else "gain"]
        return self._against(self.best_route, self.entry["routes"][self.best_route], gain)

    @property
    def gain_by_question(self) -> Difference:
        return _difference(self.entry["gain_by_question"])

    @property
    def against_rules(self) -> list[Comparison]:
        """The router against each untrained rule that applies."""
        gains = self.entry["gain_over_by_question" if self.reference else "gain_over"]
        usage = self.entry["baseline_usage"]
        return [self._against(self.name(rule), usage[rule], gain) for rule, gain in gains.items()]

    @property
    def against_best_rule(self) -> Comparison | None:
        return max(self.against_rules, key=lambda comparison: comparison.baseline.score, default=None)

    @property
    def worst_language(self) -> tuple[str, Comparison]:
        """The language in which the router does worst against the best route, with its scores there."""
        language = self.entry["worst_language"]["language"]
        own = self.entry["languages"][language]
        router = Outcome("router", own["accuracy"][self.name("router")])
        best = Outcome(self.best_route, own["accuracy"][self.best_route])
        gain = _difference(own["gain"])
        return language, Comparison(router, best, gain, own["n"], "questions", self.reference)
