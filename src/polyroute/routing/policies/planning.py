"""Which route is worth its price next, worked out backwards from the last one that could be asked.

A state is a set of routes that have been asked, and a step asks one more. A step's worth is the accuracy that
it and the steps after it add, less their cost times the thrift. It is learned by regression on what is known
in the state, for every thrift at once. So a cheap route is also worth the dear calls that it may save.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from polyroute.routing.batch import Flags, Floats, LabelledBatch, picked
from polyroute.routing.needs import with_needs
from polyroute.routing.policies.base import Rule, View
from polyroute.routing.policies.calibration import view_of
from polyroute.routing.policies.fixed import route_order

State = tuple[int, ...]
Step = tuple[State, int]
START: State = ()
# The accuracy that a plan would give up to save the best route's whole price.
COST_WEIGHTS = np.geomspace(0.002, 3, 120)
# The states double with each route.
MAX_ROUTES = 5
# Ridge penalties. A language's own weight needs some hundred questions to count in full.
_PENALTY, _LANGUAGE_PENALTY = 0.1, 30.0


def situation(view: View, confidence: Floats, languages: Sequence[str]) -> Floats:
    """What a step's worth is read from, [question, column]: 1, the doubt, and the doubt in each language."""
    doubt = 1 - confidence[:, None]
    is_language = view.languages[:, None] == np.array(languages, object)
    return np.hstack([np.ones_like(doubt), doubt, doubt * is_language])


def shortlist(data: LabelledBatch) -> list[int]:
    """The best route, the cheapest, those that no cheaper one beats, and then the most accurate others."""
    order = route_order(data)
    price = data.batch.by_kind(data.spent_alone("cost")).mean(axis=0)
    unbeaten = [route for at, route in enumerate(order) if (price[route] < price[order[:at]]).all()]
    chosen = list(dict.fromkeys([order[0], unbeaten[-1], *unbeaten, *order]))[:MAX_ROUTES]
    return np.flatnonzero(with_needs(np.isin(range(len(order)), chosen), data.batch.needs)).tolist()


def possible_steps(data: LabelledBatch) -> list[Step]:
    """The steps, earlier ones first. A route follows those that it needs, and samples go in order."""
    routes, kinds, needs = shortlist(data), data.batch.kinds, data.batch.needs
    waits_for = {
        route: {other for other in routes if other < route and kinds[other] == kinds[route]}.union(
            needs[route] if needs else ()
        )
        for route in routes
    }
    steps: list[Step] = []
    states = [START]
    while states:
        layer = [
            (state, r) for state in states for r in routes if r not in state and waits_for[r] <= {*state}
        ]
        steps += layer
        states = list(dict.fromkeys(map(_after, layer)))
    return steps


def _after(step: Step) -> State:
    state, route = step
    return tuple(sorted([*state, route]))


class Stop(NamedTuple):
    """What is known in a state, and what stopping there gives, for each question."""

    situation: Floats
    correct: Floats


class Outcome(NamedTuple):
    """What following the plan from a state gives, by [question, thrift]."""

    correct: Floats
    cost: Floats


@dataclass(frozen=True)
class Planner:
    """Training questions in every state. `cost` is by [question, route]; the best route's mean is 1."""

    steps: list[Step]
    stops: dict[State, Stop]
    cost: Floats

    @classmethod
    def of(cls, chooser: Rule, logits: Floats, data: LabelledBatch, cost: Floats) -> Self:
        steps, languages, stops = possible_steps(data), sorted(set(data.batch.languages)), {}
        for state in dict.fromkeys([START, *map(_after, steps)]):
            view = view_of(data, logits, np.isin(range(cost.shape[1]), state))
            choice, confidence = chooser.choose(view, view.asked)
            known = situation(view, confidence, languages)
            stops[state] = Stop(known, picked(data.correct, choice))
        return cls(steps, stops, cost)

    def take(self, rows: Flags) -> "Planner":
        stops = {state: Stop(*(values[rows] for values in stop)) for state, stop in self.stops.items()}
        return Planner(self.steps, stops, self.cost[rows])

    def fit(self) -> dict[Step, Floats]:
        """Each step's weights, [column, thrift]."""
        weights: dict[Step, Floats] = {}
        self.follow(weights)
        return weights

    def follow(self, weights: dict[Step, Floats]) -> Mapping[int | None, Outcome]:
        """The outcome by first route; under None, the plan picks that too. Missing weights are fitted."""
        outcomes: dict[State, Outcome] = {}
        for state in reversed(self.stops):
            outcomes[state] = self._decide(state, self._ahead(state, outcomes), weights)
        by_first_route: dict[int | None, Outcome] = {None: outcomes[START]}
        return by_first_route | self._ahead(START, outcomes)

    def _ahead(self, state: State, outcomes: dict[State, Outcome]) -> dict[int, Outcome]:
        """The outcome of each route that can be asked next, with that route's own cost."""
        later = {route: outcomes[_after((start, route))] for start, route in self.steps if start == state}
        return {
            route: Outcome(then.correct, then.cost + self.cost[:, [route]]) for route, then in later.items()
        }

    def _decide(self, state: State, ahead: dict[int, Outcome], weights: dict[Step, Floats]) -> Outcome:
        """The outcome of the worthiest step from a state, or of stopping if none is worth anything."""
        stop = self.stops[state]
        correct = np.broadcast_to(stop.correct[:, None], (len(self.cost), len(COST_WEIGHTS)))
        outcome = Outcome(correct, np.zeros(correct.shape))
        best_worth = np.full(correct.shape, -np.inf if state == START else 0.0)
        for route, then in ahead.items():
            if (state, route) not in weights:
                weights[state, route] = _ridge(
                    stop.situation, then.correct - correct - COST_WEIGHTS * then.cost
                )
            worth = stop.situation @ weights[state, route]
            outcome = Outcome(
                *(np.where(worth > best_worth, *pair) for pair in zip(then, outcome, strict=True))
            )
            best_worth = np.maximum(worth, best_worth)
        return outcome


def _ridge(situations: Floats, targets: Floats) -> Floats:
    penalties = np.full(situations.shape[1], _LANGUAGE_PENALTY)
    penalties[:2] = 1e-9, _PENALTY
    return np.linalg.solve(situations.T @ situations + np.diag(penalties), situations.T @ targets)
