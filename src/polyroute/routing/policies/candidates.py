"""Picking the few routes that work best together.

A team is worth what its best simple cascades achieve, at several exchange rates between accuracy and cost.
So a route earns its place by what it adds: one that a cheaper route beats may be the best second opinion.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import combinations

import numpy as np

from polyroute.routing.classifiers.encoding import Scaler
from polyroute.routing.policies.fixed import route_order
from polyroute.table.answers import AnswerDetails
from polyroute.table.batch import Floats, LabelledBatch

# The planner's states double with each route.
TEAM_SIZE = 5
_COST_WEIGHTS = np.geomspace(0.02, 0.4, 6)
_KEPT_SHARES = np.array([0.3, 0.5, 0.7, 0.85])
_PENALTY = 50.0

# A team's accuracy less its weighted cost, for each of the cost weights.
Worth = Callable[[Sequence[int]], Floats]


def _quick_scores(data: LabelledBatch, route: int) -> Floats:
    """How right each response looks: a ridge regression's prediction, with that response left out."""
    features, correct = data.batch.responses[:, route], data.correct[:, route]
    matrix = Scaler.fit(features)(features).astype(float)
    matrix -= matrix.mean(axis=0)
    solved = matrix @ np.linalg.inv(matrix.T @ matrix + _PENALTY * np.eye(matrix.shape[1]))
    target, leverage = correct - correct.mean(), (solved * matrix).sum(axis=1)
    return (solved @ (matrix.T @ target) - leverage * target) / (1 - leverage)


def cascade_worth(data: LabelledBatch, cost: Floats, most_calls: int) -> Worth:
    """Cascades that stop at a response that looks right, or once two agree, and else ask a last route."""
    agrees = (data.batch.details or AnswerDetails.from_codes(data.batch.answers)).agrees
    gains = data.correct[:, :, None] - cost[:, :, None] * _COST_WEIGHTS  # [question, route, weight]
    price = cost.mean(axis=0)

    @cache
    def openings(routes: tuple[int, ...]) -> list[tuple[Floats, Floats]]:
        """For each way to begin with these routes: its worth so far, and the questions left open."""
        first = routes[0]
        if len(routes) == 1:
            scores = _quick_scores(data, first)
            stops = [scores > level for level in np.quantile(scores, 1 - _KEPT_SHARES)]
            return [
                (data.correct[:, first] @ stop - cost[:, first].sum() * _COST_WEIGHTS, ~stop)
                for stop in stops
            ]
        is_open, correct, spent = np.ones(len(data), bool), np.zeros(1), cost[:, first].sum()
        for turn, route in enumerate(routes[1:], 1):
            stop = is_open & agrees[:, route, routes[:turn]].any(axis=1)
            correct += data.correct[:, route] @ stop
            spent += cost[:, route] @ is_open
            is_open = is_open & ~stop
        return [(correct - spent * _COST_WEIGHTS, is_open)]

    @cache
    def cascade(routes: tuple[int, ...], last: int) -> Floats:
        worths = [so_far + is_open @ gains[:, last] for so_far, is_open in openings(routes)]
        return np.max(worths, axis=0) / len(data)

    def cascades(team: Sequence[int]) -> Iterator[Floats]:
        yield from gains[:, team].mean(axis=0)
        for size in range(2, min(4, most_calls) + 1):
            for *routes, last in combinations(sorted(team, key=lambda route: price[route]), size):
                yield cascade(tuple(routes), last)

    return lambda team: np.max(list(cascades(team)), axis=0)


def one_call_worth(data: LabelledBatch, cost: Floats, expected: Floats) -> Worth:
    """Asking the one route whose `expected` score, which is a held-out forecast, is worth most."""
    promised = expected[:, :, None] - cost.mean(axis=0)[:, None] * _COST_WEIGHTS
    gains = data.correct[:, :, None] - cost[:, :, None] * _COST_WEIGHTS

    def worth(team: Sequence[int]) -> Floats:
        choice = promised[:, team].argmax(axis=1, keepdims=True)
        return np.take_along_axis(gains[:, team], choice, axis=1).mean(axis=0)[0]

    return worth


def choose_team(
    data: LabelledBatch, candidates: Sequence[int], given: Sequence[int], worth: Worth
) -> list[int]:
    """The `given` routes, joined one by one by the candidate that adds most."""
    team, kinds = list(dict.fromkeys(given)), data.batch.kinds
    waiting = [route for route in route_order(data) if route in candidates and route not in team]
    while waiting and len(team) < TEAM_SIZE:
        next_samples = {kinds[route]: route for route in sorted(waiting, reverse=True)}
        joiners = (route for route in waiting if route == next_samples[kinds[route]])
        joiner = max(joiners, key=lambda route: worth([*team, route]).sum().round(9))
        team.append(joiner)
        waiting.remove(joiner)
    return sorted(team)
