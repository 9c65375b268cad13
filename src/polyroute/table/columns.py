"""A table's columns: the stored routes of one dataset, each under the setup that is in use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from polyroute.generation.strategies import Strategy, strategy_of
from polyroute.languages import display_order, selects
from polyroute.money import Price, Prices
from polyroute.routes import Route, split_sample
from polyroute.store import Shard, Store

# From a route's shards to the strategy that asks it, if that is known.
StrategyOf = Callable[[Route, Sequence[Shard]], Strategy | None]


@dataclass(frozen=True)
class Column:
    """A route with its shards by language. `strategy` is None for an import that no preset describes."""

    route: Route
    shards: dict[str, Shard]
    strategy: Strategy | None = None
    price: Price = field(default_factory=Price)

    @property
    def servable(self) -> bool:
        return self.strategy is None or self.strategy.servable

    @property
    def settings(self) -> dict[str, Any] | None:
        """The model's id and sampling. None if the responses were imported."""
        return next(iter(self.shards.values())).header.settings

    @property
    def needs(self) -> list[Route]:
        """The routes whose responses it reads."""
        return [Route.parse(name, self.route.model) for name in self.strategy.after] if self.strategy else []


def stored_routes(store: Store, dataset: str) -> list[Route]:
    """Return every route that has a shard on the dataset. Names leave out the model if there is only one."""
    places = sorted({(shard.header.model, shard.header.strategy) for shard in store.shards(None, dataset)})
    has_one_model = len({model for model, _ in places}) == 1
    return [
        Route(strategy if has_one_model else f"{model}/{strategy}", model, *split_sample(strategy))
        for model, strategy in places
    ]


def columns_of(
    store: Store,
    dataset: str,
    routes: Sequence[Route],
    setups: Sequence[str] = (),
    prices: Prices | None = None,
    find_strategy: StrategyOf = lambda route, shards: strategy_of(shards),
) -> list[Column]:
    """Return a column per route. `setups` says which to read, where a route has several."""
    chosen = {}
    for model in dict.fromkeys(route.model for route in routes):
        strategies = [route.stored_strategy for route in routes if route.model == model]
        chosen[model] = store.select(model, dataset, setups, strategies)
    columns = []
    for route in routes:
        own = {
            code: shard
            for (name, code), shard in chosen[route.model].items()
            if name == route.stored_strategy
        }
        strategy = find_strategy(route, list(own.values()))
        columns.append(Column(route, own, strategy, (prices or Prices()).for_route(route)))
    return columns


def strategies_of(columns: Sequence[Column]) -> dict[str, Strategy]:
    """Return the strategies that are known, by route name."""
    return {column.route.name: column.strategy for column in columns if column.strategy}


def servable_routes(columns: Sequence[Column]) -> list[Route]:
    """Return the routes that can answer a live request, as can all the routes that they read."""
    servable = [column for column in columns if column.servable]
    places = {column.route.place for column in servable}
    return [column.route for column in servable if all(route.place in places for route in column.needs)]


def stored_languages(columns: Sequence[Column], selectors: Sequence[str] | None = None) -> list[str]:
    """Return the languages that any column has, or those of them that `selectors` pick."""
    stored = sorted({language for column in columns for language in column.shards}, key=display_order)
    return [code for code in stored if selectors is None or any(selects(each, code) for each in selectors)]
