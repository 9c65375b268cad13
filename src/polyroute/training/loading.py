"""From the store to labelled batches, one language at a time."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.base.parallel import run_all
from polyroute.features import Cache, FeatureSet
from polyroute.generation.stored import strategy_of
from polyroute.generation.strategies import Strategy
from polyroute.languages import display_order, selects, warn_of_missing_cues
from polyroute.money import Prices
from polyroute.records import Question
from polyroute.routes import Route
from polyroute.routing.batch import LabelledBatch
from polyroute.routing.needs import needs_of
from polyroute.store import Shard, Store
from polyroute.store.catalog import worth_workers
from polyroute.tasks import SpanMetric
from polyroute.training.labelling import Labeller
from polyroute.training.languages import LanguagePart, join_languages, load_language, warn_of_serving

log = logging.getLogger(__name__)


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

    `model` owns the routes that name none, and `assumed` has the strategies of imported routes.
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

    def load(
        self, dataset: str, languages: Sequence[str] | None = None, limit: int | None = None
    ) -> StoredDataset:
        shards = self._shards(dataset)
        wanted = self._languages(dataset, shards, languages)
        warn_of_missing_cues(wanted)
        strategies = {
            name: found
            for name, own in shards.items()
            if (found := strategy_of(own.values()) or self.assumed.get(name))
        }
        needs = needs_of(self.parsed_routes, strategies)
        by_language = [[own.get(language) for own in shards.values()] for language in wanted]
        used = [shard for row in by_language for shard in row if shard]
        jobs = self.jobs if worth_workers(used) or self.features.is_heavy else 1
        labeller = Labeller(
            dataset,
            self.parsed_routes,
            strategies,
            needs,
            self.features,
            self.cache,
            self.span_metric,
            self.prices,
        )
        parts = run_all(
            load_language, [(labeller, row, limit) for row in by_language], jobs, f"{dataset} features"
        )
        warn_of_serving(dataset, self.parsed_routes, parts)
        gaps = self._gaps(dataset, dict(zip(wanted, parts, strict=True)))
        nothing_left = MissingResponses(
            f"No question of {dataset} has a response of {' and '.join(self.models)}: every request failed, "
            "or the file's questions have changed. generate restores stored calls for free.",
            dataset,
            self.routes,
            wanted,
        )
        data = join_languages(dataset, parts, gaps or nothing_left)
        settings = {name: next(iter(own.values())).header.settings for name, own in shards.items()}
        assert data.response_keys is not None
        fingerprint = digest([data.ids.tolist(), data.response_keys.tolist()])
        questions = [question for part in parts for question in part.questions]
        return StoredDataset(
            data,
            fingerprint,
            strategies,
            settings[self.routes[0]],
            gaps,
            self.parsed_routes,
            settings,
            questions,
        )

    def _parse(self, name: str) -> Route:
        """The route of that name. An imported strategy may have a slash in its own name."""
        if "/" in name and any(shard.header.strategy == name for shard in self.store.shards(self.model)):
            return Route(name, self.model, name)
        return Route.parse(name, self.model)

    def _shards(self, dataset: str) -> dict[str, dict[str, Shard]]:
        """The shards to read, by route name and language."""
        chosen = {}
        for model in self.models:
            strategies = [route.stored_strategy for route in self.parsed_routes if route.model == model]
            chosen[model] = self.store.select(model, dataset, self.setups, strategies)
        return {
            route.name: {
                code: shard
                for (name, code), shard in chosen[route.model].items()
                if name == route.stored_strategy
            }
            for route in self.parsed_routes
        }

    def _languages(
        self, dataset: str, shards: dict[str, dict[str, Shard]], selectors: Sequence[str] | None
    ) -> list[str]:
        """The stored languages that are asked for. Raises if a route has none of them."""
        stored = sorted({language for own in shards.values() for language in own}, key=display_order)
        wanted = [
            code for code in stored if selectors is None or any(selects(each, code) for each in selectors)
        ]
        if absent := [route for route in self.parsed_routes if shards[route.name].keys().isdisjoint(wanted)]:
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

    def _gaps(self, dataset: str, parts: dict[str, LanguagePart]) -> MissingResponses | None:
        counts = {
            route: {code: part.lacking[index] for code, part in parts.items() if part.lacking[index]}
            for index, route in enumerate(self.routes)
            if any(part.lacking[index] for part in parts.values())
        }
        listing = "; ".join(
            f"{route} lacks {sum(by.values()):,} ({', '.join(f'{code} {n:,}' for code, n in by.items())})"
            for route, by in counts.items()
        )
        models = " or ".join(self.models)
        problem = (
            f"Some questions of {dataset} are missing a response of {models}, and are left out: {listing}."
        )
        languages = sorted({code for by in counts.values() for code in by})
        return MissingResponses(problem, dataset, list(counts), languages) if counts else None
