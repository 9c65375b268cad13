"""Encoding categories and missing values as plain numbers."""

from collections import Counter
from functools import cached_property
from typing import Self

import numpy as np

from polyroute.base.components import Component
from polyroute.routing.classifiers.base import Inputs
from polyroute.table.batch import Floats, Integers

_MAX_NAMES = 200
_MAX_DEVIATIONS = 4


class Vocabulary(Component):
    """The commonest names of each category. A name that training never saw has code 0 and no column."""

    names: dict[str, list[str]]

    @classmethod
    def fit(cls, inputs: Inputs) -> Self:
        counts = {category: Counter(values) for category, values in inputs.categories.items()}
        varied = {category: count for category, count in counts.items() if len(count) > 1}
        return cls(names={key: sorted(dict(count.most_common(_MAX_NAMES))) for key, count in varied.items()})

    @cached_property
    def _codes(self) -> dict[str, dict[str, int]]:
        return {key: {name: code for code, name in enumerate(names, 1)} for key, names in self.names.items()}

    def codes(self, inputs: Inputs) -> Integers:
        columns = [
            [known.get(name, 0) for name in inputs.categories[key]] for key, known in self._codes.items()
        ]
        return np.array(columns, np.int64).reshape(len(columns), len(inputs)).T

    def one_hot(self, inputs: Inputs) -> Floats:
        pairs = zip(self.codes(inputs).T, self.names.values(), strict=True)
        blocks = [codes[:, None] == np.arange(1, len(names) + 1) for codes, names in pairs]
        return np.hstack([np.empty((len(inputs), 0), np.float32), *blocks])

    def columns(self) -> list[str]:
        return [category for category, names in self.names.items() for _ in names]


class Scaler(Component):
    """Standardises the columns that vary. A missing value becomes the mean, and sets a mask column."""

    kept: list[int]
    masked: list[int]
    mean: list[float]
    scale: list[float]

    @classmethod
    def fit(cls, matrix: Floats) -> Self:
        gaps = np.isnan(matrix)
        low, high = (reduce(matrix, axis=0, initial=np.nan) for reduce in (np.fmin.reduce, np.fmax.reduce))
        kept = np.flatnonzero(low < high)
        values = matrix[:, kept]
        # A rare flag, standardised, would escape regularisation.
        binary = ((values == 0) | (values == 1) | gaps[:, kept]).all(axis=0)
        return cls(
            kept=kept.tolist(),
            masked=np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0)).tolist(),
            mean=np.nanmean(values, axis=0, dtype=float).tolist(),
            scale=np.where(binary, 0.5, np.nanstd(values, axis=0, dtype=float)).tolist(),
        )

    @property
    def width(self) -> int:
        return len(self.kept) + len(self.masked)

    def __call__(self, matrix: Floats) -> Floats:
        scaled = (matrix[..., self.kept] - np.array(self.mean, np.float32)) / np.array(self.scale, np.float32)
        values = np.nan_to_num(scaled.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS), copy=False)
        return np.concatenate([values, np.isnan(matrix[..., self.masked])], axis=-1)
