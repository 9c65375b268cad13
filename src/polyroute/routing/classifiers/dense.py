"""scikit-learn's logistic regression and multilayer perceptron, kept as their weights."""

import warnings
from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from polyroute.routing.classifiers.base import Classifier, Inputs, Model, validation_rows, weighted_rows
from polyroute.routing.classifiers.encoding import Scaler, Vocabulary
from polyroute.table.batch import Flags, Floats, Names

Layers = list[tuple[Floats, Floats]]
_ROWS_TO_STOP_EARLY = 100
# scikit-learn's own defaults for early stopping.
_VALIDATION_SHARE, _PATIENCE = 0.1, 10


def _encode(inputs: Inputs, scaler: Scaler, vocabulary: Vocabulary) -> Floats:
    """The input matrix. Its last column is constant, so that there is one even if no feature varies."""
    return np.hstack(
        [scaler(inputs.flat()), vocabulary.one_hot(inputs), np.zeros((len(inputs), 1), np.float32)]
    )


def _forward(values: Floats, layers: Layers) -> Floats:
    """The logit of each row."""
    for depth, (weights, biases) in enumerate(layers):
        values = (values.clip(min=0) if depth else values) @ weights + biases
    return values[:, 0]


def _layers_of(network: Any) -> Layers:
    """A copy of an `MLPClassifier`'s layers as they are now."""
    return [(w.copy(), b.copy()) for w, b in zip(network.coefs_, network.intercepts_, strict=True)]


class DenseModel(Model):
    """Layers of weights and biases, with ReLU between them."""

    scaler: Scaler
    vocabulary: Vocabulary
    layers: list[tuple[list[list[float]], list[float]]]

    @cached_property
    def _layers(self) -> Layers:
        return [(np.array(weights), np.array(biases)) for weights, biases in self.layers]

    def logits(self, inputs: Inputs) -> Floats:
        return _forward(_encode(inputs, self.scaler, self.vocabulary), self._layers)


class _Dense(Classifier):
    takes_fractions = True
    is_quick = True

    @abstractmethod
    def layers(self, matrix: Floats, labels: Flags, ids: Names, seed: int) -> Layers: ...

    def fit(self, inputs: Inputs, labels: Flags, ids: Names, seed: int) -> DenseModel:
        from sklearn.exceptions import ConvergenceWarning

        scaler, vocabulary = Scaler.fit(inputs.flat()), Vocabulary.fit(inputs)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            layers = self.layers(_encode(inputs, scaler, vocabulary), labels, ids, seed)
        return DenseModel(
            scaler=scaler, vocabulary=vocabulary, layers=[(w.tolist(), b.tolist()) for w, b in layers]
        )


class Linear(_Dense):
    name: str = "linear"
    C: PositiveFloat = 0.03

    def layers(self, matrix: Floats, labels: Flags, ids: Names, seed: int) -> Layers:
        from sklearn.linear_model import LogisticRegression

        fitted = LogisticRegression(C=self.C, max_iter=300).fit(*weighted_rows(matrix, labels))
        return [(fitted.coef_.T, fitted.intercept_)]


class Mlp(_Dense):
    name: str = "mlp"
    hidden_layer_sizes: tuple[PositiveInt, ...] = (100,)
    alpha: NonNegativeFloat = 1e-3
    learning_rate_init: PositiveFloat = 1e-3
    max_iter: PositiveInt = 200
    early_stopping: bool = True

    def layers(self, matrix: Floats, labels: Flags, ids: Names, seed: int) -> Layers:
        from sklearn.neural_network import MLPClassifier

        settings = self.model_dump(exclude={"name", "early_stopping"})
        network = MLPClassifier(**settings, random_state=np.random.RandomState(seed))
        smaller_class = min(labels.sum(), len(labels) - labels.sum())
        held_out = validation_rows(ids, _VALIDATION_SHARE, seed)
        if not self.early_stopping or smaller_class < _ROWS_TO_STOP_EARLY or held_out.all():
            return _layers_of(network.fit(*weighted_rows(matrix, labels)))
        # scikit-learn's own early stopping holds out rows, and so validates on translations of what it saw.
        rows, flags, weights = weighted_rows(matrix[~held_out], labels[~held_out])
        best: Layers = []
        lowest, best_epoch = np.inf, 0
        for epoch in range(self.max_iter):
            layers = _layers_of(network.partial_fit(rows, flags, weights, classes=[False, True]))
            logits = _forward(matrix[held_out], layers)
            loss = float(np.mean(np.logaddexp(0, logits) - labels[held_out] * logits))
            if loss < lowest:
                best, lowest, best_epoch = layers, loss, epoch
            if epoch - best_epoch >= _PATIENCE:
                break
        return best
