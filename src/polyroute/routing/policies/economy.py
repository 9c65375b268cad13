"""Cheap routes first, and a dear one only where it is expected to be worth its price."""

from functools import cached_property

import numpy as np
from pydantic import Field

from polyroute.base.components import Component
from polyroute.base.errors import UserError
from polyroute.routes import Route
from polyroute.routing.batch import Flags, Floats, LabelledBatch
from polyroute.routing.folds import random_ranks
from polyroute.routing.policies.base import Rule, View, one_hot
from polyroute.routing.policies.calibration import AgreementModel
from polyroute.routing.policies.curve import Goal, Plan, trace
from polyroute.routing.policies.fixed import Rates, route_order
from polyroute.routing.policies.planning import Planner, situation
from polyroute.routing.policies.verify import AskAll, Verify

# Planning keeps every row's outcome in every state and at every thrift, so it samples a larger training set.
_MAX_ROWS = 30_000


class StepWorth(Component):
    """The worth of asking `route` after those in `asked`: weights of `planning.situation`, by thrift."""

    asked: list[int]
    route: int
    weights: dict[int, list[float]]


class AskIfWorthIt(AskAll):
    """Follows the plan that `goal` picks from `curve`. On a task that is new to it, that is a fixed route."""

    goal: Goal
    curve: list[Plan]
    steps: list[StepWorth]
    languages: list[str]
    accuracy: Rates

    @cached_property
    def plan(self) -> Plan:
        return self.goal.pick(self.curve)

    @cached_property
    def _fixed_plan(self) -> Plan:
        fixed = [plan for plan in self.curve if plan.thrift is None]
        is_within_reach = self.goal.max_cost is None or fixed[0].cost <= self.goal.max_cost
        return self.goal.pick(fixed) if is_within_reach else fixed[0]

    def prior(self, view: View) -> Floats:
        return self.accuracy.of(view.languages)

    def wanted(self, view: View) -> Flags:
        is_fixed = self._is_fixed(view)[:, None]
        if is_fixed.all():
            return self._fixed_route(view)
        return np.where(is_fixed, self._fixed_route(view), self._planned(view))

    def ranking(self, view: View) -> Floats:
        """A fixed route leads those that were asked only for it to read."""
        return self.confidence(view) + (self._is_fixed(view)[:, None] & self._fixed_route(view))

    def _is_fixed(self, view: View) -> Flags:
        return view.is_outside(self.agreement.tasks) | (self.plan.thrift is None)

    def _fixed_route(self, view: View) -> Flags:
        return one_hot(np.full(len(view.asked), self._fixed_plan.first), view.asked.shape[1])

    def _planned(self, view: View) -> Flags:
        """The worthiest next route: at the start whatever its worth, and later if it is worth anything."""
        assert self.plan.thrift is not None
        width = view.asked.shape[1]
        known = situation(view, self.confidence(view).max(axis=1), self.languages)
        worth = np.full(view.asked.shape, -np.inf)
        for step in self.steps:
            is_open = (view.asked == [route in step.asked for route in range(width)]).all(axis=1)
            if is_open.any() and (step.asked or self.plan.first in (None, step.route)):
                worth[is_open, step.route] = known[is_open] @ step.weights[self.plan.thrift]
        goes_on = ~view.asked.any(axis=1) | (worth.max(axis=1) > 0)
        return one_hot(worth.argmax(axis=1), width) & goes_on[:, None]


class Economy(Verify):
    """The rule that meets a `Goal` of `tolerance` or `max_cost`.

    It aims `margin` standard errors inside the tolerance. It needs no fallback, as every fixed route is a
    point of its curve.
    """

    name: str = "economy"
    tolerance: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    max_cost: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    margin: float = Field(default=0.25, ge=0)
    fallback: bool = False

    @property
    def goal(self) -> Goal:
        return Goal(tolerance=self.tolerance, max_cost=self.max_cost)

    def check(self, routes: tuple[str, ...]) -> None:
        self.goal.check()

    def check_data(self, data: LabelledBatch) -> None:
        routes = data.batch.routes
        if unpriced := [
            route for route, cost in zip(routes, data.cost.T, strict=True) if np.isnan(cost).any()
        ]:
            raise _no_price(f"some responses of {' and '.join(unpriced)} have no recorded cost", unpriced)
        if not data.cost.any():
            raise _no_price("every route is free", list(routes))

    def rule(self, logits: Floats, data: LabelledBatch) -> Rule:
        rows = random_ranks(data, seed=0) % (1 + len(data) // _MAX_ROWS) == 0
        logits, data = logits[rows], data.take(rows)
        best = route_order(data)[0]
        best_price = data.batch.by_kind(data.spent_alone("cost"))[:, best].mean()
        if not best_price:
            raise _no_price(f"the best route, {data.batch.routes[best]}, is free", [data.batch.routes[best]])
        agreement = AgreementModel.fit(logits, data)
        planner = Planner.of(AskAll(agreement=agreement), logits, data, data.cost / best_price)
        weights = planner.fit()
        curve = trace(planner, weights, data, self.folds, self.margin)
        self.goal.pick(curve)  # Raises if no rule is that cheap.
        thrifts = {plan.thrift for plan in curve if plan.thrift is not None}
        return AskIfWorthIt(
            agreement=agreement,
            goal=self.goal,
            curve=curve,
            steps=[
                StepWorth(asked=list(state), route=route, weights={at: own[:, at].tolist() for at in thrifts})
                for (state, route), own in weights.items()
            ],
            languages=sorted(set(data.batch.languages)),
            accuracy=Rates.fit(data.batch.by_kind(data.correct), data.batch.languages),
        )


def _no_price(reason: str, routes: list[str]) -> UserError:
    names = dict.fromkeys(
        route.model or route.strategy for route in (Route.parse(name, "") for name in routes)
    )
    per_call = ",".join(f"{name}:0.001" for name in names)
    per_token = f"{next(iter(names))}:{{input:2,output:8}}"
    return UserError(
        f"policy=economy needs prices, and {reason}. Give each model's or route's price in dollars per call, "
        f'as in "prices={{{per_call}}}", or per million tokens, as in "prices={{{per_token}}}".'
    )
