"""Accuracy against cost: the plans that training offers, and picking one by a goal."""

from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import Field

from polyroute.base.components import Component
from polyroute.base.errors import UserError
from polyroute.routing.batch import Floats, LabelledBatch, language_mean
from polyroute.routing.folds import held_out_folds, standard_error
from polyroute.routing.policies.fixed import route_order
from polyroute.routing.policies.planning import COST_WEIGHTS, Outcome, Planner, Step

DEFAULT_TOLERANCE = 1.0


class Plan(Component):
    """A point of the curve. Without `thrift` it always takes `first`; without `first` it picks that too.

    `thrift` is a position in `COST_WEIGHTS`. `cost` is a share of the best route's and `loss` is in points
    behind it, both with a margin for new questions.
    """

    first: int | None
    thrift: int | None
    cost: float
    loss: float
    accuracy: float


class Goal(Component):
    """The cheapest plan within `tolerance` points of the best route, or the best within `max_cost`."""

    tolerance: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    max_cost: float | None = Field(default=None, gt=0, allow_inf_nan=False)

    @property
    def points(self) -> float | None:
        """The tolerance in force; None under `max_cost`."""
        return DEFAULT_TOLERANCE if self.tolerance is None and self.max_cost is None else self.tolerance

    def check(self) -> None:
        if self.tolerance is not None and self.max_cost is not None:
            raise UserError("tolerance and max_cost are two ways to pick one rule. Give only one of them.")

    def pick(self, plans: Sequence[Plan]) -> Plan:
        self.check()
        if self.max_cost is None:
            close_enough = (plan for plan in plans if plan.loss <= (self.points or 0))
            return min(close_enough, key=lambda plan: (plan.cost, -plan.accuracy))
        if affordable := [plan for plan in plans if plan.cost <= self.max_cost]:
            return max(affordable, key=lambda plan: (plan.accuracy, -plan.cost))
        least = np.ceil(100 * min(plan.cost for plan in plans)) / 100
        raise UserError(
            f"No rule is as cheap as max_cost={self.max_cost:g}: the cheapest route alone costs {least:g} "
            "times what the best one does. Raise max_cost to that, or add a cheaper route."
        )


def _cost_share(cost: Floats, best_cost: Floats, data: LabelledBatch) -> Floats:
    """Each column's mean cost as a share of the best route's, plus one standard error."""
    share = cost.mean(axis=0) / best_cost.mean()
    return share + standard_error(cost - share * best_cost[:, None], data) / best_cost.mean()


def _loss(correct: Floats, best_correct: Floats, data: LabelledBatch, margin: float) -> Floats:
    """The points that each column is behind the best route, plus `margin` standard errors."""
    behind = 100 * (best_correct[:, None] - correct)
    return language_mean(behind, data.batch.languages) + margin * standard_error(
        behind, data, by_language=True
    )


def _rising(costs: Floats, known_costs: Floats, values: Floats) -> Floats:
    """The values at `costs` of a smooth curve that never falls, so that no lucky question picks a plan."""
    from sklearn.isotonic import IsotonicRegression

    levels, level = np.unique(IsotonicRegression().fit_transform(known_costs, values), return_inverse=True)
    centres = np.bincount(level, known_costs) / np.bincount(level)
    return np.interp(costs, centres, levels)


def _held_out(planner: Planner, data: LabelledBatch, folds: int) -> dict[int | None, Outcome]:
    """Each question's outcomes under weights that were fitted without it."""
    outcomes: dict[int | None, Outcome] = {}
    for held in held_out_folds(data, folds, seed=0):
        for first, part in planner.take(held).follow(planner.take(~held).fit()).items():
            whole = outcomes.setdefault(first, Outcome(*np.zeros((2, len(data), len(COST_WEIGHTS)))))
            for values, own in zip(whole, part, strict=True):
                values[held] = own
    return outcomes


def trace(
    planner: Planner, weights: dict[Step, Floats], data: LabelledBatch, folds: int, margin: float
) -> list[Plan]:
    """Every fixed route, and the learned plans that some goal could pick, cheapest first."""
    fixed, learned = list(_fixed(data, margin)), list(_learned(planner, weights, data, folds, margin))
    kept: list[Plan] = []
    for plan in sorted([*fixed, *learned], key=lambda plan: plan.cost):
        has_a_use = all(plan.loss < each.loss for each in kept) or all(
            plan.accuracy > each.accuracy for each in kept
        )
        if has_a_use or plan.thrift is None:
            kept.append(plan)
    return kept


def _fixed(data: LabelledBatch, margin: float) -> Iterator[Plan]:
    best = route_order(data)[0]
    correct, cost = data.batch.by_kind(data.correct), data.batch.by_kind(data.spent_alone("cost"))
    columns = (
        _cost_share(cost, cost[:, best], data),
        _loss(correct, correct[:, best], data, margin),
        language_mean(correct, data.batch.languages),
    )
    for route, (share, loss, accuracy) in enumerate(np.round(columns, 6).T):
        yield Plan(first=route, thrift=None, cost=share, loss=loss, accuracy=accuracy)


def _learned(
    planner: Planner, weights: dict[Step, Floats], data: LabelledBatch, folds: int, margin: float
) -> Iterator[Plan]:
    best = route_order(data)[0]
    best_correct, best_cost = (
        data.batch.by_kind(each)[:, best] for each in (data.correct, data.spent_alone("cost"))
    )
    held_out = _held_out(planner, data, folds)
    for first, outcome in planner.follow(weights).items():
        cost, tested = outcome.cost.mean(axis=0), held_out[first]
        tested_cost = tested.cost.mean(axis=0)
        columns = (
            _cost_share(outcome.cost, best_cost / best_cost.mean(), data),
            -_rising(cost, tested_cost, -_loss(tested.correct, best_correct, data, margin)),
            _rising(cost, tested_cost, language_mean(tested.correct, data.batch.languages)),
        )
        for thrift, (share, loss, accuracy) in enumerate(np.round(columns, 6).T):
            yield Plan(first=first, thrift=thrift, cost=share, loss=loss, accuracy=accuracy)
