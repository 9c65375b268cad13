"""What a question alone says of each route's chances and of the cost, by ridge regression on its n-grams."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import field_serializer, field_validator

from polyroute.base.components import Component
from polyroute.routing.batch import Batch, Floats, LabelledBatch
from polyroute.routing.classifiers.base import Inputs, Model
from polyroute.routing.classifiers.encoding import Scaler, Vocabulary

_PENALTY = 10.0
# What a standardised feature and a category count for, beside n-grams of length 1 in all.
_FEATURE_SCALE, _CATEGORY_SCALE = 0.15, 0.3
# With so strong a penalty, conjugate gradients are all but there after these.
_ITERATIONS = 8
_MAX_LOG_COST = 2.0


def _inputs(batch: Batch) -> tuple[Floats, Inputs]:
    """The n-grams, scaled to length 1, and the question's features with its number of n-grams."""
    assert batch.grams is not None
    bits = np.unpackbits(batch.grams, axis=1)
    counts = bits.sum(axis=1, keepdims=True, dtype=np.uint16).clip(min=1).astype(np.float32)
    question = np.hstack([batch.question, np.log(counts)])
    return bits * counts**-0.5, Inputs((), (), batch.categories, question, batch.responses[:, :0])


def _encode(inputs: Inputs, scaler: Scaler, vocabulary: Vocabulary) -> Floats:
    blocks = [_FEATURE_SCALE * scaler(inputs.question), _CATEGORY_SCALE * vocabulary.one_hot(inputs)]
    return np.hstack(blocks, dtype=np.float32)


def _ridge(matrix: Floats, targets: Floats) -> Floats:
    """The weights for centred columns and targets. All targets are solved at once, as one long vector."""
    from scipy.sparse.linalg import LinearOperator, cg

    shape = targets.shape[1], matrix.shape[1]

    def product(flat: Floats) -> Floats:
        weights = flat.reshape(shape)
        return ((matrix @ weights.T).T @ matrix + _PENALTY * weights).ravel()

    operator = LinearOperator((shape[0] * shape[1],) * 2, product, dtype=np.float32)
    solved, _ = cg(operator, (targets.T.astype(np.float32) @ matrix).ravel(), maxiter=_ITERATIONS)
    return solved.reshape(shape)


class Forecast(Component):
    """For each question: how far each route's score lies above its mean, and the cost above the usual one."""

    scaler: Scaler
    vocabulary: Vocabulary
    weights: list[list[float]]
    biases: list[float]

    @classmethod
    def fit(cls, data: LabelledBatch) -> Self:
        grams, inputs = _inputs(data.batch)
        scaler, vocabulary = Scaler.fit(inputs.question), Vocabulary.fit(inputs)
        matrix = np.hstack([grams, _encode(inputs, scaler, vocabulary)])
        centre = matrix.mean(axis=0)
        matrix -= centre
        cost = data.cost.sum(axis=1)
        log_cost = np.log((cost / (cost.mean() or 1)).clip(min=np.exp(-_MAX_LOG_COST)))
        targets = np.column_stack([data.batch.by_kind(data.correct), log_cost])
        weights = _ridge(matrix, targets - targets.mean(axis=0)).astype(float).round(5)
        biases = -weights @ centre
        return cls(scaler=scaler, vocabulary=vocabulary, weights=weights.tolist(), biases=biases.tolist())

    @cached_property
    def _weights(self) -> Floats:
        return np.array(self.weights).T

    def __call__(self, batch: Batch) -> Floats:
        """[question, column]: a column per route, and a last one for the cost."""
        grams, inputs = _inputs(batch)
        matrix = np.hstack([grams, _encode(inputs, self.scaler, self.vocabulary)], dtype=float)
        values = matrix @ self._weights + self.biases
        values[:, -1] = np.expm1(values[:, -1].clip(max=_MAX_LOG_COST))
        return values


class Forecasting(Model):
    """A classifier's model of responses, with a forecast for the time before there are any."""

    responses: Model
    forecast: Forecast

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
