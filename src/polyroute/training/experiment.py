"""Training on each part of a split, and predicting the questions that it holds out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from polyroute.base.errors import UserError
from polyroute.base.parallel import run_all
from polyroute.routing.batch import Flags, LabelledBatch, picked
from polyroute.routing.policies import Policy, play
from polyroute.routing.policies.fixed import Fixed
from polyroute.routing.policies.untrained import fit_baselines
from polyroute.training.curves import cost_curve
from polyroute.training.fitting import Fit, Recipe
from polyroute.training.metrics import USAGE, baseline_outcomes, best_route, summarise
from polyroute.training.pooling import Pool
from polyroute.training.splits import Split, shared_questions

Tested = list[tuple[Fit, LabelledBatch]]


@dataclass(frozen=True)
class Experiment:
    """A split's fits and predictions.

    `final` is the fit to save, and `tested` pairs each fit of the split with its test rows.

    `overlap` counts, for each further dataset, the questions that it shares with the first, and how many of
    those are left out because every fit was trained on them.
    """

    final: Fit
    tested: Tested
    predictions: pd.DataFrame
    overlap: dict[str, dict[str, int]]
    # Pairs like those of `tested`, for each further dataset.
    transferred: dict[str, Tested] = field(default_factory=dict)

    def metrics(self, policy: Policy) -> dict[str, dict[str, Any]]:
        """metrics.json: an entry per dataset, the main one first."""
        main = self.tested[0][1]
        metrics = {}
        for name, tested in ({main.dataset: self.tested} | self.transferred).items():
            rows = self.predictions[self.predictions["dataset"] == name]
            metrics[name] = entry = summarise(rows, main.batch.routes, policy.comparative)
            if curve := cost_curve(policy, tested, entry["best_fixed"]):
                entry["curve"] = curve
            if name in self.overlap:
                entry["overlap"] = self.overlap[name]
        return metrics


def predict(policy: Policy, fit: Fit, data: LabelledBatch) -> pd.DataFrame:
    """A row per question. docs/formats.md describes the columns."""
    batch = data.batch
    played = play(fit.rule, batch, policy.logits(fit.model, batch))
    routes = np.array(batch.routes, object)
    columns = {
        "dataset": data.dataset,
        "language": batch.languages,
        "id": data.ids,
        "group": data.groups,
        "choice": routes[played.choice],
        "answer": picked(data.answers, played.choice),
        "correct": picked(data.correct, played.choice),
        "confidence": played.confidence,
        "asked": [",".join(routes[row]) for row in played.asked],
        **{usage: data.spent(usage, played.asked) for usage in USAGE},
        "fallback": fit.fallback is not None,
        "per_language": picked(data.correct, fit.per_language.routes(batch.languages)),
        "chance": np.nan if data.chance is None else data.chance,
    }
    for name, rule in fit.baselines.items():
        decided = play(rule, batch)
        columns[name] = picked(data.correct, decided.choice)
        columns |= {f"{name}_{usage}": data.spent(usage, decided.asked) for usage in USAGE}
    by_route = {
        "correct": data.correct,
        **{usage: data.spent_alone(usage) for usage in USAGE},
        "truncated": data.truncated,
    }
    for index, route in enumerate(batch.routes):
        columns[f"{route}.unparsed"] = np.equal(data.answers[:, index], np.array(None))
        columns |= {f"{route}.{name}": values[:, index] for name, values in by_route.items()}
    return pd.DataFrame(columns)


def _transfer(
    fits: Sequence[Fit], source: LabelledBatch, other: LabelledBatch
) -> tuple[Tested, dict[str, int]]:
    """Each question of `other` with the first fit that was not trained on it; and the overlap's counts."""
    shared = shared_questions(source, other)
    waiting, tested = np.ones(len(other), bool), []
    for fit in fits:
        rows = waiting & np.array([fit.ids.isdisjoint(shared.get(key, ())) for key in other.groups])
        if rows.any():
            tested.append((fit, other.take(rows)))
        waiting &= ~rows
    if not tested:
        raise UserError(f"Every question of {other.dataset} was trained on. Take it out of eval_datasets.")
    return tested, {"shared_questions": len(shared), "left_out": len(set(other.groups[waiting]))}


def _fit(recipe: Recipe, pool: Pool, train: Flags) -> Fit:
    """A fit on the pool, with the baselines of the main dataset alone, which are harder to beat there."""
    fit = recipe.fit(pool.everything.take(pool.training_rows(train)))
    if pool.everything is pool.main:
        return fit
    own = pool.main.take(train)
    return replace(fit, per_language=Fixed.fit(own, per_language=True), baselines=fit_baselines(own))


def _predictions(policy: Policy, tested: Tested) -> pd.DataFrame:
    """One dataset's predictions, with the one baseline that depends on all of them."""
    rows = pd.concat([predict(policy, fit, test) for fit, test in tested], ignore_index=True)
    routes = tested[0][1].batch.routes
    baselines = baseline_outcomes(rows, routes, best_route(rows, routes))
    return rows.assign(chance_oracle=baselines["chance_oracle"])


def run_experiment(
    recipe: Recipe,
    split: Split,
    data: LabelledBatch,
    others: Sequence[LabelledBatch] = (),
    jobs: int = 1,
    pooled: Sequence[LabelledBatch] = (),
) -> Experiment:
    """The recipe, fitted and tested by the split. `others` are also tested on, and `pooled` trained on."""
    recipe.policy.check(data.batch.routes)
    split, pool = split.resolved(data), Pool.of(data, pooled)
    parts = split.parts(data, recipe.seed)
    training = [train for train, _ in parts] + ([np.ones(len(data), bool)] if split.refits else [])
    for rows in training:
        recipe.check(pool.everything.take(pool.training_rows(rows)))
    fits = run_all(_fit, [(recipe, pool, rows) for rows in training], jobs, "fitting")
    tested = [(fit, data.take(test)) for fit, (_, test) in zip(fits, parts, strict=False)]
    transferred, overlap = {}, {}
    for other in others:
        transferred[other.dataset], overlap[other.dataset] = _transfer(fits[::-1], pool.everything, other)
    frames = [_predictions(recipe.policy, pairs) for pairs in (tested, *transferred.values())]
    predictions = pd.concat(frames).sort_values(["dataset", "language", "id"], ignore_index=True)
    if predictions["correct"].isin([0, 1]).all():
        predictions["correct"] = predictions["correct"].astype(bool)
    return Experiment(fits[-1], tested, predictions, overlap, transferred)
