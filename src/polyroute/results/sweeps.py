"""The screenful that ends a multirun: a row for each setting, with its seeds taken together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from polyroute.results.behaviour import describe_router
from polyroute.results.comparison import Comparison, describe, describe_score
from polyroute.results.frame import Results, compare, compare_by_language
from polyroute.results.labels import CONSTANT
from polyroute.results.methods import UNTRAINED_RULES, method_name
from polyroute.results.run import Run
from polyroute.results.screen import subject
from polyroute.results.summary import NOT_ACCURACY, gain_cell, worst_language_line
from polyroute.results.wording import aligned, counted, percent, points, whole_percent

# With more routes than this, only the best one's score is given.
_MOST_ROUTES_SHOWN = 3


@dataclass(frozen=True)
class Variant:
    """Runs that differ only in seed, on one dataset. `settings` are their swept overrides."""

    settings: Mapping[str, str]
    runs: Sequence[Run]
    dataset: str

    @cached_property
    def results(self) -> Results:
        return Results.join(run.results(self.dataset, with_curve=False) for run in self.runs)

    def _name(self, method: str) -> str:
        return method_name(method, self.runs[0].route_names)

    def _best_of(self, methods: Sequence[str]) -> str:
        return max(methods, key=lambda method: self.results.outcome(method).score)

    @property
    def routes(self) -> list[str]:
        return [route for route in self.runs[0].route_names if route in self.results.methods]

    @property
    def rules(self) -> list[str]:
        return [name for name in map(self._name, UNTRAINED_RULES) if name in self.results.methods]

    @cached_property
    def against_best(self) -> Comparison:
        best = self.results.reference or self._best_of(self.routes)
        return compare(self.results, self._name("router"), best)

    @cached_property
    def against_best_rule(self) -> Comparison | None:
        return compare(self.results, self._name("router"), self._best_of(self.rules)) if self.rules else None

    @cached_property
    def worst_language(self) -> tuple[str, Comparison] | None:
        """None if there is only one language."""
        each = compare_by_language(self.results, self._name("router"), self.against_best.baseline.method)
        return min(each.items(), key=lambda pair: pair[1].gain.mean) if len(each) > 1 else None

    @property
    def validation(self) -> float | None:
        objectives = [run.validation_objective for run in self.runs if run.validation_objective is not None]
        return fmean(objectives) if objectives else None

    def cells(self) -> dict[str, str]:
        """Its row of the table. A cell is empty where there is nothing to say."""
        comparison, over_rule, worst = self.against_best, self.against_best_rule, self.worst_language
        entries = [run.metrics[self.dataset] for run in self.runs]
        shares = [entry["cost_share"] for entry in entries]
        fallback = fmean(entry["fallback_share"] for entry in entries)
        by_seed = [self.results.where(seed=run.seed).outcome(self._name("router")).score for run in self.runs]
        return {
            "router": percent(comparison.own.score),
            "by seed": f"{100 * min(by_seed):.1f} to {100 * max(by_seed):.1f}" if len(by_seed) > 1 else "",
            "over best route": gain_cell(comparison.gain),
            "over best untrained": gain_cell(over_rule.gain) if over_rule else "",
            "calls": f"{comparison.own.calls:.2f}",
            "cost": "" if None in shares else f"{fmean(shares):.0%}",
            "worst language": f"{worst[0]} {points(worst[1].gain.mean)}" if worst else "",
            "fell back": whole_percent(fallback) if fallback else "",
            CONSTANT: "yes" if any(run.is_constant for run in self.runs) else "",
        }

    def rivals(self) -> str:
        """A sentence with the scores of single routes and of untrained rules."""
        routes = (
            self.routes if len(self.routes) <= _MOST_ROUTES_SHOWN else [self.against_best.baseline.method]
        )
        scores = [f"always {route} {percent(self.results.outcome(route).score)}" for route in routes]
        for rule in map(self.results.outcome, self.rules):
            scores.append(f"untrained {rule.method} {percent(rule.score)} at {rule.calls:.2f} calls")
        return f"{subject(self.runs[0], self.dataset)}: {', '.join(scores)}."


def _leader(variants: Sequence[Variant]) -> Variant | None:
    """The variant that did best in validation, if all had the same data and goal. Test scores never pick."""
    own = [each for each in variants if each.dataset == each.runs[0].dataset]
    runs = [each.runs[0] for each in own]
    if len(own) == 1:
        return own[0]
    data = {(run.fingerprint, run.scoring, run.training_questions, str(run.train_languages)) for run in runs}
    goals = {(run.reference, run.policy, run.limits) for run in runs}
    if len(data) > 1 or len(goals) > 1 or any(each.validation is None for each in own):
        return None
    return max(own, key=lambda each: each.validation or 0)


def _finding(leader: Variant) -> Iterator[str]:
    if leader.settings:
        settings = " ".join(f"{key}={value}" for key, value in leader.settings.items())
        yield f"Validation on the training questions picks {settings}."
    yield f"What the router does: {describe_router(leader.runs[0])}"
    yield describe(leader.against_best, "The router")
    if (over_rule := leader.against_best_rule) and not leader.results.reference:
        yield describe_score(over_rule, "The router", f"the best untrained rule, {over_rule.baseline.method}")
    if leader.worst_language:
        yield worst_language_line(*leader.worst_language)


def _table(variants: Sequence[Variant]) -> Iterator[str]:
    has_datasets = len({each.dataset for each in variants}) > 1
    rows = []
    for each in variants:
        rows.append({**each.settings, "tested on": each.dataset if has_datasets else "", **each.cells()})
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    return aligned([columns, *([row[name] for name in columns] for row in rows)])


def sweep_lines(variants: Sequence[Variant]) -> Iterator[str]:
    """What a multirun found. Intervals cover the draw of test questions, and `by seed` that of training."""
    runs = {run.folder: run for each in variants for run in each.runs}.values()
    mean = ", with the seeds of each setting averaged" if any(len(each.runs) > 1 for each in variants) else ""
    yield f"{counted(len(runs), 'run')}{mean}. Differences are in points, with their 95% intervals."
    if leader := _leader(variants):
        yield from _finding(leader)
    yield from ("", *_table(variants), "")
    yield from dict.fromkeys(each.rivals() for each in variants)
    if any(run.reference for run in runs):
        yield NOT_ACCURACY
