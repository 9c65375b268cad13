"""What a classifier receives, and what it must provide."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from polyroute.base.components import Component
from polyroute.table.batch import Flags, Floats, Names, Rows

if TYPE_CHECKING:
    from optuna import Trial


@dataclass(frozen=True)
class Inputs(Rows):
    """Rows that each show a question and none, one or two of its responses."""

    question_columns: tuple[str, ...]
    response_columns: tuple[str, ...]
    categories: dict[str, Names]
    question: Floats  # [row, column]
    responses: Floats  # [row, response, column]

    def __len__(self) -> int:
        return len(self.question)

    def flat(self) -> Floats:
        """The question, each response, and the differences between responses."""
        blocks = (self.responses, np.diff(self.responses, axis=1))
        return np.hstack([self.question, *(block[:, at] for block in blocks for at in range(block.shape[1]))])

    def flat_columns(self) -> list[str]:
        """The feature behind each column of `flat`."""
        return [*self.question_columns, *self.response_columns * max(0, 2 * self.responses.shape[1] - 1)]


class Model(Component):
    """A fitted classifier. Its fields are all of its state, and are saved as JSON."""

    @abstractmethod
    def logits(self, inputs: Inputs) -> Floats:
        """The log-odds of each row's label."""

    def gains(self) -> dict[str, float]:
        """Split gain by feature, for models made of trees."""
        return {}

    def curves(self) -> dict[str, list[float]]:
        """Losses by epoch, for models trained in epochs."""
        return {}


class Constant(Model):
    """Even odds for every row: what there is to learn from labels that are all alike."""

    def logits(self, inputs: Inputs) -> Floats:
        return np.zeros(len(inputs))


def weighted_rows(matrix: Floats, labels: Flags | Floats) -> tuple[Floats, Flags, Floats | None]:
    """Rows, flags and weights for a learner of classes. A score of 0.7 is 0.7 of a yes and 0.3 of a no."""
    if labels.dtype == bool:
        return matrix, labels.astype(bool), None
    scores = labels.astype(np.float64)
    flags = np.repeat([True, False], len(scores))
    return np.vstack([matrix, matrix]), flags, np.concatenate([scores, 1 - scores])


class Classifier(Component):
    name: str
    # Whether `fit` takes scores between 0 and 1 as labels. Otherwise they are rounded.
    takes_fractions: ClassVar[bool] = False

    @abstractmethod
    def fit(self, inputs: Inputs, labels: Flags, ids: Names, seed: int) -> Model:
        """The fitted model. Rows that share an id are one question, and stay on one side of any split."""

    def suggest(self, trial: "Trial") -> Self:
        """A copy with the settings that Optuna wants to try."""
        return self
