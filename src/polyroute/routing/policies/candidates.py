"""Choosing the few candidate routes that an economy router plans over.

A set of routes is valued by what its best simple cascade achieves, at several exchange rates between accuracy
and cost. A route therefore earns its place by what it adds to the others: one that a cheaper route beats may
still be the best second opinion.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from polyroute.routing.classifiers.encoding import Scaler
from polyroute.routing.policies.fixed import route_order
from polyroute.table.answers import AnswerDetails
from polyroute.table.batch import Flags, Floats, LabelledBatch

# The planner's states double with each candidate.
MAX_CANDIDATES = 5
_MAX_CASCADE_LENGTH = 4
_COST_WEIGHTS = np.geomspace(0.02, 0.4, 6)
# A cascade of two routes is tried with the first answering each of these shares of the questions.
_ACCEPTED_SHARES = np.array([0.3, 0.5, 0.7, 0.85])
_RIDGE_PENALTY = 50.0

# From a set of routes to its accuracy less its weighted cost, for each of the cost weights.
Utility = Callable[[Sequence[int]], Floats]


class _Opening(NamedTuple):
    """A cascade without its last route: its summed utility, and the questions that it leaves open."""

    utility: Floats
    is_open: Flags


def _utilities(scores: Floats, cost: Floats) -> Floats:
    """Return each score less its weighted cost, by [question, route, cost weight]."""
    return scores[:, :, None] - cost[..., None] * _COST_WEIGHTS


def _leave_one_out_scores(data: LabelledBatch, route: int) -> Floats:
    """Return how right each response of a route looks to a ridge regression that was fitted without it."""
    features, correct = data.batch.responses[:, route], data.correct[:, route]
    matrix = Scaler.fit(features)(features).astype(float)
    matrix -= matrix.mean(axis=0)
    target = correct - correct.mean()
    solved = matrix @ np.linalg.inv(matrix.T @ matrix + _RIDGE_PENALTY * np.eye(matrix.shape[1]))
    fitted = solved @ (matrix.T @ target)
    leverage = (solved * matrix).sum(axis=1)
    return (fitted - leverage * target) / (1 - leverage)


def _threshold_openings(data: LabelledBatch, cost: Floats, route: int) -> list[_Opening]:
    """Ask one route, and accept the responses that look best."""
    scores = _leave_one_out_scores(data, route)
    weighted_cost = cost[:, route].sum() * _COST_WEIGHTS
    openings = []
    for threshold in np.quantile(scores, 1 - _ACCEPTED_SHARES):
        is_accepted = scores > threshold
        openings.append(_Opening(data.correct[:, route] @ is_accepted - weighted_cost, ~is_accepted))
    return openings


def _agreement_opening(data: LabelledBatch, cost: Floats, agrees: Flags, routes: tuple[int, ...]) -> _Opening:
    """Ask the routes in turn, and accept an answer as soon as two of them give it."""
    is_open = np.ones(len(data), bool)
    correct, spent = np.zeros(1), cost[:, routes[0]].sum()
    for turn, route in enumerate(routes[1:], 1):
        is_accepted = is_open & agrees[:, route, routes[:turn]].any(axis=1)
        correct += data.correct[:, route] @ is_accepted
        spent += cost[:, route] @ is_open
        is_open = is_open & ~is_accepted
    return _Opening(correct - spent * _COST_WEIGHTS, is_open)


def cascade_utility(data: LabelledBatch, cost: Floats, max_calls: int) -> Utility:
    """Value a set of routes by the best cascade of them, which asks cheaper routes first."""
    agrees = (data.batch.details or AnswerDetails.from_codes(data.batch.answers)).agrees
    utilities = _utilities(data.correct, cost)
    price = cost.mean(axis=0)

    @cache
    def openings(routes: tuple[int, ...]) -> list[_Opening]:
        if len(routes) == 1:
            return _threshold_openings(data, cost, routes[0])
        return [_agreement_opening(data, cost, agrees, routes)]

    @cache
    def of_cascade(routes: tuple[int, ...]) -> Floats:
        last = utilities[:, routes[-1]]
        totals = [opening.utility + opening.is_open @ last for opening in openings(routes[:-1])]
        return np.max(totals, axis=0) / len(data)

    def of_set(routes: Sequence[int]) -> Floats:
        cheapest_first = sorted(routes, key=lambda route: price[route])
        found = list(utilities[:, routes].mean(axis=0))
        for length in range(2, min(_MAX_CASCADE_LENGTH, max_calls) + 1):
            found += [of_cascade(cascade) for cascade in combinations(cheapest_first, length)]
        return np.max(found, axis=0)

    return of_set


def one_call_utility(data: LabelledBatch, cost: Floats, forecast: Floats) -> Utility:
    """Value a set of routes by asking only the one that a held-out `forecast` of their scores favours."""
    expected = _utilities(forecast, cost.mean(axis=0))
    actual = _utilities(data.correct, cost)

    def of_set(routes: Sequence[int]) -> Floats:
        choice = expected[:, routes].argmax(axis=1, keepdims=True)
        return np.take_along_axis(actual[:, routes], choice, axis=1).mean(axis=0)[0]

    return of_set


def choose_candidates(
    data: LabelledBatch, eligible: Sequence[int], required: Sequence[int], utility: Utility
) -> list[int]:
    """Return the `required` routes, joined one at a time by the eligible route that adds most utility."""
    kinds = data.batch.kinds
    chosen = list(dict.fromkeys(required))
    remaining = [route for route in route_order(data) if route in eligible and route not in chosen]
    while remaining and len(chosen) < MAX_CANDIDATES:
        # Samples of one strategy join in the order of their numbers.
        first_sample = {kinds[route]: route for route in sorted(remaining, reverse=True)}
        offered = [route for route in remaining if route == first_sample[kinds[route]]]
        winner = max(offered, key=lambda route: utility([*chosen, route]).sum().round(9))
        chosen.append(winner)
        remaining.remove(winner)
    return sorted(chosen)
