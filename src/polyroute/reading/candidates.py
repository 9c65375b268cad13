"""The base of every answer reader: it finds a reply's candidate answers, and picks the final one."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import ClassVar, NamedTuple

from polyroute.languages import base_code, get_language, known_languages
from polyroute.languages.phrases import (
    Languages,
    PhraseFinder,
    alternation,
    entries,
    every_language,
    finder,
    phrases,
    with_owners,
)
from polyroute.languages.spelling import lower
from polyroute.reading.markup import COLONS, Statement, first_and_last, json_as_tags
from polyroute.reading.measures import clip
from polyroute.reading.parts import split_translation
from polyroute.reading.text import plain, sentences_backwards, visible
from polyroute.records import Question

# What follows a cue is read through a window of this size, which keeps reading linear.
WINDOW = 400
# What a reader gives where the reply states an answer whose value it cannot read.
UNREADABLE = "\0"
_CONCLUSION_CHARS = 8000
_CORRECTION_CHARS = 160
_QUESTION_CHARS = 800
_OPENING_CHARS = 30
# A shorter phrase may be a word of another language too, and so does not show which one a reply is in.
_TELLING_BYTES = 6
# A few words with no markup and no list mark, which would make them a heading.
_BARE_ANSWER = re.compile(r"(?!\d\. )[^\s#*<]{1,20}(?: [^\s#*<]{1,20}){0,2}")
_CALCULATION = re.compile(r"[-+*×x/÷] ?\$?\d[^=]{0,30}= ?\W?\d")


@dataclass(frozen=True, slots=True)
class Reading:
    """A response's answer, whether a cue announced it, and every answer that it states outright."""

    answer: str | None
    cued: bool = False
    stated: tuple[str, ...] = ()


class Cue(NamedTuple):
    """The text after a cue word and its links."""

    position: int
    rest: str
    # Whether a colon or a link followed the cue word, and whether it was a colon.
    announced: bool
    labelled: bool


@lru_cache(maxsize=1024)
def _lead_in(languages: Languages) -> re.Pattern[str]:
    """What may stand between a cue and its answer. Group 1 is the last colon, dash or link."""
    links = phrases("links", languages).pattern
    return re.compile(rf"""(?:[\s*_#>`"'、,،]|([{COLONS}=→—]|[-–](?![\d$])|{links})){{0,40}}""")


@cache
def _telling(field: str) -> PhraseFinder:
    listed = entries(field, every_language())
    return PhraseFinder([entry for entry in listed if len(entry.encode()) >= _TELLING_BYTES])


@cache
def _question_label() -> re.Pattern[str]:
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
    if not _question_label().search(text):
        return None
    translation = split_translation(text).translation or ""
    after_translation = max(text.find(translation) + len(translation), text.find("</translation>"))
    for label in first_and_last(_question_label().finditer(text, after_translation)):
        start = label.start() - 1
        if _restates(question, text[label.end() : label.end() + _QUESTION_CHARS]):
            continue
        opens_paragraph = label[0].startswith("\n") and lowered[:start].rstrip(" ").endswith("\n")
        earliest = 0 if opens_paragraph else start - WINDOW
        if any(earliest <= position < start for position in stated_at):
            return start
        if opens_paragraph and 0 < start <= WINDOW and is_answered(start):
            return start
        if label["number"] or question.text:
            return None  # It asked before it answered, so it works through questions of its own.
    return None


def expected_languages(question: Question) -> Languages:
    """The languages that any reply may be in: English and the question's."""
    return frozenset(["en", question.language, base_code(question.language)])


class Reader(ABC):
    """Finds one task's answer in a reply: in its `statements`, else as `announced`, else as its `conclusion`.

    Cues count in any language. The other phrases count only in `languages`, since a short word of one
    language means something else in the next: English, the question's, and those that the reply shows.
    """

    # Whether the reply is read in its `plain` form. If not, the answer comes back as it was written.
    normalizes: ClassVar[bool] = True
    heeds_corrections: ClassVar[bool] = True

    def __init__(self, text: str, question: Question) -> None:
        text = json_as_tags(text)
        self.question = question
        self.text = plain(text) if self.normalizes else visible(text)
        self.lowered = lower(self.text)
        self.cue_words = first_and_last(finder("cues", every_language()).find(self.lowered))
        self.languages = with_owners(
            expected_languages(question), "cues", (word[0] for word in self.cue_words)
        )

    @abstractmethod
    def statements(self) -> list[Statement]:
        """The answers that stand in a box or straight after a cue, in order."""

    def announced(self) -> str | None:
        """The answer in a sentence that a cue opens."""
        return None

    @abstractmethod
    def conclusion(self, text: str) -> str | None:
        """The answer that a text without a cue arrives at."""

    def read(self) -> Reading:
        """The reply's answer. The last statement wins, unless a short correction ends the reply."""
        statements = self.statements()
        stated_at = [statement.position for statement in statements]
        if end := run_on_start(self.lowered, self.question, stated_at, self.is_answered):
            return type(self)(self.text[:end], self.question).read()
        if statements:
            answer = self._corrected(statements[-1])
            stated = tuple(each.answer for each in statements if each.answer != UNREADABLE)
            return Reading(None if answer == UNREADABLE else answer, True, stated)
        ends = clip(self.text, _CONCLUSION_CHARS)
        self._add_languages_of(ends)
        announced = self.announced()
        concluded = announced or self.conclusion(ends)
        return Reading(None if concluded == UNREADABLE else concluded, cued=bool(announced))

    @cached_property
    def cues(self) -> list[Cue]:
        found = []
        for word in self.cue_words:
            lead = _lead_in(self.languages).match(self.lowered, word.end())
            assert lead is not None
            labelled = any(colon in word[0][-1] + lead[0] for colon in COLONS)
            announced = labelled or lead[1] is not None or "\n" in lead[0]
            found.append(Cue(word.start(), self.text[lead.end() : lead.end() + WINDOW], announced, labelled))
        return found

    @property
    def lacks_cues(self) -> bool:
        """Whether the question's language has no known cue, so that only the reply's layout can tell."""
        return not get_language(self.question.language).cues

    def after_links(self, text: str) -> str:
        """A text without the links that it opens with, such as `Option`."""
        lead = _lead_in(self.languages).match(lower(text))
        return text[lead.end() :] if lead else text

    def last_announcements(self) -> list[Cue]:
        """The last few cues that announce something, latest first."""
        return [cue for cue in reversed(self.cues) if cue.announced][:3]

    def says(self, field: str, text: str) -> bool:
        """Whether the text holds a phrase from one list of the language files, such as `refusals`."""
        return bool(finder(field, self.languages).find(lower(text)))

    def _add_languages_of(self, text: str) -> None:
        """Add the languages whose phrases for concluding or giving up a reply without a cue uses."""
        ending = lower(text[-WINDOW:])
        for field in ("verdicts", "refusals"):
            found = (phrase[0] for phrase in _telling(field).find(ending))
            self.languages = with_owners(self.languages, field, found)

    def _corrected(self, statement: Statement) -> str:
        """The answer of a short correction that ends the reply, or else the statement's own."""
        if not self.heeds_corrections:
            return statement.answer
        start = max(statement.position, len(self.text) - 2 * _CORRECTION_CHARS)
        corrections = list(phrases("corrections", self.languages).finditer(self.lowered, start))
        correction = self.text[corrections[-1].end() :] if corrections else ""
        is_short = 0 < len(correction) <= _CORRECTION_CHARS
        return (is_short and self.conclusion(correction)) or statement.answer

    def is_answered(self, end: int) -> bool:
        """Whether the text before an offset is a bare answer, or ends in a result or a verdict."""
        text = self.text[:end].strip()
        last = next(sentences_backwards(text), "")
        has_verdict = self.says("verdicts", last) or self.says("cues", last)
        concludes = has_verdict or bool(_BARE_ANSWER.fullmatch(text) or _CALCULATION.search(last))
        return concludes and not text.rstrip("* ").endswith(tuple(COLONS)) and bool(self.conclusion(text))
