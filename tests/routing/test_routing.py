from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from polyroute import UserError
from polyroute.project.config import build
from polyroute.results.metrics import calibration, summarise
from polyroute.table.answers import UNPARSED
from polyroute.table.batch import picked
from polyroute.training.experiment import predict, run_experiment
from polyroute.training.left_out import MissingResponses
from polyroute.training.splits import Holdout, KFold
from tests import toy

KFOLD, HALF = KFold(name="kfold"), Holdout(name="half", train_share=0.5)
POLICIES = ["pair", "verify", "upfront", "cascade", "vote"]
QUICK = {
    "blend": ["classifier.trees.n_estimators=30"],
    "xgb": ["classifier.n_estimators=30", "classifier.learning_rate=0.3"],
    "mlp": [
        "classifier.hidden_layer_sizes=[16]",
        "classifier.max_iter=30",
        "classifier.learning_rate_init=0.02",
    ],
    "neural": [
        "classifier.trainer.max_epochs=3",
        "classifier.batch_size=32",
        "classifier.learning_rate=0.02",
    ],
}


@pytest.fixture(scope="module")
def two(three):
    return three.only([0, 1])


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    return toy.loader(tmp_path_factory.mktemp("three"), toy.rows(100), toy.ROUTES).load("toy").data


def result(recipe, data, split=KFOLD):
    return summarise(run_experiment(recipe, split, data).predictions, data.batch.routes)


@pytest.mark.slow
def test_gold_answers_and_references_change_no_feature(tmp_path):
    changed = [{**row, "answer": "-1", "question_en": "Something else?"} for row in toy.rows(10)]
    two, other = (
        toy.loader(tmp_path / name, rows).load("toy").data
        for name, rows in (("a", toy.rows(10)), ("b", changed))
    )
    np.testing.assert_equal(vars(other.batch), vars(two.batch))
    assert two.correct.any() and not other.correct.any()


@pytest.mark.parametrize(
    ("name", "trained", "tested"), [("paper", 30, 270), ("kfold", 240, 300), ("language", 100, 300)]
)
def test_no_question_is_on_both_sides_of_a_split(two, name, trained, tested):
    parts = build(toy.config(f"split={name}"), "split").parts(two, seed=3)
    for train, test in parts:
        assert set(two.ids[train]).isdisjoint(two.ids[test]) and train.sum() == trained
        assert (name == "language") == set(two.batch.languages[train]).isdisjoint(two.batch.languages[test])
    times = sum(test.astype(int) for _, test in parts)
    assert (times.sum(), times.max()) == (tested, 1)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["pair", "cascade"])
def test_the_labels_of_test_questions_change_no_decision(two, policy):
    [(_, test)] = HALF.parts(two, seed=0)
    flipped = replace(two, correct=np.where(test[:, None], 1 - two.correct, two.correct))
    a, b = (run_experiment(toy.recipe(policy, trials=2), HALF, data).predictions for data in (two, flipped))
    assert a[["choice", "confidence", "asked"]].equals(b[["choice", "confidence", "asked"]])


@pytest.mark.slow
@pytest.mark.parametrize("classifier", ["blend", "xgb", "mlp", "neural"])
@pytest.mark.parametrize("policy", POLICIES)
def test_every_classifier_works_with_every_policy(two, three, policy, classifier):
    settings = [] if policy == "pair" else ["policy.folds=2"]
    settings += QUICK.get(classifier, [])
    found = result(toy.recipe(policy, classifier, *settings), three if policy == "vote" else two, HALF)
    if policy == "upfront":
        assert found["calls_per_question"] == 1
    else:
        assert found["headroom_recovered"] > 0.5 and found["gain"]["low"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("classifier", ["xgb", "mlp", "neural"])
def test_tuning_is_repeatable_and_uses_the_best_trial(two, classifier):
    settings = ["classifier.trainer.max_epochs=2"] * (classifier == "neural")
    a, b = (
        run_experiment(toy.recipe("pair", classifier, *settings, seed=1, trials=2), HALF, two)
        for _ in range(2)
    )
    pd.testing.assert_frame_equal(a.predictions, b.predictions)
    best = max(a.final.trials, key=lambda trial: trial.objective).settings
    assert all(
        getattr(a.final.classifier, name) == value for name, value in best.items() if "learning" in name
    )


@pytest.mark.slow
def test_weak_trials_are_pruned(two):
    noisy = replace(two, correct=np.random.default_rng(0).permutation(two.correct))
    assert any(trial.pruned for trial in toy.recipe("pair", "linear", trials=20).fit(noisy).trials)


def test_the_pair_learns_only_where_exactly_one_route_is_right(two):
    assert (
        len(toy.recipe("pair").policy.examples(two).labels) == (two.correct.sum(axis=1) == 1).sum() < len(two)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "budget"), [("cascade", 1.0), ("cascade", 1.15), ("cascade", 1.3), ("vote", 1.5)]
)
def test_budgets_hold_on_test_questions(three, policy, budget):
    recipe = toy.recipe(policy, "linear", f"policy.budget={budget}", "policy.fallback=false")
    assert budget - 0.15 <= result(recipe, three)["calls_per_question"] <= budget


def test_on_a_new_task_the_cascade_pays_again_only_for_a_missing_answer(two):
    recipe = toy.recipe("cascade")
    fit, silent = recipe.fit(two), np.arange(len(two)) % 10 == 0
    answers = np.where(silent[:, None], UNPARSED, two.batch.answers)
    batch = replace(two.batch, tasks=np.full(len(two), "choice", object), answers=answers)
    assert (predict(fit, replace(two, batch=batch))["calls"] == 1 + silent).all()


@pytest.mark.parametrize("policy", ["upfront", "cascade", "vote"])
def test_a_response_that_was_not_paid_for_is_not_read(three, policy):
    recipe = toy.recipe(policy, "linear", "policy.fallback=false")
    fit = recipe.fit(three)
    before = predict(fit, three)
    unpaid = np.array(
        [[route not in asked.split(",") for route in three.batch.routes] for asked in before["asked"]]
    )
    noise = np.random.default_rng(0).normal(size=three.batch.responses.shape).astype(np.float32)
    batch = replace(
        three.batch,
        responses=np.where(unpaid[:, :, None], noise, three.batch.responses),
        answers=np.where(unpaid, 9, three.batch.answers),
    )
    assert unpaid.any()
    pd.testing.assert_frame_equal(predict(fit, replace(three, batch=batch)), before)


def test_without_a_gain_the_router_falls_back_to_a_fixed_or_per_language_route(two):
    german = two.batch.languages == "de"
    always = replace(two, correct=np.column_stack([two.correct[:, 0] * two.correct[:, 1], two.correct[:, 1]]))
    assert toy.recipe("verify").fit(always).fallback == "always translate"
    by_language = replace(always, correct=np.where(german[:, None], always.correct[:, ::-1], always.correct))
    fit = toy.recipe("verify").fit(by_language)
    assert fit.fallback == "native for de, otherwise translate"
    assert (
        picked(by_language.correct, fit.rule.routes(two.batch.languages)) == by_language.correct.max(axis=1)
    ).all()


def test_upfront_learns_from_the_question(two):
    long = two.batch.question[:, 1] > np.median(two.batch.question[:, 1])
    found = result(
        toy.recipe("upfront", "xgb"), replace(two, correct=np.column_stack([long, ~long]).astype(float)), HALF
    )
    assert found["accuracy"]["router"] > 0.9 > found["accuracy"]["per_language"]


@pytest.mark.slow
def test_verify_is_calibrated(two):
    assert result(toy.recipe("verify"), two)["calibration"]["ece"] < 0.06


@pytest.mark.slow
def test_questions_shared_under_other_ids_are_never_tested_by_a_fit_that_saw_them(tmp_path):
    other = [
        {**row, "id": f"x{row['id']}", "question": f"{row['question']}!!! Ja?"}
        for row in toy.rows(40, "other", start=40)
    ]
    loader = toy.loader(tmp_path, toy.rows(60) + other)
    data, extra = (loader.load(name).data for name in ("toy", "other"))
    half, folds = (run_experiment(toy.recipe("verify"), split, data, [extra]) for split in (HALF, KFOLD))
    trained = {f"x{key}" for key in half.final.ids} & set(extra.ids)
    assert half.overlap == {"other": {"shared_questions": 20, "left_out": len(trained)}}
    assert trained and trained.isdisjoint(half.predictions["id"])
    assert folds.overlap == {"other": {"shared_questions": 20, "left_out": 0}}


def test_too_few_labels_and_a_single_class_are_explained(two):
    with pytest.raises(UserError, match=r"Too few training labels.*split=kfold"):
        run_experiment(toy.recipe("pair"), Holdout(name="tiny", train_share=0.02), two)
    one_sided = replace(two, correct=two.correct * [0, 1])
    with pytest.raises(UserError, match="single class: only the second route"):
        run_experiment(toy.recipe("pair"), KFOLD, one_sided)


def test_questions_that_a_route_lacks_are_left_out_and_counted(tmp_path):
    rows = [row for row in toy.rows(5) if (row["strategy"], row["language"]) != ("native", "sw")][1:]
    loaded = toy.loader(tmp_path, rows).load("toy")
    assert len(loaded.data) == 9 and "native lacks 6 (de 1, sw 5)" in str(loaded.gaps)
    with pytest.raises(MissingResponses, match="no native responses"):
        toy.loader(tmp_path, rows).load("toy", ["sw"])


def test_calibration():
    found = calibration(pd.Series([0.8] * 4), pd.Series([True, True, False, False]))
    assert found == pytest.approx({"ece": 0.3, "brier": 0.34})
