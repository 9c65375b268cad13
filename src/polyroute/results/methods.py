"""The methods that a router is set against besides its routes, and what each is measured by."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

USAGE = ("calls", "tokens", "cost")
UNTRAINED_RULES = ("retry", "majority", "agreement")


def method_name(name: str, routes: Collection[str]) -> str:
    """What results call a method that is no route, such as `retry`: a user's route may have that name too."""
    return f"{name} (not the route)" if name in routes else name


def mixed_accuracy(costs: Sequence[float], accuracies: Sequence[float], budget: float) -> float:
    """The most that a random mix of two fixed routes gives within a cost, or else what the cheapest gives."""
    budget = max(budget, min(costs))
    routes = list(zip(costs, accuracies, strict=True))
    within = [(cost, accuracy) for cost, accuracy in routes if cost <= budget]
    beyond = [(cost, accuracy) for cost, accuracy in routes if cost > budget]
    reachable = [accuracy for _, accuracy in within]
    for cheap_cost, cheap_accuracy in within:
        for dear_cost, dear_accuracy in beyond:
            dear_share = (budget - cheap_cost) / (dear_cost - cheap_cost)
            reachable.append(cheap_accuracy + dear_share * (dear_accuracy - cheap_accuracy))
    return float(max(reachable))


def cheaper_choices(
    routes: Mapping[str, Mapping[str, Any]], scores: Mapping[str, float], best: str, cost: float | None
) -> tuple[float | None, dict[str, Any] | None]:
    """The score of a random mix of routes at this cost, and the best route that costs less than `best`.

    `routes` is as in metrics.json. Both are None if a cost is unknown.
    """
    costs = {route: figures["cost"] for route, figures in routes.items()}
    if cost is None or None in costs.values():
        return None, None
    mix = mixed_accuracy(list(costs.values()), [scores[route] for route in costs], cost)
    cheaper = [route for route in costs if costs[route] < costs[best]]
    if not cheaper:
        return mix, None
    route = max(cheaper, key=scores.__getitem__)
    return mix, {"route": route, "accuracy": scores[route], "cost_share": costs[route] / costs[best]}
