"""The tasks other than `choice`, `number` and `span`."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import mean
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyroute import Question, Response, UserError, extract_answer
from polyroute.reading import equivalence
from polyroute.reading.tokens import contains, span_tokens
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


@pytest.mark.parametrize(
    ("language", "reply", "gold", "expected"),
    [
        ("en", "On the 4th of July, 1776.", "1776-07-04", 1),
        ("en", "the fourth of Sept. 1776", "1776-09-04", 1),
        ("en", "50%", "50 percent", 1),
        ("en", "Io, Titan or Europa", "Io", 0),
        ("en", "non-metal", "metal", 0),
        ("th", "ประเทศไทย", "ไทย", 1),
        ("en", "Jul. 4, 1776", "July 1776", 1),
        ("en", "07/04/1776", "4 July 1776", 1),
        ("fr", "07/04/1776", "4 July 1776", 0),
        ("en", "July 1776", "1776-07-04", 0),
        ("en", "July 14, 1776", "1776-07-04", 0),
        ("de", "am 4. Juli 1776", "1776-07-04", 1),
        ("de", "04.07.1776", "1776", 1),
        ("fr", "le 1er août 1914", "1914-08-01", 1),
        ("pl", "4 lipca 1776 r.", "4 lipiec 1776", 1),
        ("tr", "4 Temmuz 1776'da", "1776-07-04", 1),
        ("zh", "是1776年7月4日。", "1776-07-04", 1),
        ("ja", "1776年11月4日", "1776-01-04", 0),
        ("ko", "1776년 7월 4일입니다", "1776-07-04", 1),
        ("vi", "ngày 4 tháng 7 năm 1776", "1776-07-04", 1),
        ("de", "Eine Spinne hat acht Beine.", "8", 1),
        ("ru", "двадцать пять лет", "25 лет", 1),
        ("es", "Son 31 millas.", "31.0 milla", 1),
        ("es", "Son 31 metros.", "31 millas", 0),
        ("ja", "八本です", "8", 1),
        ("en", "1.5 million", "1,500,000", 1),
        ("en", "two and a half", "2.5", 1),
        ("en", "Formula 1", "Formula One", 1),
        ("en", "twenty-eight", "eight", 0),
        ("zh", "十八", "八", 0),
        ("en", "2 million", "2", 0),
        ("en", "-40", "40", 0),
        ("en", "It is one of the largest.", "1", 0),
        ("en", "There are many:  1. Io  2. Europa  3. Titan", "2", 0),
        ("en", "7 or 8", "8", 0),
        ("en", "Emily Bronte, not Jane Austen", "Jane Austen", 0),
        ("en", "Emily Bronte, not Jane Austen", "Emily Bronte", 1),
        ("en", "It was not by Jane Austen but by Emily Bronte.", "Emily Bronte", 1),
        ("en", "Jane Austen did not write it. Nobody did.", "Jane Austen", 0),
        ("en", "Emily Bronte wrote it. Jane Austen wrote Emma.", "Jane Austen", 0),
        ("en", "It was made in 1937. It was remade in 1976.", "1976", 0),
        ("en", "It was sung in 1964. However, the hit came in 1981.", "1981", 1),
        ("en", "Emily Bronte, a contemporary of Jane Austen, wrote it.", "Jane Austen", 0),
        ("en", "Jane Austen, a contemporary of Walter Scott, wrote it.", "Jane Austen", 1),
        ("en", "Jane Austen's rival wrote it.", "Jane Austen", 0),
        ("es", "Lope de Vega, contemporáneo de Cervantes.", "Cervantes", 0),
        ("zh", "杜甫，李白的朋友。", "李白", 0),
        ("de", "3. Oktober 1990", "1990-10-03", 1),
        ("de", "3. Oktober 1990\nDas war ein Mittwoch.", "1990-10-03", 1),
        ("he", "14 במאי 1948", "1948-05-14", 1),
        ("cs", "28. 10. 1918", "1918-10-28", 1),
        ("fr", "Zola, contemporain de Victor Hugo", "Hugo", 0),
        ("fi", "6. joulukuuta 1917", "1917-12-06", 1),
        ("en", "Not only Jane Austen wrote so.", "Jane Austen", 1),
        ("en", "It was not released until 1969.", "1969", 1),
        ("de", "Nicht Bonn, sondern Berlin.", "Bonn", 0),
        ("fr", "Ce n'est pas Lyon, c'est Paris.", "Lyon", 0),
        ("fr", "Ce n'est pas Lyon, c'est Paris.", "Paris", 1),
        ("fa", "شیراز نیست، تهران است.", "شیراز", 0),
        ("fa", "شیراز نیست، تهران است.", "تهران", 1),
        ("el", "Όχι η Σπάρτη.", "Σπάρτη", 0),
        ("ar", "القاهرة أو دمشق", "دمشق", 0),
        ("tr", "İnönü, Atatürk'ün çağdaşı", "Atatürk", 0),
        ("tr", "İzmir değil, Ankara.", "İzmir", 0),
        ("ja", "大阪ではなく京都です。", "大阪", 0),
        ("zh", "不是上海，是北京。", "上海", 0),
        ("zh", "首都是北京市。", "北京", 1),
        ("zh", "印度尼西亚", "印度", 0),
        ("en", "South Sudan", "Sudan", 0),
        ("ja", "インドネシアです", "インド", 0),
        ("ko", "인도네시아입니다", "인도", 0),
        ("ko", "인도입니다", "인도", 1),
        ("en", "You can find it in Peru.", "CAN", 0),
        ("en", "It is in the US today.", "US", 1),
        ("en", "There is no doubt that it is.", "no", 0),
        ("en", "No, it is not.", "no", 1),
        ("en", "An ox pulls it.", "ox", 1),
    ],
)
def test_a_short_answer_is_scored_by_what_it_asserts(language, reply, gold, expected):
    question = Question("?", language, "short")
    assert score(read_answer(reply, question).answer, gold, question) == expected


@pytest.mark.parametrize(
    ("language", "asked", "answer", "right", "wrong"),
    [
        ("en", "Which is larger, Mars or Venus?", "Venus is larger than Mars", "Venus", "Mars"),
        ("en", "Which is larger, Mars or Venus?", "Of Mars and Venus, Venus is larger", "Venus", "Mars"),
        ("de", "Ist Mars oder Venus größer?", "Venus ist größer, und Mars ist kleiner", "Venus", "Mars"),
        ("zh", "火星还是金星更大？", "金星比火星大", "金星", "火星"),
        ("ja", "火星と金星ではどちらが大きい？", "火星より金星が大きい", "金星", "火星"),
    ],
)
def test_only_the_chosen_one_of_two_offered_answers_counts(language, asked, answer, right, wrong):
    question = Question(asked, language, "short")
    assert [score(answer, gold, question) for gold in (right, wrong)] == [1, 0]


def test_a_count_after_another_count_of_the_same_thing_is_an_aside():
    question = Question("How many legs has a spider?", "en", "short")
    assert score("A spider has six legs. An octopus has eight.", "8", question) == 0
    assert score("A spider has two parts. It has eight legs.", "8", question) == 1


def test_values_count_for_every_metric_and_for_agreement():
    assert score("20. Juli 1969", "1969-07-20", MUSIC, "exact") == score("acht", "8", MUSIC, "f1") == 1
    assert agree("20. Juli 1969", "July 20, 1969", MUSIC) and agree("acht", "8", MUSIC)
    passage = Question("How many?", "en", "span", context="It has four gates, and not less than 30 towers.")
    assert score("4", "four", passage) == score("not less than 30", "30", passage) == 1


def test_shared_scores(shared):
    for row in read_rows(shared / "cases" / "scoring.jsonl"):
        question = Question(row["question"], row["language"], row["task"])
        first, *others = row["answer"] if isinstance(row["answer"], list) else [row["answer"]]
        answer = read_answer(row["response"], question).answer
        assert grade(answer, Reference(first, alternatives=tuple(others)), question) == row["right_result"], (
            row
        )


def test_short_answers_agree_by_their_gist_across_languages():
    short, german = get_task("short"), "Die Musik zu Back to the Future stammt von Alan Silvestri."
    english = "The music for Back to the Future was composed by {}. It is famous."
    assert short.agree(german, english.format("Alan Silvestri"), MUSIC)
    assert short.agree("Silvestri", "Alan Silvestri", MUSIC)
    assert not short.agree(german, english.format("John Williams"), MUSIC)
    assert short.is_plausible(german, MUSIC) and not short.is_plausible("Back to the Future", MUSIC)


@pytest.mark.slow
def test_real_short_answers_gain_by_being_scored_by_value(shared):
    rows = read_rows(shared / "more" / "chatgpt_2023.mkqa.jsonl.gz")
    scores, contained = [], []
    for row in [row for row in rows if row["strategy"] == "native"][::9]:
        question, (gold, *others) = Question(row["question"], row["language"], "short"), row["answer"]
        answer = read_answer(row["response"], question).answer
        scores.append(grade(answer, Reference(gold, alternatives=tuple(others)), question))
        said = span_tokens(row["response"], row["language"])
        contained.append(any(contains(said, span_tokens(each, row["language"])) for each in row["answer"]))
    # The recordings' README gives 38.8% by containment.
    assert 100 * mean(contained) == pytest.approx(38.8, abs=4)
    assert 3 < 100 * (mean(scores) - mean(contained)) < 8
    assert sum(was and not now for was, now in zip(contained, scores, strict=True)) < 0.02 * len(scores)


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
@pytest.mark.parametrize(
    ("language", "reply", "gold", "expected"),
    [
        ("en", "Answer: -2 3/4", "-2.75", 1),
        ("en", "Answer: ½", "0.5", 1),
        ("en", "Answer: 3 and 1/2", "7/2", 1),
        ("en", "Answer: 3 and 1/2", r"\frac12, 3", 1),
        ("en", "Answer: seven", "7", 1),
        ("de", "Antwort: zweieinhalb", "5/2", 1),
        ("en", r"\boxed{3\frac{1}{2}}", "3/2", 0),
        ("en", r"\boxed{2 \cdot 10^{-20}}", "10^{-20}", 0),
        ("en", r"\boxed{0.0000002}", "0.0000001", 0),
        ("en", r"\boxed{2^{-70}}", "0", 0),
        ("en", r"\boxed{2^{-70}}", r"\frac{1}{4^{35}}", 1),
        ("en", r"\boxed{0.333333}", "1/3", 1),
        ("en", r"\boxed{\sqrt{3+2\sqrt{2}}}", r"1+\sqrt{2}", 1),
        ("fr", r"\boxed{\left]0,5 ; 2\right]}", "(0.5, 2]", 1),
        ("fr", r"\boxed{]-\infty ; 0[ \cup [1 ; 2]}", r"(-\infty, 0) \cup [1, 2]", 1),
        ("fr", r"\boxed{[0 ; 1[}", "[0, 1]", 0),
        ("en", r"\boxed{\sqrt[3]{8}, \sqrt[3]{27}}", "2, 3", 1),
        ("de", r"Also $x = \boxed{5}$ oder $x = \boxed{2}$.", "2, 5", 1),
        ("en", r"\(\boxed{1}\), \(\boxed{2}\), and \(\boxed{3}\)", "1, 2, 3", 1),
        ("en", r"\boxed{2} and \boxed{5}", "5", 0),
        ("en", r"\boxed{\frac{1}{2}} or \boxed{0.5}", "1/2", 1),
    ],
)
def test_a_formula_is_scored_by_its_value(language, reply, gold, expected):
    question = Question("", language, "math")
    assert score(read_answer(reply, question).answer, gold, question) == expected


@pytest.mark.slow
def test_a_slow_formula_has_no_bearing_on_a_later_pair(monkeypatch):
    pool, limits = equivalence._pool(os.getpid()), []
    submit = pool.submit

    def watched(work, gold, answer, seconds):
        limits.append(seconds)
        return submit(work, gold, answer, seconds)

    monkeypatch.setattr(pool, "submit", watched)
    monkeypatch.setattr(equivalence, "TIME_LIMIT_SECONDS", 0.3)
    assert not any(agree("8^{8^{8^8}}", other, SOLVE) for other in ("41", "42"))
    assert limits == [0.3] * 4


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
        ('A draft:\n```json\n{"a": 1}\n```\nAnswer: {"topic": "refund", "amount": 10}', REFUND),
        ('{"customer": {"id": 1}, "topic": "ref', None),
        ('{"topic": refund, "customer": {"id": 1}}', None),
        ('{topic: "refund", customer: {"id": 1}}', None),
        ('"topic": "refund", "customer": {"id": 1}}', None),
        ('{"a": 1}\n{"a": 2}', None),
        ('{"a": 1}\n\nFor a charge I would write {"a": 2}', '{"a": 1}'),
        ('{"a": 1}\nBy this schema:\n{"type": "object", "required": ["a"]}', '{"a": 1}'),
        ('<think>hm</think>{"a": "</think> <pad> [THINK] </s>"}', '{"a": "</think> <pad> [THINK] </s>"}'),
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
        ("en", "non-spam", None),
        ("en", "spam-free", None),
        ("zh", "非退款", None),
        ("en", "billing_address_change", None),
        ("en", "Other (possibly billing)", None),
        ("en", "billing, maybe refund", None),
        ("en", "Spam: no", None),
        ("en", '{"spam": false}', None),
        ("en", "I'm sorry, but I can't help with questions about billing.", None),
        ("en", "I cannot tell whether the answer is refund.", None),
        ("en", "Ruled out: billing", None),
        ("en", "refund because the billing was wrong", "refund"),
        ("en", "Refund: the customer wants their money back", "refund"),
        ("en", "Although it mentions billing, I would classify this as refund.", "refund"),
        ("en", "This is a billing issue.", "billing"),
        ("en", "<reason>The billing was late.</reason>\n<category>refund</category>", "refund"),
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
