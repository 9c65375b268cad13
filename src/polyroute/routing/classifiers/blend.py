"""Logistic regression and shallow trees, averaged: on small training sets steadier than either."""

from typing import TYPE_CHECKING, Self

from polyroute.routing.batch import Flags, Floats, Names
from polyroute.routing.classifiers.base import Classifier, Inputs, Model
from polyroute.routing.classifiers.dense import DenseModel, Linear
from polyroute.routing.classifiers.trees import TreeModel, Xgb

if TYPE_CHECKING:
    from optuna import Trial


class BlendModel(Model):
    linear: DenseModel
    trees: TreeModel

    def logits(self, inputs: Inputs) -> Floats:
        return (self.linear.logits(inputs) + self.trees.logits(inputs)) / 2

    def gains(self) -> dict[str, float]:
        return self.trees.gains()


class Blend(Classifier):
    name: str = "blend"
    linear: Linear = Linear()
    trees: Xgb = Xgb(colsample_bytree=0.4, reg_lambda=5, max_bin=32)

    def fit(self, inputs: Inputs, labels: Flags, ids: Names, seed: int) -> Model:
        return BlendModel(
            linear=self.linear.fit(inputs, labels, ids, seed), trees=self.trees.fit(inputs, labels, ids, seed)
        )

    def suggest(self, trial: "Trial") -> Self:
        return self.replace(linear=self.linear.suggest(trial), trees=self.trees.suggest(trial))
