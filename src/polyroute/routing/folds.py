"""Cross-validation with a group of questions as the unit: its folds, and whether a gain on them counts."""

from collections import defaultdict

import numpy as np

from polyroute.stats import standard_error
from polyroute.table.batch import Flags, Floats, Integers, LabelledBatch, language_mean


def random_ranks(data: LabelledBatch, seed: int) -> Integers:
    """Return a random rank for each row's group.

    Groups with the same languages get adjacent ranks, so every n-th rank is a stratified sample.
    """
    languages = defaultdict(list)
    for key, language in zip(data.groups, data.batch.languages, strict=True):
        languages[key].append(language)
    shuffled = np.random.default_rng(seed).permutation(np.array(sorted(languages), object))
    rank = {key: index for index, key in enumerate(sorted(shuffled, key=lambda key: sorted(languages[key])))}
    return np.array([rank[key] for key in data.groups])


def held_out_folds(data: LabelledBatch, count: int, seed: int) -> list[Flags]:
    """Return the rows of each of `count` folds, or of fewer if there are fewer questions."""
    ranks = random_ranks(data, seed)
    return [ranks % count == fold for fold in range(min(count, ranks.max() + 1))]


def gains(correct: Floats, baseline: Floats, data: LabelledBatch, margin: float) -> bool:
    """Whether `correct` is more accurate than `baseline` by more than `margin` standard errors."""
    gain = correct - baseline
    needed = margin * standard_error(gain, data.groups, data.batch.languages)
    return bool(language_mean(gain, data.batch.languages) > needed + 1e-12)
