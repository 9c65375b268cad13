"""Reading and scoring, each handed to the question's task."""

from collections.abc import Sequence

from polyroute.languages import language_code
from polyroute.reading.text import split_thinking
from polyroute.records import Question, Reference
from polyroute.tasks.base import Reading, SpanMetric, get_task, known_tasks

_DEFAULT_TASKS = ("choice", "span", "number")


def default_task(options: Sequence[str], context: str | None, likely: Sequence[str] = ()) -> str:
    """The task of a question that names none: the first that suits its shape, trying `likely` ones first."""
    return next(
        name for name in (*likely, *_DEFAULT_TASKS, *known_tasks()) if get_task(name).suits(options, context)
    )


def read_answer(reply: str, question: Question) -> Reading:
    return get_task(question.task).read(split_thinking(reply)[1], question)


def extract_answer(
    response: str | None,
    task: str,
    language: str = "en",
    options: Sequence[str] | None = None,
    question: str = "",
) -> str | None:
    """The answer that a reply gives: an option's letter, a plain number, a formula, a text, or None.

    `question` helps to tell a result from a given number in a reply without a cue.
    """
    asked = Question(question, language_code(language), task, () if options is None else tuple(options))
    return read_answer(response or "", asked).answer


def comparable(answer: str, question: Question) -> str:
    """A form in which two routes' answers are equal when they mean the same."""
    return get_task(question.task).comparable(answer, question)


def score(answer: str | None, gold: str, question: Question, span_metric: SpanMetric = "contains") -> float:
    """An answer's score against one gold, which is in the form that loaders store."""
    return 0.0 if answer is None else get_task(question.task).score(answer, gold, question, span_metric)


def grade(
    answer: str | None, reference: Reference, question: Question, span_metric: SpanMetric = "contains"
) -> float | None:
    """The recorded score, or else the best against any gold. None if there is neither."""
    if reference.score is not None:
        return reference.score
    if get_task(question.task).free_form:
        return None
    return max((score(answer, gold, question, span_metric) for gold in reference.golds), default=None)
