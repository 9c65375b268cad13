"""Finding where a model that has answered goes on to a question of its own making."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from polyroute.languages import known_languages
from polyroute.languages.phrases import alternation, entries, every_language, lower
from polyroute.reading.markup import COLONS, first_and_last
from polyroute.reading.measures import clip
from polyroute.reading.text import plain
from polyroute.records import Question

# How far an answer may stand before a label that opens no paragraph, and how much is read after a label.
_NEAR_CHARS = 400
_QUESTION_CHARS = 800
_OPENING_CHARS = 30


@cache
def _label() -> re.Pattern[str]:
    """The label of a question in any language, at the start of a line or a sentence."""
    labels = [file.prompts.question for file in known_languages().values() if file.prompts]
    label = alternation([*labels, *entries("questions", every_language())])
    return re.compile(rf"[\n.。][ *#]{{0,6}}{label}(?P<number> ?\d{{1,3}})?[ *]{{0,3}}[{COLONS}]")


def _restates(question: Question, lowered: str) -> bool:
    """Whether a text has the question's opening words, or else all its options or numbers."""
    asked = lower(plain(clip(question.text, _QUESTION_CHARS)))
    options = {" ".join(lower(plain(option)).split()) for option in question.lettered.values()}
    details = options or set(re.findall(r"\d+", asked))
    has_details = len(details) > 1 and all(detail in lowered for detail in details)
    return has_details or (bool(asked) and asked[:_OPENING_CHARS] in lowered)


def run_on_start(
    lowered: str, question: Question, stated_at: Sequence[int], is_answered: Callable[[int], bool]
) -> int | None:
    """The offset at which a reply opens an invented question, if it does.

    `stated_at` holds the offsets of its outright answers. `is_answered` says whether the text before an
    offset gives an answer without a cue.
    """
    text = f"\n{lowered}"
    after_translation = max(0, text.find("</translation>"))
    for label in first_and_last(_label().finditer(text, after_translation)):
        start = label.start() - 1
        if _restates(question, text[label.end() : label.end() + _QUESTION_CHARS]):
            continue
        opens_paragraph = label[0].startswith("\n") and lowered[:start].rstrip(" ").endswith("\n")
        earliest = 0 if opens_paragraph else start - _NEAR_CHARS
        if any(earliest <= position < start for position in stated_at):
            return start
        if opens_paragraph and 0 < start <= _NEAR_CHARS and is_answered(start):
            return start
        if label["number"] or question.text:
            return None  # It asked before it answered, so it works through questions of its own.
    return None
