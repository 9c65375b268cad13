"""scikit-learn's logistic regression and multilayer perceptron, kept as their weights."""

import warnings
from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from polyroute.routing.classifiers.base import Classifier, Inputs, Model, weighted_rows
from polyroute.routing.classifiers.encoding import Scaler, Vocabulary
from polyroute.table.batch import Flags, Floats, Names

if TYPE_CHECKING:
    from optuna import Trial

Layers = list[tuple[Floats, Floats]]
ARCHITECTURES = ("50", "100", "200", "100,50", "200,100")
_ROWS_TO_STOP_EARLY = 100


def _encode(inputs: Inputs, scaler: Scaler, vocabulary: Vocabulary) -> Floats:
    """The input matrix. Its last column is constant, so that there is one even if no feature varies."""
    return np.hstack(
        [scaler(inputs.flat()), vocabulary.one_hot(inputs), np.zeros((len(inputs), 1), np.float32)]
    )


class DenseModel(Model):
    """Layers of weights and biases, with ReLU between them."""

    scaler: Scaler
    vocabulary: Vocabulary
    layers: list[tuple[list[list[float]], list[float]]]

    @cached_property
    def _layers(self) -> Layers:
        return [(np.array(weights), np.array(biases)) for weights, biases in self.layers]

    def logits(self, inputs: Inputs) -> Floats:
        values = _encode(inputs, self.scaler, self.vocabulary)
        for depth, (weights, biases) in enumerate(self._layers):
            values = (values.clip(min=0) if depth else values) @ weights + biases
        return values[:, 0]


class _Dense(Classifier):
    takes_fractions = True

    @abstractmethod
    def layers(self, matrix: Floats, labels: Flags, seed: int) -> Layers: ...

    def fit(self, inputs: Inputs, labels: Flags, ids: Names, seed: int) -> DenseModel:
        from sklearn.exceptions import ConvergenceWarning

        scaler, vocabulary = Scaler.fit(inputs.flat()), Vocabulary.fit(inputs)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            layers = self.layers(_encode(inputs, scaler, vocabulary), labels, seed)
        return DenseModel(
            scaler=scaler, vocabulary=vocabulary, layers=[(w.tolist(), b.tolist()) for w, b in layers]
        )


class Linear(_Dense):
    name: str = "linear"
    C: PositiveFloat = 0.03

    def layers(self, matrix: Floats, labels: Flags, seed: int) -> Layers:
        from sklearn.linear_model import LogisticRegression

        fitted = LogisticRegression(C=self.C, max_iter=300).fit(*weighted_rows(matrix, labels))
        return [(fitted.coef_.T, fitted.intercept_)]

    def suggest(self, trial: "Trial") -> Self:
        return self.replace(C=trial.suggest_float("C", 1e-3, 10, log=True))


class Mlp(_Dense):
    name: str = "mlp"
    hidden_layer_sizes: tuple[PositiveInt, ...] = (100,)
    alpha: NonNegativeFloat = 1e-3
    learning_rate_init: PositiveFloat = 1e-3
    max_iter: PositiveInt = 200
    early_stopping: bool = True

    def layers(self, matrix: Floats, labels: Flags, seed: int) -> Layers:
        from sklearn.neural_network import MLPClassifier

        settings = self.model_dump(exclude={"name"})
        # scikit-learn stops on a tenth of the rows, which must hold enough of both classes.
        smaller_class = min(labels.sum(), len(labels) - labels.sum())
        settings["early_stopping"] &= bool(smaller_class >= _ROWS_TO_STOP_EARLY)
        fitted = MLPClassifier(**settings, random_state=seed).fit(*weighted_rows(matrix, labels))
        return list(zip(fitted.coefs_, fitted.intercepts_, strict=True))

    def suggest(self, trial: "Trial") -> Self:
        """A copy with settings from the search space of the paper's Appendix B.1."""
        return self.replace(
            hidden_layer_sizes=trial.suggest_categorical("hidden_layer_sizes", ARCHITECTURES).split(","),
            alpha=trial.suggest_float("alpha", 1e-5, 1e-2, log=True),
            learning_rate_init=trial.suggest_float("learning_rate_init", 1e-4, 1e-2, log=True),
        )
