"""What a task provides, the tasks that are known, and reading and scoring by a question's task."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import ClassVar, Literal, Protocol

from polyroute.base.errors import UserError, suggest
from polyroute.base.extras import require
from polyroute.base.parallel import share_with_workers
from polyroute.chat.thinking import split_thinking
from polyroute.languages import get_language, get_prompts, language_code, language_name
from polyroute.reading.candidates import Reading
from polyroute.records import Question, Reference, Response

SpanMetric = Literal["contains", "exact", "f1"]
_KNOWN: dict[str, "Task"] = {}
_DEFAULT_TASKS = ("choice", "span", "number")


@dataclass(frozen=True, slots=True)
class ParsedResponse:
    """A response to a question, with its answer read and its thinking split from its visible text."""

    question: Question
    response: Response
    reading: Reading
    # The language that its strategy asked for; None if that was up to the model.
    expected_language: str | None
    text: str
    reasoning: str

    @property
    def answer_text(self) -> str:
        """The answer in words; for a choice, the option's text."""
        return get_task(self.question.task).answer_text(self.reading.answer or "", self.question)


class GoldCell(Protocol):
    """One gold answer, as a user's file gives it."""

    @property
    def text(self) -> str: ...

    @property
    def first_option(self) -> int | None:
        """The number of the first option, if the file's golds are positions."""

    def number(self) -> Decimal:
        """The cell as a number, by the file's decimal mark."""

    def override(self, setting: str) -> str:
        """How the user spells a setting of the file's layout, for a message."""

    def error(self, problem: str) -> UserError:
        """An error that names the file and the line."""


class Task(ABC):
    """A kind of question. A subclass that sets `name` is known by it, and needs only `read`."""

    name: ClassVar[str]
    # How a reply must end, in English. A language file's `plugin_lines` can take its place.
    line: ClassVar[str] = ""
    # Whether its questions may come with a passage.
    takes_passage: ClassVar[bool] = False
    # Whether the answer is copied from the passage, which must then stay untranslated.
    quotes_passage: ClassVar[bool] = False
    # Whether translations of a question have the same gold.
    shares_gold: ClassVar[bool] = False
    # Whether any message is such a question, and the answer is the whole reply that its user is to see.
    # No gold can score that: it needs a grader or a recorded score.
    free_form: ClassVar[bool] = False
    # Whether options are shown with letters, and whether the answer is then one of those letters.
    shows_letters: ClassVar[bool] = True
    picks_one_letter: ClassVar[bool] = True
    # Whether comparing two answers can take seconds.
    may_stall: ClassVar[bool] = False
    # The extra of the install that it needs, if any.
    extra: ClassVar[str | None] = None
    # The names of its `evidence`: those that the question alone decides, and the rest.
    question_columns: ClassVar[tuple[str, ...]] = ()
    response_columns: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            _KNOWN[cls.name] = cls()

    @property
    def has_firm_agreement(self) -> bool:
        """Whether `agree` is sure enough to promise on. For free text it only counts shared words."""
        return not self.free_form

    @abstractmethod
    def read(self, text: str, question: Question) -> Reading:
        """The answer in the visible text of a reply."""

    def prompt_line(self, language: str, question_language: str) -> str:
        """How a prompt in `language` says that the reply must end: by its file, else in English.

        `<language>` in the line stands for the question's language.
        """
        line = (
            get_language(language).task_line(self.name)
            or get_language("en").task_line(self.name)
            or get_prompts("en").model_dump().get(self.name, self.line)
        )
        return line.replace("<language>", language_name(question_language)) if "<language>" in line else line

    def option_lines(self, question: Question) -> list[str]:
        """The options as a prompt shows them."""
        if self.shows_letters:
            return [f"{letter}. {option}" for letter, option in question.lettered.items()]
        return [f"- {option}" for option in question.options if option]

    def suits(self, options: Sequence[str], context: str | None) -> bool:
        """Whether a question of this shape can have this task."""
        return not options and (self.takes_passage or not context)

    def gold(self, cell: GoldCell, question: Question) -> str:
        """A file's gold, in the form that `score` takes."""
        return cell.text

    def right_answers(self, golds: Sequence[str]) -> tuple[str, ...]:
        """The answers that count as right, given all the golds of a question."""
        return tuple(golds)

    def comparable(self, answer: str, question: Question) -> str:
        """A form in which answers that mean the same are equal."""
        return answer

    def agree(self, first: str, second: str, question: Question) -> bool:
        """Whether two routes' answers mean the same."""
        return self.comparable(first, question) == self.comparable(second, question)

    def score(self, answer: str, gold: str, question: Question, span_metric: SpanMetric) -> float:
        """How right an answer is, from 0 to 1."""
        return float(self.agree(answer, gold, question))

    def is_plausible(self, answer: str, question: Question) -> bool:
        """Whether an answer passes the check that a one-line rule would make."""
        return True

    def chance(self, question: Question) -> float | None:
        """The accuracy of a random guess; None where there is nothing to guess among."""
        return None

    def answer_text(self, answer: str, question: Question) -> str:
        return answer

    def evidence(self, parsed: ParsedResponse) -> Mapping[str, float]:
        """Features that suggest whether a response is right, by column. A column may be left out."""
        return {}


def known_tasks() -> Mapping[str, Task]:
    return _KNOWN


def _add_tasks(tasks: Mapping[str, Task]) -> None:
    _KNOWN.update(tasks)


# A worker process has imported no plugin, and would not know its tasks.
share_with_workers(lambda: partial(_add_tasks, dict(_KNOWN)))


def get_task(name: str) -> Task:
    if name not in _KNOWN:
        hint = suggest(str(name), _KNOWN)
        raise UserError(f"Unknown task '{name}'. {hint} For a task of your own, add plugins=[MODULE].")
    return _KNOWN[name]


def require_extras(tasks: Iterable[str]) -> None:
    """Raise, naming the install command, if one of these tasks needs an extra that is missing."""
    for name in set(tasks) & _KNOWN.keys():
        if extra := _KNOWN[name].extra:
            require(extra, f"The task {name}")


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


def agree(first: str | None, second: str | None, question: Question) -> bool:
    """Whether two routes both gave an answer, and the two mean the same."""
    if first is None or second is None:
        return False
    return first == second or get_task(question.task).agree(first, second, question)


def score(answer: str | None, gold: str, question: Question, span_metric: SpanMetric = "contains") -> float:
    """An answer's score against one gold, which is in the form that loaders store."""
    return 0.0 if answer is None else get_task(question.task).score(answer, gold, question, span_metric)


def grade(
    answer: str | None, reference: Reference, question: Question, span_metric: SpanMetric = "contains"
) -> float | None:
    """The recorded score, or else the best against any gold. None if there is neither."""
    if reference.score is not None:
        return reference.score
    task = get_task(question.task)
    golds = () if task.free_form else task.right_answers(reference.golds)
    if not golds:
        return None
    best = 0.0
    for gold in golds:
        best = max(best, score(answer, gold, question, span_metric))
        if best == 1:
            break
    return best
