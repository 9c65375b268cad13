"""Means over training questions, and how far they may be off on new ones."""

import numpy as np

from polyroute.routing.batch import Floats, LabelledBatch, language_mean


def standard_error(values: Floats, data: LabelledBatch, by_language: bool = False) -> Floats:
    """The standard error of the mean over rows, with a group of questions as one unit.

    With `by_language`, it is that of the mean over languages. `values` may have further axes.
    """
    _, language, sizes = np.unique(data.batch.languages, return_inverse=True, return_counts=True)
    weights = 1 / (sizes[language] * len(sizes)) if by_language else np.full(len(data), 1 / len(data))
    groups, group = np.unique(data.groups, return_inverse=True)
    by_group = np.zeros((len(groups), *values.shape[1:]))
    np.add.at(by_group, group, ((values - weights @ values).T * weights).T)
    return np.linalg.norm(by_group, axis=0)


def gains(correct: Floats, baseline: Floats, data: LabelledBatch, margin: float) -> bool:
    """Whether `correct` is more accurate than `baseline` by more than `margin` standard errors."""
    gain = correct - baseline
    needed = margin * standard_error(gain, data, by_language=True)
    return bool(language_mean(gain, data.batch.languages) > needed + 1e-12)
