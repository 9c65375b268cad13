"""The tasks other than `choice`, `number` and `span`."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyroute import Question, Response, UserError, extract_answer
from polyroute.reading import equivalence
from polyroute.records import Reference
from polyroute.tasks import ParsedResponse, agree, default_task, get_task, grade, read_answer, score
from tests.conftest import read_rows
from tests.toy import strategy

MUSIC = Question("Wer schrieb die Musik zu Back to the Future?", "de", "short")
SOLVE = Question("Solve it.", "en", "math")


def test_a_question_gets_a_newer_task_only_by_asking_for_it():
    assert [default_task((), None), default_task((), "text"), default_task("ab", None)] == [
        "number",
        "span",
        "choice",
    ]
    assert [default_task((), None, ["short"]), default_task("ab", None, ["open"])] == ["short", "choice"]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Nicht Williams.\nAntwort: **Alan Silvestri**", 1),
        ("Der Film kam 1985 heraus. Die Musik stammt von alan silvestri. Sie ist berühmt.", 1),
        ("Vielleicht Alan Silvestri?\nAntwort: John Williams", 0),
        ("Das weiß ich nicht, ich weiß es nicht.", 0),
    ],
)
def test_any_gold_of_a_short_answer_counts(reply, expected):
    reference = Reference("A. Silvestri Jr.", alternatives=("Alan Silvestri",))
    assert grade(read_answer(reply, MUSIC).answer, reference, MUSIC) == expected


def test_a_short_gold_may_be_english_or_a_float():
    question = Question("Nerede?", "tr", "short")
    assert [
        score("India", "india", question),
        score("22", "22.0", question),
        score("220", "22", question),
    ] == [1, 1, 0]


def test_short_answers_agree_by_their_gist_across_languages():
    short, german = get_task("short"), "Die Musik zu Back to the Future stammt von Alan Silvestri."
    english = "The music for Back to the Future was composed by {}. It is famous."
    assert short.agree(german, english.format("Alan Silvestri"), MUSIC)
    assert short.agree("Silvestri", "Alan Silvestri", MUSIC)
    assert not short.agree(german, english.format("John Williams"), MUSIC)
    assert short.is_plausible(german, MUSIC) and not short.is_plausible("Back to the Future", MUSIC)


@pytest.mark.slow
def test_real_short_answers_score_as_their_readme_says(shared):
    rows = read_rows(shared / "more" / "chatgpt_2023.mkqa.jsonl.gz")
    scores = []
    for row in (row for row in rows if row["strategy"] == "native"):
        question, (gold, *others) = Question(row["question"], row["language"], "short"), row["answer"]
        answer = read_answer(row["response"], question).answer
        scores.append(grade(answer, Reference(gold, alternatives=tuple(others)), question))
    assert 100 * sum(scores) / len(scores) == pytest.approx(38.8, abs=1)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (r"First \boxed{1}, then \boxed{\frac{\sqrt{3}}{2}}.", r"\frac{\sqrt{3}}{2}"),
        (r"\boxed{\{1,2\}}", r"\{1,2\}"),
        ("The answer is $x^2+1$, as $x=3$ shows.", "x^2+1"),
        ("答案：sqrt(2)/2。", "sqrt(2)/2"),
        ("Answer: 2 or 3", "2, 3"),
        ('{"answer": "\\frac{1}{2}"}', r"\frac{1}{2}"),
        ("So we get\n\\[\nx = 2\\sqrt{2}\n\\]", r"2\sqrt{2}"),
        ("Therefore there are 12 ways.", "12"),
        ("I cannot solve this.", None),
    ],
)
def test_a_formula_is_read_whole(reply, expected):
    assert extract_answer(reply, "math") == expected


@pytest.mark.slow
def test_formulas_are_compared_by_value_and_in_time_on_any_thread(monkeypatch, caplog):
    pairs = {
        ("sqrt(2)/2", r"\frac{1}{\sqrt{2}}"): 1,
        ("(x+1)^2", "$x^2+2x+1$"): 1,
        ("(1,2]", "(1,2)"): 0,
        (r"2 \oplus @ 3", "3"): 0,
    }
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda pair: score(*pair, SOLVE), pairs)) == list(pairs.values())
        with monkeypatch.context() as patch:
            patch.setattr(equivalence, "TIME_LIMIT_SECONDS", 0.3)
            assert pool.submit(score, "9^{9^{9^9}}", "2", SOLVE).result() == 0
    assert "could not be compared in time" in caplog.text
    assert get_task("math").agree("0,5", r"\frac12", Question("", "de", "math"))


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (
            "<translation>Hi</translation>I greet back.\n<answer>Hallo!\n\nWie geht's?</answer>",
            "Hallo!\n\nWie geht's?",
        ),
        ("I will use <answer> tags. <answer>Hallo", "Hallo"),
        ("<translation>Hi</translation>\nI greet back.\nAnswer: Hallo!", "Hallo!"),
        ("Was ist grün?\nAnswer: Gras", "Was ist grün?\nAnswer: Gras"),
        ("<translation>Hi\n\nAnswer: Hallo!", "Hallo!"),
        ("<translation>Hi\n\nAnswer: Hallo!</translation>", "Hallo!"),
        ("<translation>Hi, and never ending", None),
    ],
)
def test_an_open_answer_is_the_final_reply_alone(reply, expected):
    assert extract_answer(reply, "open", "de") == expected


@pytest.mark.parametrize("name", ["translate", "self_translate", "pivot"])
def test_an_english_instruction_asks_for_an_open_reply_in_the_users_language(name):
    prompts = []

    async def generate(prompt):
        prompts.append(prompt)
        return Response("How are you?")

    asyncio.run(strategy(name).ask(Question("Habari?", "sw", "open"), generate))
    assert "written in Swahili, between <answer>" in prompts[-1]


def test_an_open_answer_has_no_score_but_a_recorded_one():
    question = Question("Hallo", "de", "open")
    assert grade("Hallo", Reference("Hallo"), question) is None
    assert grade("Hallo", Reference("", score=0.7), question) == 0.7
    assert not get_task("open").is_plausible(
        "This whole reply is written in English, and not in German.", question
    )


@pytest.mark.parametrize("name", ["short", "math", "open"])
def test_evidence_fills_the_columns_that_it_declares(name):
    question, text = Question("Wie viel?", "de", name), "<answer>12</answer>"
    parsed = ParsedResponse(question, Response(text), read_answer(text, question), None, text, "")
    assert tuple(get_task(name).evidence(parsed)) == get_task(name).response_columns


def gold(text, question, first_option=None):
    cell = SimpleNamespace(text=text, first_option=first_option, override=str, error=UserError)
    return get_task(question.task).gold(cell, question)


TICKET = Question("Wo ist mein Geld?", "de", "json")
REFUND = '{"amount": 10, "topic": "refund"}'


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('{"topic":"refund",\n "amount":1.0e1}', REFUND),
        ('Sure {as asked}:\n```json\n{"topic": "r\\u0065fund", "amount": 10.00}\n```\nNot {"a": 1}.', REFUND),
        ('<think>{"a": 1}</think>Like {"a": ...}, see [1]: {"topic": "refund", "amount": 10} ["x"]', REFUND),
        ('[{"a": 1}, {"a": "}"}]', '[{"a": 1}, {"a": "}"}]'),
        ('{"code": "```json\\n{}\\n```"}', '{"code": "```json\\n{}\\n```"}'),
        ("{}", "{}"),
        ('{"customer": {"id": 1}, "topic": "ref', None),
        ('{"topic": refund, "customer": {"id": 1}}', None),
        ('{"a": NaN}', None),
        ('{"a": 1e999}', None),
        ('{"a": "\\ud800"}', None),
        pytest.param('{"a":' * 5000 + "1" + "}" * 5000, None, id="deep"),
        ("refund", None),
    ],
)
def test_json_is_read_whole_or_not_at_all(reply, expected):
    assert read_answer(reply, TICKET).answer == expected


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('aé {}[]"\\`\n', max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("ab}", max_size=2), inner, max_size=3)
    ),
    max_leaves=6,
)


@given(
    st.dictionaries(st.text("abc", max_size=2), VALUES, max_size=3),
    st.sampled_from(["%s", "So:\n```\n%s\n```"]),
)
def test_any_object_comes_back_whatever_its_layout(value, frame):
    reply = frame % json.dumps(dict(reversed(value.items())), indent=1)
    assert json.loads(read_answer(reply, TICKET).answer) == value


def test_json_values_of_different_types_differ():
    values = ["1", '"1"', "true", "[1]", "null", "9007199254740993", "9007199254740992.0"]
    answers = [read_answer(f'{{"a": {value}}}', TICKET).answer for value in values]
    assert sum(agree(one, other, TICKET) for one in answers for other in answers) == len(values)
    assert not agree(None, None, TICKET)


def test_ignored_fields_do_not_count():
    first = '{"topic": "a", "why": "x", "items": [{"id": 1, "n": 2}], "meta": {"time": 1}}'
    second = '{"topic": "a", "items": [{"id": 7, "n": 2}], "meta": {"time": 2}}'
    for paths, agrees in [
        (("why", "items.id", "meta.time"), True),
        (("why", "items.*.id", "meta"), True),
        (("why", "items.0.id", "*.time"), True),
        (("why", "id", "meta"), False),
        (("why", "items.n", "meta"), False),
    ]:
        assert agree(first, second, replace(TICKET, ignored_fields=paths)) == agrees


def test_a_reply_that_fails_the_requests_schema_is_no_answer():
    def read(schema):
        wanted = {"type": "json_schema", "json_schema": {"name": "ticket", "schema": schema}}
        return read_answer(REFUND, replace(TICKET, request=json.dumps({"response_format": wanted}))).answer

    assert read({"properties": {"amount": {"type": "integer"}, "topic": {"pattern": r"^\p{L}+$"}}}) == REFUND
    assert (
        read({"properties": {"topic": {"$ref": "#/$defs/t"}}, "$defs": {"t": {"enum": ["billing"]}}}) is None
    )
    assert read({"required": ["urgent"]}) is read({"properties": {"topic": {"pattern": "^b"}}}) is None
    for faulty in ({"type": "thing"}, {"$ref": "#"}, {"$ref": "urn:example:other"}, {"required": 3}):
        assert read(faulty) == REFUND


LABELS = ("billing", "refund", "tech_support", "not spam", "spam", "C", "C++", "退款")


@pytest.mark.parametrize(
    ("language", "reply", "expected"),
    [
        ("en", "**Refund**.", "refund"),
        ("en", "Tech support", "tech_support"),
        ("en", "Not spam", "not spam"),
        ("en", "c++", "C++"),
        ("en", "It mentions billing.\nAnswer: refund", "refund"),
        ("en", "Category: refund\nThe customer saw a billing error.", "refund"),
        ("en", '{"category": "refund", "reason": "after a billing error"}', "refund"),
        ("en", "This is not about billing but about a refund.", "refund"),
        ("de", "Antwort: nicht billing, sondern refund", "refund"),
        ("tr", "BILLING değil, REFUND", "refund"),
        ("zh", "这是退款问题。", "退款"),
        ("en", "billing or refund", None),
        ("en", "billing, refund", None),
        ("en", "It mentions billing.\nAnswer: shipping", None),
        ("en", "refunded", None),
        ("en", "A", None),
    ],
)
def test_a_label_is_one_of_the_closed_set(language, reply, expected):
    assert extract_answer(reply, "label", language, LABELS) == expected


def test_a_label_without_a_set_is_the_replys_short_text():
    replies = [
        "Tech_Support.",
        "**tech support**\n\nThe router is down.",
        "It is down.\nAnswer: Tech-support",
    ]
    assert {extract_answer(reply, "label") for reply in replies} == {"tech support"}
    assert extract_answer("Well, " * 40, "label") is None
    assert score("tech support", "Tech_Support", Question("", "en", "label")) == 1


def test_labels_have_no_letters_and_a_gold_must_be_one():
    question = Question("", "en", "label", tuple(f"topic_{n}" for n in range(77)))
    assert get_task("label").option_lines(question)[-1] == "- topic_76"
    assert gold("Topic 70", question) == gold("70", question, first_option=0) == "topic_70"
    with pytest.raises(UserError, match="none of the labels"):
        gold("B", question)


FRUIT = ("apple", "carrot", "orange", "radish", "leek")


@pytest.mark.parametrize(
    ("language", "reply", "expected"),
    [
        *(("en", reply, "A,C") for reply in ("a,c", "CA", "ac", "Answer: (C) and (A).", r"\boxed{A, C}")),
        *(("ja", reply, "A,C") for reply in ("答え：A、C", "正解はaとcです。", "ア、ウ", "答え：1と3")),
        ("en", '{"why": "not B", "answer": ["A", "C"]}', "A,C"),
        ("en", "B is a root.\nThe correct answers are:\nA. apple\nC. orange\n\nD is a root too.", "A,C"),
        ("en", "Answer: A and C, because B is a root.", "A,C"),
        ("en", "Answer: A, C. Option B is a root.", "A,C"),
        ("en", "Answer: apple and orange", "A,C"),
        ("en", "A. correct\nB. wrong\nC. correct\nD. wrong\nE. wrong", "A,C"),
        ("en", "Answer: A, B\nNo, that is a root.\nAnswer: A, C", "A,C"),
        ("pt", "Resposta: A e C", "A,C"),
        ("pt", "Resposta: A, C e E", "A,C,E"),
        ("ru", "Ответ: А и В", "A,C"),
        ("zh", "答案：A和C", "A,C"),
        ("en", "a", "A"),
        ("en", "Answer: A or C", None),
        ("en", "bad", None),
    ],
)
def test_several_options_are_read(language, reply, expected):
    assert extract_answer(reply, "multi", language, FRUIT) == expected


def test_all_the_golds_must_be_picked_and_no_more():
    question = Question("Choose two.", "en", "multi", FRUIT)
    assert {gold(text, question) for text in ("c, a", "AC", "A and C", "apple; orange")} == {"A,C"}
    for reference in (Reference("A,C"), Reference("C", alternatives=("A",))):
        assert [grade(answer, reference, question) for answer in ("A,C", "A", "A,B,C")] == [1, 0, 0]


def test_only_free_text_is_too_weak_to_promise_agreement_on():
    names = ("choice", "number", "json", "label", "multi", "open")
    assert [name for name in names if not get_task(name).has_firm_agreement] == ["open"]
