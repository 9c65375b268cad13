"""The rule of an economy router: ask the route that is worth most next, until none is worth its price."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np

from polyroute.base.components import Component
from polyroute.routing.policies.base import View, one_hot
from polyroute.routing.policies.calibration import view_of
from polyroute.routing.policies.curve import BEST_ONLY, Goal, Plan
from polyroute.routing.policies.fixed import Rates
from polyroute.routing.policies.planner import START, State, after, situation
from polyroute.routing.policies.verify import AskAll
from polyroute.table.batch import UNPARSED, Batch, Flags, Floats, Integers, Names
from polyroute.table.needs import with_needs

_NO_ROUTE = -1


class StepWorth(Component):
    """The worth of asking `route` after those in `asked`: weights of `planner.situation`, by level."""

    asked: list[int]
    route: int
    weights: dict[int, list[float]]


@dataclass(frozen=True)
class ForecastView(View):
    """A view with what the question alone says, which costs nothing."""

    forecast: Floats = field(default_factory=lambda: np.empty((0, 0)))


class Standing(NamedTuple):
    """For each question in one state: what is known there, and whose answer would be given."""

    situation: Floats
    choice: Integers


class Replay(NamedTuple):
    choice: Integers
    asked: Flags


class EconomyRule(AskAll):
    """Follows the plan that `goal` picks from `curve`. On a task that is new to it, that is a fixed route.

    Its logits have a column per route, and then those of a forecast. It asks only `team` and what they need.
    With `follows_best`, the route `best` is a reference: once asked, it answers. `highest_levels` holds each
    language back from the bolder plans, and a language that it lacks takes the best route.
    """

    goal: Goal
    curve: list[Plan]
    steps: list[StepWorth]
    languages: list[str]
    accuracy: Rates
    team: list[int] | None = None
    best: int | None = None
    follows_best: bool = False
    highest_levels: dict[str, int] | None = None
    reads = "question"

    @cached_property
    def plan(self) -> Plan:
        return self.goal.pick(self.curve)

    @cached_property
    def routes_in_use(self) -> list[int]:
        """The routes that the plan can ask, with the best route, which stands in for one that fails."""
        if self.plan.level is not None or self.best is None:
            return self.candidates
        routes = {self.best, self.plan.first, self._route_for_new_tasks}
        return sorted(route for route in routes if route is not None)

    @cached_property
    def candidates(self) -> list[int]:
        return self.team or list(range(len(self.accuracy.overall)))

    @cached_property
    def voters(self) -> list[int]:
        """The routes whose answers `agreement` weighs."""
        return [route for route in self.candidates if not (self.follows_best and route == self.best)]

    def only(self, routes: list[int]) -> Self:
        """The same rule where there are only these routes, in their order. They must include its team."""
        place = {route: at for at, route in enumerate(routes)}
        return self.replace(
            curve=[
                plan.replace(
                    first=None if plan.first is None else place[plan.first],
                    chosen=[plan.chosen[route] for route in routes],
                )
                for plan in self.curve
            ],
            steps=[
                step.replace(asked=[place[route] for route in step.asked], route=place[step.route])
                for step in self.steps
            ],
            accuracy=self.accuracy.only(routes),
            team=[place[route] for route in self.candidates],
            best=None if self.best is None else place[self.best],
        )

    def view(self, languages: Names, tasks: Names, asked: Flags, answers: Integers, logits: Floats) -> View:
        scores, forecast = np.hsplit(logits, [asked.shape[1]])
        shown = np.where(asked, answers, UNPARSED), np.where(asked, scores, 0.0)
        return ForecastView(languages, tasks, asked, *shown, forecast=forecast)

    def prior(self, view: View) -> Floats:
        return self.accuracy.of(view.languages)

    def confidence(self, view: View) -> Floats:
        voters, details = self.voters, view.given_details
        shown = view.asked[:, voters], view.answers[:, voters], view.logits[:, voters]
        narrowed = View(view.languages, view.tasks, *shown, details and details.of_routes(voters))
        confidence = np.zeros(view.asked.shape)
        confidence[:, voters] = self.agreement.confidence(narrowed)
        if self.follows_best:
            confidence[:, self.best] = view.asked[:, self.best]
        return confidence

    def ranking(self, view: View) -> Floats:
        """A fixed route leads, and the team leads the routes that were asked only for it to read."""
        fixed, _ = self._course(self.plan, view.languages, view.tasks)
        width = view.asked.shape[1]
        is_reference = self.follows_best & (np.arange(width) == self.best)
        return (
            self.confidence(view)
            + one_hot(fixed, width)
            + is_reference
            - ~np.isin(range(width), self.candidates)
        )

    def wanted(self, view: View) -> Flags:
        assert isinstance(view, ForecastView)
        routes, levels = self._course(self.plan, view.languages, view.tasks)
        if (is_planned := routes == _NO_ROUTE).any():
            confidence = self.confidence(view).max(axis=1)
            known = situation(confidence, view.languages, self.languages, view.forecast)
            asked = view.asked[:, self.candidates]
            for marks in {tuple(row) for row in asked[is_planned].tolist()}:
                state = tuple(route for route, mark in zip(self.candidates, marks, strict=True) if mark)
                rows = is_planned & (asked == marks).all(axis=1)
                routes[rows] = self._next(state, known[rows], levels[rows], self.plan.first)
        return one_hot(routes, view.asked.shape[1])

    def standings(self, batch: Batch, logits: Floats) -> Callable[[State], Standing]:
        """A function from a state to how these stored questions stand in it."""
        voters, narrowed = np.array(self.voters), batch.only(self.voters)
        scores, forecast = logits[:, voters], logits[:, len(batch.routes) :]

        @cache
        def standing(state: State) -> Standing:
            if self.follows_best and self.best in state:
                return Standing(np.empty((len(batch), 0)), np.full(len(batch), self.best))
            view = view_of(narrowed, scores, np.isin(voters, state))
            confidence = self.agreement.confidence(view)
            # As `Rule.choose` does, but without weighing the answers twice.
            details = view.details
            keys = (details.tiebreak, view.logits, ~details.inherited, confidence.round(9), view.asked)
            choice = np.lexsort(keys, axis=1)[:, -1]
            known = situation(confidence.max(axis=1), batch.languages, self.languages, forecast)
            return Standing(known, voters[choice])

        return standing

    def replay(
        self, plans: Sequence[Plan], batch: Batch, standing: Callable[[State], Standing]
    ) -> list[Replay]:
        """What `play` gives under each plan, at the price of looking at each state once for all of them."""
        replays = []
        for plan in plans:
            choice, levels = self._course(plan, batch.languages, batch.tasks)
            asked = one_hot(choice, len(batch.routes))
            waiting = {START: choice == _NO_ROUTE}
            while waiting:
                state = min(waiting, key=len)
                rows, (known, stopping_choice) = np.flatnonzero(waiting.pop(state)), standing(state)
                routes = self._next(state, known[rows], levels[rows], plan.first)
                choice[rows] = stopping_choice[rows]
                for route in set(routes.tolist()) - {_NO_ROUTE}:
                    moved = rows[routes == route]
                    asked[moved, route] = True
                    waiting.setdefault(after(state, route), np.zeros(len(batch), bool))[moved] = True
            replays.append(Replay(choice, with_needs(asked, batch.needs)))
        return replays

    def _course(self, plan: Plan, languages: Names, tasks: Names) -> tuple[Integers, Integers]:
        """For each question, its fixed route if it has one, and otherwise its level."""
        levels = np.full(len(languages), plan.level or 0)
        routes = np.full(len(languages), plan.first if plan.level is None else _NO_ROUTE)
        if self.highest_levels is not None and plan.level is not None:
            levels = np.minimum(levels, [self.highest_levels.get(code, BEST_ONLY) for code in languages])
            routes[levels == BEST_ONLY] = self.best
        if new_tasks := set(tasks).difference(self.agreement.tasks):
            routes[np.isin(tasks, list(new_tasks))] = self._route_for_new_tasks
        return routes, levels

    @cached_property
    def _route_for_new_tasks(self) -> int | None:
        if self.follows_best:
            return self.best
        fixed = [plan for plan in self.curve if plan.level is None]
        is_within_reach = self.goal.max_cost is None or fixed[0].cost <= self.goal.max_cost
        return (self.goal.pick(fixed) if is_within_reach else fixed[0]).first

    @cached_property
    def _weights(self) -> dict[State, dict[int, Floats]]:
        """By state and next route: the weights, [level, column]."""
        weights: dict[State, dict[int, Floats]] = defaultdict(dict)
        for step in self.steps:
            if step.weights:
                by_level = np.zeros((max(step.weights) + 1, len(step.weights[max(step.weights)])))
                by_level[list(step.weights)] = list(step.weights.values())
                weights[tuple(step.asked)][step.route] = by_level
        return dict(weights)

    def _next(self, state: State, known: Floats, levels: Integers, first: int | None) -> Integers:
        """The worthiest next route: at the start whatever its worth, and later if it is worth anything."""
        if state == START and first is not None:
            return np.full(len(known), first)
        if state not in self._weights:
            return np.full(len(known), _NO_ROUTE)
        routes, weights = zip(*self._weights[state].items(), strict=True)
        worth = np.column_stack([np.einsum("qc,qc->q", known, each[levels]) for each in weights])
        goes_on = (state == START) | (worth.max(axis=1) > 0)
        return np.where(goes_on, np.array(routes)[worth.argmax(axis=1)], _NO_ROUTE)


class OneCallRule(EconomyRule):
    """The same where no step follows the first, so that the reply can be streamed."""

    asks_one = True
