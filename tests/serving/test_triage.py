"""Which messages the proxy takes for questions, how it reads them, and what it shows of a reply."""

import csv
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyroute import Question
from polyroute.records import canonical_request
from polyroute.routing.scope import Scope
from polyroute.serving.display import LiveAnswer, without_translation
from polyroute.serving.triage import Typed, split_options
from tests.conftest import REPOSITORY, read_rows


def questions(shared, name):
    rows = read_rows(shared / "recordings" / f"{name}.jsonl.gz")
    return [
        Question(row["question"], row["language"], row["task"]) for row in rows if row["strategy"] == "native"
    ]


def messages(path):
    with (REPOSITORY / path).open(encoding="utf-8") as file:
        return [(row["text"], row["language"]) for row in csv.DictReader(file)]


@pytest.mark.slow
def test_word_problems_are_routed_and_everyday_messages_are_not(shared):
    training = questions(shared, "gpt35.mgsm")
    scope = Scope.model_validate_json(stored := Scope.fit(training).model_dump_json())

    def routed_share(texts):
        return sum(scope.task_of(*text, (), ["number"]) == "number" for text in texts) / len(texts)

    everyday = messages("benchmarks/everyday_held_out.csv")
    assert not set(everyday) & set(messages("src/polyroute/routing/scope/everyday.csv"))
    assert routed_share(everyday) <= 0.02
    unseen = questions(shared, "llama2_7b.msvamp")[1::10]
    for language in {question.language for question in unseen}:
        assert routed_share([(each.text, language) for each in unseen if each.language == language]) >= 0.9
    assert len(stored) < 1000


@pytest.mark.parametrize(
    ("text", "options", "among", "task"),
    [
        ("Welche Farbe hat der Schnee?", ("schwarz", "weiß"), ["choice", "number"], "choice"),
        ("Welche Farbe hat der Schnee?", ("schwarz", "weiß"), ["number"], None),
        ("Hallo, bitte prüfen Sie meine Bestellung:", ("Adresse", "Menge"), ["choice"], None),
        ("Anna hat 4 Äpfel und kauft 5 dazu. Wie viele hat sie?", (), ["choice", "number"], "number"),
        ("Anna hat 4 Äpfel und kauft 5 dazu. Wie viele hat sie?", (), ["choice"], None),
    ],
)
def test_only_a_trained_task_of_the_right_shape_is_recognised(text, options, among, task):
    assert Scope.stock().task_of(text, "de", options, among) == task


def request(text, system=None, **fields):
    lead = [{"role": "system", "content": system}] if system else []
    return {"messages": [*lead, {"role": "user", "content": text}], **fields}


def made_up(seed, count=8):
    chance = random.Random(seed)
    return " ".join("".join(chance.choices("abcdefghij", k=5)) for _ in range(count))


RULES = (
    "Sort the ticket below into billing, refund or shipping, and reply with that one word and nothing else."
)
OTHER_RULES = "Write a short and friendly reply to the customer, and sign it with the name of the shop."
SCHEMA = {"type": "json_schema", "json_schema": {"name": "topic", "schema": {"required": ["topic"]}}}
APPLICATIONS = {
    "fixed": lambda rules, n: request(made_up(n), rules),
    "dated": lambda rules, n: request(made_up(n), f"Today is day {n}. {rules}"),
    "named": lambda rules, n: request(made_up(n), f"The customer is {made_up(-n, 2)}. {rules}"),
    "with a passage": lambda rules, n: request(made_up(n), f"{rules}\n{made_up(-n, 50 + n % 50)}"),
    "in the message": lambda rules, n: request(f"{rules}\n{made_up(n)}", "You are a helpful assistant."),
    "a schema alone": lambda rules, n: request(
        made_up(n), response_format=SCHEMA if rules == RULES else None
    ),
}


@pytest.mark.parametrize("application", APPLICATIONS.values(), ids=APPLICATIONS)
def test_an_applications_requests_are_told_by_what_they_share(application):
    logged = [*(application(RULES, number) for number in range(1, 100)), request("One odd row.", "Say hi.")]
    questions = [Question("?", "en", "label", request=canonical_request(each)) for each in logged]
    scope = Scope.model_validate_json(stored := Scope.fit(questions).model_dump_json())
    assert all(scope.tasks_by_prompt(application(RULES, number)) == ["label"] for number in range(200, 220))
    assert not any(map(scope.tasks_by_prompt, [application(OTHER_RULES, 300), request(made_up(300))]))
    assert not scope.tasks_without_prompt(request(made_up(300)), ["label"]) and "billing" not in stored


@pytest.mark.parametrize("cue", ["", "\nJibu:", "\n\n答案：", "\nRéponse :"])
@pytest.mark.parametrize(
    "labels",
    [
        "A. |B. ",
        "a) |b) ",
        "(A) |(B) ",
        "A: |B: ",
        "A、|B、",
        "Ａ．|Ｂ．",
        "(1) |(2) ",
        "（1）|（2）",
        "1. |2. ",
        "①|②",
        "А) |Б) ",
    ],
)
def test_options_are_read_under_any_labels(labels, cue):
    first, second = labels.split("|")
    typed = split_options(f"Swali?\n\n{first}1.5 kg\n{second}mbili{cue}\n", "ru")
    assert (typed.text, typed.options) == ("Swali?", ("1.5 kg", "mbili"))


@pytest.mark.parametrize(
    "text", ["Was?\nA. eins", "Was?\nB. eins\nC. zwei", "Maße\n1.5 m\n2.5 m", "A. x\nB. y"]
)
def test_other_lines_are_no_options(text):
    assert split_options(text, "de") == Typed(text)


def test_a_cue_is_dropped_from_a_question_without_options():
    assert split_options("Ana matufaha mangapi? Jibu:", "sw") == Typed("Ana matufaha mangapi?")


@given(st.text("AB12.:、() \n①?x", max_size=40))
def test_any_text_can_be_split(text):
    typed = split_options(text, "de")
    assert text.strip().startswith(typed.text) and all(option in text for option in typed.options)


@pytest.mark.parametrize(
    "text",
    [
        "<translation>How many?</translation>\n\nNine.",
        "<Translation>\nHow many?\n\nA. 9\n</Translation>Nine.",
        "How many?</translation> Nine.",
        "<translation>How many?\n\nNine.",
        "<translation>Nine.</translation>",
    ],
)
def test_a_translation_is_not_shown(text):
    assert without_translation(text) == "Nine."


ANSWER = "Die Blätter fallen, und 3 < 4 bleibt wahr."


@given(st.integers(1, 30), st.sampled_from(["", "Plan. ", f"<think><answer>{ANSWER * 2}</think>"]))
def test_a_streamed_answer_is_the_same_however_it_is_cut(size, lead):
    text, live = f"{lead}<answer>\n{ANSWER}\n</answer> Done.", LiveAnswer()
    shown = "".join(live.feed(text[at : at + size]) for at in range(0, len(text), size))
    assert shown and shown + live.rest(ANSWER) == ANSWER


def test_tags_that_a_model_only_mentions_are_not_streamed():
    live = LiveAnswer()
    assert not "".join(
        map(live.feed, "I must reply between <answer> and </answer>, and so I will now do that.")
    )
