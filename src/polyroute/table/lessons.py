"""Lessons: the questions of a `label` task as a student learns from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from polyroute.features.student_grams import Grams, grams_of
from polyroute.records import Question


@dataclass(eq=False)
class Lesson:
    """A question with the label to learn, which is the reference's or else the gold, or None without one.

    `replies` are the texts in which a model gave that label, and `vector` is a sentence encoder's.
    """

    question: Question
    label: str | None = None
    replies: tuple[str, ...] = ()
    vector: NDArray[np.float32] | None = None

    @cached_property
    def grams(self) -> Grams:
        return grams_of(self.question)


class Course:
    """What a dataset's student is to read, and its `further` lessons, which are in no row of the table.

    No further lesson is a copy or a translation of a row, so none is ever tested on.
    """

    def __init__(self, encoder: str | None, further: Sequence[Lesson]) -> None:
        self.encoder, self.further = encoder, further
