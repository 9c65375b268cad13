"""An economy router's accuracy against its cost, on test questions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyroute.results.frame import Results
from polyroute.results.methods import USAGE
from polyroute.routing.policies.curve import Goal
from polyroute.routing.policies.economy_rule import EconomyRule, StoredStates, play_plans
from polyroute.table.batch import Flags, Integers, LabelledBatch, Names, picked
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
    packed = np.ascontiguousarray(np.packbits(asked, axis=1))
    as_text = packed.view(f"S{packed.shape[1]}").ravel()  # These sort far faster than rows do.
    _, first, pattern = np.unique(as_text, return_index=True, return_inverse=True)
    return np.array([",".join(np.array(routes)[marks]) for marks in asked[first]], object)[pattern]


def trace(tested: Tested, final: Fit) -> list[Point]:
    """Return the points that every fit can be moved to, or none if any fit has no curve.

    A higher `max_cost` that changes no decision is left out.
    """
    fits = [*(fit for fit, _ in tested), final]
    rules = [fit.rule for fit in fits if isinstance(fit.rule, EconomyRule)]
    if len(rules) < len(fits):
        return []
    least_cost = max(rule.curve[0].cost for rule in rules)
    goals = [Goal(max_cost=each) for each in MAX_COSTS if each >= least_cost]
    goals += [Goal(tolerance=each) for each in TOLERANCES]

    tested = [(fit, fit.seen(test)) for fit, test in tested]
    plans, outcomes = [], []  # Each by fold, and then by goal.
    for rule, (fit, test) in zip(rules[:-1], tested, strict=True):
        plans.append([goal.pick(rule.curve) for goal in goals])
        outcomes.append(play_plans(rule, plans[-1], StoredStates(rule, test.batch, fit.logits(test.batch))))

    data = LabelledBatch.join([test for _, test in tested])
    points: dict[Any, Point] = {}
    for at, goal in enumerate(goals):
        choice = np.concatenate([fold[at].choice for fold in outcomes])
        asked = np.concatenate([fold[at].asked for fold in outcomes])
        if (key := (goal.tolerance, asked.tobytes())) not in points:
            training_accuracy = float(np.mean([fold[at].accuracy for fold in plans]))
            points[key] = Point(goal, training_accuracy, _rows(data, goal, choice, asked))
    return list(points.values())


def _rows(data: LabelledBatch, goal: Goal, choice: Integers, asked: Flags) -> pd.DataFrame:
    """Return the rows of curve.parquet for one goal."""
    columns = {
        "dataset": data.dataset,
        "language": data.batch.languages,
        "id": data.ids,
        "max_cost": np.float64(goal.max_cost),
        "tolerance": np.float64(goal.tolerance),
        "choice": np.array(data.batch.routes, object)[choice],
        "correct": picked(data.correct, choice),
        "asked": asked_names(asked, data.batch.routes),
        **{usage: data.spent(usage, asked) for usage in USAGE},
    }
    return pd.DataFrame(columns)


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
