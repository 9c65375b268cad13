"""A way to answer questions, with what it scored and spent on each: a fixed route, a rule or a router."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from polyroute.languages import display_order
from polyroute.money import Price
from polyroute.records import Question
from polyroute.report.runs import QUESTION, SeedGroup, TrainedRun
from polyroute.report.scoring import USAGE
from polyroute.report.statistics import MIN_QUESTIONS, Estimate, Lead
from polyroute.report.study import Study
from polyroute.routes import Route, best_route
from polyroute.tasks import get_task
from polyroute.training.metrics import (
    UNTRAINED_RULES,
    baseline_outcomes,
    language_intervals,
    paired_bootstrap,
)

# A `point` is a router that is served at another place on its curve.
KINDS = ("fixed", "per_language", "untrained", "router", "point", "chance_oracle", "oracle")
# Points of a curve whose training accuracy is this close to the highest are about as accurate.
_NEAR_TOP = 0.005


def answers_agree(first: object, second: object, question: Question) -> bool:
    """Whether two cells of the `answer` column both hold an answer, and mean the same."""
    if not (isinstance(first, str) and isinstance(second, str)):
        return False
    return get_task(question.task).agree(first, second, question)


def grouped(values: pd.Series, groups: pd.Series) -> pd.DataFrame:
    """Values by language and id, as `Estimate` and `Lead` take them. An id without a group is its own."""
    rows = values.rename("value").reset_index()
    return rows.assign(group=rows["id"].map(groups).fillna(rows["id"]))


@dataclass(frozen=True, eq=False)
class Method:
    """`rows` holds `correct`, the usage and any routes `asked`, by language and id, once per seed.

    `kind` is one of `KINDS`. `routes` are those that it can ask, and `setting` is the override that makes its
    run's router serve it.
    """

    name: str
    kind: str
    rows: pd.DataFrame
    routes: tuple[Route, ...]
    servable: bool = True
    group: SeedGroup | None = None
    setting: str = ""
    question_groups: pd.Series = field(default_factory=pd.Series)

    @property
    def place(self) -> tuple[str, str]:
        """A fixed route's model and stored strategy."""
        return self.routes[0].place

    @cached_property
    def by_language(self) -> pd.Series:
        return self.rows["correct"].groupby(level="language").mean()

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The number of questions in each language."""
        return {str(code): size for code, size in self.scores.groupby(level="language").size().items()}

    @property
    def accuracy(self) -> float:
        return float(self.by_language.mean())

    @cached_property
    def usage(self) -> dict[str, float]:
        """Calls, tokens and cost per question, each NaN unless it is known for every one."""
        return {name: float(self.rows[name].mean(skipna=False)) for name in USAGE}

    @cached_property
    def scores(self) -> pd.Series:
        """One per question."""
        correct = self.rows["correct"]
        return correct if correct.index.is_unique else correct.groupby(level=QUESTION).mean()

    @property
    def estimate(self) -> Estimate:
        """Its accuracy."""
        return Estimate.of(grouped(self.rows["correct"], self.question_groups))

    def differences(self, other: "Method") -> pd.DataFrame:
        """Its score less the other's, on each question that both answered."""
        values = (self.rows["correct"] - other.scores.reindex(self.rows.index)).dropna()
        return grouped(values, self.question_groups)

    def lead_over(self, other: "Method") -> Lead:
        """The paired difference in accuracy, with `train`'s interval unless few questions differ."""
        rows = self.differences(other)
        if rows["group"].nunique() < MIN_QUESTIONS:
            return Lead.of(rows)
        return Lead.of(rows, paired_bootstrap(rows, rows["value"])[1:])

    def leads_by_language(self, other: "Method") -> dict[str, Lead]:
        rows = self.differences(other)
        bounds, parts = language_intervals(rows, rows["value"]), dict(list(rows.groupby("language")))
        return {code: Lead.of(parts[code], bounds[code][1:]) for code in sorted(bounds, key=display_order)}

    def asks(self, route: Route) -> pd.Series:
        """By question, whether it asked that route. NaN where that was not recorded."""
        if self.kind == "fixed":
            return pd.Series(float(route.place == self.place), self.rows.index)
        name = next((own.name for own in self.routes if own.place == route.place), "")
        return _has_route(self.rows["asked"], name)

    @cached_property
    def questions(self) -> int:
        """The number of different ones: a question's copies and translations count as one."""
        return grouped(self.rows["correct"], self.question_groups)["group"].nunique()

    def in_languages(self, languages: Collection[str]) -> Self:
        return replace(self, rows=self.rows[self.rows.index.isin(languages, level="language")])

    def within(self, questions: pd.Index) -> Self:
        return replace(self, rows=self.rows[self.rows.index.isin(questions)])


def _has_route(asked: pd.Series, name: str) -> pd.Series:
    """1 where a list of route names has this one, and NaN where there is no list."""
    return asked.map({each: name in each.split(",") for each in asked.dropna().unique()}).astype(float)


def best_of(fixed: Sequence[Method]) -> Method:
    """The best of these fixed routes, by the one definition that training uses too."""
    accuracy = [method.rows["correct"].mean() for method in fixed]
    return fixed[best_route(accuracy, [method.servable for method in fixed])]


def stored_method(study: Study, route: Route, dataset: str) -> Method:
    rows = study.route_rows(route, dataset).dropna(subset="correct")
    servable, groups = study.terms_of(route, dataset).servable, study.question_groups(dataset)
    return Method(route.name, "fixed", rows, (route,), servable, question_groups=groups)


def _columns(tested: pd.DataFrame, score: str, prefix: str | None = None) -> pd.DataFrame:
    """A method's rows from predictions, where its other columns have this prefix. What they lack is NaN."""
    names = {score: "correct"} | {f"{prefix}{name}": name for name in (*USAGE, "asked")}
    return (
        tested.reindex(columns=list(names))
        .rename(columns=names)
        .astype(dict.fromkeys(["correct", *USAGE], float))
    )


@dataclass(frozen=True, eq=False)
class TestedRouter:
    """A seed group's predictions on one dataset, as methods."""

    study: Study
    group: SeedGroup
    dataset: str

    @cached_property
    def tested(self) -> pd.DataFrame:
        return self.group.tested_on(self.dataset).set_index(QUESTION)

    @property
    def run(self) -> TrainedRun:
        """The one whose router would be served: the newest seed, and not the luckiest."""
        return self.group.newest

    @property
    def routes(self) -> tuple[Route, ...]:
        return tuple(self.run.routes)

    @property
    def stands_alone(self) -> bool:
        """Whether its scores cannot be set against those of the report's own responses."""
        return bool(self.run.outdated or self.run.apart)

    @cached_property
    def is_repriced(self) -> bool:
        """Whether the report has all its responses, at other prices than the run recorded, if any."""
        then = self.run.about.get("prices", {})
        is_changed = [
            Price(**then.get(route.name, {})).model_dump(exclude={"is_preset"})
            != self.study.terms_of(route, self.dataset).price.model_dump(exclude={"is_preset"})
            for route in self.routes
        ]
        if self.stands_alone or (then and not any(is_changed)):
            return False
        stored = (self.study.own_rows(route, self.dataset) for route in self.routes)
        return all(rows is not None and self.tested.index.isin(rows.index).all() for rows in stored)

    def _method(
        self, name: str, kind: str, rows: pd.DataFrame, routes: Sequence[Route], setting: str = ""
    ) -> Method:
        servable = all(self.study.terms_of(route, self.dataset).servable for route in routes)
        groups = self.study.question_groups(self.dataset)
        return Method(name, kind, rows, tuple(routes), servable, self.group, setting, groups)

    def _priced(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows with the report's usage and prices, which takes knowing the routes that each `asked`."""
        if not self.is_repriced:
            return rows
        if rows["asked"].isna().any():
            return rows.assign(cost=float("nan"))
        spent = np.zeros((len(rows), len(USAGE)))
        for route in self.routes:
            own = self.study.own_rows(route, self.dataset)
            assert own is not None
            if (is_paid := _has_route(rows["asked"], route.name).to_numpy(bool)).any():
                spent[is_paid] += own[USAGE].reindex(rows.index[is_paid]).to_numpy()
        return rows.assign(**dict(zip(USAGE, spent.T, strict=True)))

    @cached_property
    def router(self) -> Method:
        rows = self._priced(_columns(self.tested, "correct", ""))
        return self._method(self.study.label(self.run), "router", rows, self.run.team)

    @property
    def learned(self) -> Method | None:
        """The learned rule, even if the router fell back from it. None if the run did not record it."""
        rows = _columns(self.tested, "learned")
        return None if rows["correct"].isna().any() else replace(self.router, rows=rows)

    @cached_property
    def points(self) -> dict[tuple[str, float], Method]:
        """The router at each `max_cost` and `tolerance` that all its seeds were tested at."""
        curves = [
            run.curve[run.curve["dataset"] == self.dataset]
            for run in self.group.runs
            if run.curve is not None
        ]
        if len(curves) < len(self.group.runs):
            return {}
        curve, found = pd.concat(curves).set_index(QUESTION), {}
        for limit in ("max_cost", "tolerance"):
            for value, rows in curve.groupby(limit):
                if len(rows) == len(self.tested):
                    setting, priced = f"{limit}={value:g}", self._priced(_columns(rows, "correct", ""))
                    name = f"{self.router.name} at {setting}"
                    found[limit, value] = self._method(name, "point", priced, self.run.team, setting)
        return found

    @property
    def picked_points(self) -> list[Method]:
        """Those that training questions pick. To pick among the others would take a look at test scores.

        They are the most accurate, the cheapest that is about as accurate, and each tolerance's.
        """
        by_cost = {value: point for (limit, value), point in self.points.items() if limit == "max_cost"}
        steps = [
            step for step in self.run.metrics[self.dataset].get("curve", ()) if step["max_cost"] in by_cost
        ]
        estimates = {step["max_cost"]: step.get("training_accuracy", 0) for step in steps}
        near_top = [limit for limit, own in estimates.items() if own >= max(estimates.values()) - _NEAR_TOP]
        picked = [by_cost[limit] for limit in sorted({min(near_top), max(by_cost)})] if near_top else []
        return [*picked, *(point for (limit, _), point in self.points.items() if limit == "tolerance")]

    @cached_property
    def fixed(self) -> list[Method]:
        """Its routes, with the scores that the run gave them."""
        methods = []
        for route in self.routes:
            rows = _columns(self.tested, f"{route.name}.correct", f"{route.name}.")
            if self.is_repriced:
                rows[USAGE] = self.study.route_rows(route, self.dataset)[USAGE].reindex(rows.index).to_numpy()
            methods.append(self._method(route.name, "fixed", rows, (route,)))
        return methods

    @property
    def dear_route(self) -> Route | None:
        """The one that costs the most of those that the router can ask. None unless their costs differ."""
        costs = {
            method.routes[0]: method.usage["cost"]
            for method in self.fixed
            if method.routes[0] in self.run.team
        }
        if np.isnan(list(costs.values())).any() or np.isclose(
            min(costs.values()), max(costs.values()), atol=0
        ):
            return None
        return max(costs, key=costs.__getitem__)

    def _rule(self, name: str) -> Method:
        """An untrained rule. It has a `setting` if the run's router holds it, and so can serve it."""
        saved = self.run.about.get("rules", {})
        routes = [route for route in self.routes if route.name in saved.get(name, [route.name])]
        rows = _columns(self.tested, name, f"{name}_")
        if name == "majority" and rows["asked"].isna().all():
            rows["asked"] = ",".join(route.name for route in routes)
        return self._method(
            name, "untrained", self._priced(rows), routes, f"rule={name}" if name in saved else ""
        )

    @cached_property
    def baselines(self) -> dict[str, Method]:
        """The untrained rules and the oracles of its routes, by name, where it has them."""
        names = [route.name for route in self.routes]
        scores = self.tested.assign(
            chance_oracle=baseline_outcomes(self.tested, names, best_of(self.fixed).name)["chance_oracle"],
            oracle=self.tested[[f"{name}.correct" for name in names]].max(axis=1),
        )
        kinds = {"best per language": "per_language", "chance oracle": "chance_oracle", "oracle": "oracle"}
        found = [
            self._method(name, kind, _columns(scores, kind), self.routes) for name, kind in kinds.items()
        ]
        found += map(self._rule, UNTRAINED_RULES)
        return {method.name: method for method in found if method.rows["correct"].notna().all()}

    @property
    def best_rule(self) -> Method | None:
        rules = [method for method in self.baselines.values() if method.kind == "untrained"]
        return max(rules, key=lambda method: method.accuracy, default=None)

    def as_scored(self, route: Method) -> Method:
        """A fixed route as the run scored it, if it is one of its own: one reader then judged both."""
        own = (method for method in self.fixed if method.place == route.place)
        return next(own, route)
