"""What keeps a router honest: its baselines, its guard, its calibration and its splits."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from polyroute import UserError
from polyroute.features import FeatureGroup
from polyroute.project.config import build
from polyroute.results.methods import mixed_accuracy
from polyroute.results.metrics import summarise
from polyroute.routing.classifiers.trees import Xgb
from polyroute.routing.policies import play
from polyroute.routing.policies.untrained import Retry, fit_baselines
from polyroute.table.batch import LabelledBatch, picked
from polyroute.training.experiment import predict, run_experiment
from polyroute.training.importance import _loss
from polyroute.training.splits import Holdout, KFold, Pool
from tests import toy
from tests.conftest import read_rows
from tests.released.plugin import Greedy

HALF = Holdout(name="half", train_share=0.5)
SAMPLES = ("native", "native@2", "translate")
MEMORISING = ("classifier.max_depth=8", "classifier.min_child_weight=0", "classifier.learning_rate=0.5")


@pytest.fixture(scope="module")
def hard(tmp_path_factory):
    return toy.hard_batch(
        tmp_path_factory.mktemp("hard"), 120, dict(zip(SAMPLES, (0.6, 0.6, 0.65), strict=True))
    )


def result(recipe, data, split=HALF):
    return summarise(run_experiment(recipe, split, data).predictions, data.batch.routes)


def written(tmp_path, routes, answers, gold="7", **fields):
    """A question for each tuple of answers. A mapping in an answer's place gives the row's fields."""
    place = {"model": "toy", "dataset": "toy", "language": "de", "task": "number", "answer": gold, **fields}
    rows = [
        {**place, "id": f"q{number:03}", "question": f"Frage {number}?", "strategy": route}
        | (answer if isinstance(answer, dict) else {"response": f"Answer: {answer}"})
        for number, given in enumerate(answers)
        for route, answer in zip(routes, given, strict=True)
    ]
    return toy.loader(tmp_path, rows, routes).load("toy").data


def decided(rule, data):
    decisions = play(rule, data.batch)
    return picked(data.answers, decisions.choice).tolist(), data.spent("calls", decisions.asked).tolist()


def test_retry_goes_on_until_an_answer_is_plausible_and_majority_breaks_ties_by_the_best_route(tmp_path):
    cases = [(1, 2, 3), (2, -3, 2), (1, "?", 2.5), ("?", "?", 0), ("?", "?", "?")]
    data = written(tmp_path, toy.ROUTES, [*cases, (1, 7, 7), (1, 7, 2)])
    retry, majority = (decided(rule, data.take(np.arange(5))) for rule in fit_baselines(data).values())
    assert retry == (["2", "2", "1", "0", None], [1, 2, 3, 3, 3])
    assert majority == (["2", "2", "2.5", "0", None], [3] * 5)


def test_the_baselines_take_their_order_from_training_questions(hard):
    [(_, test)] = HALF.parts(hard, seed=0)
    data = replace(hard, correct=np.where(test[:, None], [1.0, 1, 0], [0.0, 0, 1]))
    found = result(toy.recipe("verify"), data)
    assert (found["best_fixed"], found["baselines"]["retry"]) == ("native", 0)


def test_the_chance_oracle_guesses_where_the_best_route_is_wrong(tmp_path):
    answers = [("B", "A", "C")] * 12 + [("B", "C", "C")] * 12
    data = written(tmp_path, toy.ROUTES, answers, "A", task="choice", options=list("wxyz"))
    found = result(toy.recipe("verify"), data, KFold(name="kfold", folds=2))
    assert found["baselines"]["chance_oracle"] == pytest.approx(0.5 + 0.5 * (1 - 0.75**2))


def test_agreement_alone_gains_where_a_responses_form_says_nothing(hard):
    found = result(toy.recipe("verify"), hard)
    assert found["gain"]["low"] > 0 and found["calibration"]["brier"] < 0.13


@pytest.mark.slow
def test_calibration_and_tuning_use_scores_that_the_classifier_could_not_memorise(hard):
    memorising = toy.recipe("cascade", "xgb", *MEMORISING, "policy.budget=1", "policy.fallback=false")
    assert result(memorising, hard)["calibration"]["ece"] < 0.15
    trials = toy.recipe("verify", "xgb", "policy.fallback=false", trials=2).fit(hard).trials
    assert max(trial.objective for trial in trials) < hard.correct.max(axis=1).mean() - 0.05


@pytest.mark.parametrize(("rescued", "is_kept"), [(25, False), (40, True)])
def test_a_rule_is_kept_only_if_it_beats_retry_by_more_than_noise(tmp_path, rescued, is_kept):
    """The scores favour `native` on 47 questions. It is the right one on `rescued` of them."""
    answers = [(7, 8)] * rescued + [(8, 7)] * (47 - rescued) + [(8, 7)] * 40 + [(7, 7)] * 20
    data = written(tmp_path, toy.ROUTES[:2], answers)
    logits = np.array([(4.0, -4.0)] * 47 + [(-1.0, 1.0)] * 40 + [(1.0, 1.0)] * 20)
    fit, unguarded = (
        replace(recipe, policy=Greedy(**dict(recipe.policy))).settle(data, None, logits)
        for recipe in (toy.recipe("verify"), toy.recipe("verify", "linear", "policy.margin=0"))
    )
    assert isinstance(fit.rule, Retry) != is_kept and unguarded.fallback is None


@pytest.mark.slow
def test_a_fallback_retries_unless_the_policy_cannot_afford_it(tmp_path):
    data = written(tmp_path, toy.ROUTES[:2], [(8, 7)] * 30 + [(7, "?")] * 10)
    for policy, overrides, calls in (
        ("verify", [], 1.25),
        ("cascade", ["policy.budget=1.1"], 1),
        ("upfront", [], 1),
    ):
        recipe = toy.recipe(policy, "linear", "policy.margin=9", *overrides)
        assert predict(recipe.fit(data), data)["calls"].mean() == calls


@pytest.mark.slow
def test_swapping_two_samples_changes_no_answer(tmp_path, hard):
    swap = {"native": "native@2", "native@2": "native"}
    rows = toy.hard_rows(120, dict(zip(SAMPLES, (0.6, 0.6, 0.65), strict=True)))
    rows = [{**row, "strategy": swap.get(row["strategy"], row["strategy"])} for row in rows]
    swapped = toy.loader(tmp_path, rows, SAMPLES).load("toy").data
    recipe = toy.recipe("verify")
    fit = recipe.fit(hard)
    for rule in (fit.rule, fit.baselines["majority"]):
        before, after = (
            picked(data.answers, play(rule, data.batch, np.zeros(data.correct.shape)).choice)
            for data in (hard, swapped)
        )
        assert fit.fallback is None and (before == after).all()
    refitted = predict(recipe.fit(swapped), swapped)
    assert refitted["answer"].equals(predict(fit, hard)["answer"])
    assert fit.per_language.accuracy.overall[0] == fit.per_language.accuracy.overall[1]


def test_a_judge_costs_what_it_reads_and_an_idle_one_casts_no_vote(tmp_path):
    idle = {"response": "Answer: 8", "calls": 0}
    answers = [(8, 7, 9, 7), (7, 8, 7, 7)] * 6 + [(8, 8, 7, idle)] + [(8, 7, 7, 7)] * 3
    data = written(tmp_path, (*toy.ROUTES, "judge"), answers)
    recipe = toy.recipe("verify", "linear", "policy.margin=9")
    fit = recipe.fit(data)
    rows = predict(fit, data)
    assert fit.fallback == "always judge" and set(rows["choice"]) == {"judge"}
    assert rows["judge.calls"].tolist() == rows["calls"].tolist() == [3] * 12 + [2] + [3] * 3
    assert play(fit.baselines["majority"], data.batch).confidence[12] == pytest.approx(2 / 3)


def test_on_a_new_task_confidence_rests_on_agreement_alone(hard):
    rule = toy.recipe("verify").policy.rule(6 * hard.correct - 3, hard)
    new = replace(hard.batch, tasks=np.full(len(hard), "choice", object))
    misleading = np.full(hard.correct.shape, -3.0)
    known, unknown = (play(rule, batch, misleading) for batch in (hard.batch, new))
    accuracy = picked(hard.correct, unknown.choice).mean()
    assert unknown.confidence.mean() == pytest.approx(accuracy, abs=0.05)
    assert known.confidence.mean() < accuracy - 0.2


class Leaky(FeatureGroup):
    @property
    def columns(self):
        return ("question_was_hedged",)

    def row(self, source):
        return [float("Maybe" in source[0])]


class Declared(Leaky):
    @property
    def question_columns(self):
        return self.columns


@pytest.mark.parametrize(("group", "is_seen"), [(Leaky, False), (Declared, True)])
def test_upfront_sees_a_plugins_column_only_if_it_is_declared_a_questions(tmp_path, group, is_seen):
    override = f"+features.groups.own._target_={__name__}.{group.__name__}"
    data = toy.loader(tmp_path, toy.rows(3), toy.ROUTES[:2], override).load("toy").data
    assert (
        "question_was_hedged" in toy.recipe("upfront").policy.inputs(data.batch).flat_columns()
    ) == is_seen


@pytest.mark.parametrize(
    ("overrides", "name", "trained"),
    [
        ([], "kfold", 96),
        (["split.min_ids=12"], "paper", 12),
        (["split.min_ids=13"], "kfold", 96),
        (["split.train_share=0.5"], "paper", 60),
        (["split.folds=3"], "kfold", 80),
    ],
)
def test_the_default_split_goes_by_size_unless_a_setting_picks_one(hard, overrides, name, trained):
    split = build(toy.config(*overrides), "split").resolved(hard)
    assert (split.name, len(set(hard.ids[split.parts(hard, 0)[0][0]]))) == (name, trained)
    with pytest.raises(UserError, match="Give one"):
        build(toy.config("split.folds=3", "split.train_share=0.5"), "split").resolved(hard)


def test_pooled_datasets_are_trained_on_less_the_test_questions_that_they_share(tmp_path):
    further = [{**row, "id": f"x{row['id']}"} for row in toy.rows(40, "other", start=5)]
    loader = toy.loader(tmp_path, toy.rows(10) + further)
    main, other = (loader.load(name).data for name in ("toy", "other"))
    [(train, test)] = HALF.parts(main, seed=0)
    pool = Pool.of(main, [other])
    trained = pool.everything.take(pool.training_rows(train))
    assert set(trained.text_keys.ravel()).isdisjoint(main.text_keys[test].ravel())
    experiment = run_experiment(toy.recipe("verify"), HALF, main, pooled=[other])
    assert len(experiment.final.ids) == 5 + 35 and set(experiment.predictions["id"]) == set(main.ids[test])


def test_a_pooled_question_that_matches_a_training_and_a_test_question_is_left_out(hard):
    main, further = hard.take(np.isin(hard.ids, ["q0", "q1"])), hard.take(hard.ids == "q2")
    text_keys = np.array([main.text_keys[main.ids == key][0] for key in ("q0", "q1", "q1")])
    pool = Pool.of(main, [replace(further, dataset="other", text_keys=text_keys)])
    for trained in ("q0", "q1"):
        assert not pool.training_rows(main.ids == trained)[len(main) :].any()


def test_copies_share_a_fold_and_are_resampled_together(hard):
    copies = LabelledBatch.join([replace(hard, ids=hard.ids + copy) for copy in "abc"])
    for train, test in KFold(name="kfold").parts(copies, seed=0):
        assert set(copies.groups[train]).isdisjoint(copies.groups[test])
    recipe = toy.recipe("verify")
    fit = recipe.fit(hard)
    once, thrice = (summarise(predict(fit, each), SAMPLES)["gain"] for each in (hard, copies))
    assert thrice == pytest.approx(once)


def test_fewer_questions_or_languages_are_trained_on_and_the_same_ones_tested(hard):
    recipe = toy.recipe("verify", "linear", "policy.fallback=false")
    few, more = (run_experiment(recipe, HALF.replace(train_limit=limit), hard) for limit in (10, 30))
    german = run_experiment(recipe, HALF, hard, train_languages=["de"])
    assert len(few.final.ids) == 10 and few.final.ids < more.final.ids < german.final.ids
    assert set(german.trained.batch.languages) == {"de"}
    assert few.predictions[["id", "language"]].equals(german.predictions[["id", "language"]])
    with pytest.raises(UserError, match="names fr"):
        run_experiment(recipe, HALF, hard, train_languages=["fr"])


def test_a_router_that_fell_back_still_reports_what_it_learned(hard):
    kept, replaced = (
        result(toy.recipe("verify", "linear", f"policy.margin={each}"), hard) for each in (0, 99)
    )
    assert replaced["fallback_share"] == 1 and kept["fallback_share"] == 0
    assert replaced["learned"] == kept["accuracy"]["router"] > replaced["accuracy"]["router"]


@pytest.mark.parametrize("classifier", ["linear", "xgb", "mlp"])
def test_marks_train_as_they_are_even_if_all_are_above_a_half(hard, classifier):
    marked = replace(hard, correct=0.6 + 0.3 * hard.correct)
    recipe = toy.recipe("verify", classifier, "policy.folds=2", "policy.fallback=false")
    rows = run_experiment(recipe, HALF, marked).predictions
    assert rows["correct"].mean() > rows["translate.correct"].mean()
    assert rows["confidence"].mean() == pytest.approx(rows["correct"].mean(), abs=0.03)


def test_pair_and_the_features_importance_learn_from_marks_above_a_half(tmp_path):
    source = toy.loader(tmp_path, toy.rows(40))
    data = source.load("toy").data
    marked = replace(data, correct=0.6 + 0.3 * data.correct)
    pair, verify = (
        toy.recipe("pair"),
        toy.recipe("verify", "linear", "policy.folds=2", "policy.fallback=false"),
    )
    choices = [run_experiment(pair, HALF, each).predictions["choice"] for each in (data, marked)]
    assert choices[0].equals(choices[1])
    fit = verify.fit(marked)
    losses = [_loss(fit, each) for each in (marked, replace(data, correct=1.5 - marked.correct))]
    assert losses[0] < losses[1]


def test_agreement_asks_the_best_route_only_where_two_cheap_ones_differ(tmp_path):
    data = written(tmp_path, toy.ROUTES, [(8, 8, 7), (7, 8, 7), ("?", "?", 7)])
    assert "agreement" not in fit_baselines(data)
    rule = fit_baselines(replace(data, cost=data.calls * [1, 1, 5]))["agreement"]
    assert decided(rule, data) == (["8", "7", "7"], [2, 3, 3])


@pytest.mark.parametrize(("budget", "accuracy"), [(0.5, 0.5), (1, 0.5), (3, 0.7), (5, 0.9), (9, 0.9)])
def test_a_random_mix_takes_the_two_routes_that_give_most(budget, accuracy):
    assert mixed_accuracy([1, 2, 5, 8], [0.5, 0.55, 0.9, 0.8], budget) == pytest.approx(accuracy)


@pytest.mark.parametrize("policy", [["upfront", "linear"], ["economy", "linear", "policy.max_calls=1"]])
def test_one_call_goes_to_the_route_that_suits_the_question(tmp_path, policy):
    place = {"model": "toy", "dataset": "toy", "language": "de", "task": "number", "answer": "7", "cost": 1}
    topics = {"native": "Wie viele Äpfel, Birnen, Nüsse, Feigen?", "translate": "Was kostet das rote Fahrrad"}
    rows = [
        {**place, "id": f"{suited}{number}", "question": f"{text} {number}", "strategy": route}
        | {"response": f"Answer: {7 if route == suited else 8}"}
        for suited, text in topics.items()
        for number in range(60)
        for route in topics
    ]
    data = toy.loader(tmp_path, rows).load("toy").data
    extra = ["policy.max_cost=1.1"] if policy[0] == "economy" else []
    experiment = run_experiment(toy.recipe(*policy, *extra), HALF, data)
    assert experiment.final.rule.asks_one and (experiment.predictions["calls"] == 1).all()
    assert experiment.predictions["correct"].mean() > 0.95


def test_without_xgboosts_library_the_fix_is_named(hard, monkeypatch, tmp_path):
    (tmp_path / "xgboost.py").write_text("raise ValueError('libomp.dylib could not be loaded')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "xgboost", raising=False)
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(UserError, match="brew install libomp"):
        Xgb().fit(*toy.recipe("verify").policy.examples(hard), seed=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "languages", "routes", "least"),
    [
        ("recordings/llama2_7b.msvamp", ["de"], ("native", "translate"), 0.02),
        (
            "more/granite_2b.global_mmlu_lite",
            ["de", "zh"],
            ("direct", "direct_reversed", "direct_translate"),
            0.01,
        ),
    ],
)
def test_verify_beats_the_untrained_rules_on_real_recordings(
    tmp_path, shared, file, languages, routes, least
):
    rows = [row for row in read_rows(shared / f"{file}.jsonl.gz") if row["language"] in languages]
    data = toy.loader(tmp_path, rows, routes).load(rows[0]["dataset"]).data
    found = result(toy.recipe("verify"), data, KFold(name="kfold"))
    assert found["gain"]["mean"] > least and found["gain_over"]["retry"]["mean"] > least
    assert found["gain_over"]["majority"]["mean"] > 0
