"""Retrieval: what it learns, what it must not see, and what its router holds."""

import random
import sys
from dataclasses import replace

import numpy as np
import pytest

from polyroute import Router, UserError
from polyroute.features.embedding import QUESTION_VECTOR
from polyroute.routing.policies import play
from polyroute.training.saving import router_file
from tests import toy

TOPICS = {"native": "Fußball Tore Stadion Mannschaft", "translate": "Gemüse Markt Kartoffeln Händler"}
ROUTES = tuple(TOPICS)


def question(number, topic):
    letters = random.Random(number).choices("abcdefghijklmnop ", k=40)
    return f"{topic} {''.join(letters)}?"


def rows(count, topic_tells=True, copies=1):
    """One route is right on each question. Its topic says which, or else nothing does."""
    made = []
    for number in range(count):
        right = random.Random(f"right{number}").choice(ROUTES)
        text = question(number, TOPICS[right] if topic_tells else "Frage")
        for copy in range(copies):
            for language in ("de", "es"):
                place = {"model": "toy", "dataset": "toy", "id": f"q{number}-{copy}", "language": language}
                asked = {**place, "task": "number", "question": text, "answer": "1"}
                made += [
                    {**asked, "strategy": route, "response": f"Answer: {1 if route == right else 2}"}
                    for route in ROUTES
                ]
    return made


@pytest.fixture(scope="module")
def topics(tmp_path_factory):
    loader = toy.loader(tmp_path_factory.mktemp("topics"), rows(40))
    return loader.features, loader.load("toy")


def accuracy(logits, data):
    return data.correct[np.arange(len(data)), logits.argmax(axis=1)].mean()


def saved(topics, folder, *overrides):
    features, dataset = topics
    fit = toy.recipe("upfront", "knn", *overrides).fit(dataset.data)
    router_file([dataset], features, fit).write(folder)
    return folder / "router.json"


def test_a_saved_router_picks_by_topic_before_any_call_and_with_numpy_alone(topics, tmp_path, monkeypatch):
    file = saved(topics, tmp_path)
    assert not any(word.lower() in file.read_text().lower() for word in " ".join(TOPICS.values()).split())
    for library in ("sklearn", "scipy", "torch", "xgboost"):
        monkeypatch.setitem(sys.modules, library, None)
    router = Router.load(file)
    assert [router.choose(question(1000, topic), "de").strategy for topic in TOPICS.values()] == [*ROUTES]


def test_held_out_scores_find_no_copy_or_translation_of_their_question(tmp_path):
    data = toy.loader(tmp_path, rows(60, topic_tells=False, copies=2)).load("toy").data
    recipe = toy.recipe("upfront", "knn", "classifier.neighbours=3")
    model, held_out = recipe.learn(data)
    assert accuracy(recipe.policy.logits(model, data.batch), data) == 1
    assert accuracy(held_out, data) < 0.7


@pytest.mark.parametrize("policy", ["verify", "pair"])
def test_after_the_responses_it_compares_them_too(tmp_path, policy):
    data = toy.loader(tmp_path, toy.rows(50, routes=ROUTES, telling=1)).load("toy").data
    decisive = data.take(data.correct[:, 0] != data.correct[:, 1])

    def held_out_accuracy(weight):
        recipe = toy.recipe(policy, "knn", "classifier.neighbours=5")
        recipe = replace(recipe, policy=recipe.policy.replace(fallback=True))  # So `pair` holds rows out too.
        recipe = replace(recipe, classifier=recipe.classifier.replace(response_weight=weight))
        return accuracy(recipe.learn(decisive)[1], decisive)

    assert held_out_accuracy(0.7) > 0.85 > held_out_accuracy(0)


def test_a_questions_vector_takes_the_place_of_its_n_grams(topics):
    data = topics[1].data
    columns = tuple(f"{QUESTION_VECTOR}{index}" for index in range(2))
    batch = replace(data.batch, question_columns=columns, question=data.correct, grams=0 * data.batch.grams)
    data = replace(data, batch=batch)
    assert accuracy(toy.recipe("upfront", "knn").learn(data)[1], data) == 1


def test_it_is_tuned(topics):
    data = topics[1].data
    fit = toy.recipe("upfront", "knn", trials=2).fit(data)
    assert len(fit.trials) == 2 and fit.model.smoothing == fit.classifier.smoothing != 1
    assert (play(fit.rule, data.batch, fit.logits(data.batch)).choice == data.correct.argmax(axis=1)).all()


def test_the_router_keeps_at_most_max_rows_and_notices_damage(topics, tmp_path):
    file = saved(topics, tmp_path, "classifier.max_rows=20")
    memories = Router.load(file).saved.model.routes.values()
    assert [len(memory.residuals) for memory in memories] == [10, 10]
    file.write_text(file.read_text().replace('"residuals":[', '"residuals":[0,'))
    with pytest.raises(UserError, match="not a whole router"):
        Router.load(file)
