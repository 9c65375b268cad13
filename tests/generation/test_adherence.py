"""Splitting a reply into its parts, and telling whether it follows its prompt."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyroute import Question, Response
from polyroute.generation.adherence import (
    Lapses,
    adherence,
    adherence_lines,
    adherence_warning,
    lapses,
    parse_translation,
)
from polyroute.reading.parts import split_translation, without_translation
from tests.toy import strategy

SUM = Question("Tom hat 4 Äpfel und kauft 5 dazu. Wie viele hat er?", "de", "number")
CHOICE = Question("Welche Farbe hat Schnee?", "de", "choice", ("weiß", "grün", "rot"))
WORKING = "Reasoning: 4 + 5 = 9.\n\nAnswer: 9"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<translation>Question: Why?\nA. Rain\nB. Sun</translation>\nAnswer: A", "Why? Rain Sun"),
        ("**Translation:**\n\nTom has 3.\n\nHow many?\n\n**Solution:**\n3", "Tom has 3. How many?"),
        ("### English translation\nWhy?\n\nStep 1: think", "Why?"),
        ("<translation>\nWhy?\nA. Rain\nB. Sun\n\nStep 1: think\nAnswer: A", "Why? Rain Sun"),
        ("<translation>Tom has 3. How many?<translation>\nHe has 3.", "Tom has 3. How many?"),
        ("<translation>Tom has 3. How many? Answer: 3", "Tom has 3. How many?"),
        ("<translation>Why?\nA. Rain\nB. Sun\n\nAnswer: B</translation>", "Why? Rain Sun"),
        ("<translation>Why?\nA. Rain\nB. Sun\n\nAnswer: B</response>", "Why? Rain Sun"),
        ("<translation>Why?\n\n**Reasoning:** it is wet.</translation>\nAnswer: A", "Why?"),
        ("<translation>Tom has 3.\nNow, he eats 1.</translation>", "Tom has 3. Now, he eats 1."),
        ("<translation>Translation: Why?</translation>", "Why?"),
        ("Translation: \nTranslation: Why?\n\nReasoning:\n1. It is wet.", "Why?"),
        ("Translation: Tom has 3.\nNow, he eats 1.\nReasoning: 3 - 1", "Tom has 3. Now, he eats 1."),
        ("Translation:\nQuestion: Why?\n\nA. Rain\nB. Sun\n\nIt is wet.\nAnswer: A", "Why? Rain Sun"),
        ("Question: Why?\n\nReasoning: It is wet.", "Why?"),
        ("Question: Why?\nAnswer: A", None),
        ("Translation:\n\nReasoning: It is wet.", None),
        ("The translation of energy is 3.", None),
    ],
)
def test_parsing_translations(text, expected):
    assert parse_translation(Response(text), "translate") == expected


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("<translation>How many?</translation>\n\nNine.", "Nine."),
        ("<Translation>\nHow many?\n\nA. 9\n</Translation>Nine.", "Nine."),
        ("How many?</translation> Nine.", "Nine."),
        ("<translation>How many?\n\nNine.", "Nine."),
        ("<translation>Nine.</translation>", "Nine."),
        ("<translation>How many?\nAnswer: 9</translation>", "Answer: 9"),
        (f"Translation: How many?\n\n{WORKING}", WORKING),
        (f"**Translation:** How many? {WORKING}", WORKING),
        (f"## English translation:\n\nQuestion: How many?\n\n## {WORKING}", f"## {WORKING}"),
        (f"1. Translation：\nHow many?\nA. 9\n\nB. 8\n{WORKING}", WORKING),
        ("Translation: How many?\n\n4 and 5 make 9.\nAnswer: 9", "4 and 5 make 9.\nAnswer: 9"),
        ("<answer>\nTranslation: Hi\n\nBitte!</answer>", "<answer>\nTranslation: Hi\n\nBitte!</answer>"),
    ],
)
def test_both_forms_of_a_translation_are_hidden(text, shown):
    assert without_translation(text) == shown


def test_a_heading_can_be_left_alone():
    text = "Translation: Bonjour\n\nIt is formal."
    assert without_translation(text, headed=False) == text


PIECES = [
    "<translation>",
    "</translation>",
    "Translation:",
    "Reasoning:",
    "Answer:",
    "\n",
    " ",
    "A. ",
    "Why?",
]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_splitting_invents_no_text(text):
    parts = split_translation(text)
    assert sum(len("".join(part.split())) for part in parts if part) <= len(text)
    assert lapses(SUM, Response(text), strategy("translate")).skipped_translation in (True, False, None)


@pytest.mark.parametrize(
    ("question", "text", "answered_first"),
    [
        (SUM, "Antwort: 9", True),
        (SUM, "9", True),
        (SUM, "9 Äpfel", True),
        (SUM, "**Antwort:**\n9\n\nDenn 4 + 5 = 9.", True),
        (SUM, "Die Antwort ist 9. Denn 4 + 5 = 9.", True),
        (SUM, "Überlegung:\n\nAntwort: 9", True),
        (SUM, "\\boxed{9}, denn 4 und 5 sind 9.", True),
        (SUM, "答え：9\n4に5を足します。", True),
        (CHOICE, "A. weiß\n\nSchnee streut alles Licht.\nAntwort: A", True),
        (SUM, "Überlegung: 4 + 5 = 9\nAntwort: 9", False),
        (SUM, "1. Tom hat 4 Äpfel.\n2. Er kauft 5 dazu.\nAntwort: 9", False),
        (SUM, "Schritt 1:\nTom hat 4 Äpfel und kauft 5 dazu.\nAntwort: 9", False),
        (SUM, "Um die Antwort zu finden, addieren wir 4 und 5.\nAntwort: 9", False),
        (SUM, "<think>4 + 5 = 9</think>Antwort: 9", False),
        (CHOICE, "A. weiß passt.\nB. grün passt nicht.\nAntwort: A", False),
        (CHOICE, "Weil Schnee alles Licht streut, ist die Antwort A.", False),
    ],
)
def test_an_answer_before_any_reasoning_is_noticed(question, text, answered_first):
    assert lapses(question, Response(text), strategy("native")) == Lapses(None, answered_first)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Translation: How many has Tom?\n\n{WORKING}", (False, False)),
        (f"## English translation:\nHow many has Tom?\n\n## {WORKING}", (False, False)),
        (WORKING, (True, False)),
        ("Translation: How many has Tom?", (False, True)),
        (f"Translation: {SUM.text}\n\n{WORKING}", (True, False)),
        ("Translation: How many has Tom?\n\nAnswer: 9", (False, True)),
        (f"<translation>How many has Tom?\nAnswer: 8</translation>\n{WORKING}", (False, True)),
    ],
)
def test_a_skipped_translation_is_noticed(text, expected):
    assert lapses(SUM, Response(text), strategy("translate")) == expected


def test_only_the_parts_that_were_asked_for_count():
    bare, english = Response("Answer: 9"), Question("4 + 5?", "en", "number")
    assert lapses(SUM, bare, strategy("direct")) == Lapses()
    assert lapses(SUM, bare, strategy("translate").replace(instruction="Say the number.")) == Lapses()
    assert lapses(SUM, Response("Answer: 9", recorded_calls=0), strategy("judge")) == Lapses()
    assert lapses(english, bare, strategy("translate")) == Lapses(None, True)
    assert lapses(CHOICE, Response("A", steps=("A. white",)), strategy("direct_translate")) == Lapses(
        True, None
    )


def test_adherence_is_given_by_language_with_a_warning_where_it_is_poor():
    spanish = Question("¿4 y 5?", "es", "number")
    answered = [(SUM, Response(text)) for text in ("Antwort: 9", WORKING)] + [(spanish, Response(WORKING))]
    found = adherence(answered, strategy("native"))
    assert adherence_lines(found) == ["Replies that answered before any reasoning: es 0%, de 50%."]
    assert adherence_warning("native", found).startswith("In de, over 10% of native's replies")
    assert adherence_warning("native", {"es": found["es"]}) is None and not adherence(
        answered, strategy("direct")
    )
