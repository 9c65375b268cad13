"""Groups of questions as the unit of sampling: folds of them, and how far their means may be off."""

from collections import defaultdict

import numpy as np

from polyroute.table.batch import Flags, Floats, Integers, LabelledBatch, language_mean


def random_ranks(data: LabelledBatch, seed: int) -> Integers:
    """A random rank per group. Groups of the same languages are adjacent, so every n-th is an even sample."""
    languages = defaultdict(list)
    for key, language in zip(data.groups, data.batch.languages, strict=True):
        languages[key].append(language)
    shuffled = np.random.default_rng(seed).permutation(np.array(sorted(languages), object))
    rank = {key: index for index, key in enumerate(sorted(shuffled, key=lambda key: sorted(languages[key])))}
    return np.array([rank[key] for key in data.groups])


def held_out_folds(data: LabelledBatch, count: int, seed: int) -> list[Flags]:
    """The rows of each of `count` folds, or of fewer if there are fewer questions."""
    ranks = random_ranks(data, seed)
    return [ranks % count == fold for fold in range(min(count, ranks.max() + 1))]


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
