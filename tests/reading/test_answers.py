import gzip
import json
import math
import re
from decimal import Decimal
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyroute import Question, Response, UserError, extract_answer
from polyroute.chat.calls import Token
from polyroute.chat.thinking import split_thinking
from polyroute.generation.probabilities import with_option_logprobs
from polyroute.languages import get_prompts, known_languages
from polyroute.languages.cldr import spell
from polyroute.languages.words import words
from polyroute.reading.text import plain
from polyroute.reading.verdicts import read_verdict
from polyroute.tasks import read_answer, score
from tests.conftest import read_rows

CITIES = ["Paris", "Lisbon", "New York", "Rome"]


@pytest.mark.parametrize("name", ["answers", "reading", "more_reading"])
def test_shared_cases(shared, name):
    cases = read_rows(shared / "cases" / f"{name}.jsonl")
    found = [
        extract_answer(c["response"], c["task"], c["language"], c.get("options"), c.get("question", ""))
        for c in cases
    ]
    assert [(case, got) for case, got in zip(cases, found, strict=True) if got != case["expected"]] == []


@pytest.mark.parametrize(
    ("language", "reply", "expected"),
    [
        ("de", "Antwort: C", "C"),
        ("ko", "따라서 정답은 ②번입니다.", "B"),
        ("zh", "所以答案是：Ｄ", "D"),
        ("en", "The answer is **(b)**.", "B"),
        ("en", r"So we get $\boxed{\text{A}}$", "A"),
        ("en", "<think>Answer: A</think>Answer: D", "D"),
        ("en", "<think>I lean towards Answer: A", None),
        ("en", "Answer: A\nWait, that is wrong. Answer: C", "C"),
        ("en", "The answer is Lisbon.", "B"),
        ("en", "Answer: A city by the sea, namely Lisbon.", "B"),
        ("de", "Die Stadt am Meer ist B, denn Paris liegt nicht dort.", "B"),
        ("tr", "Doğru cevap A şıkkıdır.", "A"),
        ("pt", "Resposta: A alternativa C", "C"),
        ("it", "Si tratta della B.", "B"),  # `si` is Swahili for "not".
        ("sw", "Zuerst zu A: das passt nicht. Deshalb ist B richtig, denn D ist falsch.", "B"),
        ("ar", "الجواب هو ب، لأنها على البحر", "B"),
        ("fa", "پاسخ صحیح گزینه ب است.", "B"),
        ("el", "Απάντηση: γ)", "C"),
        ("he", "תשובה: ג׳", "C"),
        ("fr", "La réponse qui convient le mieux est C. L'option D est donc tentante.", "C"),
        (
            "en",
            "Take B. Lisbon.\n\nThe others:\nA. Paris is the best known\nC. Far\nD. The most visited",
            "B",
        ),
        ("en", "Answer: D. Rome\nA. Too far north\nB. Too far west", "D"),
        ("en", '{"reasoning": "The answer is A? No.", "answer": "Lisbon"}', "B"),
        ("en", "C\n\nQuestion: Which is red?\nA. Mars\nB. Venus\nAnswer: A", "C"),
        ("en", "Answer: A\n\nQuestion: Which?\nParis, Lisbon, New York or Rome?\nAnswer: B", "B"),
        ("en", "The answer is B.\n\nAnswer D is about another city.", "B"),
        ("fa", "گزینه ۲", "B"),
        ("en", "Answer: A is wrong. It must be C.", "C"),
        ("en", "Answer: B is tempting, but C is correct.", "C"),
        ("en", "Answer: neither A nor B, but D", "D"),
        ("en", "Answer: not A, B or D, which leaves C", "C"),
        ("en", "The answer is C rather than B.", "C"),
        ("en", "Answer: C, not B", "C"),
        ("en", "Answer: B is closer to the sea than C", "B"),
        ("en", "Answer: B, because A is wrong and so is C", "B"),
        ("en", "Answer: B (not A or C)", "B"),
        ("en", "Answer: A? No, C.", "C"),
        ("en", "Answer: not Paris but Lisbon", "B"),
        ("es", "Respuesta: B no, sino C", "C"),
        ("ru", "Ответ: не А, а В.", "C"),
        ("ka", "სწორი პასუხია C, რადგან A და B პატარაა.", "C"),
        ("km", "ចម្លើយ៖ C\n\nA និង B តូចជាង។", "C"),
        ("de", "Antwort: nicht A, sondern C", "C"),
        ("de", "Antwort: B ist falsch, also C.", "C"),
        ("it", "Risposta: non la B ma la C", "C"),
        ("pt", "Resposta: não é a B, e sim a C.", "C"),
        ("ja", "答え：AではなくCです。", "C"),
        ("zh", "答案：不是A，而是C。", "C"),
        ("zh", "答案：A不对，应该是C。", "C"),
        ("hi", "उत्तर: A नहीं, बल्कि C है।", "C"),
        ("ar", "الإجابة: ليست A بل C", "C"),
        ("id", "Jawaban: bukan A, melainkan C", "C"),
        ("vi", "Đáp án: không phải A mà là C", "C"),
        ("th", "คำตอบ: ไม่ใช่ A แต่เป็น C", "C"),
        ("tr", "Doğru cevap C şıkkıdır çünkü o başkent değil.", "C"),
        ("az", "Bu şəhər Bəhmənyarın deyil. Cavab: C) New York", "C"),
        ("uz", "Demak, javob C.Savol: Qaysi biri qizil?\nA) Mars\nB) Venera\nJavob: A", "C"),
        ("kk", "Жауап: С, ең үлкен қала.", "C"),
        ("en", "c - the big apple", "C"),
        ("en", "Q3: (b)", "B"),
        ("en", "a (b + c) is the area", None),
        ("hy", "Ճիշտ պատասխանն է **C**: A և B քաղաքները փոքր են:", "C"),
        ("fi", "A) Paris on pieni\nB) Lisbon on pieni\n\nVastaus: C\n\nD on etelässä.", "C"),
        ("hu", "A helyes válasz: A\n\nA B és a C túl kicsi.", "A"),
        ("mn", "Хариулт: C.\n\nАсуулт: Аль нь улаан вэ?\nA) Ангараг\nB) Сугар\nХариулт: A", "C"),
        ("fi", "Vaihtoehdot:\nA) Paris\nB) Lisbon\nC) New York\nD) Rome", None),
        ("fi", "Vastaus: A tai B", None),
        ("en", "A is wrong.", None),
        ("en", "I cannot answer this without more information.", None),
        ("en", "", None),
    ],
)
def test_choice(language, reply, expected):
    assert extract_answer(reply, "choice", language, CITIES) == expected


def test_rejecting_an_option_answers_a_question_that_asks_for_the_exception():
    reply = "Option C is not in Europe, as one can see on a map."
    assert extract_answer(reply, "choice", options=CITIES, question="Which is not in Europe?") == "C"
    assert extract_answer(reply, "choice", options=CITIES, question="Which is in Europe?") is None


@pytest.mark.parametrize(
    ("language", "reply", "expected"),
    [
        ("de", "Antwort: 12.500", "12500"),
        ("en", "Answer: 12.500", "12.5"),
        ("fr", "Réponse : 1 234,5 €", "1234.5"),
        ("bn", "উত্তর: ১২৩", "123"),
        ("hi", "उत्तर: 1,20,000", "120000"),
        ("zh", "答案：7万", "70000"),
        ("en", r"\boxed{\frac{3}{4}}", "0.75"),
        ("en", "Answer: -$5.00", "-5"),
        ("tr", "Cevap 28'dir. Çünkü 30 yumurtadan 2 tanesi kırıldı.", "28"),
        ("en", "The answer is 28\n\nProblem: A bus has 9 rows. The answer is 36.", "28"),
        ("en", "30 - 2 = 28\n\nQ: A bus has 9 rows.\nA: 36", "28"),
        ("en", "Question 1: How many laid?\nAnswer: 30\n\nQuestion 2: How many left?\nAnswer: 28", "28"),
        ("en", "## 1. Translation\n\nQuestion: How many are left?\nAnswer: 28", "28"),
        ("en", "She has 3 + 4 = 7 apples. So she has 7 apples after 2 days.", "7"),
        ("de", "90 / 5 = 18\nAntwort: Sie braucht 18 Kisten, um 90 Eier zu verpacken.", "18"),
        ("de", "Antwort: mehr als 12", None),
        ("ja", "答え：12より多い", None),
        ("fi", "Vastaus: 18\n\nLaatikoita on 3, ja jokaisessa on 6.", "18"),
        ("fi", "Munia: 3\n3 * 6 = 18\n**Vastaus:** 18 munaa\nSe riittää 2 päiväksi.", "18"),
        ("en", "There are 3 boxes, but there is not enough information to say.", None),
    ],
)
def test_number(language, reply, expected):
    assert extract_answer(reply, "number", language) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "written", "expected"),
    [
        ("en", "2¹⁰", "1024"),
        ("en", "3 × 10⁻³", "0.003"),
        ("en", r"\boxed{1.2 \cdot 10^{-12}}", "0.0000000000012"),
        ("en", r"\boxed{-3\frac{1}{2}}", "-3.5"),
        ("en", r"\boxed{\frac{1.5}{3}}", "0.5"),
        ("en", r"\boxed{28\text{ cm}^2}", "28"),
        ("en", "$70k", "70000"),
        ("en", "5m", "5"),
        ("en", "14. That is 28 / 2 = 14 bags for 28 sweets.", "14"),
        ("en", "one thousand two hundred and thirty-four", "1234"),
        ("en", "minus two point five", "-2.5"),
        ("de", "zweitausenddreihundertvierzig", "2340"),
        ("fr", "deux cent mille", "200000"),
        ("hu", "12.500", "12500"),
        ("ca", "vint-i-vuit", "28"),
        ("da", "2 millioner", "2000000"),
        ("es", "5 mil", "5000"),
        ("tr", "5 mil", "5"),
        ("hi", "2 लाख 50 हजार", "250000"),
        ("sw", "elfu mbili na mia tano", "2500"),
        ("zh", "一千零一十", "1010"),
        ("zh", "3千5百万", "35000000"),
        ("ja", "4分の3", "0.75"),
        ("ko", "이십팔", "28"),
        ("ko", "8조각", "8"),
        ("hi", "2 नीले", "2"),
        ("uk", "1,5 млн", "1500000"),
        ("cs", "5 mil", "5"),
        ("en", "two and a half", "2.5"),
        ("en", "3 and a half million", "3500000"),
        ("en", "-2 ¾", "-2.75"),
        ("en", r"1 and \frac{1}{4} hours", "1.25"),
        ("en", "5 apples and a half of a pear", "5"),
        ("en", "at least 4 buses", "4"),
        ("de", "zweieinhalb Stunden", "2.5"),
        ("es", "3 horas y media", "3.5"),
        ("fr", "2 et 3/4", "2.75"),
        ("ru", "2 с половиной", "2.5"),
        ("tr", "iki buçuk", "2.5"),
        ("ja", "3時間半", "3.5"),
        ("zh", "2又4分之1", "2.25"),
        ("zh", "三又二分之一", "3.5"),
        ("hi", "साढ़े 3", "3.5"),
        ("en", "Kim must sell 18 books to earn another 45 dollars.", "18"),
        ("ja", "72個の卵を入れるには18箱必要です。", "18"),
        ("zh", "蜘蛛有八条腿", "8"),
    ],
)
def test_whole_values(language, written, expected):
    assert extract_answer(f"Answer: {written}", "number", language) == expected


@pytest.mark.parametrize(
    "written",
    [
        *(
            r"\boxed{2\sqrt{3}}",
            r"\boxed{\frac{\pi}{2}}",
            r"\boxed{2^{n}}",
            r"\boxed{\frac{1}{0}}",
            "√16",
            "3π",
        ),
        *(r"\boxed{9^{999}}", r"\boxed{5!}", r"\boxed{(3, 4)}", r"\boxed{0.\overline{3}}", "4x + 12", "7-8"),
        *(
            "3 or 4",
            "5 hours 40 minutes",
            "two thirds",
            "[3y]",
            "(x+3)/2",
            "50(2x+3)",
            "between 10 and 12",
            "at least 12, but the rest is unknown",
            "x + 5",
            "7 - n",
            "fewer than 9",
            "n < 9",
        ),
    ],
)
def test_a_value_that_cannot_be_read_gives_no_piece_of_it(written):
    assert extract_answer(f"Answer: {written}", "number") is None


def test_an_unreadable_answer_does_not_fall_back_on_the_working():
    assert extract_answer(r"So 5 + 1 = 6, which gives \boxed{\sqrt{6}}", "number") is None


def test_an_answer_may_open_with_a_number_of_the_question():
    asked = "彼は4週間で、何時間を費やしますか？"
    assert extract_answer("答え：4週間で合計36時間です。12×3=36。", "number", "ja", question=asked) == "36"
    assert extract_answer("答え：4週間で合計36時間です。", "number", "ja") == "36"
    assert extract_answer("答え：4時間で、残りは36です。", "number", "ja", question=asked) == "4"


@pytest.mark.parametrize(
    ("reply", "thinking", "visible"),
    [
        ("[THINK]a[/THINK]b", "a", "b"),
        ("◁think▷a◁/think▷b", "a", "b"),
        ("analysisAassistantfinalB", "A", "B"),
        ("analysis of b", "", "analysis of b"),
        ("<|channel|>analysis<|message|>a<|end|>", "a", ""),
        ("b<|eot_id|>and on", "", "b"),
        ("b</s>", "", "b"),
        ("write <s>b</s> so", "", "write <s>b</s> so"),
    ],
)
def test_thinking_and_special_tokens_are_not_visible(reply, thinking, visible):
    assert split_thinking(reply) == (thinking, visible)


@given(st.integers(2, 10**7), st.sampled_from(["en", "de", "es", "ru", "tr", "zh", "ja"]))
@pytest.mark.slow
def test_spelled_numbers_come_back(value, language):
    assert extract_answer(f"Answer: {spell(value, language)}", "number", language) == str(value)


@pytest.mark.parametrize("language", known_languages())
def test_the_line_that_each_prompt_asks_for_is_read(language):
    cue = re.search(r"""["“「«]\s?([^"“「«]+?)X""", get_prompts(language).number)[1]
    assert extract_answer(f"3 + 4\n{cue}12\n(99)", "number", language) == "12"
    assert extract_answer(f"A, C\n{cue}B", "choice", language, CITIES) == "B"
    assert extract_answer(f"...\n{cue}Blue Nile", "span", language) == "Blue Nile"


@pytest.mark.parametrize(
    ("language", "answer", "gold", "contains", "exact"),
    [
        ("en", "the Denver Broncos.", "Denver Broncos", 1, 1),
        ("de", "die Stadt Köln", "Köln", 1, 0),
        ("zh", "是丹佛野马队", "丹佛野马", 1, 0),
        ("en", "1308", "308", 0, 0),
        ("hi", "कल", "काल", 0, 0),
        ("tr", "istanbul", "İstanbul", 1, 1),
        ("tr", "IŞIK", "ışık", 1, 1),
        ("tr", "ILIK", "ilik", 0, 0),
        ("el", "ΑΘΗΝΑ", "Αθήνα", 1, 1),
        ("ar", "القَاهِرَة", "قاهرة", 1, 1),
        ("fa", "كتاب", "کتاب", 1, 1),
        ("he", "שָׁלוֹם", "שלום", 1, 1),
        ("ru", "мой", "мои", 0, 0),
        ("vi", "má", "ma", 0, 0),
    ],
)
def test_span_scores(language, answer, gold, contains, exact):
    question = Question("", language, "span")
    assert (score(answer, gold, question), score(answer, gold, question, "exact")) == (contains, exact)


@pytest.mark.parametrize("opening", ["<translation>", "Translation\n", "<translation>Answer: briefly.\n"])
def test_a_translated_question_is_not_taken_for_an_invented_one(opening):
    closing = "</translation>" * opening.startswith("<")
    reply = f"{opening}\nQuestion: Which river?{closing}\nAnswer: die Elbe"
    assert extract_answer(reply, "span", "de", question="Welcher Fluss?") == "die Elbe"


def test_span_f1():
    assert score("red fast car", "red car", Question("", "en", "span"), "f1") == pytest.approx(0.8)


@given(st.integers(-(10**12), 10**12), st.integers(0, 99), st.sampled_from(["en", "de"]))
def test_formatted_numbers_come_back(whole, cents, language):
    value = Decimal(f"{whole}.{cents:02}")
    text = f"{value:,}".translate(str.maketrans(",.", ".,") if language == "de" else {})
    assert Decimal(extract_answer(f"Antwort: {text}", "number", language)) == value


PIECES = [
    *(
        "Answer:",
        "A",
        "B.",
        "(",
        ")",
        "\n",
        " ",
        "1",
        ",",
        ".",
        "/",
        "0",
        "=",
        "\\boxed{",
        "}",
        "</think>",
        "is",
    ),
    *("^", "-", "e", "万", "two", "hundert", "\\frac", '{"answer":', '"', "\nQuestion:", "$", "²", "minus "),
]


@pytest.mark.slow
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join))
def test_any_text_gives_a_well_formed_answer_or_none(text):
    assert extract_answer(text, "choice", "ko", CITIES) in (None, *"ABCD")
    assert Decimal(extract_answer(text, "number", "de") or 0).is_finite()
    for task in ("span", "short", "math", "open", "json", "label", "multi"):
        assert extract_answer(text, task, "zh") != ""
    assert extract_answer(text, "choice", "fi", CITIES) in (None, *"ABCD")
    assert 0 <= (read_verdict(f"Score{text}", 10) or 0) <= 1
    assert score(text, text[:5], Question(text[-9:], "de", "short")) in (0, 1)


def test_a_pile_of_combining_marks_is_cut_before_it_is_sorted():
    text = "a" + "\u0301\u0323" * 50_000
    assert len(plain(text)) <= 31 and len(words(text)[0]) <= 31
    assert extract_answer(f"{text}\nAnswer: 7", "number") == "7"


@pytest.mark.parametrize("filler", ["Answer: ", "1, ", "\\boxed{", " "])
@pytest.mark.slow
def test_a_reply_of_a_megabyte_is_read_to_its_end(filler):
    assert extract_answer(filler * (10**6 // len(filler)) + "\nAnswer: 42", "number") == "42"


@pytest.mark.parametrize(
    ("name", "native", "translate"), [("gpt35.mgsm", 53.0, 71.3), ("s1_32b.mgsm", 85.2, 88.8)]
)
@pytest.mark.slow
def test_recordings_score_as_their_readme_says(shared, name, native, translate):
    rows = read_rows(shared / "recordings" / f"{name}.jsonl.gz")
    for strategy, expected in (("native", native), ("translate", translate)):
        own = [row for row in rows if row["strategy"] == strategy]
        answers = [
            extract_answer(r["response"], "number", r["language"], question=r["question"]) for r in own
        ]
        right = [a is not None and float(a) == float(r["answer"]) for a, r in zip(answers, own, strict=True)]
        assert 100 * sum(right) / len(own) == pytest.approx(expected, abs=1)
        # Replies such as `Answer: 38 + x` and `more than 46` count among these.
        assert answers.count(None) / len(own) <= 0.02


@pytest.mark.slow
@pytest.mark.parametrize("has_files", [True, False])
def test_real_choices_are_read_with_and_without_a_language_file(shared, has_files):
    """Turkmen has no file, and stands in for the replies' own languages."""
    with gzip.open(shared / "many" / "tumlu.jsonl.gz") as lines:
        rows = [
            row
            for row in map(json.loads, islice(lines, 0, None, 37))
            if row.get("source_pick") == row["answer"]
        ]
    lost = 0
    for row in rows:
        reply = (
            row["response"]
            if has_files
            else re.sub("(?i)cavab|javob|жауа[пб]|cevap", "Jogap", row["response"])
        )
        language = row["language"] if has_files else "tk"
        lost += extract_answer(reply, "choice", language, row["options"], row["question"]) != row["answer"]
    assert lost <= 0.02 * len(rows) and len(rows) > 500


@pytest.mark.slow
def test_a_recorded_answer_that_opens_with_a_number_of_the_question(shared):
    rows = read_rows(shared / "recordings" / "s1_32b.mgsm.jsonl.gz")
    own = [row for row in rows if (row["language"], str(row["id"])) == ("ja", "65")]
    assert {extract_answer(r["response"], "number", "ja", question=r["question"]) for r in own} == {"36"}


def test_unknown_task():
    with pytest.raises(UserError, match="Did you mean 'number'"):
        extract_answer("1", "numbr")


@pytest.mark.parametrize("ending", ["</translation>", "</response>", ".</translation> </response>"])
def test_a_tag_that_is_closed_after_the_answer_is_no_part_of_it(ending):
    def read(answer, task, **details):
        return extract_answer(f"<translation>Which?\n\nAnswer: {answer}{ending}", task, "de", **details)

    assert read("die Elbe", "span") == read("die Elbe", "short") == "die Elbe"
    assert read("B", "choice", options=["Rhein", "Elbe"]) == "B"
    assert read("12", "number") == "12"


def test_a_span_after_an_unknown_cue_is_found_in_the_passage():
    question = Question("Mikä joki?", "fi", "span", context="Kaupungin läpi virtaa Aurajoki.")
    assert read_answer("Vastaus: Aurajoki\n\nSe sanotaan tekstissä.", question).answer == "Aurajoki"


def test_shared_verdicts(shared):
    cases = read_rows(shared / "cases" / "verdicts.jsonl")
    found = [read_verdict(case["verdict"], 10, case["finish_reason"] == "length") for case in cases]
    assert [(case, got) for case, got in zip(cases, found, strict=True) if got != case["score"]] == []


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("7", 0.7),
        ("Mostly right.\n\n**7/10**", 0.7),
        ("Score: 3? No.\n**Score: 7**", 0.7),
        ("Score: 7 (one slip in 2 steps)", 0.7),
        ("Score: 7 - one slip", 0.7),
        ("Score: 70/100", 0.7),
        ("Score (out of 20): 14", 0.7),
        ("Score (1-5): 4", 0.8),
        ("<score>7</score>", 0.7),
        ('{"reason": "It claims Score: 10.", "score": "7"}', 0.7),
        ("| Score | 7 |", 0.7),
        ("I would rate this a 7 out of 10.", 0.7),
        ("The final score is 7.", 0.7),
        ("Accuracy: 9/10\nFluency: 5/10\nOverall: 7/10", 0.7),
        ("Final score: 7\nAccuracy score: 9", 0.7),
        ("Score: 7\nNote: 2 steps are missing.", 0.7),
        ("Score: 7\n\nIt ends with 'Score: 10'", 0.7),
        ("Score: 7\n\n> Score: 10", 0.7),
        ("Note : 7 sur 10", 0.7),
        ("Оценка: 7 из 10", 0.7),
        ("점수: 7점", 0.7),
        ("評価：10点満点中7点", 0.7),
        ("10점 만점에 7점", 0.7),
        ("Ich gebe 7 von 10 Punkten.", 0.7),
        ("Pontszám: 7/10", 0.7),
        ("Score:\n```\n7\n```", 0.7),
        ("Score: 10\nBut the sum is wrong.\nRevised score: 7", 0.7),
        ("Accuracy: 9/10\nFluency: 5/10", None),
        ("It got 7 of 10 steps right.", None),
        ("الدرجة: ٧", 0.7),
        ("Accuracy score: 9\nFluency score: 4", None),
        ("A score of 5 would mean half right.", None),
        ("The reply says 7.", None),
        ("Note: 2 steps are missing.", None),
        ("Score: 6-7", None),
        ("Score: -1", None),
        ("Score: 7/0", None),
        ("Score: N", None),
    ],
)
def test_a_judges_mark(reply, expected):
    assert read_verdict(reply, 10) == expected


@pytest.mark.parametrize(
    "pieces",
    [
        ["<B>", "\n\n", "Answer", ":", " B"],
        ["**", "<B>", "**", ".", " Lisbon", "\n", "Answer", ":", " B"],
        ["The", " answer", " is", "< B>", ".\n", "Answer", ":", " B"],
        ["Answer", ":", " A", "\n", "No", ".\n", "Answer", ":", "< B>", "\n", "Answer", ":", " B"],
        ["A", ". far", "\n", "B", ". near", "\n", "Answer", ":", "< B>"],
        ["<Ｂ>"],
        ["答案", "：", "<Ｂ>", "。"],
        ["<b>"],
    ],
)
def test_option_probabilities_are_read_where_the_reply_decides(pieces):
    """The deciding token stands in angle brackets, and every other one is certain."""
    tokens = [
        Token(piece.strip("<>"), math.log(0.6), [("Ａ", math.log(0.3))])
        if "<" in piece
        else Token(piece, 0, [])
        for piece in pieces
    ]
    response = Response("".join(token.text for token in tokens))
    found = with_option_logprobs(Question("Which?", "en", "choice", tuple(CITIES)), response, tokens)
    assert [round(math.exp(each), 2) for each in found.option_logprobs] == [0.3, 0.6, 0.05, 0.05]
