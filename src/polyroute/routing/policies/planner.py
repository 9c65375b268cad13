"""Which route is worth its price next, worked out backwards from the last one that could be asked.

A state is a set of the team's routes that have been asked, and a step asks one more. A step's worth is the
accuracy that it and the steps after it add, less their cost times a cost weight. It is learned by regression
on what is known in the state, for every cost weight at once. So a cheap route is also worth the dear calls
that it may save.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from polyroute.table.batch import Flags, Floats, LabelledBatch, Names
from polyroute.table.needs import needs_among

State = tuple[int, ...]
Move = tuple[State, int]
START: State = ()
# The accuracy that a plan would give up to save the best route's whole price.
COST_WEIGHTS = np.geomspace(0.002, 3, 24, dtype=np.float32)
_LEVELS = 48
# Ridge penalties. A language's own weight needs some hundred questions to count in full.
_PENALTY, _LANGUAGE_PENALTY, _FORECAST_PENALTY = 0.1, 30.0, 1.0


def situation(confidence: Floats, spoken: Names, languages: Sequence[str], forecast: Floats) -> Floats:
    """What a step's worth is read from: 1, the doubt, the doubt in each language, and the forecast."""
    doubt = 1 - confidence[:, None]
    is_language = spoken[:, None] == np.array(languages, object)
    return np.hstack([np.ones_like(doubt), doubt, doubt * is_language, forecast])


def after(state: State, route: int) -> State:
    return tuple(sorted([*state, route]))


def possible_moves(
    data: LabelledBatch, team: Sequence[int], is_allowed: Callable[[State], bool]
) -> list[Move]:
    """The steps, earlier ones first. A route follows those that it needs, and samples go in order.

    From the third route on, each is dearer than those before it. Nothing follows the reference.
    """
    kinds, needs = data.batch.kinds, needs_among(team, data.batch.needs) or [()] * len(team)
    price = data.batch.by_kind(data.spent_alone("cost")).mean(axis=0)
    waits_for = {}
    for route, needed in zip(team, needs, strict=True):
        earlier_samples = {other for other in team if other < route and kinds[other] == kinds[route]}
        waits_for[route] = earlier_samples.union(team[position] for position in needed)
    if data.reference is not None:
        waits_for[data.reference] = {team[position] for position in needs[team.index(data.reference)]}

    def can_follow(state: State, route: int) -> bool:
        is_in_order = len(state) < 2 or route == data.reference or price[route] >= price[list(state)].max()
        is_ready = route not in state and waits_for[route] <= set(state)
        return is_ready and is_in_order and is_allowed(after(state, route))

    moves: list[Move] = []
    states = [START]
    while states:
        layer = [(state, route) for state in states for route in team if can_follow(state, route)]
        moves += layer
        states = list(dict.fromkeys(after(*move) for move in layer if move[1] != data.reference))
    return moves


class Stop(NamedTuple):
    """For each question: what is known in a state, and the score and the cost of stopping there."""

    situation: Floats
    correct: Floats
    cost: Floats


class Payoff(NamedTuple):
    """What following the plan gives, by [question, level]. The best route's mean cost is 1."""

    correct: Floats
    cost: Floats


@dataclass(frozen=True)
class Planner:
    """Training questions in every state, earlier states first. A level is a position in `cost_weights`."""

    moves: list[Move]
    stops: dict[State, Stop]
    languages: int
    cost_weights: Floats = field(default_factory=COST_WEIGHTS.copy)

    def refined(self) -> Self:
        """The planner with more levels, which lie closest where the cost falls fastest."""
        cost = self.follow({}).cost.mean(axis=0).clip(max=1.2)
        way = np.cumsum([0, *(np.abs(np.diff(cost)) + 0.005)])
        logs = np.interp(np.linspace(0, way[-1], _LEVELS), way, np.log(self.cost_weights))
        return replace(self, cost_weights=np.exp(logs, dtype=np.float32))

    def take(self, rows: Flags) -> Self:
        stops = {state: Stop(*(values[rows] for values in stop)) for state, stop in self.stops.items()}
        return replace(self, stops=stops)

    def fit(self) -> dict[Move, Floats]:
        """Each step's weights, [column, level]."""
        weights: dict[Move, Floats] = {}
        self.follow(weights)
        return weights

    def follow(self, weights: dict[Move, Floats]) -> Payoff:
        """What the plan of each level gives. Missing weights are fitted."""
        payoffs: dict[State, Payoff] = {}
        for state in reversed(self.stops):
            ahead = {route: payoffs[after(state, route)] for start, route in self.moves if start == state}
            payoffs[state] = self._decide(state, ahead, weights)
        return payoffs[START]

    def _decide(self, state: State, ahead: dict[int, Payoff], weights: dict[Move, Floats]) -> Payoff:
        """The payoff of the worthiest step from a state, or of stopping if none is worth anything."""
        known, correct, cost = self.stops[state]
        payoff = Payoff(
            *(values[:, None].repeat(len(self.cost_weights), axis=1) for values in (correct, cost))
        )
        best_worth = np.full(payoff.cost.shape, -np.inf if state == START else 0.0, np.float32)
        regression = None
        for route, then in ahead.items():
            if (state, route) not in weights:
                regression = self._regression(known) if regression is None else regression
                gained = regression @ then.correct - (regression @ correct)[:, None]
                spent = regression @ then.cost - (regression @ cost)[:, None]
                weights[state, route] = gained - self.cost_weights * spent
            worth = known @ weights[state, route]
            is_better = worth > best_worth
            for own, theirs in zip(payoff, then, strict=True):
                own += is_better * (theirs - own)
            np.maximum(worth, best_worth, out=best_worth)
        return payoff

    def _regression(self, situations: Floats) -> Floats:
        """The matrix that turns targets into their ridge weights."""
        known = situations.astype(float)
        penalties = np.full(known.shape[1], _FORECAST_PENALTY)
        penalties[: 2 + self.languages] = 1e-9, _PENALTY, *[_LANGUAGE_PENALTY] * self.languages
        return (np.linalg.inv(known.T @ known + np.diag(penalties)) @ known.T).astype(np.float32)
