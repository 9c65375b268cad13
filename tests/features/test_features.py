import math

import numpy as np
import pytest

from polyroute import Question, Response, UserError
from polyroute.features import Cache
from polyroute.features.evidence import Evidence
from polyroute.features.language_id import LanguageId
from polyroute.features.overlap import Overlap
from polyroute.features.question import QuestionLevel
from polyroute.features.response_quality import ResponseQuality
from polyroute.features.responses import parse_responses
from polyroute.languages.words import words
from polyroute.project.config import build_features
from tests.feature_tools import ENGLISH, SWAHILI, Counted, values
from tests.toy import config

YORUBA = "Àwọn ọmọdé ń ṣeré bọ́ọ̀lù ní pápá lójoojúmọ́ lẹ́yìn ẹ̀kọ́ wọn."
SINHALA = "ළමයි හැමදාම පාසලෙන් පසු පිට්ටනියේ සෙල්ලම් කරති."


@pytest.mark.parametrize(
    ("text", "column", "expected"),
    [
        ("The answer is correct.", "grammar_fluency_score", 1.0),
        ("The answer is correct..", "grammar_fluency_score", 0.82),
        ("Is this right??", "grammar_malformed_punct", 1),
        ("The answer is correct", "grammar_missing_final_period", 1),
        ("答案是正确的。", "grammar_missing_final_period", 0),
        ("The cat sat. The cat ran.", "lexical_diversity", 4 / 6),
        ("The cat is a very perspicacious one", "rare_word_ratio", 1 / 7),
    ],
)
def test_table_7_response_quality(text, column, expected):
    assert values(ResponseQuality(), text)[column] == pytest.approx(expected)


def test_table_7_other_examples():
    assert values(ResponseQuality(rare="median"), "The method uses sophisticated techniques")[
        "rare_word_ratio"
    ] == pytest.approx(0.4)
    assert list(values(QuestionLevel(), "").values()) == pytest.approx([1 / 12, 2 / 12])
    overlap = values(
        Overlap(), "The answer is Paris", Question("Capital?", "en", "choice", ("Rome", "Paris"))
    )
    assert [
        overlap[f"word_overlap_answer_response_{m}"] for m in ("precision", "recall", "f1")
    ] == pytest.approx([0.25, 1, 0.4])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("我们喜欢北京", ("我们", "喜欢", "北京")),
        ("東京に行く", ("東京", "に", "行く")),
        ("ฉันกินข้าว", ("ฉัน", "กิน", "ข้าว")),
        ("हिन्दी किताबें।", ("हिन्दी", "किताबें")),
        ("Ọ̀rọ̀ Yorùbá", ("ọ̀rọ̀", "yorùbá")),
    ],
)
def test_words(text, expected):
    assert words(text) == expected


@pytest.mark.parametrize(
    ("language", "text"), [("sw", SWAHILI), ("yo", YORUBA), ("si", SINHALA), ("th", "เด็กเล่นฟุตบอลทุกวัน")]
)
def test_no_english_word_list_stands_in(language, text):
    question = Question("?", language, "number")
    assert math.isnan(values(ResponseQuality(), text, question)["rare_word_ratio"])
    assert (
        values(ResponseQuality(), "The children play in the field every day.", question)["rare_word_ratio"]
        == 0
    )


@pytest.mark.parametrize(
    ("language", "text"), [("yo", YORUBA), ("si", SINHALA), ("en", "12 + 3"), ("en", "")]
)
def test_langdetect_gives_nothing_for_what_it_cannot_read(language, text):
    assert np.isnan(
        list(values(LanguageId(), text, Question("?", language, "number"), language).values())
    ).all()


@pytest.mark.parametrize("detector", ["langdetect", "py3langid"])
def test_mismatch_is_against_the_language_that_the_strategy_asked_for(detector):
    question, group = Question("?", "zh", "number"), LanguageId(detector=detector)
    text = "孩子们每天放学以后都在操场上踢足球，他们玩得非常开心。"
    assert [values(group, text, question, code)["language_mismatch"] for code in ("zh", "en")] == [0, 1]


def test_evidence_for_a_number():
    question = Question("Tom has 3 boxes of 12 pens and loses 5. How many are left?", "en", "number")
    sound = values(
        Evidence(),
        Response("3 × 12 = 36 pens.\n36 - 5 = 31.\nAnswer: 31", "So it is 31.", "stop", logprobs=(-1, -3)),
        question,
    )
    shaky = values(Evidence(), Response("Maybe 3 × 12 = 38. Wait, so 38", "So it is 36.", "length"), question)
    names = ("cued", "chain_holds", "chain_given", "reasoning_agrees", "truncated")
    assert [[row[name] for name in names] for row in (sound, shaky)] == [
        [1, 1, 1, 1, 0],
        [0, 0, pytest.approx(2 / 3), 0, 1],
    ]
    assert sound["hedges"] == sound["corrections"] == 0 < min(shaky["hedges"], shaky["corrections"])
    assert sound["logprob_mean"] == -2 and math.isnan(shaky["logprob_mean"])


def test_evidence_for_a_choice_and_a_span():
    choice = values(
        Evidence(), "It is Paris, so B.\nAnswer: B", Question("?", "en", "choice", ("Rome", "Paris"))
    )
    assert (choice["letter_share"], choice["option_support_margin"]) == (1, 1)
    question = Question("Who won?", "en", "span", context="It rained. Denver won the game.")
    assert [
        values(Evidence(), f"Answer: {span}", question)["span_in_passage"] for span in ("Denver", "Boston")
    ] == [1, 0]


def test_the_cache_computes_only_what_is_new_and_survives_damage(tmp_path):
    def extract(texts, **settings):
        Counted.seen.clear()
        replies = parse_responses([(ENGLISH, Response(text), "en") for text in texts], Cache())
        return Counted(**settings).extract(replies, Cache(tmp_path))[:, 0].tolist(), Counted.seen

    assert extract(["a", "bb", "a"]) == ([1, 2, 1], ["a", "bb"])
    assert extract(["bb", "ccc"]) == ([2, 3], ["ccc"])
    assert extract(["a"], scale=2) == ([2], ["a"])
    for path in tmp_path.rglob("*.parquet"):
        path.write_bytes(path.read_bytes()[:30])
    assert extract(["a"]) == ([1], ["a"])


@pytest.mark.slow
def test_the_sets_hold_the_groups_of_the_interface():
    fast, paper, everything = (
        list(build_features(config(f"features={n}")).active) for n in ("fast", "paper", "all")
    )
    assert paper == [*fast[:5], "entities", "pos", "syntax", "embedding"]
    assert fast == ["metadata", "question", "response_quality", "language_id", "overlap", "evidence"]
    with pytest.raises(UserError, match=r"no group 'embedding'.*features=all"):
        build_features(config("features.drop=[embedding,overlap]"))
    assert everything == [*paper, "evidence"]
    with pytest.raises(UserError, match="Did you mean 'overlap'"):
        build_features(config("features.drop=[overlab]"))
