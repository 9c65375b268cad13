"""Folds of question groups, so that a question's copies and translations stay together."""

from collections import defaultdict

import numpy as np

from polyroute.routing.batch import Flags, Integers, LabelledBatch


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
