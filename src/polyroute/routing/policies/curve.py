"""An economy router's curve of accuracy against cost: estimating its plans, and picking one by a goal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from polyroute.base.components import Component
from polyroute.base.errors import UserError
from polyroute.routing.folds import held_out_folds
from polyroute.routing.policies.planner import Payoff, Planner
from polyroute.stats import rate_with_margin, standard_error
from polyroute.table.batch import Floats, LabelledBatch

DEFAULT_TOLERANCE = 1.0
# The level of a language that always takes the best route.
BEST_ONLY = -1
# A language's loss is shrunk toward the overall loss, which counts as this many of its questions.
_PRIOR_QUESTIONS = 20
_DECIMALS = 6


class MissedLabel(Component):
    """A label of the reference, and on how many of its held-out questions a plan gave another."""

    label: str
    missed: int
    questions: int


class Plan(Component):
    """A point of the curve: the fixed route `first`, or the learned Q-values of one `level`.

    `cost` is a share of the best route's cost, and `loss` is in points behind that route. Both include a
    margin for new questions. `chosen` is the share of questions that each route answers. A plan with a
    `bound` was shown to disagree with the reference on at most that share. One that `ignores_languages` lies
    beyond the tolerance that was trained for, and is not held to the rule's highest levels by language.
    """

    first: int | None = None
    level: int | None = None
    cost: float
    loss: float
    accuracy: float
    chosen: list[float] = []
    bound: float | None = None
    worst_label: MissedLabel | None = None
    ignores_languages: bool = False


class Goal(Component):
    """Which plan to take.

    With `tolerance`, it is the cheapest within that many points of the best route. With `max_cost`, it is the
    most accurate within that cost. With `max_disagreement`, it is the cheapest that was shown to keep to it.
    """

    tolerance: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    max_cost: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    max_disagreement: float | None = Field(default=None, gt=0, lt=1)

    @property
    def points(self) -> float | None:
        """The tolerance in force, or None under another goal."""
        return DEFAULT_TOLERANCE if self == Goal() else self.tolerance

    def check(self) -> None:
        given = [name for name, value in self if value is not None]
        if len(given) > 1:
            raise UserError(
                f"{given[0]} and {given[1]} are two ways to pick one rule. Give only one of them."
            )

    def pick(self, plans: Sequence[Plan]) -> Plan:
        """Return the plan that meets the goal. Raises a `UserError` if none is cheap enough."""
        self.check()
        if self.max_cost is not None:
            return _most_accurate_within(self.max_cost, plans)
        max_loss = 100 * self.max_disagreement if self.max_disagreement else self.points or 0
        close_enough = [plan for plan in plans if plan.loss <= max_loss]
        return min(close_enough, key=lambda plan: (plan.cost, -plan.accuracy))


def _most_accurate_within(max_cost: float, plans: Sequence[Plan]) -> Plan:
    if affordable := [plan for plan in plans if plan.cost <= max_cost]:
        return max(affordable, key=lambda plan: (plan.accuracy, -plan.cost))
    cheapest = min(plans, key=lambda plan: plan.cost)
    least = np.ceil(100 * cheapest.cost) / 100
    if cheapest.level is None and cheapest.bound is None:
        reason = f"the cheapest route alone costs {least:g} times what the best one does"
    else:
        reason = f"the cheapest that keeps its limits costs {least:g} times what the best route does"
    raise UserError(
        f"No rule is as cheap as max_cost={max_cost:g}: {reason}. Raise max_cost to that, or add "
        "a cheaper route."
    )


def undominated(plans: Sequence[Plan]) -> list[Plan]:
    """Return every fixed route, and the learned plans that beat all cheaper ones, cheapest first."""
    kept: list[Plan] = []
    for plan in sorted(plans, key=lambda plan: (plan.cost, plan.level is not None)):
        has_least_loss = all(plan.loss < cheaper.loss for cheaper in kept)
        is_most_accurate = all(plan.accuracy > cheaper.accuracy for cheaper in kept)
        if plan.level is None or has_least_loss or is_most_accurate:
            kept.append(plan)
    return kept


def _rising_curve(costs: Floats, known_costs: Floats, values: Floats) -> Floats:
    """Return the values at `costs` of a curve that never falls, so that no lucky question picks a plan.

    The curve is an isotonic regression of the known values, with straight lines between its steps' centres.
    """
    from scipy.optimize import isotonic_regression

    distinct, index, counts = np.unique(known_costs.round(_DECIMALS), return_inverse=True, return_counts=True)
    fitted = isotonic_regression(np.bincount(index, values) / counts, weights=counts).x
    heights, step = np.unique(fitted[index], return_inverse=True)
    centres = np.bincount(step, distinct[index]) / np.bincount(step)
    return np.interp(costs, centres, heights)


def _falling_curve(costs: Floats, known_costs: Floats, values: Floats) -> Floats:
    return -_rising_curve(costs, known_costs, -values)


def held_out_payoff(planner: Planner, data: LabelledBatch, folds: int) -> Payoff:
    """Return each question's payoffs under Q-values that were fitted without it."""
    correct, cost = np.zeros((2, len(data), len(planner.cost_weights)))
    for held_out in held_out_folds(data, folds, seed=0):
        is_only_fold = held_out.all()
        weights, _ = planner.take(held_out if is_only_fold else ~held_out).fit()
        correct[held_out], cost[held_out] = planner.take(held_out).follow(weights)
    return Payoff(correct, cost)


def capped(payoff: Payoff, best: Payoff, highest_levels: Sequence[int]) -> Payoff:
    """Return the payoffs when no question goes above its own highest level. `best` is the best route's."""
    levels = np.minimum(np.arange(payoff.cost.shape[1]), np.array(highest_levels)[:, None])
    # The best route is appended as the last column, which is the one that BEST_ONLY, -1, indexes.
    correct = np.hstack([payoff.correct, best.correct])
    cost = np.hstack([payoff.cost, best.cost])
    return Payoff(np.take_along_axis(correct, levels, axis=1), np.take_along_axis(cost, levels, axis=1))


@dataclass(frozen=True)
class CurveEstimator:
    """Turns payoffs on training questions into plans. A `margin` is the standard errors added to a loss."""

    data: LabelledBatch
    best_route: int
    best: Payoff

    def fixed_plans(self, routes: Sequence[int], payoff: Payoff, margin: float) -> list[Plan]:
        """Return a plan for each route. `payoff` has a column for each."""
        costs = self._cost_share(payoff).round(_DECIMALS)
        losses = self._loss(payoff, margin).round(_DECIMALS)
        accuracies = payoff.correct.mean(axis=0).round(_DECIMALS)
        return [
            Plan(first=route, cost=cost, loss=0 if route == self.best_route else loss, accuracy=accuracy)
            for route, cost, loss, accuracy in zip(routes, costs, losses, accuracies, strict=True)
        ]

    def learned_plans(self, fitted: Payoff, held_out: Payoff, margin: float) -> list[Plan]:
        """Return a plan for each level.

        Its cost is that of the Q-values that are saved. Its loss and accuracy are read off the held-out
        curve at that cost.
        """
        cost, held_out_cost = fitted.cost.mean(axis=0), held_out.cost.mean(axis=0)
        shares = self._cost_share(fitted).round(_DECIMALS)
        losses = _falling_curve(cost, held_out_cost, self._loss(held_out, margin)).round(_DECIMALS)
        accuracies = _rising_curve(cost, held_out_cost, held_out.correct.mean(axis=0)).round(_DECIMALS)
        return [
            Plan(level=level, cost=shares[level], loss=losses[level], accuracy=accuracies[level])
            for level in range(len(shares))
        ]

    def language_levels(
        self, fitted: Payoff, held_out: Payoff, tolerance: float, margin: float
    ) -> dict[str, int]:
        """Return each language's highest level up to which its loss, with a margin, is within tolerance."""
        levels = {}
        for language, held_out_loss in self.language_losses(held_out, margin).items():
            own = self.data.batch.languages == language
            cost, held_out_cost = fitted.cost[own].mean(axis=0), held_out.cost[own].mean(axis=0)
            is_within = _falling_curve(cost, held_out_cost, held_out_loss) <= tolerance
            leading_levels_within = int(np.cumprod(is_within).sum())
            levels[language] = leading_levels_within - 1  # With none, that is BEST_ONLY.
        return levels

    def language_losses(self, payoff: Payoff, margin: float) -> dict[str, Floats]:
        """Return each column's points behind the best route in each language, plus the margin.

        A small language borrows from the loss of all languages, and has a wider margin.
        """
        languages = self.data.batch.languages
        behind = self.best.correct - payoff.correct
        overall_mean, overall_variance = behind.mean(axis=0), behind.var(axis=0)
        losses = {}
        for language in sorted(set(languages)):
            own = languages == language
            count = len(set(self.data.groups[own]))
            total = count + _PRIOR_QUESTIONS
            mean = (count * behind[own].mean(axis=0) + _PRIOR_QUESTIONS * overall_mean) / total
            variance = (count * behind[own].var(axis=0) + _PRIOR_QUESTIONS * overall_variance) / total
            losses[language] = 100 * rate_with_margin(mean, np.sqrt(variance / total), total, margin)
        return losses

    def _cost_share(self, payoff: Payoff) -> Floats:
        """Return each column's mean cost as a share of the best route's, plus one standard error."""
        share = payoff.cost.mean(axis=0, dtype=float)
        return share + standard_error(payoff.cost - share * self.best.cost, self.data.groups)

    def _loss(self, payoff: Payoff, margin: float) -> Floats:
        """Return each column's points behind the best route, plus the margin."""
        behind = self.best.correct - payoff.correct
        error = standard_error(behind, self.data.groups)
        return 100 * rate_with_margin(behind.mean(axis=0), error, len(set(self.data.groups)), margin)
