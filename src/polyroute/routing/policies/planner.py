"""Fitted Q-iteration for the economy policy: learning which route to ask next, and when to stop.

A state is the set of candidate routes that have been asked, and a move asks one more. The Q-value of a move
is the accuracy that it and the moves after it add, less their cost times a cost weight. Q-values are linear
in `state_features`, and are fitted by ridge regression, from the last states back to the first. A cheap route
therefore also gets credit for the expensive calls that it makes unnecessary.

Many cost weights are fitted at once. A level is a position among them, and a higher level saves more.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from polyroute.table.batch import Flags, Floats, LabelledBatch, Names
from polyroute.table.needs import needs_among

State = tuple[int, ...]
Move = tuple[State, int]
# For each move, the weights of its Q-value by [state feature, level].
Weights = dict[Move, Floats]
START: State = ()

# A cost weight is the accuracy that a plan would give up to save the best route's whole price.
_COARSE_COST_WEIGHTS = np.geomspace(0.002, 3, 24, dtype=np.float32)
_LEVELS = 48
# Plans that cost more than this share of the best route's cost get no further levels.
_MAX_USEFUL_COST = 1.2
# Where the cost is flat, neighbouring weights still count as this far apart in cost.
_MIN_COST_STEP = 0.005

# Ridge penalties. A language's own weight needs some hundred questions to count in full.
_INTERCEPT_PENALTY = 1e-9
_DOUBT_PENALTY = 0.1
_LANGUAGE_PENALTY = 30.0
_FORECAST_PENALTY = 1.0


def state_features(
    confidence: Floats, languages: Names, trained_languages: Sequence[str], forecast: Floats
) -> Floats:
    """Return what Q-values are linear in: 1, the doubt, the doubt in each language, and the forecast.

    The doubt is the probability that the best answer so far is wrong.
    """
    doubt = 1 - confidence[:, None]
    is_language = languages[:, None] == np.array(trained_languages, object)
    return np.hstack([np.ones_like(doubt), doubt, doubt * is_language, forecast])


def after(state: State, route: int) -> State:
    """Return the state that asking one more route leads to."""
    return tuple(sorted([*state, route]))


def _prerequisites(data: LabelledBatch, candidates: Sequence[int]) -> dict[int, set[int]]:
    """Return, for each candidate, those to ask before it: the ones that it reads, and its earlier samples."""
    kinds = data.batch.kinds
    needs = needs_among(candidates, data.batch.needs) or [()] * len(candidates)
    prerequisites = {}
    for route, needed in zip(candidates, needs, strict=True):
        prerequisites[route] = {candidates[position] for position in needed}
        if route != data.reference:
            earlier_samples = {
                other for other in candidates if other < route and kinds[other] == kinds[route]
            }
            prerequisites[route] |= earlier_samples
    return prerequisites


def possible_moves(
    data: LabelledBatch, candidates: Sequence[int], is_allowed: Callable[[State], bool]
) -> list[Move]:
    """Return the moves that a plan may make, those of earlier states first.

    To keep them few, each route from the third on costs at least as much as those before it. The reference
    may be asked at any time, and nothing follows it.
    """
    prerequisites = _prerequisites(data, candidates)
    price = data.batch.by_kind(data.spent_alone("cost")).mean(axis=0)

    def can_follow(state: State, route: int) -> bool:
        is_ready = route not in state and prerequisites[route] <= set(state)
        is_in_order = len(state) < 2 or route == data.reference or price[route] >= price[list(state)].max()
        return is_ready and is_in_order and is_allowed(after(state, route))

    moves: list[Move] = []
    states = [START]
    while states:
        layer = [(state, route) for state in states for route in candidates if can_follow(state, route)]
        moves += layer
        next_states = [after(state, route) for state, route in layer if route != data.reference]
        states = list(dict.fromkeys(next_states))
    return moves


class Stop(NamedTuple):
    """For each question in one state: its state features, and the score and the cost of stopping there."""

    features: Floats
    correct: Floats
    cost: Floats


class Payoff(NamedTuple):
    """The score and the cost of following a plan, by [question, level]. The best route's mean cost is 1."""

    correct: Floats
    cost: Floats


@dataclass(frozen=True)
class Planner:
    """Fits Q-values to training questions. `stops` describes them in every state, earlier states first."""

    moves: list[Move]
    stops: dict[State, Stop]
    language_count: int
    cost_weights: Floats = field(default_factory=_COARSE_COST_WEIGHTS.copy)

    def refined(self) -> Self:
        """Return the planner with more levels, spaced so that the cost falls evenly from one to the next."""
        _, payoff = self.fit()
        cost = payoff.cost.mean(axis=0).clip(max=_MAX_USEFUL_COST)
        distance = np.cumsum([0, *(np.abs(np.diff(cost)) + _MIN_COST_STEP)])
        even_steps = np.linspace(0, distance[-1], _LEVELS)
        log_weights = np.interp(even_steps, distance, np.log(self.cost_weights))
        return replace(self, cost_weights=np.exp(log_weights, dtype=np.float32))

    def take(self, rows: Flags) -> Self:
        """Return the planner of only these questions."""
        stops = {
            state: Stop(stop.features[rows], stop.correct[rows], stop.cost[rows])
            for state, stop in self.stops.items()
        }
        return replace(self, stops=stops)

    def fit(self) -> tuple[Weights, Payoff]:
        """Return the fitted weights, and what following them gives on these same questions."""
        weights: Weights = {}
        payoffs: dict[State, Payoff] = {}
        for state in reversed(self.stops):
            ahead = self._payoffs_ahead(state, payoffs)
            weights |= self._fit_moves(state, ahead)
            payoffs[state] = self._greedy_payoff(state, ahead, weights)
        return weights, payoffs[START]

    def follow(self, weights: Weights) -> Payoff:
        """Return what following the given weights gives on these questions."""
        payoffs: dict[State, Payoff] = {}
        for state in reversed(self.stops):
            payoffs[state] = self._greedy_payoff(state, self._payoffs_ahead(state, payoffs), weights)
        return payoffs[START]

    def _payoffs_ahead(self, state: State, payoffs: dict[State, Payoff]) -> dict[int, Payoff]:
        """Return the payoff of going on with each route that may follow a state."""
        return {route: payoffs[after(state, route)] for start, route in self.moves if start == state}

    def _fit_moves(self, state: State, ahead: dict[int, Payoff]) -> Weights:
        """Regress on the state's features what each move from it gains over stopping."""
        if not ahead:
            return {}
        stop = self.stops[state]
        ridge = self._ridge_matrix(stop.features)
        weights: Weights = {}
        for route, payoff in ahead.items():
            accuracy_gained = ridge @ payoff.correct - (ridge @ stop.correct)[:, None]
            cost_added = ridge @ payoff.cost - (ridge @ stop.cost)[:, None]
            weights[state, route] = accuracy_gained - self.cost_weights * cost_added
        return weights

    def _greedy_payoff(self, state: State, ahead: dict[int, Payoff], weights: Weights) -> Payoff:
        """Return the payoff of the move with the highest Q-value, or of stopping if none is positive."""
        stop, levels = self.stops[state], len(self.cost_weights)
        correct = stop.correct[:, None].repeat(levels, axis=1)
        cost = stop.cost[:, None].repeat(levels, axis=1)
        value_of_stopping = -np.inf if state == START else 0.0  # At least one route must be asked.
        highest = np.full(cost.shape, value_of_stopping, np.float32)
        for route, payoff in ahead.items():
            q_value = stop.features @ weights[state, route]
            is_higher = q_value > highest
            # This selects as np.where would, but in place and without branches, which is faster.
            correct += is_higher * (payoff.correct - correct)
            cost += is_higher * (payoff.cost - cost)
            np.maximum(q_value, highest, out=highest)
        return Payoff(correct, cost)

    def _ridge_matrix(self, features: Floats) -> Floats:
        """Return the matrix that turns any target into its ridge weights."""
        features = features.astype(float)
        penalties = [_INTERCEPT_PENALTY, _DOUBT_PENALTY] + [_LANGUAGE_PENALTY] * self.language_count
        penalties += [_FORECAST_PENALTY] * (features.shape[1] - len(penalties))
        return (np.linalg.inv(features.T @ features + np.diag(penalties)) @ features.T).astype(np.float32)
