"""XGBoost's trees for a binary outcome, evaluated with NumPy, so that a live decision needs no XGBoost."""

import numpy as np
import orjson

from polyroute.table.batch import Floats

_LEAF = -1


class Forest:
    """The nodes of all trees, in one row of arrays. A leaf is its own child, so it can be walked past."""

    def __init__(self, booster: str) -> None:
        learner = orjson.loads(booster)["learner"]
        trees = learner["gradient_booster"]["model"]["trees"]
        sizes = [len(tree["left_children"]) for tree in trees]

        def column(name: str) -> np.ndarray:
            return np.array([value for tree in trees for value in tree[name]])

        self._roots = np.cumsum([0, *sizes[:-1]])
        root_of, nodes = np.repeat(self._roots, sizes), np.arange(sum(sizes))
        self._is_leaf = column("left_children") == _LEAF
        self._left, self._right = (
            np.where(self._is_leaf, nodes, root_of + column(f"{side}_children")) for side in ("left", "right")
        )
        self._feature = np.where(self._is_leaf, 0, column("split_indices"))
        self._missing_goes_left = column("default_left").astype(bool)
        # A split's threshold, or a leaf's output.
        self._value = column("split_conditions").astype(np.float32)
        prior = float(learner["learner_model_param"]["base_score"].strip("[]"))
        self._prior_margin = np.log(prior / (1 - prior))

    def margins(self, matrix: Floats) -> Floats:
        """Each row's log-odds. NaN marks a missing value."""
        matrix = matrix.astype(np.float32)
        rows, at = np.arange(len(matrix))[:, None], np.tile(self._roots, (len(matrix), 1))  # [row, tree]
        while not self._is_leaf[at].all():
            values = matrix[rows, self._feature[at]]
            goes_left = np.where(np.isnan(values), self._missing_goes_left[at], values < self._value[at])
            at = np.where(goes_left, self._left[at], self._right[at])
        return self._prior_margin + self._value[at].sum(axis=1, dtype=float)
