"""What an economy router promises, on simulated questions whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.promises import PAIR, TENTH, World, truth
from polyroute import UserError
from polyroute.results.summary import summary_lines
from polyroute.routing.classifiers.dense import Linear
from polyroute.routing.policies import play
from polyroute.routing.policies.economy import Economy
from polyroute.routing.policies.economy_rule import StoredStates, play_plans
from polyroute.routing.policies.promise import hold_out
from polyroute.routing.policies.verify import Verify
from polyroute.routing.saved import RouterFile
from polyroute.stats import GroupSample, Repeats
from polyroute.table.batch import LabelledBatch, picked
from polyroute.training.experiment import evaluate, run_experiment
from polyroute.training.explanation import saved_router_lines
from polyroute.training.fitting import Recipe, Tuning
from polyroute.training.splits import Holdout

HALF = Holdout(name="half", train_share=0.5)
OVERALL = {"language_tolerance": 100}
WEAK = tuple((f"weak{number}", 0.3, 0.02) for number in range(5))


def fitted(data, **settings):
    return Recipe(Economy(**settings), Linear()).fit(data)


def decisions(fit, data):
    return play(fit.rule, data.batch, fit.logits(data.batch))


def passes(rate, sizes, trials=1500):
    """The share of samples that pass a limit of a tenth, where a question's copies fail together."""
    groups = np.arange(len(sizes)).repeat(sizes)
    failures = (np.random.default_rng(0).random((len(sizes), trials)) < np.reshape(rate, (-1, 1)))[groups]
    return GroupSample.of(failures, groups, Repeats.of(groups), seed=0).is_below(0.1, 0.05).mean()


@pytest.mark.parametrize(
    ("rate", "sizes"),
    [
        (0.101, [1] * 400),
        (0.101, [8] * 200),
        (0.101, [1] * 300 + [40]),
        # One in 25 distinct questions fails, but those are the ones that are asked most.
        ([0.02] * 280 + [0.23] * 20, [1] * 280 + [9] * 20),
    ],
)
def test_a_rate_above_the_limit_passes_in_at_most_one_sample_of_twenty(rate, sizes):
    assert passes(rate, sizes) <= 0.055


def test_the_bound_is_about_as_sharp_as_the_binomial_one_and_copies_add_nothing():
    assert passes(0.06, [1] * 600) > 0.95  # The binomial test passes 97%.
    assert passes(0.06, [3] * 200) == passes(0.06, [1] * 200) < 0.65


def test_testing_stops_at_the_first_rule_that_fails():
    sample = GroupSample(np.ones(100), np.tile([0.0, 0, 1, 0], (100, 1)), 0)
    assert sample.leading_below(0.1, 0.05) == 2


@pytest.mark.parametrize("world", [World(), PAIR, World(copies=5)])
def test_the_saved_rule_keeps_its_bound_and_saves(world):
    fit = fitted(world.draw(1200, 0, with_gold=False), max_disagreement=0.1)
    disagreement, _, cost = truth(fit, world.draw(5000, 1, with_gold=False))
    assert 3 < disagreement <= 100 * fit.rule.plan.bound <= 10 and cost < 0.85
    assert all(plan.bound is not None for plan in fit.rule.curve)


def test_the_questions_that_test_the_rule_never_shape_it():
    data = PAIR.draw(300, 0, with_gold=False)
    held = hold_out(data, seed=0)
    agreeing, differing = (
        fitted(replace(data, correct=np.where(held[:, None], [score, 1], data.correct)), **OVERALL)
        for score in (1.0, 0.0)
    )
    assert (
        agreeing.model.spec() == differing.model.spec()
        and agreeing.rule.agreement == differing.rule.agreement
    )
    assert agreeing.rule.plan.cost == 0.1 and agreeing.rule.plan.bound < 0.03
    assert differing.rule.plan.cost == 1 and differing.rule.routes_in_use == [1]


def test_graded_agreement_counts_by_its_shortfall():
    data = PAIR.draw(400, 0, with_gold=False)
    close, far = (
        fitted(replace(data, correct=data.calls * [mark, 1]), **OVERALL).rule.plan for mark in (0.95, 0.7)
    )
    assert close.cost == 0.1 and 0.05 <= close.bound <= 0.1 and far.cost > 0.6


def test_too_few_questions_fall_back_and_the_number_that_is_named_is_enough():
    def agreeing(count):
        data = PAIR.draw(count, 0, with_gold=False)
        batch = replace(data.batch, languages=np.full(count, "de", object))
        return replace(data, batch=batch, correct=np.ones(data.correct.shape))

    experiment = run_experiment(Recipe(TENTH, Linear()), HALF, agreeing(60))
    metrics, needed = experiment.metrics(), TENTH.limits.questions_needed(experiment.trained)
    found = metrics["simulated"]
    assert (found["cost_share"], found["disagreement"]["rate"], found["disagreement"]["bound"]) == (1, 0, 0)
    assert found["disagreement"]["high"] == pytest.approx(0.114, abs=0.001)  # Wilson's, for 0 of 30.
    text = "\n".join([*summary_lines(metrics), *saved_router_lines(experiment)])
    assert f"at least {needed} are needed" in text and "Agreement is not accuracy" in text
    assert [fitted(agreeing(count)).rule.plan.cost for count in (2, needed - 5, needed)] == [1, 1, 0.1]


@pytest.mark.parametrize(
    ("with_gold", "overall", "limit"), [(True, {"tolerance": 6, "confidence": 0.9}, 5), (False, {}, 12)]
)
def test_a_language_tolerance_protects_the_smallest_language_and_an_unseen_one(with_gold, overall, limit):
    world = World(handicap=1.5)
    data, new = world.draw(2500, 0, with_gold), world.draw(20_000, 1, with_gold)
    free, held = (fitted(data, **overall, language_tolerance=each) for each in (100, limit))
    _, worst, cost = truth(held, new)
    assert worst <= limit and cost < 0.85
    new = new.take(np.arange(50))
    assert free.rule.highest_levels is None and set(held.rule.highest_levels) == {"de", "es", "sw"}
    unseen = replace(new, batch=replace(new.batch, languages=np.full(len(new), "yo", object)))
    assert (decisions(held, unseen).asked == [False, False, True]).all()


def with_rare_language(count, seed, with_gold, share=0.03):
    """The cheap route is as good as the dear one, except in Swahili, where it misses every third question."""
    data, random = PAIR.draw(count, seed, with_gold), np.random.default_rng([seed, 1])
    languages = np.where(random.random(count) < share, "sw", "de").astype(object)
    is_missed = random.random(count) < np.where(languages == "sw", 0.35, 0.002)
    batch = replace(data.batch, languages=languages, categories={"language": languages})
    batch = replace(batch, responses=0 * batch.responses)
    return replace(data, batch=batch, correct=np.column_stack([~is_missed, np.ones(count)]))


@pytest.mark.parametrize(
    ("with_gold", "goal", "limit", "share"),
    [(True, {"tolerance": 2}, 4, 0.03), (False, {}, 20, 0.03), (False, {}, 20, 0.004)],
)
def test_by_default_a_rare_language_is_protected_and_the_others_still_save(with_gold, goal, limit, share):
    data, new = with_rare_language(1500, 0, with_gold, share), with_rare_language(4000, 1, with_gold, 0.1)

    def outcome(**settings):
        played = decisions(fitted(data, **goal, **settings), new)
        missed = 1 - picked(new.correct, played.choice)
        is_rare = new.batch.languages == "sw"
        return 100 * missed[is_rare].mean(), new.spent("cost", played.asked)[~is_rare].mean()

    loss, cost_of_others = outcome()
    assert loss <= limit < outcome(language_tolerance=100)[0] and cost_of_others < 0.15


def test_limits_by_language_cost_little_where_all_languages_do_alike():
    world = World(handicap=0)
    data, new = world.draw(2000, 0, with_gold=False), world.draw(3000, 1, with_gold=False)
    limited, free = (fitted(data, language_tolerance=each) for each in (None, 100))
    assert limited.rule.highest_levels and truth(limited, new)[2] < truth(free, new)[2] + 0.03


def test_a_rule_that_gives_up_a_label_is_refused_and_the_label_is_named():
    data = PAIR.draw(2000, 0, with_gold=False)
    is_fraud = np.arange(len(data)) % 25 == 0
    answers = np.column_stack([["other"] * len(data), np.where(is_fraud, "fraud", "other")]).astype(object)
    batch = replace(data.batch, tasks=np.full(len(data), "label", object))
    data = replace(data, batch=batch, answers=answers, correct=(answers == answers[:, 1:]).astype(float))
    experiment = run_experiment(Recipe(TENTH, Linear()), HALF, data)
    recognised = experiment.predictions.query("id in @data.ids[@is_fraud].tolist()")["correct"]
    assert recognised.mean() > 0.4
    assert "gives up the label fraud" in "\n".join(saved_router_lines(experiment))


@pytest.mark.parametrize("max_calls", [None, 1])
def test_an_unreadable_reply_is_replaced_by_the_reference_and_that_call_is_counted(max_calls):
    data = PAIR.draw(400, 0, with_gold=False)
    fit = fitted(replace(data, correct=data.calls), max_calls=max_calls, **OVERALL)
    is_unread = np.arange(len(data)) % 10 == 0
    batch = replace(data.batch, answers=np.where(is_unread[:, None], [-1, 1], 0), details=None)
    played = play(fit.rule, batch, fit.logits(batch))
    assert (played.choice == is_unread).all() and (played.asked[:, 1] == is_unread).all()
    [at_once] = play_plans(fit.rule, [fit.rule.plan], StoredStates(fit.rule, batch, fit.logits(batch)))
    np.testing.assert_equal(tuple(at_once), (played.choice, played.asked))


def test_the_stated_cost_has_the_audits_beside_it_and_with_gold_nothing_is_promised():
    data = PAIR.draw(400, 0, with_gold=False)
    experiment = run_experiment(Recipe(Economy(**OVERALL), Linear()), HALF, replace(data, correct=data.calls))
    found = experiment.metrics()["simulated"]
    assert (found["cost_share"], found["cost_share_with_audits"]) == pytest.approx((0.1, 0.12))
    assert (
        "about 10% of what that route does, and 12% with the audits" in [*saved_router_lines(experiment)][-1]
    )

    with_gold = run_experiment(Recipe(Economy(), Linear()), HALF, PAIR.draw(400, 0))
    text = "\n".join(saved_router_lines(with_gold))
    assert "estimate" in text and "promis" not in text.lower()


def test_a_confidence_costs_more_and_loses_less():
    data, new = World().draw(800, 0), World().draw(5000, 1)
    mean, sure = (truth(fitted(data, tolerance=2, confidence=each), new) for each in (None, 0.99))
    assert sure[0] < min(mean[0], 2) and mean[2] < sure[2]


def test_three_stray_questions_do_not_decide_for_all():
    world = World((("cheap", 0.4, 0.1), ("dear", 0.9, 1.0)), handicap=0)
    main, stray = world.draw(250, 0), world.draw(3, 1)
    french = replace(stray.batch, languages=np.full(3, "fr", object))
    stray = replace(stray, batch=french, groups="fr" + stray.groups, correct=stray.calls * [1, 0])
    main = replace(main, batch=replace(main.batch, languages=np.full(250, "bn", object)))
    choice = decisions(fitted(LabelledBatch.join([main, stray])), main).choice
    assert picked(main.correct, choice).mean() > main.correct[:, 1].mean() - 0.02


@pytest.fixture(scope="module")
def many():
    """`second` is dearer and less accurate than `first`, and the best second opinion."""
    routes = (*WEAK, ("first", 0.87, 0.05), ("second", 0.85, 0.06), ("dear", 0.95, 1.0))
    return World(routes).draw(500, 0)


def test_a_route_that_a_cheaper_one_beats_can_be_a_candidate_and_only_candidates_are_asked(many):
    fit = fitted(many, language_tolerance=8)
    assert len(fit.rule.candidates) == 5 and {5, 6, 7} <= set(fit.rule.candidates)
    played, batch = decisions(fit, many), many.batch
    assert set(np.flatnonzero(played.asked.any(axis=0))) <= set(fit.rule.candidates)
    [at_once] = play_plans(fit.rule, [fit.rule.plan], StoredStates(fit.rule, batch, fit.logits(batch)))
    np.testing.assert_equal(tuple(at_once), (played.choice, played.asked))


@pytest.mark.parametrize("with_gold", [True, False])
def test_every_point_of_the_curve_is_what_the_rule_does_there(with_gold):
    data = World((*WEAK[:3], *World().routes)).draw(400, 0, with_gold)
    fit = fitted(data, max_disagreement=None if with_gold else 0.25)
    rule, logits = fit.rule, fit.logits(data.batch)
    outcomes = play_plans(rule, rule.curve, StoredStates(rule, data.batch, logits))
    assert len({outcome.asked.tobytes() for outcome in outcomes}) > 2
    for plan, outcome in zip(rule.curve, outcomes, strict=True):
        played = play(rule.replace(curve=[plan], goal={"max_cost": 99}), data.batch, logits)
        np.testing.assert_equal(tuple(outcome), (played.choice, played.asked))


@pytest.mark.parametrize("with_gold", [True, False])
def test_a_router_decides_the_same_on_the_responses_of_its_candidates_alone(with_gold):
    data = World((*WEAK, ("first", 0.9, 0.05), ("dear", 0.95, 1.0))).draw(300, 0, with_gold)
    fit, routes = fitted(data, max_disagreement=None if with_gold else 0.25), data.batch.routes
    saved = RouterFile(routes, "simulated", {"model": "m"}, None, {}, None, fit.policy, fit.rule, fit.model)
    narrowed = saved.narrowed()
    assert len(narrowed.routes) == 5
    whole, own = evaluate(saved, data), evaluate(narrowed, data.only(fit.rule.candidates))
    columns = ["choice", "asked", "confidence", "cost"]
    assert own.predictions[columns].equals(whole.predictions[columns]) and own.curve.equals(whole.curve)
    assert own.predictions["choice"].nunique() > 1


def test_candidates_that_were_picked_from_more_routes_get_a_wider_margin(many):
    """The further routes are copies that are no candidates, so only the margin can differ."""
    policy = Economy(tolerance=5, team=[5, 6, 7])
    wider = many.only([*range(8), *[0] * 16])
    few, more = (policy.rule(np.zeros(data.correct.shape), data).plan for data in (many, wider))
    assert few.level == more.level and few.loss + 0.5 < more.loss


def test_a_judge_of_many_routes_adds_no_states(many):
    judged = replace(many, batch=replace(many.batch, needs=((),) * 7 + (tuple(range(7)),)))
    fit = fitted(judged)
    played = decisions(fit, judged)
    assert len(fit.rule.steps) < 60 and played.asked[played.asked[:, 7]].all()
    assert set(played.choice) <= set(fit.rule.candidates) and 0 < played.asked[:, 7].mean() < 1
    with pytest.raises(UserError, match=r"takes more than policy\.max_calls=1"):
        Recipe(Economy(max_calls=1), Linear()).check(judged)


def test_max_calls_limits_every_question(many):
    assert decisions(fitted(many, max_calls=2), many).asked.sum(axis=1).max() == 2


def test_tuning_looks_for_the_largest_saving():
    fit = Recipe(Economy(tolerance=40), Linear(), Tuning(trials=1, folds=2)).fit(PAIR.draw(100, 0))
    assert fit.trials[0].objective == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("policy", "with_gold", "fix"), [(TENTH, True, "reference=dear"), (Verify(), False, "policy=economy")]
)
def test_a_reference_and_its_policy_need_each_other(policy, with_gold, fix):
    with pytest.raises(UserError, match=fix):
        Recipe(policy, Linear()).check(PAIR.draw(50, 0, with_gold))
