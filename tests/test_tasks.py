"""The tasks `short`, `math` and `open`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from polyroute import Question, Response, extract_answer
from polyroute.reading import equivalence
from polyroute.records import Reference
from polyroute.tasks import ParsedResponse, default_task, get_task, grade, read_answer, score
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
