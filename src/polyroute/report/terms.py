"""How each stored route is asked and priced in a report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from polyroute.base.errors import UserError
from polyroute.generation.stored import strategy_of
from polyroute.generation.strategies import Native, Strategy
from polyroute.money import Price, Prices, price_names
from polyroute.report.scoring import Place, RouteTerms
from polyroute.results.run import Run
from polyroute.routes import Route
from polyroute.table import Column


class _Unloaded(Native):
    """A plugin's strategy whose module is not loaded. Only what all strategies have is known."""

    def reasons(self, language: str) -> bool:
        return False


def _stored_strategy(column: Column) -> Strategy | None:
    try:
        return strategy_of(column.shards.values())
    except UserError:
        spec = next(filter(None, (shard.header.prompt for shard in column.shards.values())))
        return _Unloaded(**{name: spec[name] for name in Strategy.model_fields if name in spec})


def _trained_price(runs: Sequence[Run], route: Route, dataset: str) -> Price:
    """The price that the newest run to be given one had for this route, or else for its model as a whole.

    A run that was given no price says nothing about it, so it does not undo an earlier one.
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


def route_terms(
    columns: Mapping[Place, Column],
    runs: Sequence[Run],
    prices: Prices,
    preset: Callable[[str], Strategy | None],
) -> dict[Place, RouteTerms]:
    """Each route's strategy and price. `runs` are newest first, and `preset` gives a strategy by its name."""
    terms = {}
    for (model, dataset, strategy), column in columns.items():
        route = column.route
        price = replace(prices, trained={route.name: _trained_price(runs, route, dataset)}).for_route(route)
        terms[model, dataset, strategy] = RouteTerms(
            _stored_strategy(column) or preset(route.strategy), price
        )
    return terms
