"""The frozen types that everything passes.

Features and routers receive a `Question` and a `Response`. The gold answer lives in a `Reference`,
which neither type can reach.
"""

from dataclasses import dataclass
from string import ascii_uppercase as LETTERS
from typing import Literal, get_args

Task = Literal["choice", "number", "span"]
TASKS: tuple[Task, ...] = get_args(Task)


@dataclass(frozen=True, slots=True)
class Question:
    """What a user would type. A blank option keeps its slot, so that later letters stay right."""

    text: str
    language: str
    task: Task
    options: tuple[str, ...] = ()
    context: str | None = None
    subject: str | None = None
    category: str | None = None
    dataset: str | None = None

    @property
    def asked(self) -> tuple[object, ...]:
        """Only what reaches the model: a corrected subject needs no new call."""
        return self.task, self.text, self.options, self.context

    @property
    def lettered(self) -> dict[str, str]:
        return {letter: text for letter, text in zip(LETTERS, self.options, strict=False) if text}


@dataclass(frozen=True, slots=True)
class Reference:
    """What only the benchmark knows."""

    answer: str
    question_en: str | None = None
    options_en: tuple[str, ...] = ()
    subset: str | None = None


@dataclass(frozen=True, slots=True)
class Example:
    """Examples of one dataset that share an `id` are translations of one question."""

    id: str
    question: Question
    reference: Reference


@dataclass(frozen=True, slots=True)
class Response:
    """A reply, raw. `None` means not recorded. Usage is summed over `steps`, the earlier calls' replies."""

    text: str
    reasoning: str | None = None
    finish_reason: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    latency: float | None = None
    cost: float | None = None
    logprobs: tuple[float, ...] = ()
    steps: tuple[str, ...] = ()

    @property
    def calls(self) -> int:
        return 1 + len(self.steps)

    @property
    def tokens(self) -> int | None:
        if self.prompt_tokens is None or self.completion_tokens is None:
            return None
        return self.prompt_tokens + self.completion_tokens

    @property
    def is_empty(self) -> bool:
        """For no stated reason. A reply that the token limit or a filter cut off is the model's own."""
        return not (self.text or self.reasoning or self.finish_reason in ("length", "content_filter"))

    @property
    def truncated(self) -> bool | None:
        return None if self.finish_reason is None else self.finish_reason == "length"
