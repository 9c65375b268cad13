"""Forecasting each route's score and the cost from the question alone, by ridge regression on n-grams."""

from functools import cached_property
from typing import Self

import numpy as np

from polyroute.base.components import Component
from polyroute.routing.classifiers.base import Extended, Inputs
from polyroute.routing.classifiers.encoding import Scaler, Vocabulary
from polyroute.table.batch import Batch, Floats, LabelledBatch

_PENALTY = 10.0
# What a standardised feature and a category count for, beside n-grams of length 1 in all.
_FEATURE_SCALE, _CATEGORY_SCALE = 0.15, 0.3
# With so strong a penalty, conjugate gradients are near enough after these.
_ITERATIONS = 5
_MAX_LOG_COST = 2.0
# A row takes 16 kB, so fitting samples a larger training set, and forecasting goes in blocks.
_MAX_ROWS, _BLOCK_ROWS = 10_000, 1000
_BITS_SET = np.array([byte.bit_count() for byte in range(256)], np.float32)


def _inputs(batch: Batch) -> Inputs:
    """Return the question's features, with its number of n-grams, which tells its length."""
    question = batch.question
    if batch.grams is not None:
        counts = _BITS_SET[batch.grams].sum(axis=1, keepdims=True, dtype=np.float32)
        question = np.hstack([question, np.log1p(counts)])
    return Inputs((), (), batch.categories, question, batch.responses[:, :0])


def _encode(batch: Batch, scaler: Scaler, vocabulary: Vocabulary) -> Floats:
    """Return the n-grams, scaled to length 1, beside the question's features and categories."""
    inputs = _inputs(batch)
    grams = np.empty((len(batch), 0), np.uint8) if batch.grams is None else batch.grams
    others = [_FEATURE_SCALE * scaler(inputs.question), _CATEGORY_SCALE * vocabulary.one_hot(inputs)]
    matrix = np.hstack([np.unpackbits(grams, axis=1), *others], dtype=np.float32)
    matrix[:, : 8 * grams.shape[1]] *= _BITS_SET[grams].sum(axis=1, keepdims=True).clip(min=1) ** -0.5
    return matrix


def _ridge(matrix: Floats, targets: Floats) -> Floats:
    """Return the weights for centred columns and targets. All targets are solved as one long vector."""
    from scipy.sparse.linalg import LinearOperator, cg

    shape = targets.shape[1], matrix.shape[1]
    if not matrix.size:
        return np.zeros(shape)

    def product(flat: Floats) -> Floats:
        weights = flat.reshape(shape)
        return ((matrix @ weights.T).T @ matrix + _PENALTY * weights).ravel()

    operator = LinearOperator((shape[0] * shape[1],) * 2, product, dtype=np.float32)
    solved, _ = cg(operator, (targets.T.astype(np.float32) @ matrix).ravel(), maxiter=_ITERATIONS)
    return solved.reshape(shape)


class Forecast(Component):
    """Predicts how far each route's score on a question lies above its mean, and likewise the cost."""

    scaler: Scaler
    vocabulary: Vocabulary
    weights: list[list[float]]
    biases: list[float]

    @classmethod
    def fit(cls, data: LabelledBatch) -> Self:
        if len(data) > _MAX_ROWS:
            data = data.take(np.arange(0, len(data), 1 + len(data) // _MAX_ROWS))
        inputs = _inputs(data.batch)
        scaler, vocabulary = Scaler.fit(inputs.question), Vocabulary.fit(inputs)
        matrix = _encode(data.batch, scaler, vocabulary)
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
        """Return a row per question, with a column per route, and a last one for the cost."""
        blocks = [batch]
        if len(batch) > _BLOCK_ROWS:
            blocks = list(map(batch.take, np.array_split(np.arange(len(batch)), len(batch) // _BLOCK_ROWS)))
        values = np.vstack([_encode(each, self.scaler, self.vocabulary) @ self._weights for each in blocks])
        values += self.biases
        values[:, -1] = np.expm1(values[:, -1].clip(max=_MAX_LOG_COST))
        return values


class Forecasting(Extended):
    """A classifier's model of responses, with a forecast for the time before there are any."""

    forecast: Forecast
