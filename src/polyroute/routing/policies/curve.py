"""Accuracy against cost: the plans that training offers, and picking one by a goal."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np
from pydantic import AliasChoices, Field

from polyroute.base.components import Component
from polyroute.base.errors import UserError
from polyroute.routing.folds import held_out_folds, standard_error
from polyroute.routing.policies.planner import Payoff, Planner
from polyroute.table.batch import Floats, LabelledBatch

DEFAULT_TOLERANCE = 1.0
# The level of a language that always takes the best route.
BEST_ONLY = -1
# A language's loss starts from this many questions at the overall loss.
_PRIOR_QUESTIONS = 20


class Plan(Component):
    """A point of the curve: the fixed route `first`, or the learned rule at one `level` of cost weight.

    `cost` is a share of the best route's and `loss` is in points behind it, both with a margin for new
    questions. `chosen` is the share of questions that each route answers. A plan with a `bound` was shown to
    disagree with the reference on at most that share.
    """

    first: int | None = None
    level: int | None = Field(default=None, validation_alias=AliasChoices("level", "thrift"))
    cost: float
    loss: float
    accuracy: float
    chosen: list[float] = []
    bound: float | None = None


class Goal(Component):
    """The cheapest plan within `tolerance` points of the best route, or the best within `max_cost`.

    With `max_disagreement`, it is the cheapest that was shown to keep to that.
    """

    tolerance: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    max_cost: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    max_disagreement: float | None = Field(default=None, gt=0, lt=1)

    @property
    def points(self) -> float | None:
        """The tolerance in force; None under another goal."""
        return DEFAULT_TOLERANCE if self == Goal() else self.tolerance

    def check(self) -> None:
        if len(given := [name for name, value in self if value is not None]) > 1:
            raise UserError(
                f"{given[0]} and {given[1]} are two ways to pick one rule. Give only one of them."
            )

    def pick(self, plans: Sequence[Plan]) -> Plan:
        self.check()
        if self.max_cost is None:
            limit = 100 * self.max_disagreement if self.max_disagreement else self.points or 0
            close_enough = (plan for plan in plans if plan.loss <= limit)
            return min(close_enough, key=lambda plan: (plan.cost, -plan.accuracy))
        if affordable := [plan for plan in plans if plan.cost <= self.max_cost]:
            return max(affordable, key=lambda plan: (plan.accuracy, -plan.cost))
        cheapest = min(plans, key=lambda plan: plan.cost)
        least = np.ceil(100 * cheapest.cost) / 100
        if cheapest.level is None and cheapest.bound is None:
            reason = f"the cheapest route alone costs {least:g} times what the best one does"
        else:
            reason = f"the cheapest that keeps its limits costs {least:g} times what the best route does"
        raise UserError(
            f"No rule is as cheap as max_cost={self.max_cost:g}: {reason}. Raise max_cost to that, or add "
            "a cheaper route."
        )


def deviations(risk: float) -> float:
    """The standard errors that a normal estimate passes with that probability."""
    return NormalDist().inv_cdf(1 - risk)


def _rising(costs: Floats, known_costs: Floats, values: Floats) -> Floats:
    """The values at `costs` of a smooth curve that never falls, so that no lucky question picks a plan."""
    from scipy.optimize import isotonic_regression

    distinct, place, counts = np.unique(known_costs.round(6), return_inverse=True, return_counts=True)
    fitted = isotonic_regression(np.bincount(place, values) / counts, weights=counts).x
    levels, level = np.unique(fitted[place], return_inverse=True)
    centres = np.bincount(level, distinct[place]) / np.bincount(level)
    return np.interp(costs, centres, levels)


def _upper(mean: Floats, error: Floats, count: int, margin: float) -> Floats:
    """A loss plus `margin` standard errors. As in Wilson's interval, few losses are not taken for none."""
    unseen = margin / (2 * count)
    return mean + margin * (unseen + np.hypot(error, unseen))


def held_out_payoff(planner: Planner, data: LabelledBatch, folds: int) -> Payoff:
    """Each question's payoffs under weights that were fitted without it."""
    payoff = Payoff(*np.zeros((2, len(data), len(planner.cost_weights))))
    for held in held_out_folds(data, folds, seed=0):
        fitting = held if held.all() else ~held
        for whole, part in zip(payoff, planner.take(held).follow(planner.take(fitting).fit()), strict=True):
            whole[held] = part
    return payoff


def capped(payoff: Payoff, best: Payoff, highest: Sequence[int]) -> Payoff:
    """The payoffs when each question goes no higher than its own level. `best` has the best route's."""
    levels = np.minimum(np.arange(payoff.cost.shape[1]), np.array(highest)[:, None])
    with_best_last = (np.hstack(pair) for pair in zip(payoff, best, strict=True))
    return Payoff(*(np.take_along_axis(values, levels, axis=1) for values in with_best_last))


class Estimator:
    """Turns payoffs on training questions into plans, with `margin` standard errors on each loss."""

    def __init__(self, data: LabelledBatch, best: Payoff, margin: float) -> None:
        self._data, self._best, self._margin = data, best, margin

    def fixed(self, routes: Sequence[int], payoff: Payoff, best: int, margin: float) -> Iterator[Plan]:
        columns = self._cost_share(payoff), self._loss(payoff, margin), payoff.correct.mean(axis=0)
        for route, (cost, loss, accuracy) in zip(routes, np.round(columns, 6).T, strict=True):
            yield Plan(first=route, cost=cost, loss=0 if route == best else loss, accuracy=accuracy)

    def learned(self, fitted: Payoff, held_out: Payoff) -> Iterator[Plan]:
        """A level's cost is that of the weights that are kept. Its loss is read off the held-out curve."""
        cost, tested_cost = fitted.cost.mean(axis=0), held_out.cost.mean(axis=0)
        columns = (
            self._cost_share(fitted),
            -_rising(cost, tested_cost, -self._loss(held_out, self._margin)),
            _rising(cost, tested_cost, held_out.correct.mean(axis=0)),
        )
        for level, (share, loss, accuracy) in enumerate(np.round(columns, 6).T):
            yield Plan(level=level, cost=share, loss=loss, accuracy=accuracy)

    def language_levels(
        self, fitted: Payoff, held_out: Payoff, tolerance: float, margin: float
    ) -> dict[str, int]:
        """For each language, the highest level up to which its loss, with a margin, is within the tolerance.

        A small language borrows the loss of all, and has a wider margin.
        """
        data, behind, levels = self._data, self._best.correct - held_out.correct, {}
        overall_mean, overall_variance = behind.mean(axis=0), behind.var(axis=0)
        for language in sorted(set(data.batch.languages)):
            own = data.batch.languages == language
            count = len(set(data.groups[own]))
            total = count + _PRIOR_QUESTIONS
            mean = (count * behind[own].mean(axis=0) + _PRIOR_QUESTIONS * overall_mean) / total
            variance = (count * behind[own].var(axis=0) + _PRIOR_QUESTIONS * overall_variance) / total
            tested = 100 * _upper(mean, np.sqrt(variance / total), total, margin)
            loss = -_rising(fitted.cost[own].mean(axis=0), held_out.cost[own].mean(axis=0), -tested)
            levels[language] = int(np.cumprod(loss <= tolerance).sum()) - 1
        return levels

    def _cost_share(self, payoff: Payoff) -> Floats:
        """Each column's mean cost as a share of the best route's, plus one standard error."""
        share = payoff.cost.mean(axis=0, dtype=float)
        return share + standard_error(payoff.cost - share * self._best.cost, self._data)

    def _loss(self, payoff: Payoff, margin: float) -> Floats:
        behind, data = self._best.correct - payoff.correct, self._data
        return 100 * _upper(behind.mean(axis=0), standard_error(behind, data), len(set(data.groups)), margin)


def useful(plans: Sequence[Plan]) -> list[Plan]:
    """Every fixed route, and the learned plans that some goal could pick, cheapest first."""
    kept: list[Plan] = []
    for plan in sorted(plans, key=lambda plan: (plan.cost, plan.level is not None)):
        is_safest = all(plan.loss < each.loss for each in kept)
        if plan.level is None or is_safest or all(plan.accuracy > each.accuracy for each in kept):
            kept.append(plan)
    return kept
