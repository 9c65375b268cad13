"""All that the report is built from: scored responses, and training runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from polyroute.report.figures import Palette
from polyroute.report.runs import QUESTION, SeedGroup, TrainedRun, label_of, seed_groups
from polyroute.report.scoring import KEYS, USAGE, Place, RouteTerms, columns_by_place
from polyroute.routes import Route, split_sample
from polyroute.serving.audits import AuditSummary
from polyroute.store import Shard
from polyroute.table import Column, groups_of

_STRATEGY_ORDER = ("native", "translate", "sel_trans", "scot_native", "scot_trans", "prompt_routing")


def strategy_order(name: str) -> tuple[int, str, int]:
    """Sort key: as in the paper, then by name, with a strategy's samples after it."""
    strategy, sample = split_sample(name)
    rank = _STRATEGY_ORDER.index(strategy) if strategy in _STRATEGY_ORDER else len(_STRATEGY_ORDER)
    return rank, strategy, sample


@dataclass(frozen=True)
class ResultSet:
    """A model, or the models that a router joins, on one dataset. Each gets a verdict."""

    models: tuple[str, ...]
    dataset: str

    @property
    def model(self) -> str:
        return "+".join(self.models)

    def includes(self, run: TrainedRun) -> bool:
        return set(run.models) == set(self.models) and self.dataset in run.metrics


@dataclass(frozen=True, eq=False)
class Study:
    """`requests` is `score_shards`' table, and `runs` are newest first."""

    shards: Sequence[Shard]
    requests: pd.DataFrame
    runs: Sequence[TrainedRun]
    terms: Mapping[Place, RouteTerms] = field(default_factory=dict)
    palette: Palette = field(default_factory=Palette)
    audits: Sequence[AuditSummary] = ()

    @cached_property
    def answered(self) -> pd.DataFrame:
        """The requests that did not fail."""
        return self.requests[~self.requests["failed"]]

    @cached_property
    def responses(self) -> pd.DataFrame:
        """The responses that have a score."""
        return self.requests[self.requests["correct"].notna()]

    @cached_property
    def browsable(self) -> pd.DataFrame:
        """The responses whose texts were kept."""
        return self.requests.loc[
            self.requests["cell"].notna(), [*KEYS, "cell", "answer", "unparsed", "correct"]
        ]

    @cached_property
    def _by_place(self) -> dict[Place, pd.DataFrame]:
        rows = self.answered[["model", "dataset", "strategy", *QUESTION, "correct", *USAGE]]
        return {
            (str(model), str(dataset), str(strategy)): part.set_index(QUESTION)[["correct", *USAGE]]
            for (model, dataset, strategy), part in rows.groupby(["model", "dataset", "strategy"])
        }

    @cached_property
    def _question_groups(self) -> dict[str, pd.Series]:
        groups = {}
        questions = self.answered[["dataset", "id", "identities"]].drop_duplicates()
        for dataset, own in questions.groupby("dataset"):
            by_id = pd.Series(groups_of(own["id"].tolist(), own["identities"].tolist()), own["id"])
            groups[str(dataset)] = by_id[~by_id.index.duplicated()]
        return groups

    def question_groups(self, dataset: str) -> pd.Series:
        """By id, the group that a question shares with its copies and translations."""
        return self._question_groups.get(dataset, pd.Series(dtype=str))

    @cached_property
    def result_sets(self) -> list[ResultSet]:
        """Routers over the same models share one, whatever their order."""
        found = {(frozenset([m]), dataset): ResultSet((m,), dataset) for m, dataset, _ in self._by_place}
        for run in reversed(self.runs):
            for dataset in run.metrics:
                found.setdefault((frozenset(run.models), dataset), ResultSet(run.models, dataset))
        return sorted(found.values(), key=lambda each: (each.model, each.dataset))

    def result_set(self, run: TrainedRun, dataset: str) -> ResultSet:
        return next(each for each in self.result_sets if each.dataset == dataset and each.includes(run))

    def is_minor(self, result_set: ResultSet) -> bool:
        """Whether it has no router of its own, while one joins its model with others."""
        runs = [
            run
            for run in self.runs
            if result_set.dataset in run.metrics and result_set.models[0] in run.models
        ]
        return bool(runs) and not any(map(result_set.includes, runs))

    @cached_property
    def columns(self) -> dict[Place, Column]:
        return columns_by_place(self.shards, self.terms)

    def terms_of(self, route: Route, dataset: str) -> Column:
        """A route's strategy and price, as far as they are known."""
        return self.columns.get((route.model, dataset, route.stored_strategy), Column(route, {}))

    def routes(self, result_set: ResultSet) -> list[Route]:
        """Every stored route, named as the newest run on the set names it."""
        runs = [run for run in self.runs if result_set.includes(run)]
        routes: list[Route] = []
        for model in result_set.models:
            stored = [strategy for *owner, strategy in self._by_place if owner == [model, result_set.dataset]]
            for strategy in sorted(stored, key=strategy_order):
                given = next(filter(None, (run.route_name(model, strategy) for run in runs)), None)
                plain = strategy if len(result_set.models) == 1 else f"{model}/{strategy}"
                # Runs with different default models may mean different routes by one bare name.
                name = plain if given is None or given in (route.name for route in routes) else given
                routes.append(Route(name, model, *split_sample(strategy)))
        return routes

    def languages(self, result_set: ResultSet) -> set[str]:
        """Those in which any of its models has responses."""
        headers = (shard.header for shard in self.shards)
        return {
            h.language for h in headers if h.model in result_set.models and h.dataset == result_set.dataset
        }

    def own_rows(self, route: Route, dataset: str) -> pd.DataFrame | None:
        """A route's score and its own usage, by language and id. None if the report has none of it."""
        return self._by_place.get((route.model, dataset, route.stored_strategy))

    def route_rows(self, route: Route, dataset: str) -> pd.DataFrame:
        """The same for always taking a stored route, which pays for the routes that it needs as well."""
        rows = self._by_place[route.model, dataset, route.stored_strategy].copy()
        paid, waiting = {route.place}, self.terms_of(route, dataset).needs
        while waiting:
            if (needed := waiting.pop()).place not in paid:
                paid.add(needed.place)
                waiting += self.terms_of(needed, dataset).needs
                theirs = self.own_rows(needed, dataset)
                rows[USAGE] += float("nan") if theirs is None else theirs[USAGE].reindex(rows.index)
        return rows

    @cached_property
    def _labels(self) -> dict[SeedGroup, str]:
        groups = seed_groups(self.runs)
        return {group: label_of(group, groups) for group in groups}

    @cached_property
    def groups(self) -> list[SeedGroup]:
        """The routers that learned from gold or scores, newest first."""
        return [group for group in self._labels if not group.newest.reference]

    @cached_property
    def reference_groups(self) -> list[SeedGroup]:
        """The routers that learned to agree with a reference route, newest first."""
        return [group for group in self._labels if group.newest.reference]

    def group_of(self, run: TrainedRun) -> SeedGroup:
        return next(group for group in self._labels if run in group.runs)

    def label(self, run: TrainedRun) -> str:
        """The name of a run's router, which its other seeds share."""
        return self._labels[self.group_of(run)]

    def is_experiment(self, run: TrainedRun) -> bool:
        """Whether it enters no verdict: it saw its test, or is reduced while a run of its method is not."""
        if run.saw_its_test:
            return True
        return run.is_reduced and any(
            (other.model, other.dataset, other.routed_method) == (run.model, run.dataset, run.routed_method)
            for other in self.runs
            if not (other.is_reduced or other.outdated or other.about.get("evaluated"))
        )

    def current_groups(self) -> list[SeedGroup]:
        """Per model, dataset and recipe, the newest that was trained on them and is not outdated."""
        chosen: dict[tuple[str, ...], SeedGroup] = {}
        for group in self.groups:
            if not ((run := group.newest).outdated or run.about.get("evaluated")):
                chosen.setdefault((run.model, run.dataset, run.routed_method, run.recipe()), group)
        return [chosen[key] for key in sorted(chosen)]

    def main_groups(self) -> list[SeedGroup]:
        return [group for group in self.current_groups() if not self.is_experiment(group.newest)]

    def main_runs(self) -> list[TrainedRun]:
        return [group.newest for group in self.main_groups()]

    def router_for(self, model: str, dataset: str, routes: Sequence[str] = ()) -> TrainedRun | None:
        """A router with these strategies of a model.

        It is the newest of those with the fewest other models, trained on `dataset` and not fallen back.
        """
        main = self.main_runs()
        fitting = [
            run
            for run in self.runs
            if run in main
            and not run.apart
            and model in run.models
            and dataset in run.metrics
            and all(run.route_name(model, strategy) for strategy in routes)
        ]
        fitting.sort(key=lambda run: (len(run.models), run.dataset != dataset, run.fell_back))
        return next(iter(fitting), None)
