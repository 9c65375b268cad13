"""An economy router's accuracy against its cost, on test questions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyroute.results.frame import Results
from polyroute.results.methods import USAGE
from polyroute.routing.policies import Policy
from polyroute.routing.policies.curve import Goal
from polyroute.routing.policies.economy_rule import EconomyRule
from polyroute.table.batch import Flags, LabelledBatch, Names, picked
from polyroute.training.fitting import Fit

MAX_COSTS = (*(step / 20 for step in range(1, 21)), 1.1, 1.25, 1.5, 2.0)
TOLERANCES = (0.0, 1.0)
Tested = Sequence[tuple[Fit, LabelledBatch]]


class Point(NamedTuple):
    """A goal, what the training questions said of the plans that it picks, and a row per test question."""

    goal: Goal
    training_accuracy: float
    rows: pd.DataFrame


def asked_names(asked: Flags, routes: Sequence[str]) -> Names:
    """For each question, its routes with commas between them."""
    _, first, pattern = np.unique(np.packbits(asked, axis=1), axis=0, return_index=True, return_inverse=True)
    return np.array([",".join(np.array(routes)[marks]) for marks in asked[first]], object)[pattern.ravel()]


def trace(policy: Policy, tested: Tested, final: Fit | None = None) -> list[Point]:
    """The points that every fit can be moved to. A higher `max_cost` that changes nothing is left out."""
    fits = [fit for fit, _ in tested] + ([final] if final else [])
    rules = [fit.rule for fit in fits if isinstance(fit.rule, EconomyRule)]
    if len(rules) < len(fits):
        return []
    least = max(rule.curve[0].cost for rule in rules)
    goals = [Goal(max_cost=each) for each in MAX_COSTS if each >= least]
    goals += [Goal(tolerance=each) for each in TOLERANCES]
    plans = [[goal.pick(rule.curve) for goal in goals] for rule in rules[: len(tested)]]
    replays = [
        rule.replay(own, test.batch, rule.standings(test.batch, fit.logits(policy, test.batch)))
        for rule, own, (fit, test) in zip(rules, plans, tested, strict=False)
    ]
    data = LabelledBatch.join([test for _, test in tested])
    points: dict[Any, Point] = {}
    for at, goal in enumerate(goals):
        choice, asked = map(np.concatenate, zip(*(own[at] for own in replays), strict=True))
        if (key := (goal.tolerance, asked.tobytes())) in points:
            continue
        columns = {
            **{"dataset": data.dataset, "language": data.batch.languages, "id": data.ids},
            **{name: np.float64(getattr(goal, name)) for name in ("max_cost", "tolerance")},
            "correct": picked(data.correct, choice),
            "asked": asked_names(asked, data.batch.routes),
            **{usage: data.spent(usage, asked) for usage in USAGE},
        }
        points[key] = Point(goal, float(np.mean([own[at].accuracy for own in plans])), pd.DataFrame(columns))
    return list(points.values())


def curve_of(points: Sequence[Point], best_cost: float | None) -> list[dict[str, float | None]]:
    """The `curve` of metrics.json: what each `max_cost` gives. `cost_share` is a share of `best_cost`."""
    curve = []
    for goal, training_accuracy, rows in points:
        if goal.max_cost is None:
            continue
        results = Results.of(
            rows.rename(columns={"id": "question", "correct": "score"}).assign(method="point")
        )
        outcome = results.outcome("point")
        point = {
            "max_cost": goal.max_cost,
            "cost_share": outcome.cost / best_cost if outcome.cost is not None and best_cost else None,
            "cost": outcome.cost,
            "calls": outcome.calls,
            "accuracy": outcome.score,
            "training_accuracy": training_accuracy,
        }
        curve.append(point)
    return curve
