"""The student: a linear classifier that learned a use's labels, and answers locally at no cost.

It is one more route to an economy rule, after those of the models. It also says how much it believes each
model's label. It needs only NumPy, unless it reads a sentence encoder. `training/teaching.py` fits it.
"""

import base64
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from polyroute.base.components import Component
from polyroute.base.extras import require
from polyroute.features.embedding import Embedding
from polyroute.features.student_grams import FIRST_PAIR, Grams, text_of
from polyroute.records import Question
from polyroute.routes import STUDENT
from polyroute.routing.classifiers.base import Extended
from polyroute.routing.policies.calibration import Logistic, sigmoid
from polyroute.table.answers import AnswerDetails, codes_of
from polyroute.table.batch import STUDENT_COLUMNS, Batch, Floats, LabelledBatch, Names
from polyroute.table.lessons import Lesson

_BELIEF_COLUMNS = ("student_lead", "student_score")
# A text counts as at most this many times as long as the mean, and so as dear.
_MAX_RELATIVE_LENGTH = 4.0
_RANKED_SCORES = 3


class Array(Component):
    """An array in a JSON file: its little-endian bytes in Base64."""

    dtype: str = Field(pattern=r"^(<f2|<f4|<i4|\|i1)$")
    shape: tuple[int, ...]
    data: str = Field(repr=False)

    @classmethod
    def of(cls, values: NDArray[Any], dtype: str) -> Self:
        return cls(
            dtype=dtype, shape=values.shape, data=base64.b64encode(values.astype(dtype).tobytes()).decode()
        )

    def decoded(self) -> NDArray[Any]:
        return np.frombuffer(base64.b64decode(self.data), self.dtype).reshape(self.shape)


@cache
def encoder_of(name: str) -> Embedding:
    """Return the sentence encoder. Full precision keeps a text's vector the same alone as in a batch."""
    require("encoder", "student=encoder")
    return Embedding(model=name, precision="float32")


def tf_idf(grams: Grams, rarity: Floats) -> Floats:
    """Return the value of each of a text's buckets. Its n-grams and its word pairs weigh the same in all."""
    values = (1 + np.log(grams.counts, dtype=np.float32)) * rarity
    first_pair = grams.buckets.searchsorted(FIRST_PAIR)
    for part in (values[:first_pair], values[first_pair:]):
        part /= np.sqrt(2 * (part @ part)) or 1
    return values


def waves(vectors: Floats, directions: Floats) -> Floats:
    """Return random Fourier features of sentence vectors. Their dot products approximate a Gaussian kernel.

    A linear model on them does as well as that kernel, and keeps no vector of a training text.
    """
    angles = vectors @ directions
    return np.concatenate([np.cos(angles), np.sin(angles)], axis=-1)


def known_share(grams: Grams, is_known: NDArray[np.bool_]) -> float:
    """Return the share of a text's character n-grams that the training texts have too."""
    return float(is_known[: grams.buckets.searchsorted(FIRST_PAIR)].mean())


def leading_scores(scores: Floats) -> Floats:
    """Return the highest scores in falling order, from which the student's confidence follows."""
    padded = np.concatenate([scores, np.zeros(_RANKED_SCORES, scores.dtype)])
    return np.sort(padded)[: -_RANKED_SCORES - 1 : -1]


class Opinion(NamedTuple):
    """What the student makes of a question: its label, or None if it abstains, and its score for each label.

    `columns` has the values of `STUDENT_COLUMNS`.
    """

    label: str | None
    scores: Floats
    columns: NDArray[np.float32]


class Student(Component):
    """Scores each label by weights on hashed n-grams and, with an `encoder`, on the `waves` of a text.

    A row of `weights` belongs to one of `buckets`, and is in 8 bits, in units of its entry in `scales`.
    `replies` has the text in which a label is given. The student abstains from a label without one, and from
    a text of whose n-grams it knows less than `least_known`.
    """

    labels: list[str]
    replies: dict[str, str]
    buckets: Array
    rarity: Array
    unseen_rarity: float
    weights: Array
    scales: Array
    encoder: str | None = None
    directions: Array | None = None
    wave_weights: Array | None = None
    calibration: Logistic
    least_known: float
    mean_length: float
    # The number of distinct texts that it learned from.
    lessons: int

    @cached_property
    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {name: value.decoded() for name, value in self if isinstance(value, Array)}

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {label: position for position, label in enumerate(self.labels)}

    def consider(self, lesson: Lesson) -> Opinion:
        """Return its opinion of a lesson's question. It never reads the lesson's label."""
        arrays, grams = self._arrays, lesson.grams
        rows = arrays["buckets"].searchsorted(grams.buckets).clip(max=len(arrays["buckets"]) - 1)
        is_known = arrays["buckets"][rows] == grams.buckets
        values = tf_idf(grams, np.where(is_known, arrays["rarity"][rows], np.float32(self.unseen_rarity)))
        rows = rows[is_known]
        scores = (values[is_known] * arrays["scales"][rows]) @ arrays["weights"][rows].astype(np.float32)
        if self.encoder:
            if lesson.vector is None:
                [lesson.vector] = encoder_of(self.encoder).rows([text_of(lesson.question)])
            scores += waves(lesson.vector, arrays["directions"]) @ arrays["wave_weights"]
        return self.opinion(lesson.question, scores, known_share(grams, is_known))

    def opinion(self, question: Question, scores: Floats, known: float) -> Opinion:
        """Return the opinion that follows from a question's scores and its share of known n-grams."""
        label = self.labels[scores.argmax()] if self.labels else None
        is_offered = question.task == "label" and (not question.options or label in question.options)
        if not (is_offered and label in self.replies and known >= self.least_known):
            label = None
        logit = leading_scores(scores) @ self.calibration.weights + self.calibration.bias
        doubt = 1 - sigmoid(logit) * (label is not None)
        length = min(len(text_of(question)) / self.mean_length, _MAX_RELATIVE_LENGTH)
        return Opinion(label, scores, np.array([logit, doubt, doubt * (1 - doubt), length - 1], np.float32))

    def _belief(self, answer: str | None, scores: Floats) -> tuple[float, float]:
        """Return how far its score for a label leads that of every other, and that score."""
        first, second, _ = leading_scores(scores)
        score = scores[self._positions[answer]] if answer in self._positions else 0.0
        return score - (second if score == first else first), score

    def joined(self, batch: Batch, answers: Names, opinions: Sequence[Opinion]) -> Batch:
        """Return the batch with the student as its last route. `answers` has the other routes' labels."""
        assert batch.details is not None
        labels = np.array([each.label for each in opinions], object)
        details = with_student(batch.details, answers, labels)
        beliefs = [
            [self._belief(answer, opinion.scores) for answer in (*row, opinion.label)]
            for row, opinion in zip(answers, opinions, strict=True)
        ]
        responses = np.pad(batch.responses, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
        return replace(
            batch,
            routes=(*batch.routes, STUDENT),
            question_columns=(*batch.question_columns, *STUDENT_COLUMNS),
            response_columns=(*batch.response_columns, *_BELIEF_COLUMNS),
            question=np.hstack([batch.question, [each.columns for each in opinions]], dtype=np.float32),
            responses=np.concatenate([responses, beliefs], axis=2, dtype=np.float32),
            answers=codes_of(details.agrees),
            needs=batch.needs and (*batch.needs, ()),
            details=details,
        )

    def labelled(self, data: LabelledBatch, opinions: Sequence[Opinion]) -> LabelledBatch:
        """Return the data with the student as its last route, which costs nothing."""
        assert data.lessons is not None
        labels = np.array([each.label for each in opinions], object)
        is_right = [
            label is not None and label == each.label
            for label, each in zip(labels, data.lessons, strict=True)
        ]
        free: dict[str, Any] = {
            name: np.pad(values, ((0, 0), (0, 1)))
            for name in ("calls", "tokens", "cost", "truncated", "seconds")
            if (values := getattr(data, name)) is not None
        }
        return replace(
            data,
            **free,
            batch=self.joined(data.batch, data.answers, opinions),
            answers=np.column_stack([data.answers, labels]),
            correct=np.column_stack([data.correct, is_right]),
            response_keys=None,
            lessons=None,
            course=None,
        )


def with_student(details: AnswerDetails, answers: Names, labels: Names) -> AnswerDetails:
    """Return the details with one more route, whose answers are `labels`."""
    count, width = answers.shape
    has_label = labels.astype(bool)
    agrees = np.zeros((count, width + 1, width + 1), bool)
    agrees[:, :-1, :-1] = details.agrees
    agrees[:, -1, :-1] = agrees[:, :-1, -1] = (answers == labels[:, None]) & has_label[:, None]
    agrees[:, -1, -1] = has_label
    support = np.full(agrees.shape, np.nan, np.float32)
    support[:, :-1, :-1] = details.support
    return AnswerDetails(
        plausible=np.column_stack([details.plausible, has_label]),
        inherited=np.column_stack([details.inherited, np.zeros(count, bool)]),
        tiebreak=np.column_stack([details.tiebreak, np.full(count, -1.0)]),
        agrees=agrees,
        support=support,
    )


class WithStudent(Extended):
    """A classifier's model of the other routes' responses, with the student whose beliefs it reads."""

    student: Student
