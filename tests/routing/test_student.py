"""The student, on a made-up log of tickets whose words hint at their topics."""

import asyncio
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from polyroute import Project, Router
from polyroute.backends.backend import RequestFailed
from polyroute.generation.preparation import replay_sample
from polyroute.money import Price, Prices
from polyroute.records import Example, Question, Reference, Response
from polyroute.routing.inquiry import next_steps
from polyroute.routing.policies import play
from polyroute.routing.policies.promise import _typical_rows, hold_out
from polyroute.routing.turn import Turn
from polyroute.serving.workers import QuickSteps
from polyroute.table.lessons import Lesson
from polyroute.training import courses, teaching
from polyroute.training.experiment import evaluate, run_experiment
from polyroute.training.saving import router_file
from polyroute.training.splits import Auto, Holdout
from tests import tickets, toy
from tests.conftest import write_rows
from tests.proxy import chat, proxy

CHEAP, DEAR = tickets.ROUTES
WORDS = {
    "billing": "invoice charged twice payment receipt amount card bill",
    "refund": "money back return cancel reimburse unhappy broken faulty",
    "shipping": "parcel late courier tracking delivery address arrived lost",
}
FILLER = [
    "please",
    "help",
    "with",
    "my",
    "order",
    "because",
    "the",
    "shop",
    "has",
    "not",
    "answered",
    "since",
]
CLEAR = "please help with my invoice because the card payment"
PRICES = Prices({model: Price(input=price, output=price) for model, price in tickets.PRICES.items()})


def request(text):
    return {"messages": [tickets.SYSTEM, {"role": "user", "content": text}]}


def rows(count, replayed=None, reply="Topic: {}".format, language="en"):
    """Every fourth ticket has no word that tells its topic. The cheap model errs on every sixth."""
    chance, made = random.Random(0), []
    for number in range(count):
        topic, other = chance.sample(list(WORDS), 2)
        words = chance.sample(FILLER, 6) + chance.sample(WORDS[topic].split(), 3 if number % 4 else 0)
        text = " ".join(chance.sample(words, len(words)))
        row = {"dataset": "toy", "id": f"{language}{number}", "language": language, "task": "label"}
        row |= {"strategy": "as_is", "options": list(WORDS), "request": request(text), "answer": topic}
        row |= {"prompt_tokens": 100, "completion_tokens": 5}
        made.append({**row, "model": "dear", "response": reply(topic)})
        if replayed is None or number < replayed:
            made.append({**row, "model": "cheap", "response": other if chance.random() < 1 / 6 else topic})
    return made


def load(folder, made, routes, reference=DEAR):
    loader = replace(toy.loader(folder, made, routes), reference=reference, prices=PRICES, student="ngrams")
    return loader, loader.load("toy")


def train(folder, made, routes, reference=DEAR):
    loader, stored = load(folder, made, routes, reference)
    split = Holdout(name="paper", train_share=0.8)
    experiment = run_experiment(toy.recipe("economy", "linear"), split, stored.data)
    router_file([stored], loader.features, experiment.final, prices=PRICES).write(folder / "router")
    return experiment, Router.load(folder / "router"), folder / "router" / "router.json"


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return train(tmp_path_factory.mktemp("alone"), rows(600, replayed=0), (DEAR,))


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    return train(tmp_path_factory.mktemp("both"), rows(900, replayed=600), (CHEAP, DEAR))


def test_the_log_alone_gives_a_saving_within_the_limit_and_a_cheap_model_a_larger_one(alone, both):
    found, with_cheap = (each[0].metrics()["toy"] for each in (alone, both))
    assert with_cheap["cost_share"] < found["cost_share"] < 0.35 and found["student"]["chosen"] > 0.65
    assert found["disagreement"]["rate"] < 0.12 and alone[1].saved.promise.bound <= 0.1


def test_live_decisions_equal_the_offline_ones_and_those_of_evaluate(both):
    experiment, router, _ = both
    [(_, test)], offline = experiment.tested, experiment.predictions.set_index("id")
    assert set(offline["choice"]) >= {"student", CHEAP}
    for key, lesson, answers in zip(test.ids, test.lessons, test.answers, strict=True):
        replies = {CHEAP: answers[0], DEAR: lesson.replies[0]}
        live, expected = router.choose(lesson.question, responses=replies), offline.loc[key]
        assert (live.strategy, live.answer) == (expected["choice"], expected["answer"])
        assert set(live.asked) == set(expected["asked"].split(","))
        assert live.confidence == pytest.approx(expected["confidence"], abs=1e-4)
    assert evaluate(router.saved, test).predictions["choice"].tolist() == offline["choice"].tolist()


def test_it_replies_in_the_form_of_the_reference_without_a_call(alone):
    async def never(prompt):
        raise AssertionError(prompt)

    router = alone[1]
    for decision in (router.choose(CLEAR, "en"), router.ask(CLEAR, never, language="en")):
        assert (decision.strategy, decision.answer) == ("student", "billing")
        assert (decision.response.text, decision.calls, decision.cost) == ("Topic: billing", 0, 0)


@pytest.mark.parametrize(
    ("text", "details"),
    [
        ("An Act to consolidate the enactments relating to fisheries; invoice payment receipt", {}),
        (CLEAR, {"language": "de"}),
        (CLEAR, {"options": ["refund", "shipping"]}),
    ],
)
def test_a_text_unlike_the_logs_goes_on_to_a_model(alone, text, details):
    assert alone[1].choose(text, **{"language": "en", **details}).strategy == DEAR


def test_the_proxy_serves_it_streamed_or_not_and_never_its_doubted_label(alone):
    before = [tickets.SYSTEM]
    with tickets.models() as (_, dear, upstreams), proxy(alone[1], {"dear": upstreams["dear"]}) as client:
        whole = chat(client, CLEAR, before)
        streamed = [each.choices[0] for each in chat(client, CLEAR, before, stream=True) if each.choices]
        assert whole.choices[0].message.content == "Topic: billing" and whole.model == "student"
        assert "".join(each.delta.content or "" for each in streamed) == "Topic: billing"
        assert streamed[-1].finish_reason == "stop" and not dear.requests
        assert chat(client, " ".join(FILLER[:7]), before).choices[0].message.content == "refund"

    doubted = alone[1].question(" ".join(FILLER[:7]), "en")
    assert alone[1].saved.model.student.consider(Lesson(doubted)).label

    async def failing(prompt):
        raise RequestFailed("down")

    with pytest.raises(RequestFailed):
        alone[1].ask(doubted, failing)


def test_the_router_holds_no_text_of_a_user(alone):
    content = alone[2].read_text()
    assert not any(word in content for word in ("courier", "reimburse", "answered since"))


def test_replies_in_prose_are_never_imitated():
    lessons = [
        Lesson(Question("", "en", "label"), "billing", (f"billing, as order {n} says",)) for n in range(9)
    ]
    assert teaching._reply_forms(lessons) == {}


def test_it_learns_from_rows_that_were_never_replayed_and_is_not_tested_on_what_it_learned(tmp_path):
    """Labels are random, and each text comes twice, so any skill would be memory of a row or of its copy."""
    made, chance = rows(300, replayed=200), random.Random(1)
    noise = {row["id"]: chance.choice(list(WORDS)) for row in made}
    made = [row | {"response": noise[row["id"]]} for row in made]
    copies = [row | {"id": f"copy-{row['id']}"} for row in made]
    unreplayed = [row | {"id": f"late-{row['id']}"} for row in made if row["model"] == "dear"]
    data = load(tmp_path, made + copies + unreplayed, (CHEAP, DEAR))[1].data
    fit, held_out = toy.recipe("economy", "linear").fit(data), hold_out(data, seed=0)
    assert fit.model.student.lessons == 300 - len(set(data.groups[held_out]))
    remembered = fit.seen(data).correct[:, -1]
    assert remembered[~held_out].mean() > 0.9
    assert remembered[held_out].mean() < 0.45 and fit.practice.correct[:, -1].mean() < 0.45


def test_a_large_log_is_sampled_and_learned_in_blocks_and_its_languages_keep_their_weight(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(courses, "_MOST_ROWS", 200)
    monkeypatch.setattr(courses, "_LEAST_ROWS_PER_LANGUAGE", 100)
    monkeypatch.setattr(teaching, "_LAST_BLOCK", 20)
    made = rows(1100, replayed=0)
    made = made[:1000] + [row | {"language": "de"} for row in made[1000:]]
    data = load(tmp_path, made, (DEAR,))[1].data
    is_german = data.batch.languages == "de"
    assert (len(data), is_german.sum(), len(data.course.further)) == (282, 100, 818)
    assert is_german[_typical_rows(data, 0)].mean() == pytest.approx(1 / 11, abs=0.04)
    assert Auto(name="auto").resolved(data).name == "kfold"

    student = teaching.teach(data.take(~is_german), seed=0).student
    new = [each for each in data.lessons[is_german] if len(each.question.text.split()) > 6]
    assert np.mean([student.consider(each).label == each.label for each in new]) > 0.9


def test_a_replay_takes_a_sample_of_each_use_with_enough_of_each_language():
    sizes = {("big", "en"): 9000, ("big", "de"): 1000, ("big", "sw"): 50, ("small", "en"): 700}
    examples = {"en": [], "de": [], "sw": []}
    for (use, language), size in sizes.items():
        question = Question("text", language, "label", use=use)
        examples[language] += [Example(f"{use}{language}{n}", question, Reference("")) for n in range(size)]
    sample = [each.question for own in replay_sample(examples, 2010).values() for each in own]
    found = Counter((each.use, each.language) for each in sample)
    assert found == sizes | {("big", "en"): 1800, ("big", "de"): 400}


@pytest.mark.slow
def test_a_log_alone_is_trained_reviewed_and_reported(tmp_path):
    made = [{key: value for key, value in row.items() if key != "answer"} for row in rows(400, replayed=0)]
    project = Project(tmp_path)
    project.import_responses(write_rows(tmp_path / "log.jsonl", [row | {"cost": 0.01} for row in made]))
    settings = "policy.max_disagreement=0.2", "split.train_share=0.8", "jobs=1"
    run = project.train(f"reference={DEAR}", "policy=economy", *settings)
    assert run.metrics["toy"]["cost_share"] < 0.4
    project.review("run=latest", f"path={tmp_path / 'sheet.csv'}")
    sheet = pd.read_csv(tmp_path / "sheet.csv")
    assert len(sheet) and set(sheet["first_response"]) | set(sheet["second_response"]) <= set(WORDS)
    project.analyze()
    assert "local student" in next(tmp_path.rglob("report.html")).read_text()


def test_with_gold_it_learns_the_gold(tmp_path):
    experiment, router, _ = train(tmp_path, rows(400, reply=str), (CHEAP, DEAR), reference=None)
    [(fit, test)] = experiment.tested
    seen = fit.seen(test)
    assert (play(fit.rule, seen.batch, fit.logits(seen.batch)).choice == 2).mean() > 0.5
    decision = router.choose(CLEAR, "en", responses={CHEAP: "refund", DEAR: "billing"})
    assert router.saved.best == DEAR and (decision.asked[0], decision.answer) == ("student", "billing")
    assert router.untrained("retry").choose(CLEAR, "en").strategy == DEAR


def _turns_at_every_step(router, test):
    """Each question before any reply, and after each reply that its rule goes on to ask for."""
    for lesson, answers in zip(test.lessons, test.answers, strict=True):
        replies, received = {CHEAP: Response(answers[0]), DEAR: Response(lesson.replies[0])}, {}
        while True:
            yield Turn(router.saved, lesson.question, received)
            [step] = next_steps([Turn(router.saved, lesson.question, received)], is_last=False)
            if not step.wanted:
                break
            received = received | {route: replies[route] for route in step.wanted}


async def _taken_together(turns):
    steps = QuickSteps()
    return await asyncio.gather(*(steps.take(turn, False) for turn in turns), return_exceptions=True)


def test_steps_that_the_proxy_takes_together_are_those_taken_alone(both):
    experiment, router, _ = both
    turns = list(_turns_at_every_step(router, experiment.tested[0][1]))
    turns += [Turn(router.saved, each.question, {CHEAP: None}) for each in turns[:5]]
    assert {len(turn.received) for turn in turns} >= {0, 1}
    for turn, (wanted, decision) in zip(turns, asyncio.run(_taken_together(turns)), strict=True):
        [alone] = next_steps([turn], is_last=False)
        assert wanted == alone.wanted and bool(decision) == bool(alone.decision)
        if decision:
            assert decision.confidence == pytest.approx(alone.decision.confidence, abs=1e-5)
            assert replace(decision, confidence=0) == replace(alone.decision, confidence=0)


def test_a_question_that_cannot_be_read_fails_alone(both):
    router = both[1]
    questions = [router.question(CLEAR, "en"), replace(router.question(CLEAR, "en"), task="unheard_of")]
    turns = [Turn(router.saved, each, {CHEAP: Response("billing")}) for each in questions]
    step, error = asyncio.run(_taken_together(turns))
    assert step.decision.answer == "billing" and "unheard_of" in str(error)
