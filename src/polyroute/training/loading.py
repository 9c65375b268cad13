"""From a dataset's tables to one labelled batch."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from polyroute.base.components import digest
from polyroute.base.errors import UserError, suggest
from polyroute.base.parallel import run_all
from polyroute.features import Cache, FeatureSet
from polyroute.generation.grading import graders_in
from polyroute.generation.stored import strategy_of
from polyroute.generation.strategies import Strategy
from polyroute.languages import selects, warn_of_missing_cues
from polyroute.money import Prices
from polyroute.records import Question
from polyroute.routes import Route
from polyroute.store import Shard, Store
from polyroute.store.catalog import worth_workers
from polyroute.store.grades import grades_path
from polyroute.table import (
    Column,
    Gold,
    Labels,
    ReferenceAgreement,
    Table,
    columns_of,
    groups_of,
    stored_languages,
)
from polyroute.table.batch import LabelledBatch
from polyroute.table.needs import Needs, needs_of
from polyroute.tasks import SpanMetric
from polyroute.training.parts import LanguagePart, Usable, check_left_out, language_part, warn_of_serving

log = logging.getLogger(__name__)
_ROUTES_LISTED = 3


class MissingResponses(UserError):
    """Responses that the store lacks. The commands add the `generate` call that supplies them."""

    def __init__(self, problem: str, dataset: str, routes: Sequence[str], languages: Sequence[str]) -> None:
        super().__init__(problem)
        self.dataset, self.routes, self.languages = dataset, routes, languages


@dataclass(frozen=True)
class StoredDataset:
    """A dataset's responses, ready to train on, with what made them. Mappings are by route name."""

    data: LabelledBatch
    fingerprint: str
    strategies: dict[str, Strategy]
    # The first route's model id and sampling; None if it was imported.
    settings: dict[str, Any] | None
    # The questions that were left out because a route has no response to them.
    gaps: MissingResponses | None
    routes: tuple[Route, ...] = ()
    route_settings: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    # A sample of each language's questions.
    questions: Sequence[Question] = ()

    def used_responses(self) -> pd.DataFrame:
        """A row per response, with `response_key`'s fingerprint, by which to tell that it was replaced."""
        data = self.data
        assert data.response_keys is not None
        places = {"dataset": data.dataset, "language": data.batch.languages, "id": data.ids}
        return pd.concat(
            pd.DataFrame(
                {
                    "route": route.name,
                    "model": route.model,
                    "strategy": route.stored_strategy,
                    **places,
                    "key": keys,
                }
            )
            for route, keys in zip(self.routes, data.response_keys.T, strict=True)
        )


@dataclass(frozen=True)
class Loader:
    """Reads datasets from a store.

    `model` owns the routes that name none, and `assumed` has the strategies of imported routes. With a
    `reference` route, labels are agreement with it.
    """

    store: Store
    model: str
    routes: tuple[str, ...]
    features: FeatureSet
    cache: Cache = field(default_factory=Cache)
    span_metric: SpanMetric = "contains"
    setups: Sequence[str] = ()
    assumed: Mapping[str, Strategy] = field(default_factory=dict)
    jobs: int = 1
    prices: Prices = field(default_factory=Prices)
    reference: str | None = None
    ignored_fields: tuple[str, ...] = ()
    # Routes whose name does not say what they are, such as those of a router that is tried on another model.
    known_routes: Mapping[str, Route] = field(default_factory=dict)

    @cached_property
    def parsed_routes(self) -> tuple[Route, ...]:
        routes = tuple(self._parse(name) for name in self.routes)
        for route in routes:
            if twins := [other.name for other in routes if other.place == route.place and other is not route]:
                raise UserError(f"{route.name} and {twins[0]} are the same route. Leave one out of routes.")
        return routes

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(route.model for route in self.parsed_routes))

    @cached_property
    def labels(self) -> Labels:
        if self.reference is None:
            return Gold(self.span_metric)
        places, wanted = [route.place for route in self.parsed_routes], self._parse(self.reference).place
        if wanted not in places:
            hint = suggest(self.reference, self.routes)
            raise UserError(f"reference={self.reference} is not among the routes. {hint}")
        return ReferenceAgreement(places.index(wanted), "/".join(wanted))

    @property
    def reference_name(self) -> str | None:
        """The reference as `routes` names it."""
        return self.routes[self.labels.reference] if isinstance(self.labels, ReferenceAgreement) else None

    def columns(self, dataset: str) -> list[Column]:
        def strategy(route: Route, shards: Sequence[Shard]) -> Strategy | None:
            return strategy_of(shards) or self.assumed.get(route.name)

        return columns_of(self.store, dataset, self.parsed_routes, self.setups, self.prices, strategy)

    def table(self, columns: Sequence[Column], language: str, limit: int | None = None) -> Table:
        table = Table.read(columns, language, self.cache, limit)
        return table.with_questions(ignored_fields=self.ignored_fields) if self.ignored_fields else table

    def load(
        self, dataset: str, languages: Sequence[str] | None = None, limit: int | None = None
    ) -> StoredDataset:
        return self.prepare(dataset, languages, limit)()

    def prepare(
        self,
        dataset: str,
        languages: Sequence[str] | None = None,
        limit: int | None = None,
        check_prices: Callable[[Sequence[str], np.ndarray], None] | None = None,
    ) -> Callable[[], StoredDataset]:
        """Raise now for missing responses, labels or prices. Returns the slow step, the features."""
        columns = self.columns(dataset)
        wanted = self._languages(dataset, columns, languages)
        costs, empty = [], []
        for language in wanted:
            usable = Usable.of(self.table(columns, language, limit), self.labels)
            if not len(usable.table):
                empty.append(usable)
            elif check_prices is None:
                break
            costs.append(usable.table.cost)
        if len(empty) == len(wanted):
            check_left_out(dataset, self.labels, empty, is_empty=True)
            raise self._gaps(dataset, wanted, empty) or MissingResponses(
                f"No question of {dataset} has a response of {' and '.join(self.models)}: every request "
                "failed, or the file's questions have changed. generate restores stored calls for free.",
                dataset,
                self.routes,
                wanted,
            )
        if check_prices:
            check_prices(self.routes, np.concatenate(costs))
        return lambda: self._load(dataset, columns, wanted, limit)

    def _part(
        self, dataset: str, columns: list[Column], language: str, limit: int | None, needs: Needs
    ) -> LanguagePart:
        return language_part(dataset, self.table(columns, language, limit), self.labels, self.features, needs)

    def _load(
        self, dataset: str, columns: list[Column], languages: list[str], limit: int | None
    ) -> StoredDataset:
        warn_of_missing_cues(languages)
        strategies = {column.route.name: column.strategy for column in columns if column.strategy}
        needs = needs_of(self.parsed_routes, strategies)
        shards = [shard for column in columns for code, shard in column.shards.items() if code in languages]
        jobs = self.jobs if worth_workers(shards) or self.features.is_heavy else 1
        work = [(dataset, columns, language, limit, needs) for language in languages]
        parts = run_all(self._part, work, jobs, f"{dataset} features")
        warn_of_serving(dataset, self.parsed_routes, parts)
        check_left_out(dataset, self.labels, parts, is_empty=False)

        data = LabelledBatch.join([part.data for part in parts if part.data is not None])
        groups = groups_of(data.ids.tolist(), [each for part in parts for each in part.identities])
        data = replace(data, groups=np.array(groups, object))
        if self.reference is None:
            _warn_of_unshared_ids(data)
            _warn_of_graders(dataset, shards)
        assert data.response_keys is not None
        return StoredDataset(
            data=data,
            fingerprint=digest([data.ids.tolist(), data.response_keys.tolist()]),
            strategies=strategies,
            settings=columns[0].settings,
            gaps=self._gaps(dataset, languages, parts),
            routes=self.parsed_routes,
            route_settings={column.route.name: column.settings for column in columns},
            questions=[question for part in parts for question in part.questions],
        )

    def _parse(self, name: str) -> Route:
        """The route of that name. An imported strategy may have a slash in its own name."""
        if name in self.known_routes:
            return self.known_routes[name]
        if "/" in name and any(shard.header.strategy == name for shard in self.store.shards(self.model)):
            return Route(name, self.model, name)
        return Route.parse(name, self.model)

    def _languages(self, dataset: str, columns: list[Column], selectors: Sequence[str] | None) -> list[str]:
        """The stored languages that are asked for. Raises if a route has none of them."""
        stored, wanted = stored_languages(columns), stored_languages(columns, selectors)
        if absent := [column.route for column in columns if column.shards.keys().isdisjoint(wanted)]:
            model = absent[0].model
            strategies = " or ".join(route.stored_strategy for route in absent if route.model == model)
            where = f" in {', '.join(selectors)}" if selectors and stored else ""
            problem = f"The store has no {strategies} responses of {model} on {dataset}{where}."
            raise MissingResponses(problem, dataset, [route.name for route in absent], selectors or wanted)
        if skipped := [each for each in selectors or () if not any(selects(each, code) for code in stored)]:
            log.warning(
                "%s on %s has no responses in %s: skipped.",
                " and ".join(self.models),
                dataset,
                ", ".join(skipped),
            )
        return wanted

    def _gaps(
        self, dataset: str, languages: list[str], parts: Sequence[Usable | LanguagePart]
    ) -> MissingResponses | None:
        counts = {
            route: {
                code: part.lacking[at]
                for code, part in zip(languages, parts, strict=True)
                if part.lacking[at]
            }
            for at, route in enumerate(self.routes)
            if any(part.lacking[at] for part in parts)
        }
        if not counts:
            return None
        listed = [
            f"{route} lacks {sum(by.values()):,} ({', '.join(f'{code} {n:,}' for code, n in by.items())})"
            for route, by in counts.items()
        ]
        if len(listed) > _ROUTES_LISTED:
            listed[_ROUTES_LISTED:] = [f"and {len(listed) - _ROUTES_LISTED} more routes lack some"]
        problem = (
            f"Some questions of {dataset} are missing a response, and are left out: {'; '.join(listed)}."
        )
        return MissingResponses(
            problem, dataset, list(counts), sorted({code for by in counts.values() for code in by})
        )


def _warn_of_graders(dataset: str, shards: Sequence[Shard]) -> None:
    if len(graders := graders_in(grades_path(shard.path, shard.header.language) for shard in shards)) > 1:
        log.warning(
            "The responses on %s have the marks of %s, whose scales may differ. Run grade again until one "
            "has marked them all.", dataset, " and ".join(sorted(graders)),
        )  # fmt: skip


def _warn_of_unshared_ids(data: LabelledBatch) -> None:
    distinct_in_english = set(data.wordings[:, 1]) - {""}
    if len(set(data.batch.languages)) > 1 and len(set(data.ids)) == len(data) > len(distinct_in_english):
        log.warning(
            "No id of %s occurs in two languages. If its rows are translations of each other, give "
            "them one id, or the router is tested on translations of its training questions.",
            data.dataset,
        )
