"""All that a report is built from: scored responses, training runs, reviews and live audits."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from polyroute.report.columns import Columns
from polyroute.report.content import Topic
from polyroute.report.figures import Palette
from polyroute.report.scoring import KEYS, QUESTION, USAGE
from polyroute.results.frame import Results
from polyroute.results.labels import CONSTANT, name_among, seed_groups
from polyroute.results.methods import UNTRAINED_RULES, method_name
from polyroute.results.run import Run
from polyroute.review.disagreements import Finding
from polyroute.routes import Route, split_sample
from polyroute.table import Column, groups_of

FELL_BACK = "fell back"
_STRATEGY_ORDER = ("native", "translate", "sel_trans", "scot_native", "scot_trans", "prompt_routing")
_OTHER_METHODS = ("router", "learned", "per_language", "oracle", "chance_oracle", *UNTRAINED_RULES)


def strategy_order(name: str) -> tuple[int, str, int]:
    """A sort key that puts strategies in the paper's order, then by name, each followed by its samples."""
    strategy, sample = split_sample(name)
    rank = _STRATEGY_ORDER.index(strategy) if strategy in _STRATEGY_ORDER else len(_STRATEGY_ORDER)
    return rank, strategy, sample


def route_id(route: Route) -> str:
    """The name of a route's method in `Study.results`, which is the same however a run wrote the route."""
    return "/".join(route.place)


class Commands(Protocol):
    """The commands that a report prints, which depend on the project that it is built in."""

    def serve(self, routes: Sequence[Route], run: Run | None, setting: str = "") -> tuple[str, str]:
        """A lead-in and the command that serves a run's router, or without a run, the one fixed route."""

    def retrain(self, run: Run) -> str: ...

    def review(self, run: Run) -> str: ...


@dataclass(frozen=True)
class LiveAudit:
    """What the proxy's audits have shown of one router. `by_language` has a table's rows, in percent."""

    router_id: str
    router_path: str
    reference: str
    use: str  # Empty if the router has no named use.
    figures: str
    verdict: str
    is_broken: bool
    was_shadowed: bool
    by_language: list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Study:
    """The inputs of a report. `requests` is the frame of `score_columns`, and `runs` are newest first.

    A run is `outdated` if its responses have changed, and `apart` if it read other responses than the report
    shows. Both map the run to the reason. `reviews` has the newest review by the id of its run.

    Runs that differ only in seed count as one router, for which the newest of them stands.
    """

    columns: Columns
    requests: pd.DataFrame
    runs: Sequence[Run]
    commands: Commands
    outdated: Mapping[Run, str] = field(default_factory=dict)
    apart: Mapping[Run, str] = field(default_factory=dict)
    reviews: Mapping[str, Finding] = field(default_factory=dict)
    audits: Sequence[LiveAudit] = ()
    palette: Palette = field(default_factory=Palette)
    _stored: dict[Any, pd.DataFrame] = field(default_factory=dict, init=False)
    _results: dict[tuple[Run, str], Results] = field(default_factory=dict, init=False)

    # Stored responses

    @cached_property
    def answered(self) -> pd.DataFrame:
        """The requests that did not fail."""
        return self.requests[~self.requests["failed"]]

    @cached_property
    def responses(self) -> pd.DataFrame:
        """The responses that have a score."""
        return self.requests[self.requests["correct"].notna()]

    @cached_property
    def _by_place(self) -> dict[Any, pd.DataFrame]:
        rows = self.answered[[*KEYS, "correct", *USAGE]]
        return {
            place: own.set_index(QUESTION)[["correct", *USAGE]]
            for place, own in rows.groupby(["model", "dataset", "strategy"])
        }

    @cached_property
    def question_groups(self) -> dict[str, pd.Series]:
        """By dataset and id, the group that a question shares with its copies and translations."""
        groups = {}
        questions = self.answered[["dataset", "id", "identities"]].drop_duplicates()
        for dataset, own in questions.groupby("dataset"):
            by_id = pd.Series(groups_of(own["id"].tolist(), own["identities"].tolist()), own["id"])
            groups[str(dataset)] = by_id[~by_id.index.duplicated()]
        return groups

    def column(self, route: Route, dataset: str) -> Column:
        """A route's strategy and price, as far as they are known."""
        return self.columns.get((route.model, dataset, route.stored_strategy), Column(route, {}))

    def own_rows(self, route: Route, dataset: str) -> pd.DataFrame:
        """A route's score and its own usage, by language and id. It is empty if the report has none."""
        if (rows := self._by_place.get((route.model, dataset, route.stored_strategy))) is None:
            return self.answered.iloc[:0].set_index(QUESTION)[["correct", *USAGE]]
        return rows

    def _with_prerequisites(self, routes: Iterable[Route], dataset: str) -> list[Route]:
        """The routes, and then those whose responses they read, each once."""
        found: dict[str, Route] = {}
        waiting = list(routes)
        while waiting:
            if route_id(route := waiting.pop(0)) not in found:
                found[route_id(route)] = route
                waiting += self.column(route, dataset).needs
        return list(found.values())

    def route_rows(self, route: Route, dataset: str) -> pd.DataFrame:
        """The score and usage of always taking a route, which also pays for the routes that it reads."""
        rows = self.own_rows(route, dataset).copy()
        for prerequisite in self._with_prerequisites([route], dataset)[1:]:
            rows[USAGE] += self.own_rows(prerequisite, dataset)[USAGE].reindex(rows.index)
        return rows

    def as_results(self, rows: pd.DataFrame, dataset: str) -> Results:
        """Results from rows that have `method`, `language`, `id` and `correct`."""
        groups = rows["id"].map(self.question_groups[dataset])
        measured = rows.filter(["method", "language", *USAGE])
        return Results.of(
            measured.assign(dataset=dataset, question=rows["id"], group=groups, score=rows["correct"])
        )

    def stored_results(self, route: Route, dataset: str) -> pd.DataFrame:
        """A route's `route_rows` that have a score, with the columns of `Results`."""
        if (key := (route.place, dataset)) not in self._stored:
            rows = self.route_rows(route, dataset).reset_index().assign(method=route_id(route))
            self._stored[key] = self.as_results(rows, dataset).frame
        return self._stored[key]

    # Topics

    @cached_property
    def topics(self) -> dict[Topic, tuple[str, ...]]:
        """What gets a verdict, with its models: each model, and each set that a router joins, by dataset."""
        found: dict[tuple[frozenset[str], str], tuple[str, ...]]
        found = {(frozenset([model]), dataset): (model,) for model, dataset, _ in self._by_place}
        for run in reversed(self.runs):
            for dataset in run.metrics:
                found.setdefault((frozenset(run.models), dataset), run.models)
        topics = {Topic("+".join(models), dataset): models for (_, dataset), models in found.items()}
        return dict(sorted(topics.items()))

    def runs_on(self, topic: Topic) -> list[Run]:
        """The runs over exactly the topic's models, in any order, that were tested on its dataset."""
        models = set(self.topics[topic])
        return [run for run in self.runs if set(run.models) == models and topic.dataset in run.metrics]

    def topic_of(self, run: Run, dataset: str | None = None) -> Topic:
        """The topic of a run on a dataset that it was tested on, by default its own."""
        dataset = dataset or run.dataset
        return next(topic for topic in self.topics if topic.dataset == dataset and run in self.runs_on(topic))

    def is_minor(self, topic: Topic) -> bool:
        """Whether a topic has no router of its own, while some router joins its model with others."""
        model = self.topics[topic][0]
        is_joined = any(topic.dataset in run.metrics and model in run.models for run in self.runs)
        return is_joined and not self.runs_on(topic)

    def routes(self, topic: Topic) -> list[Route]:
        """Every stored route of a topic, named as its newest run names it."""
        models = self.topics[topic]
        given = {route.place: route.name for run in reversed(self.runs_on(topic)) for route in run.routes}
        routes: list[Route] = []
        for model in models:
            stored = [strategy for *owner, strategy in self._by_place if owner == [model, topic.dataset]]
            for strategy in sorted(stored, key=strategy_order):
                name = given.get((model, strategy))
                # Runs with different default models may mean different routes by one bare name.
                if name is None or name in (route.name for route in routes):
                    name = strategy if len(models) == 1 else f"{model}/{strategy}"
                routes.append(Route(name, model, *split_sample(strategy)))
        return routes

    # Routers

    @cached_property
    def _seeds(self) -> dict[Run, list[Run]]:
        current = [run for run in self.runs if run not in self.outdated]
        outdated = [run for run in self.runs if run in self.outdated]
        return {run: group for group in seed_groups(current) + seed_groups(outdated) for run in group}

    def seeds(self, run: Run) -> list[Run]:
        """The runs that differ from this one only in seed, and itself, newest first."""
        return self._seeds[run]

    @cached_property
    def all_routers(self) -> list[Run]:
        """The newest run of each router. It is the one that is served, and not the luckiest."""
        return [run for run in self.runs if run is self.seeds(run)[0]]

    @cached_property
    def routers(self) -> list[Run]:
        """The routers that learned from gold answers or scores, and not from a reference route."""
        return [run for run in self.all_routers if not run.reference]

    @cached_property
    def current_routers(self) -> list[Run]:
        """For each model, dataset and recipe, the newest that was trained on them and is not outdated."""
        chosen: dict[tuple[str, ...], Run] = {}
        for run in self.routers:
            if run not in self.outdated and not run.evaluated:
                chosen.setdefault((run.model, run.dataset, run.method, run.recipe()), run)
        return [chosen[key] for key in sorted(chosen)]

    @cached_property
    def main_routers(self) -> list[Run]:
        return [run for run in self.current_routers if not self.is_experiment(run)]

    def is_experiment(self, run: Run) -> bool:
        """Whether a run was tested on its training questions, or is a reduced form of another run."""
        return run.saw_its_test or (
            run.is_reduced
            and any(
                (other.routes, other.dataset, other.method) == (run.routes, run.dataset, run.method)
                for other in self.runs
                if not (other.is_reduced or other in self.outdated or other.evaluated)
            )
        )

    def is_comparable(self, run: Run) -> bool:
        """Whether a run's scores can be set against those of the report's own responses."""
        return run not in self.outdated and run not in self.apart

    @cached_property
    def _labels(self) -> dict[Run, str]:
        def data_of(run: Run) -> tuple[str, str, bool]:
            return run.model, run.dataset, run in self.outdated

        labels = {}
        for run in self.all_routers:
            peers = [peer for peer in self.all_routers if peer is not run and data_of(peer) == data_of(run)]
            marks = {FELL_BACK: run.fell_back, CONSTANT: run.is_constant, "outdated": run in self.outdated}
            labels[run] = name_among(run, peers, [mark for mark, applies in marks.items() if applies])
        return labels

    def label(self, run: Run) -> str:
        """A router's name among those of its model and dataset, which says if it fell back or is outdated."""
        return self._labels[self.seeds(run)[0]]

    def test_questions(self, run: Run, dataset: str) -> int:
        """How many questions, counted in each language, any seed of a router was tested on."""
        return len(self.results(run, dataset).rows("router")[["language", "question"]].drop_duplicates())

    def metric(self, run: Run, dataset: str, *keys: str) -> pd.Series:
        """An entry of metrics.json for each seed of a router. It is NaN where the entry is null."""
        values = [each.metrics[dataset] for each in self.seeds(run)]
        for key in keys:
            values = [value[key] for value in values]
        return pd.Series(values, dtype=float)

    def results(self, run: Run, dataset: str) -> Results:
        """A router's results over all its seeds, at the report's prices. Routes are named by `route_id`."""
        if (run, dataset) not in self._results:
            names = {method_name(name, run.route_names): name for name in _OTHER_METHODS}
            names |= {route.name: route_id(route) for route in run.routes}
            recorded = Results.join(each.results(dataset) for each in self.seeds(run)).renamed(names)
            self._results[run, dataset] = self._repriced(recorded, run, dataset)
        return self._results[run, dataset]

    def _repriced(self, results: Results, run: Run, dataset: str) -> Results:
        """The results with the report's costs. They keep the run's if the report lacks a response of it."""
        paid = self._with_prerequisites(run.routes, dataset)
        own_costs = {route_id(route): self.own_rows(route, dataset)["cost"] for route in paid}
        tested = pd.MultiIndex.from_frame(results.rows("router")[["language", "question"]])
        if not self.is_comparable(run) or not all(tested.isin(own.index).all() for own in own_costs.values()):
            return results
        frame, by_name = results.frame, {route.name: route for route in run.routes}
        questions = pd.MultiIndex.from_frame(frame[["language", "question"]])
        by_route = pd.DataFrame(own_costs).reindex(questions)
        cost = np.full(len(frame), np.nan)
        for asked, rows in frame.groupby("asked").indices.items():
            models = [
                by_name[name] for name in str(asked).split(",") if name in by_name
            ]  # A student is free.
            routes = self._with_prerequisites(models, dataset)
            cost[rows] = by_route.iloc[rows][list(map(route_id, routes))].sum(axis=1, skipna=False)
        return Results(frame.assign(cost=cost), results.reference)
