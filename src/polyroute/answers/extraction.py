"""Which of the things that a reply says is its answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from polyroute.answers.choice import ChoiceReader
from polyroute.answers.number import NumberReader
from polyroute.answers.span import SpanReader
from polyroute.answers.text import Statement, split_thinking
from polyroute.errors import UserError, suggest
from polyroute.languages import language_code
from polyroute.languages.phrases import lower, phrases
from polyroute.records import TASKS, Question, Task

_END_CHARS = 4000
_CORRECTION_CHARS = 160


class Reader(Protocol):
    text: str

    def statements(self) -> list[Statement]: ...
    def announced(self) -> str | None: ...
    def conclusion(self, text: str) -> str | None: ...


_READERS: dict[Task, Callable[[str, Question], Reader]] = {
    "choice": ChoiceReader,
    "number": NumberReader,
    "span": SpanReader,
}


@dataclass(frozen=True, slots=True)
class Reading:
    """A reply's answer, whether a cue announced it, and every answer that the reply states outright."""

    answer: str | None
    cued: bool = False
    stated: tuple[str, ...] = ()


def read_answer(reply: str, question: Question) -> Reading:
    """The last outright statement wins, unless a short correction ends the reply."""
    reader = _READERS[question.task](split_thinking(reply)[1], question)
    statements = reader.statements()
    if statements:
        position, answer = statements[-1]
        corrections = list(phrases("corrections").finditer(lower(reader.text), position))
        correction = reader.text[corrections[-1].end() :] if corrections else ""
        if question.task != "span" and 0 < len(correction) <= _CORRECTION_CHARS:
            answer = reader.conclusion(correction) or answer
        return Reading(answer, True, tuple(statement.answer for statement in statements))
    if announced := reader.announced():
        return Reading(announced, True)
    text = reader.text
    ends = text if len(text) <= 2 * _END_CHARS else f"{text[:_END_CHARS]}\n{text[-_END_CHARS:]}"
    return Reading(reader.conclusion(ends))


def extract_answer(
    response: str | None,
    task: Task,
    language: str = "en",
    options: Sequence[str] | None = None,
    question: str = "",
) -> str | None:
    """The answer that a reply gives: an option's letter, a plain number or a span. None if it gives none.

    `question` helps to tell a result from a given number in a reply without a cue.
    """
    if task not in TASKS:
        raise UserError(f"Unknown task '{task}'. {suggest(str(task), TASKS)}")
    asked = Question(question, language_code(language), task, () if options is None else tuple(options))
    return read_answer(response or "", asked).answer
