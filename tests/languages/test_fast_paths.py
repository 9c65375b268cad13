"""Each quick way to read a text gives what the plain way, or the library itself, gives."""

import re

import numpy as np
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from polyroute.features.response_quality import COMMON_WORDS, _common
from polyroute.languages.detection import chances, detect, detect_all, forget_detections
from polyroute.languages.identifier import Identifier
from polyroute.languages.phrases import PhraseFinder, alternation, entries, every_language
from polyroute.languages.words import is_unspaced, words
from tests import toy

SENTENCES = [
    *toy.QUESTIONS.values(),
    "HOW MANY APPLES ARE LEFT",
    "Koliko jabuka ima Ana?",
    "Колико јабука има Ана?",
    "আনার কাছে এখন কতগুলি আপেল আছে?",
    "安娜现在有多少个苹果？",
    "ตอนนี้แอนนามีแอปเปิ้ลกี่ลูก",
    "a",
]
TEXTS = st.lists(st.sampled_from(SENTENCES) | st.text(min_size=1), min_size=1, max_size=3).map(" ".join)
CUES = entries("cues", every_language())


@pytest.fixture(scope="module")
def identifiers():
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return Identifier(), LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


@given(st.lists(TEXTS, min_size=1, max_size=4))
def test_texts_identified_together_get_py3langids_own_probabilities(identifiers, texts):
    own, library = identifiers
    for text, probabilities in zip(texts, own.probabilities(texts), strict=True):
        expected = dict(library.rank(text))
        np.testing.assert_allclose(probabilities, [expected[code] for code in own.languages], atol=1e-4)


def test_texts_without_letters_keep_their_place_among_others():
    texts = ["12", toy.QUESTIONS["de"], "", toy.QUESTIONS["sw"]]
    found = detect_all((text, None) for text in texts)
    assert [each and each[0] for each in found] == [None, "de", None, "sw"]
    assert [bool(each) for each in chances(texts)] == [False, True, False, True]
    forget_detections()
    assert found == list(map(detect, texts))


@given(st.lists(st.sampled_from([*CUES, " ", "\ud800", "😀", "x", "é"]) | st.text(max_size=3), max_size=12))
def test_the_phrase_finder_finds_what_the_pattern_matches(parts):
    listed = [*CUES[::9], "so", "so that", "antwort*"]
    text = "".join([*parts, " also so that antworten"]).replace("*", "").lower()
    expected = [found.span() for found in re.finditer(alternation(listed), text)]
    assert [found.span() for found in PhraseFinder(listed).find(text)] == expected


@given(st.text(st.sampled_from("ab é1\n\xa0\x1c-.'कि\u200d")))
def test_words_are_runs_of_letters_marks_and_digits(text):
    assert list(words(text)) == regex.findall(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}\u200c\u200d]*", text)


def test_every_letter_of_a_script_without_spaces_is_noticed():
    every = "".join(map(chr, range(0x40000)))
    letters = regex.findall(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]", every)
    assert all(is_unspaced(f"“a” {letter}") for letter in letters)
    assert not is_unspaced("“আনার” 사과")


@pytest.mark.parametrize("language", ["ko", "id"])
def test_the_common_words_are_wordfreqs_first(language):
    import wordfreq

    assert _common(language) == set(wordfreq.top_n_list(language, COMMON_WORDS))
