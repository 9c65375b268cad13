"""The folds of a k-fold split share their classifiers, and none of them sees its test questions."""

from dataclasses import replace

import numpy as np
import pytest

from polyroute.routing.classifiers.dense import Linear
from polyroute.training import fitting
from polyroute.training.experiment import run_experiment
from polyroute.training.splits import Holdout, KFold
from tests import toy

FIVE_FOLDS = KFold(name="kfold")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return toy.loader(tmp_path_factory.mktemp("toy"), toy.rows(40)).load("toy").data


@pytest.fixture
def fitted(monkeypatch):
    """The groups that each classifier was fitted to."""
    seen, fit = [], Linear.fit

    def counted(self, inputs, labels, ids, seed):
        seen.append(frozenset(ids))
        return fit(self, inputs, labels, ids, seed)

    monkeypatch.setattr(Linear, "fit", counted)
    return seen


def test_five_folds_take_sixteen_classifiers(data, fitted):
    run_experiment(toy.recipe("verify"), FIVE_FOLDS, data)
    assert len(fitted) == len(set(fitted)) == 16


@pytest.mark.parametrize(
    ("split", "overrides", "count"),
    [
        (FIVE_FOLDS, ["policy.folds=2"], 6 * 3),
        (FIVE_FOLDS.replace(train_limit=30), [], 6 * 5),
        (Holdout(name="paper", train_share=0.8), [], 5),
    ],
)
def test_any_other_split_has_inner_folds_of_its_own(data, fitted, split, overrides, count):
    run_experiment(toy.recipe("verify", "linear", *overrides), split, data)
    assert len(fitted) == count


def test_a_fit_is_the_same_whatever_its_test_questions_hold(data):
    recipe = toy.recipe("verify", "linear", "policy.fallback=false")
    _, is_tested = FIVE_FOLDS.parts(data, recipe.seed)[2]
    flipped = replace(data, correct=np.where(is_tested[:, None], 1 - data.correct, data.correct))
    before, after = (run_experiment(recipe, FIVE_FOLDS, each).tested for each in (data, flipped))
    same = [
        (a.rule.spec(), a.model.spec()) == (b.rule.spec(), b.model.spec())
        for (a, _), (b, _) in zip(before, after, strict=True)
    ]
    assert same == [False, False, True, False, False]


def test_the_saved_rule_is_fitted_to_scores_that_were_held_out(data):
    experiment = run_experiment(toy.recipe("verify"), FIVE_FOLDS, data)
    for (fit, test), (_, is_tested) in zip(experiment.tested, FIVE_FOLDS.parts(data, 0), strict=True):
        np.testing.assert_allclose(experiment.final.held_out_logits[is_tested], fit.logits(test.batch))


def test_a_large_test_set_is_scored_in_blocks_with_the_same_result(data, monkeypatch):
    fit = toy.recipe("verify").fit(data)
    at_once = fit.logits(data.batch)
    monkeypatch.setattr(fitting, "_SCORED_AT_ONCE", 50)
    np.testing.assert_allclose(fit.logits(data.batch), at_once)
