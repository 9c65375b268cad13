"""The methods that a router is set against besides its routes, and what each is measured by."""

from collections.abc import Collection, Sequence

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
