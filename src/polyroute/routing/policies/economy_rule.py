"""The rule of an economy router: ask the route with the highest Q-value, until none has a positive one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from polyroute.base.components import Component
from polyroute.routing.policies.base import View, one_hot, top_ranked
from polyroute.routing.policies.curve import BEST_ONLY, Goal, MissedLabel, Plan
from polyroute.routing.policies.fixed import Rates
from polyroute.routing.policies.planner import START, State, after, state_features
from polyroute.routing.policies.verify import AskAll
from polyroute.table.answers import UNPARSED
from polyroute.table.batch import Batch, Flags, Floats, Integers, Names, picked
from polyroute.table.needs import with_needs

_NO_ROUTE = -1


class QFunction(Component):
    """The Q-value of asking `route` after the routes in `asked`: weights of `state_features`, by level."""

    asked: list[int]
    route: int
    weights: dict[int, list[float]]


@dataclass(frozen=True, kw_only=True)
class EconomyView(View):
    """A view with the confidence in each answer, and the state features that follow from it."""

    confidence: Floats
    features: Floats


class Assignment(NamedTuple):
    """How a plan treats each question: by a fixed route, or where there is none, by a level's Q-values."""

    fixed_routes: Integers
    levels: Integers


class EconomyRule(AskAll):
    """Follows the plan that `goal` picks from `curve`.

    Its logits have a column per route, followed by the columns of the forecast. On a task that it was not
    trained on, it takes a fixed route.
    """

    goal: Goal
    curve: list[Plan]
    steps: list[QFunction]
    languages: list[str]
    accuracy: Rates
    # The candidate routes, under the name that saved routers use. None means every route.
    team: list[int] | None = None
    best: int | None = None
    # Whether `best` is a reference route, whose answer is given whenever it was asked.
    follows_best: bool = False
    # The position of the student, after every other route. Each learned plan asks it first.
    student: int | None = None
    # Whether it asks the best route when it would otherwise stop without any answer.
    replaces_unreadable: bool = False
    # With a tolerance by language: the highest level of each. Any other language takes the best route.
    highest_levels: dict[str, int] | None = None
    # The label that a cheaper plan, which kept to every other limit, was refused for giving up.
    protected_label: MissedLabel | None = None
    reads = "question"

    @cached_property
    def plan(self) -> Plan:
        return self.goal.pick(self.curve)

    @cached_property
    def candidates(self) -> list[int]:
        """The routes that some plan of the curve may ask."""
        return self.team or list(range(len(self.accuracy.overall)))

    @cached_property
    def routes_in_use(self) -> list[int]:
        """The routes that the present plan may ask, and the best route, which replaces one that fails."""
        if self.plan.level is not None or self.best is None:
            return self.candidates
        routes = {self.best, self.plan.first, self._route_for_new_tasks}
        return sorted(route for route in routes if route is not None)

    @cached_property
    def voters(self) -> list[int]:
        """The routes whose answers `agreement` weighs: every candidate but the reference."""
        return [route for route in self.candidates if route != self.reference]

    @property
    def reference(self) -> int | None:
        return self.best if self.follows_best else None

    def view(self, paid: View, logits: Floats) -> EconomyView:
        forecast = logits[:, paid.asked.shape[1] :]
        of_voters, features = self.weigh(paid.of_routes(self.voters), forecast)
        confidence = np.zeros(paid.asked.shape)
        confidence[:, self.voters] = of_voters
        if self.reference is not None:
            confidence[:, self.reference] = paid.asked[:, self.reference]
        shown = {each.name: getattr(paid, each.name) for each in fields(View)}
        return EconomyView(**shown, confidence=confidence, features=features)

    def weigh(self, voters: View, forecast: Floats) -> tuple[Floats, Floats]:
        """Return the confidence in each voter's answer, and the state features that follow from it."""
        confidence = self.agreement.confidence(voters)
        return confidence, state_features(confidence.max(axis=1), voters.languages, self.languages, forecast)

    def prior(self, view: View) -> Floats:
        return self.accuracy.of(view.languages)

    def confidence(self, view: View) -> Floats:
        assert isinstance(view, EconomyView)
        return view.confidence

    def ranking(self, view: View) -> Floats:
        """Rank routes by: being the fixed route or the reference, being a candidate, then confidence."""
        fixed_routes, _ = self.assignment(self.plan, view.languages, view.tasks)
        routes = np.arange(view.asked.shape[1])
        is_fixed = one_hot(fixed_routes, len(routes))
        is_reference = routes == self.reference
        is_only_a_prerequisite = np.array([route not in self.candidates for route in routes.tolist()])
        return self.confidence(view) + is_fixed + is_reference - is_only_a_prerequisite

    def wanted(self, view: View) -> Flags:
        assert isinstance(view, EconomyView)
        routes, levels = self.assignment(self.plan, view.languages, view.tasks)
        is_learned = routes == _NO_ROUTE
        asked = view.asked[:, self.candidates]
        for marks in {tuple(row) for row in asked[is_learned].tolist()}:
            state = tuple(route for route, is_asked in zip(self.candidates, marks, strict=True) if is_asked)
            rows = is_learned & (asked == marks).all(axis=1)
            routes[rows] = self.next_routes(self.plan, state, view.features[rows], levels[rows])
        if self.replaces_unreadable and self.best is not None:
            has_stopped = (routes == _NO_ROUTE) | picked(view.asked, routes)
            routes[has_stopped & ~view.parsed.any(axis=1)] = self.best
        return one_hot(routes, view.asked.shape[1])

    def assignment(self, plan: Plan, languages: Names, tasks: Names) -> Assignment:
        """Return each question's fixed route or level under a plan."""
        levels = np.full(len(languages), plan.level or 0)
        fixed_routes = np.full(len(languages), plan.first if plan.level is None else _NO_ROUTE)
        if self.highest_levels is not None and not plan.ignores_languages:
            highest = [self.highest_levels.get(language, BEST_ONLY) for language in languages]
            levels = np.minimum(levels, highest)
            fixed_routes[levels == BEST_ONLY] = self.best
        if new_tasks := set(tasks).difference(self.agreement.tasks):
            fixed_routes[np.isin(tasks, list(new_tasks))] = self._route_for_new_tasks
        return Assignment(fixed_routes, levels)

    def asks_student(self, languages: Names, tasks: Names) -> Flags:
        """Return whether each question follows a learned plan, and so starts with the student."""
        return self.assignment(self.plan, languages, tasks).fixed_routes == _NO_ROUTE

    def next_routes(self, plan: Plan, state: State, features: Floats, levels: Integers) -> Integers:
        """Return the route with the highest Q-value for each question in a state, or `_NO_ROUTE` to stop.

        The first route is asked whatever its Q-value, and a later one only if its Q-value is positive.
        """
        if state == START and plan.first is not None:
            return np.full(len(features), plan.first)
        if state not in self._weights:
            return np.full(len(features), _NO_ROUTE)
        by_route = self._weights[state]
        q_values = np.column_stack(
            [np.einsum("qf,qf->q", features, weights[levels]) for weights in by_route.values()]
        )
        best_routes = np.array(list(by_route))[q_values.argmax(axis=1)]
        if state == START:
            return best_routes
        return np.where(q_values.max(axis=1) > 0, best_routes, _NO_ROUTE)

    def only(self, routes: list[int]) -> Self:
        """Return the same rule for a batch of only these routes, which must include its candidates."""
        position = {route: at for at, route in enumerate(routes)}
        curve = [
            plan.replace(
                first=None if plan.first is None else position[plan.first],
                chosen=[plan.chosen[route] for route in routes],
            )
            for plan in self.curve
        ]
        steps = [
            step.replace(asked=[position[route] for route in step.asked], route=position[step.route])
            for step in self.steps
        ]
        return self.replace(
            curve=curve,
            steps=steps,
            accuracy=self.accuracy.only(routes),
            team=[position[route] for route in self.candidates],
            student=None if self.student is None else position[self.student],
            best=None if self.best is None else position[self.best],
        )

    @cached_property
    def _route_for_new_tasks(self) -> int | None:
        """The reference, or else the fixed route that the goal picks, or the cheapest if none is so cheap."""
        if self.reference is not None:
            return self.reference
        fixed_plans = [plan for plan in self.curve if plan.level is None]
        cheapest = fixed_plans[0]
        if self.goal.max_cost is not None and cheapest.cost > self.goal.max_cost:
            return cheapest.first
        return self.goal.pick(fixed_plans).first

    @cached_property
    def _weights(self) -> dict[State, dict[int, Floats]]:
        """The weights of `steps` as arrays of [level, state feature], by state and next route."""
        weights: dict[State, dict[int, Floats]] = defaultdict(dict)
        for step in self.steps:
            if step.weights:
                top_level = max(step.weights)
                by_level = np.zeros((top_level + 1, len(step.weights[top_level])))
                by_level[list(step.weights)] = list(step.weights.values())
                weights[tuple(step.asked)][step.route] = by_level
        return dict(weights)


class OneCallRule(EconomyRule):
    """An economy rule that asks a second route only after an unreadable reply, so that it can stream."""

    asks_one = True


class StoredStates:
    """Stored questions as a rule sees them in each state. No plan changes that, so it is computed once."""

    def __init__(self, rule: EconomyRule, batch: Batch, logits: Floats) -> None:
        self.batch = batch
        self._rule = rule
        self._voters = np.array(rule.voters)
        self._voter_batch = batch.only(rule.voters)
        self._scores, self._forecast = logits[:, rule.voters], logits[:, len(batch.routes) :]
        self._seen: dict[State, tuple[Floats, Integers]] = {}

    def at(self, state: State) -> tuple[Floats, Integers]:
        """Return each question's state features, and the route that would answer if no more were asked."""
        reference = self._rule.reference
        if reference is not None and reference in state:  # No move follows, so no features are needed.
            return np.empty((len(self.batch), 0)), np.full(len(self.batch), reference)
        if state not in self._seen:
            view = View.of_batch(self._voter_batch, self._scores, np.isin(self._voters, state))
            confidence, features = self._rule.weigh(view, self._forecast)
            self._seen[state] = features, self._voters[top_ranked(view, confidence, view.asked)]
        return self._seen[state]


class Outcome(NamedTuple):
    """For each question: the route that answers, and the routes that were asked."""

    choice: Integers
    asked: Flags


def play_plans(rule: EconomyRule, plans: Sequence[Plan], states: StoredStates) -> list[Outcome]:
    """Return what `play` gives under each plan, without weighing the same answers again for each."""
    return [_play_plan(rule, plan, states) for plan in plans]


def _play_plan(rule: EconomyRule, plan: Plan, states: StoredStates) -> Outcome:
    batch = states.batch
    choice, levels = rule.assignment(plan, batch.languages, batch.tasks)
    asked = one_hot(choice, len(batch.routes))
    waiting = {START: choice == _NO_ROUTE}
    while waiting:
        state = min(waiting, key=len)  # Every way into a state is taken before the state is left.
        rows = np.flatnonzero(waiting.pop(state))
        features, choice_on_stopping = states.at(state)
        choice[rows] = choice_on_stopping[rows]
        next_routes = rule.next_routes(plan, state, features[rows], levels[rows])
        for route in set(next_routes.tolist()) - {_NO_ROUTE}:
            moved = rows[next_routes == route]
            asked[moved, route] = True
            waiting.setdefault(after(state, route), np.zeros(len(batch), bool))[moved] = True
    asked = with_needs(asked, batch.needs)
    if rule.replaces_unreadable and rule.best is not None:
        is_unread = ~(asked & (batch.answers != UNPARSED)).any(axis=1)
        choice[is_unread], asked[is_unread, rule.best] = rule.best, True
    return Outcome(choice, with_needs(asked, batch.needs))
