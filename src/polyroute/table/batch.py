"""Questions with one response per route, as arrays: without gold for routers, and with it for training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from polyroute.base.containers import chunks
from polyroute.features import Cache, FeatureSet, ParsedResponse
from polyroute.features.grams import question_grams
from polyroute.routes import STUDENT, split_sample
from polyroute.table.answers import AnswerDetails, codes_of
from polyroute.table.lessons import Course
from polyroute.table.needs import Needs, needs_among, with_needs

Floats = NDArray[np.floating]
Integers = NDArray[np.integer]
Flags = NDArray[np.bool_]
Names = NDArray[np.object_]
# The last question columns of a batch with a student: its log-odds of being right, and the forecast.
STUDENT_COLUMNS = ("student_logit", "student_doubt", "student_variance", "relative_length")


def _combine_arrays(parts: Sequence[Any], combine: Callable[[Sequence[Any]], Any]) -> Any:
    """Return a value of the same structure as each part, with `combine` applied to corresponding arrays.

    Whatever is not an array, such as the names of the routes, is taken from the first part.
    """
    first = parts[0]
    if any(part is None for part in parts):
        return None
    if isinstance(first, np.ndarray):
        return combine(parts)
    if isinstance(first, dict):
        return {key: _combine_arrays([part[key] for part in parts], combine) for key in first}
    if isinstance(first, AnswerDetails):
        return AnswerDetails(*map(combine, zip(*parts, strict=True)))
    if is_dataclass(first) and not isinstance(first, type):
        names = [each.name for each in fields(first)]
        values = {name: _combine_arrays([getattr(part, name) for part in parts], combine) for name in names}
        return replace(first, **values)
    return first


def kinds_of(routes: Sequence[str]) -> tuple[str, ...]:
    """Return each route without its sample number. Routes of one kind are interchangeable."""
    return tuple(split_sample(route)[0] for route in routes)


class Rows:
    """A dataclass whose arrays all have one row per item."""

    def take(self, rows: Flags | Integers | slice) -> Self:
        if isinstance(rows, slice):
            return _combine_arrays([self], lambda arrays: arrays[0][rows])
        positions = np.flatnonzero(rows) if rows.dtype == bool else rows

        def taken(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
            [array] = arrays
            if rows.dtype == bool and rows.shape != array.shape[:1]:
                raise IndexError(f"A mask of shape {rows.shape} cannot select among {len(array)} rows.")
            return array.take(positions, axis=0)

        return _combine_arrays([self], taken)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return _combine_arrays(parts, np.concatenate)


@dataclass(frozen=True)
class Batch(Rows):
    """All that a router may see. In a row of `answers`, routes that agree share a code."""

    routes: tuple[str, ...]
    question_columns: tuple[str, ...]
    response_columns: tuple[str, ...]
    languages: Names
    tasks: Names
    categories: dict[str, Names]
    question: Floats  # [question, column]
    responses: Floats  # [question, route, column]
    answers: Integers  # [question, route]
    needs: Needs = ()
    details: AnswerDetails | None = None
    grams: NDArray[np.uint8] | None = None  # [question, byte]

    @property
    def kinds(self) -> tuple[str, ...]:
        return kinds_of(self.routes)

    @property
    def student(self) -> int | None:
        """The position of the student, which is the last route if there is one."""
        has_student = self.routes[-1:] == (STUDENT,) and STUDENT_COLUMNS[0] in self.question_columns
        return len(self.routes) - 1 if has_student else None

    def by_kind(self, values: Floats) -> Floats:
        """Return values by [question, route], with each sample's replaced by the mean of its kind."""
        kinds = np.array(self.kinds)
        if len(set(kinds)) == len(kinds):
            return values
        return np.stack([values[:, kinds == kind].mean(axis=1) for kind in kinds], axis=1)

    def only(self, routes: Sequence[int]) -> Self:
        """Return the batch of some of the routes. Their needs of the other routes are dropped."""
        kept = list(routes)
        return replace(
            self,
            routes=tuple(self.routes[route] for route in kept),
            responses=self.responses[:, kept],
            answers=self.answers[:, kept],
            needs=needs_among(kept, self.needs),
            details=self.details and self.details.of_routes(kept),
        )

    def __len__(self) -> int:
        return len(self.languages)


@dataclass(frozen=True)
class LabelledBatch(Rows):
    """A batch and its outcomes, each [question, route]. NaN means not recorded.

    A question's copies and translations share one of `groups`, by default their id, and stay together in
    every fold and resample. With a `reference` route, `correct` is agreement with that route, not accuracy.
    """

    dataset: str
    batch: Batch
    ids: Names
    text_keys: Names  # [question, 2]: fingerprints of its own text and its English one, or ""
    answers: Names
    correct: Floats
    calls: Floats
    tokens: Floats
    cost: Floats
    truncated: Floats
    response_keys: Names | None = None
    chance: Floats | None = None  # [question]: the accuracy of a random guess
    groups: Names = field(default_factory=lambda: np.empty(0, object))
    reference: int | None = None
    seconds: Floats | None = None
    # [question]: the share of its language's logged questions that are rows, where the rows are a sample.
    sampled_share: Floats | None = None
    # [question]: its `Lesson`, if the task is `label`. With a `course`, a student is to learn from them.
    lessons: Names | None = None
    course: Course | None = None

    def __post_init__(self) -> None:
        if self.lessons is None:  # Rows of another task have joined.
            object.__setattr__(self, "course", None)
        if not len(self.groups):
            object.__setattr__(self, "groups", self.ids)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def right(self) -> Flags:
        """Whether each score is at least a half."""
        return self.correct >= 0.5

    @property
    def labels(self) -> Flags | Floats:
        """What a classifier learns: the scores, as flags if all are 0 or 1."""
        right = self.right
        return right if (right == self.correct).all() else self.correct

    def only(self, routes: Sequence[int]) -> Self:
        kept = list(routes)
        names = ("answers", "correct", "calls", "tokens", "cost", "truncated")
        return replace(
            self,
            **{name: getattr(self, name)[:, kept] for name in names},
            batch=self.batch.only(kept),
            response_keys=None,
            seconds=None,
            reference=kept.index(self.reference) if self.reference in kept else None,
        )

    def spent(self, usage: str, asked: Flags) -> Floats:
        """Return each question's `calls`, `tokens` or `cost`, summed over the routes that were asked."""
        return np.where(asked, getattr(self, usage), 0).sum(axis=1)

    def waited(self, asked: Flags) -> Floats:
        """Return each question's seconds, if the routes that it asked and those they read ran in turn."""
        if self.seconds is None:
            return np.full(len(self), np.nan)
        return self.spent("seconds", with_needs(asked, self.batch.needs))

    def spent_alone(self, usage: str) -> Floats:
        """Return by [question, route] what taking only that route spends, with the routes that it reads."""
        if not any(self.batch.needs):
            return getattr(self, usage)
        alone = with_needs(np.eye(len(self.batch.routes), dtype=bool), self.batch.needs)
        return np.stack([self.spent(usage, asked) for asked in alone], axis=1)


def make_batch(
    features: FeatureSet,
    routes: Sequence[str],
    replies: Sequence[ParsedResponse],
    cache: Cache,
    needs: Needs = (),
) -> Batch:
    """Return the batch of `replies`, which has each question's responses in the order of `routes`."""
    table = chunks(replies, len(routes))
    details = AnswerDetails.of(table, kinds_of(routes))
    return replace(featured_batch(features, routes, table, cache, details), needs=needs)


def featured_batch(
    features: FeatureSet,
    routes: Sequence[str],
    table: Sequence[Sequence[ParsedResponse]],
    cache: Cache,
    details: AnswerDetails,
) -> Batch:
    """Return the batch of a row of responses per question, whose answers `details` has compared."""
    questions, width = [row[0].question for row in table], len(table[0])
    extracted = features.extract([reply for row in table for reply in row], cache)
    categories = [features.categories(question) for question in questions]
    return Batch(
        routes=tuple(routes),
        question_columns=tuple(features.question_columns),
        response_columns=tuple(features.response_columns),
        languages=np.array([question.language for question in questions], object),
        tasks=np.array([question.task for question in questions], object),
        categories={name: np.array([row[name] for row in categories], object) for name in categories[0]},
        question=extracted.question[::width].copy(),
        responses=extracted.response.reshape(len(questions), width, len(features.response_columns)),
        answers=codes_of(details.agrees),
        details=details,
        grams=question_grams(questions),
    )


def picked(values: NDArray[Any], choice: Integers) -> NDArray[Any]:
    """Return each row's value for its chosen route."""
    return values[np.arange(len(choice)), choice]


def language_mean(values: Floats, languages: Names) -> Any:
    """Return the mean over languages of each language's mean, as the paper reports accuracy."""
    return np.mean(
        [values[languages == language].mean(axis=0) for language in sorted(set(languages))], axis=0
    )
