"""What a classifier receives, and what it must provide."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_serializer, field_validator, model_validator

from polyroute.base.components import Component
from polyroute.base.errors import UserError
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
    grams: NDArray[np.uint8] | None = None  # [row, byte]: the question's hashed n-grams, as bits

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


def validation_rows(ids: Names, share: float, seed: int) -> Flags:
    """The rows of a random share of the questions, on which to stop training early."""
    questions = np.random.default_rng(seed).permutation(np.array(sorted(set(ids)), object))
    held_out = set(questions[: max(1, round(len(questions) * share))])
    return np.array([key in held_out for key in ids])


class Range(Component):
    """The values that tuning may try for a number. They are whole if both bounds are written so."""

    low: int | float
    high: int | float
    log: bool = False

    def suggest(self, trial: "Trial", name: str) -> float:
        if isinstance(self.low, int) and isinstance(self.high, int):
            return trial.suggest_int(name, self.low, self.high, log=self.log)
        return trial.suggest_float(name, self.low, self.high, log=self.log)


class Extended(Model):
    """A model of responses, to which a subclass adds something that the question alone decides."""

    responses: Model

    @field_validator("responses", mode="before")
    @classmethod
    def _from_spec(cls, model: Any) -> Any:
        return Model.from_spec(model) if isinstance(model, dict) else model

    @field_serializer("responses")
    def _to_spec(self, model: Model) -> dict[str, Any]:
        return model.spec()

    def logits(self, inputs: Inputs) -> Floats:
        return self.responses.logits(inputs)

    def gains(self) -> dict[str, float]:
        return self.responses.gains()

    def curves(self) -> dict[str, list[float]]:
        return self.responses.curves()


class Classifier(Component):
    """A learner. `search` gives each setting that tuning may change a range, or a list of choices."""

    name: str
    search: dict[str, Range | list[Any] | None] = Field(default={}, exclude=True)
    # Whether `fit` takes scores between 0 and 1 as labels. Otherwise they are rounded.
    takes_fractions: ClassVar[bool] = False
    # Whether it fits a few thousand rows in less time than it takes to start a process.
    is_quick: ClassVar[bool] = False

    @abstractmethod
    def fit(self, inputs: Inputs, labels: Flags, ids: Names, seed: int) -> Model:
        """The fitted model. Rows that share an id are one question, and stay on one side of any split."""

    @field_validator("search", mode="before")
    @classmethod
    def _null_is_empty(cls, search: Any) -> Any:
        return search or {}

    @model_validator(mode="after")
    def _check_search(self) -> Self:
        for name, space in self.search.items():
            if name not in type(self).model_fields:
                raise UserError(f"classifier.search names {name}, which is no setting of {self.name}.")
            if isinstance(space, Range) and (space.low > space.high or (space.log and space.low <= 0)):
                raise UserError(f"classifier.search.{name} needs low <= high, and with log, low above 0.")
        return self

    @property
    def is_tunable(self) -> bool:
        return any(self.search.values()) or type(self).suggest is not Classifier.suggest

    def for_labels(self, labels: Flags | Floats) -> Self:
        """A copy whose search space suits so many labels."""
        return self

    def suggest(self, trial: "Trial") -> Self:
        """A copy with the settings that Optuna wants to try."""
        changes = {}
        for name, space in self.search.items():
            if isinstance(space, Range):
                changes[name] = space.suggest(trial, name)
            elif space:
                by_text = {str(choice): choice for choice in space}  # Optuna cannot store a list as a choice.
                changes[name] = by_text[trial.suggest_categorical(name, list(by_text))]
        return self.replace(**changes)
