"""What a feature group must provide."""

import sys
import uuid
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from polyroute.base.components import Component, digest
from polyroute.features.cache import Cache
from polyroute.languages import core_languages
from polyroute.records import Question
from polyroute.tasks import ParsedResponse

Matrix = NDArray[np.float32]
Row = Sequence[float]


class FeatureGroup(Component):
    """Named numbers per response; NaN where one does not apply. Raise `version` when they change."""

    title: ClassVar[str] = ""
    version: ClassVar[int] = 1
    # The column that is missing where the group's tool lacks a language.
    probe: ClassVar[str | None] = None
    # Whether it runs a neural model, so that even a few texts are worth more processes.
    heavy: ClassVar[bool] = False
    # The extra of the install that holds the group's libraries.
    extra: ClassVar[str | None] = None
    # Fields that change how fast values come, and not what they are.
    runtime_fields: ClassVar[frozenset[str]] = frozenset()
    batch: ClassVar[int] = 4000
    # For a group of the user's, a fingerprint of each file that defines it, so that an edit is noticed.
    code_digests: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        if not cls.__module__.startswith("polyroute."):
            file = Path(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")
            # A notebook has no file, so there each definition counts as new.
            own = digest(file.read_bytes().hex()) if file.is_file() else uuid.uuid4().hex
            cls.code_digests = (*cls.code_digests, own)

    @property
    def columns(self) -> tuple[str, ...]:
        return ()

    @property
    def question_columns(self) -> tuple[str, ...]:
        """Those of `columns` that the question alone decides. Policies may read them before any call."""
        return ()

    @property
    def features(self) -> tuple[str, ...]:
        return *self.columns, *self.categories(Question("", "en", task=""))

    def categories(self, question: Question) -> dict[str, str]:
        """Features that are names, not numbers."""
        return {}

    def source(self, reply: ParsedResponse) -> Any:
        """All that `row` reads, which is the cache key."""
        return reply.text, reply.question.language

    def row(self, source: Any) -> Row:
        raise NotImplementedError

    def rows(self, sources: list[Any]) -> Sequence[Row] | Matrix:
        """A row per source. Override this instead of `row` to work in batches."""
        return [self.row(source) for source in sources]

    def outside_inputs(self) -> Any:
        """What shapes the values besides the settings and the source, such as a model's version."""
        return sorted(core_languages())  # Detection favours these.

    @cached_property
    def cache_name(self) -> str:
        settings = {name: value for name, value in self.spec().items() if name not in self.runtime_fields}
        fingerprint = digest([self.version, settings, self.outside_inputs(), *self.code_digests])
        return f"{type(self).__name__.lower()}-{fingerprint}"

    def load_models(self, language: str) -> None:
        """Load what a `heavy` group needs for a language, or raise a `UserError` that says how to get it."""

    def extract(self, replies: Sequence[ParsedResponse], cache: Cache) -> Matrix:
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
