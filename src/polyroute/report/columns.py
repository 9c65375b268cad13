"""The stored routes of a report, each with its strategy and its price."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from polyroute.base.errors import UserError
from polyroute.generation.strategies import Native, Strategy, strategy_of
from polyroute.money import Price, Prices, price_names
from polyroute.results.run import Run
from polyroute.routes import Route, split_sample
from polyroute.store import Shard
from polyroute.table import Column

# A stored route's model, dataset and strategy.
Place = tuple[str, str, str]
Columns = Mapping[Place, Column]


def columns_by_place(shards: Iterable[Shard]) -> Columns:
    """A column for each route that has shards, as yet without a strategy or a price."""
    by_place: dict[Place, dict[str, Shard]] = defaultdict(dict)
    for shard in shards:
        header = shard.header
        by_place[header.model, header.dataset, header.strategy][header.language] = shard
    return {
        (model, dataset, strategy): Column(Route(strategy, model, *split_sample(strategy)), own)
        for (model, dataset, strategy), own in by_place.items()
    }


def _stored_strategy(column: Column) -> Strategy | None:
    try:
        return strategy_of(column.shards.values())
    except UserError:
        # A plugin's strategy whose module is not loaded. Only the fields that all strategies have are known.
        spec = next(filter(None, (shard.header.prompt for shard in column.shards.values())))
        known = {name: spec[name] for name in Strategy.model_fields if name in spec}
        return Native(**known).replace(reasoning=bool(spec.get("reasoning")))


def _trained_price(runs: Sequence[Run], route: Route, dataset: str) -> Price:
    """The price that a run was last given for this route, or else for its model as a whole.

    `runs` are newest first. One that was given no price says nothing, so it does not undo an earlier one.
    """
    of_route, of_model = [], []
    for run in runs:
        for other in run.routes:
            price = run.prices.get(other.name, Price())
            if dataset not in run.metrics or other.model != route.model or not price.is_given:
                continue
            if other.strategy == route.strategy:
                of_route.append(price)
            elif set(run.config.get("prices") or ()).intersection(price_names(other)) <= {other.model}:
                of_model.append(price)
    return next(iter(of_route + of_model), Price())


def described(
    columns: Columns, runs: Sequence[Run], prices: Prices, preset: Callable[[str], Strategy | None]
) -> Columns:
    """The columns with their strategies and prices. `preset` gives an imported strategy by its name."""
    found = {}
    for (model, dataset, name), column in columns.items():
        route = column.route
        price = replace(prices, trained={route.name: _trained_price(runs, route, dataset)}).for_route(route)
        strategy = _stored_strategy(column) or preset(route.strategy)
        found[model, dataset, name] = replace(column, strategy=strategy, price=price)
    return found
