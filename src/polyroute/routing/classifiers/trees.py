"""XGBoost, alone or blended with logistic regression."""

import sys
from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from polyroute.base.errors import UserError
from polyroute.routing.classifiers.base import Classifier, Inputs, Model, Range
from polyroute.routing.classifiers.dense import DenseModel, Linear
from polyroute.routing.classifiers.encoding import Vocabulary
from polyroute.routing.classifiers.forest import Forest
from polyroute.table.batch import Flags, Floats, Names

if TYPE_CHECKING:
    from optuna import Trial

# Up to this many rows, as in a live decision, need no XGBoost. It is the faster on more.
_FEW_ROWS = 64
# The labels must fill this many leaves, so that a subsample of a validation fold can still fill two.
_FEWEST_LEAVES = 8


def _xgboost() -> Any:
    """The library. Its macOS wheels link to an OpenMP runtime that they do not bring."""
    try:
        import xgboost
    except (ValueError, OSError) as error:  # XGBoostError is a ValueError.
        fix = "brew install libomp" if sys.platform == "darwin" else "pip install --force-reinstall xgboost"
        raise UserError(
            f"XGBoost's library does not load. Run `{fix}`, or go without it: classifier=linear."
        ) from error
    return xgboost


def _encode(inputs: Inputs, kept: list[int], vocabulary: Vocabulary) -> Floats:
    return np.hstack(
        [inputs.flat()[:, kept], vocabulary.one_hot(inputs), np.zeros((len(inputs), 1), np.float32)]
    )


class TreeModel(Model):
    """Fitted trees. `booster` is XGBoost's JSON, and `columns` names the feature behind each input."""

    kept: list[int]
    vocabulary: Vocabulary
    columns: list[str]
    booster: str

    @cached_property
    def _booster(self) -> Any:
        booster = _xgboost().Booster(model_file=bytearray(self.booster.encode()))
        booster.set_param({"nthread": 1})
        return booster

    @cached_property
    def _forest(self) -> Forest:
        return Forest(self.booster)

    def logits(self, inputs: Inputs) -> Floats:
        matrix = _encode(inputs, self.kept, self.vocabulary)
        if len(matrix) <= _FEW_ROWS:
            return self._forest.margins(matrix)
        return self._booster.inplace_predict(matrix, predict_type="margin").astype(float)

    def gains(self) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        for column, gain in self._booster.get_score(importance_type="total_gain").items():
            totals[self.columns[int(column[1:])]] += gain
        return totals


class Xgb(Classifier):
    """Boosted trees, on one thread by default so that a result does not depend on the machine's cores."""

    name: str = "xgb"
    n_estimators: PositiveInt = 200
    max_depth: PositiveInt = 3
    learning_rate: PositiveFloat = 0.05
    subsample: float = Field(default=0.8, gt=0, le=1)
    colsample_bytree: float = Field(default=0.6, gt=0, le=1)
    min_child_weight: NonNegativeFloat = 3
    reg_lambda: NonNegativeFloat = 1
    max_bin: int = Field(default=256, ge=2)
    nthread: PositiveInt = 1
    takes_fractions = True
    is_quick = True

    def fit(self, inputs: Inputs, labels: Flags, ids: Names, seed: int) -> TreeModel:
        xgboost = _xgboost()
        vocabulary, names = Vocabulary.fit(inputs), inputs.flat_columns()
        kept = np.flatnonzero(~np.isnan(inputs.flat()).all(axis=0)).tolist()
        settings = self.model_dump(exclude={"name", "n_estimators"}) | {
            "objective": "binary:logistic",
            "seed": seed,
        }
        matrix = xgboost.DMatrix(_encode(inputs, kept, vocabulary), labels, nthread=self.nthread)
        booster = xgboost.train(settings, matrix, self.n_estimators).save_raw("json").decode()
        columns = [*(names[index] for index in kept), *vocabulary.columns()]
        return TreeModel(kept=kept, vocabulary=vocabulary, columns=columns, booster=booster)

    def for_labels(self, labels: Flags | Floats) -> Self:
        """A copy that tries no `min_child_weight` so high that these labels could never be split."""
        space = self.search.get("min_child_weight")
        weight = len(labels) * labels.mean() * (1 - labels.mean())  # XGBoost's measure: the summed Hessian.
        most = float(weight / _FEWEST_LEAVES)
        if not (isinstance(space, Range) and 0 < most < space.high):
            return self
        lowered = space.replace(low=space.low * most / space.high, high=most)
        return self.replace(search=self.search | {"min_child_weight": lowered})


class BlendModel(Model):
    linear: DenseModel
    trees: TreeModel

    def logits(self, inputs: Inputs) -> Floats:
        return (self.linear.logits(inputs) + self.trees.logits(inputs)) / 2

    def gains(self) -> dict[str, float]:
        return self.trees.gains()


class Blend(Classifier):
    """Logistic regression and shallow trees, averaged: on small training sets steadier than either."""

    name: str = "blend"
    linear: Linear = Linear()
    trees: Xgb = Xgb(colsample_bytree=0.4, reg_lambda=5, max_bin=32)
    takes_fractions = True
    is_quick = True

    def fit(self, inputs: Inputs, labels: Flags, ids: Names, seed: int) -> Model:
        return BlendModel(
            linear=self.linear.fit(inputs, labels, ids, seed), trees=self.trees.fit(inputs, labels, ids, seed)
        )

    @property
    def is_tunable(self) -> bool:
        return self.linear.is_tunable or self.trees.is_tunable

    def for_labels(self, labels: Flags | Floats) -> Self:
        return self.replace(trees=self.trees.for_labels(labels))

    def suggest(self, trial: "Trial") -> Self:
        return self.replace(linear=self.linear.suggest(trial), trees=self.trees.suggest(trial))
