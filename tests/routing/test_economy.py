"""The policy that spends by price."""

from dataclasses import replace

import numpy as np
import pytest

from polyroute import UserError
from polyroute.routing.policies import play
from polyroute.routing.policies.curve import Goal
from polyroute.table.batch import picked
from tests import toy

CHEAP = {"de": 0.85, "es": 0.85, "sw": 0.03}
ACCURACY = {"small/native": CHEAP, "small/translate": CHEAP, "big/translate": 0.93}
COSTS = {"small/native": 0.001, "small/translate": 0.001, "big/translate": 0.01}


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    data = toy.hard_batch(tmp_path_factory.mktemp("priced"), 300, ACCURACY, COSTS)
    is_tested = np.array([int(key[1:]) % 2 for key in data.ids], bool)
    return data.take(~is_tested), data.take(is_tested)


def fitted(train):
    """The rule with a classifier that knows only each language's accuracy."""
    return toy.recipe("economy").policy.replace(language_tolerance=100).rule(scores(train), train)


def scores(data):
    return np.where((data.batch.languages == "sw")[:, None], [-3.0, -3, 2], 2)


@pytest.fixture(scope="module")
def rule(parts):
    return fitted(parts[0])


def outcome(rule, data, **goal):
    """Points behind the dear route, the share of its cost, and the routes asked."""
    decisions = play(rule.replace(goal=Goal(**goal)), data.batch, scores(data))
    loss = 100 * (data.correct[:, 2] - picked(data.correct, decisions.choice)).mean()
    return loss, data.spent("cost", decisions.asked).mean() / COSTS["big/translate"], decisions.asked


@pytest.mark.slow
def test_it_checks_the_cheap_routes_against_each_other_and_skips_them_where_they_are_hopeless(rule, parts):
    test = parts[1]
    loss, share, asked = outcome(rule, test, tolerance=1)
    assert loss <= 1 and share < 0.7
    is_hopeless = test.batch.languages == "sw"
    assert (asked[is_hopeless] == [False, False, True]).all()
    agreed = asked[:, :2].all(axis=1) & (test.batch.answers[:, 0] == test.batch.answers[:, 1])
    assert agreed.sum() > 80 and not asked[agreed, 2].any()


def test_max_cost_holds_on_new_questions_and_more_of_it_buys_accuracy(rule, parts):
    limits = (0.1, 0.5, 0.7)
    losses, shares, _ = zip(*(outcome(rule, parts[1], max_cost=limit) for limit in limits), strict=True)
    assert all(share <= limit + 1e-9 for share, limit in zip(shares, limits, strict=True))
    assert losses[0] > losses[1] > losses[2]


def test_with_nothing_to_save_or_on_a_new_task_it_takes_the_best_route(rule, parts):
    train, test = parts
    useless = fitted(replace(train, correct=train.correct * [0, 0, 1]))
    new_task = replace(test, batch=replace(test.batch, tasks=np.full(len(test), "choice", object)))
    for found in (outcome(useless, test, tolerance=0), outcome(rule, new_task, tolerance=1)):
        assert found[:2] == (0, pytest.approx(1))
    assert outcome(rule, new_task, max_cost=0.5)[1] <= 0.5


def test_a_judge_is_bought_only_after_its_routes_and_only_if_it_is_worth_it(parts):
    train = parts[0]
    judged = replace(train, batch=replace(train.batch, needs=((), (), (0, 1))))
    _, _, asked = outcome(fitted(judged), judged, max_cost=0.7)
    assert 0 < asked[:, 2].mean() < 0.7 and asked[asked[:, 2]].all()


@pytest.mark.parametrize(
    ("policy", "overrides", "trees", "rate"),
    [
        ("verify", [], 200, 0.05),
        ("economy", [], 40, 0.25),
        ("economy", ["classifier.linear.C=0.1"], 40, 0.25),
        ("economy", ["classifier.trees.n_estimators=200", "classifier.trees.learning_rate=0.05"], 200, 0.05),
    ],
)
def test_the_trees_are_those_of_the_config_whatever_else_is_set(parts, policy, overrides, trees, rate):
    recipe = toy.recipe(policy, "blend", *overrides)
    used = recipe.fit(parts[0].take(np.arange(60))).classifier.trees
    assert (used.n_estimators, used.learning_rate) == (trees, rate)


def test_missing_and_zero_prices_are_explained(parts):
    train, policy = parts[0], toy.recipe("economy").policy
    with pytest.raises(UserError, match=r"big/translate have no recorded cost.*prices=\{big:0.001\}"):
        policy.check_data(replace(train, cost=train.cost * [1, 1, np.nan]))
    with pytest.raises(UserError, match="every route is free"):
        policy.check_data(replace(train, cost=0 * train.cost))
