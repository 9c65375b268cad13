"""What a feature group receives, and what it must provide."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, ClassVar

import numpy as np
import orjson
from numpy.typing import NDArray

from polyroute.answers import Reading, read_answer
from polyroute.answers.text import split_thinking
from polyroute.components import Component, digest
from polyroute.features.cache import Cache
from polyroute.languages import known_languages
from polyroute.records import Question, Response

Matrix = NDArray[np.float32]
Row = Sequence[float]
MISSING = float("nan")
# Longer texts are analysed by their two ends, so that one runaway reply cannot stall a run.
MAX_CHARS = 20_000


def clip(text: str, limit: int = MAX_CHARS, gap: str = "\n") -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]}{gap}{text[-limit // 2 :]}"


def share(part: float, whole: float) -> float:
    return part / whole if whole else MISSING


@dataclass(frozen=True, slots=True)
class Reply:
    """A response to a question, the answer read from it, and the language that its strategy asked for."""

    question: Question
    response: Response
    reading: Reading
    expected_language: str | None
    text: str
    reasoning: str

    @property
    def answer_text(self) -> str:
        """The extracted answer; for a choice, the option's text."""
        answer = self.reading.answer or ""
        return self.question.lettered.get(answer, "") if self.question.task == "choice" else answer


@cache
def reader_version() -> str:
    """Changes with the extractor's code or any language's word lists, so stale answers are never reused."""
    code = sorted(
        file.read_text("utf-8") for file in files("polyroute.answers").iterdir() if file.name.endswith(".py")
    )
    return digest(
        [code, {name: file.model_dump(exclude={"prompts"}) for name, file in known_languages().items()}]
    )


def read_replies(items: Sequence[tuple[Question, Response, str | None]], cache: Cache) -> list[Reply]:
    """Each item is a question, a response and the expected language."""
    readings = cache.fetch(
        f"answers-{reader_version()}",
        [(response.text, question) for question, response, _ in items],
        lambda sources: [orjson.dumps(read_answer(*source)) for source in sources],
    )
    replies = []
    for (question, response, expected), stored in zip(items, readings, strict=True):
        fields = orjson.loads(stored)
        reading = Reading(fields["answer"], fields["cued"], tuple(fields["stated"]))
        thinking, visible = split_thinking(response.text)
        replies.append(
            Reply(question, response, reading, expected, clip(visible), response.reasoning or thinking)
        )
    return replies


class FeatureGroup(Component):
    """Named numbers per reply; NaN where one does not apply. Raise `version` when their meaning changes.

    Columns named `question_*` must depend on the question alone: policies read them before any call.
    """

    title: ClassVar[str] = ""
    version: ClassVar[int] = 1
    # The column that is missing where the group's tool lacks a language.
    probe: ClassVar[str | None] = None
    # Whether it runs a neural model, so that even a few texts are worth more processes.
    heavy: ClassVar[bool] = False
    # Fields that change how fast values come, and not what they are.
    runtime_fields: ClassVar[frozenset[str]] = frozenset()
    batch: ClassVar[int] = 4000

    @property
    def columns(self) -> tuple[str, ...]:
        return ()

    @property
    def features(self) -> tuple[str, ...]:
        return *self.columns, *self.categories(Question("", "en", "number"))

    def categories(self, question: Question) -> dict[str, str]:
        """Features that are names, not numbers."""
        return {}

    def source(self, reply: Reply) -> Any:
        """All that `row` reads, which is the cache key."""
        return reply.text, reply.question.language

    def row(self, source: Any) -> Row:
        raise NotImplementedError

    def rows(self, sources: list[Any]) -> Sequence[Row] | Matrix:
        """Override this instead of `row` to work in batches."""
        return [self.row(source) for source in sources]

    @cached_property
    def cache_name(self) -> str:
        settings = {name: value for name, value in self.spec().items() if name not in self.runtime_fields}
        return f"{type(self).__name__.lower()}-{digest([self.version, settings])}"

    def extract(self, replies: Sequence[Reply], cache: Cache) -> Matrix:
        if not self.columns:
            return np.empty((len(replies), 0), np.float32)
        return self.cached_rows([self.source(reply) for reply in replies], cache).reshape(
            -1, len(self.columns)
        )

    def cached_rows(self, sources: Sequence[Any], cache: Cache) -> Matrix:
        def compute(part: list[Any]) -> list[bytes]:
            return [row.tobytes() for row in np.asarray(self.rows(part), np.float32)]

        values = cache.fetch(self.cache_name, sources, compute, self.batch)
        return np.frombuffer(b"".join(values), np.float32).reshape(len(sources), -1 if sources else 0)
