"""Nested cross-validation in which the folds share their classifiers.

A fit's rule needs held-out scores for its training questions. Here those are divided by the outer folds, so
the classifier without folds A and B gives the scores of B to the fit that is tested on A, and those of A to
the fit that is tested on B. Five folds then take 16 classifiers, and not 30. No fit sees its test fold.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from threadpoolctl import threadpool_limits

from polyroute.base.parallel import run_all
from polyroute.routing.classifiers import Model
from polyroute.routing.policies.economy import Economy
from polyroute.table.batch import Flags, Floats, LabelledBatch
from polyroute.training.fitting import Fit, Recipe

# The numbers of the folds that a classifier is fitted without.
_Omitted = tuple[int, ...]


def can_share(recipe: Recipe, training: Sequence[Flags]) -> bool:
    """Whether these training rows are those of a plain k-fold split, the last of them being all rows.

    Tuning and `Economy` choose settings and routes in each fold, so their folds can share nothing.
    """
    policy, (*by_fold, final) = recipe.policy, training
    has_own_choices = recipe.tuning.trials or isinstance(policy, Economy)
    if has_own_choices or not policy.needs_held_out_scores or len(by_fold) != policy.folds + 1:
        return False
    return bool(final.all() and ((~np.array(by_fold)).sum(axis=0) == 1).all())


def _learn(recipe: Recipe, data: LabelledBatch, is_omitted: Flags) -> tuple[Model, Floats]:
    """Return the classifier of the other rows, and its scores, which are NaN but for the omitted rows."""
    with threadpool_limits(1):
        model = recipe.policy.fit_model(recipe.classifier, data.take(~is_omitted), recipe.seed)
        if not is_omitted.any():
            return model, np.empty(0)
        scores = recipe.policy.logits(model, data.batch.take(is_omitted))
    logits = np.full((len(data), scores.shape[1]), np.nan)
    logits[is_omitted] = scores
    return model, logits


def _settle(recipe: Recipe, data: LabelledBatch, rows: Flags, model: Model, logits: Floats) -> Fit:
    with threadpool_limits(1):
        return recipe.settle(data.take(rows), model, logits[rows])


def shared_fits(recipe: Recipe, data: LabelledBatch, training: Sequence[Flags], jobs: int) -> list[Fit]:
    """Return a fit for each of `training`, of which `can_share` must hold."""
    folds = range(len(training) - 1)
    fold_of = np.array(training[:-1]).argmin(axis=0)
    tested: list[_Omitted] = [*combinations(folds, 1), ()]
    every = [*tested, *combinations(folds, 2)]
    work = [(recipe, data, np.isin(fold_of, omitted)) for omitted in every]
    learned = dict(zip(every, run_all(_learn, work, jobs, "fitting"), strict=True))

    def held_out_logits(outer: _Omitted) -> Floats:
        """Return each fold's scores by the classifier without that fold and the outer one."""
        by_fold = np.array([learned[tuple(sorted({*outer, inner}))][1] for inner in folds])
        return by_fold[fold_of, np.arange(len(data))]

    rules = [
        (recipe, data, rows, learned[outer][0], held_out_logits(outer))
        for outer, rows in zip(tested, training, strict=True)
    ]
    return run_all(_settle, rules, jobs, "fitting rules")
