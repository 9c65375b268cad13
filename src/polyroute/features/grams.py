"""A question's character n-grams, which tell its topic and kind in any script."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from polyroute.reading.measures import clip
from polyroute.records import Question

# Saved routers hold a weight for each bucket, so none of these can change.
BUCKETS = 4096
_MAX_CHARS = 2000
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_TO_BUCKET = np.uint64(64 - 12)


def whole_text(question: Question) -> str:
    """The question's text, options and passage."""
    return " ".join([question.text, *question.options, question.context or ""])


def question_grams(questions: Sequence[Question]) -> NDArray[np.uint8]:
    """For each question, a bit per bucket: whether one of its 3- or 4-grams falls into it."""
    return np.array([_bits(whole_text(each)) for each in questions])


def _bits(text: str) -> NDArray[np.uint8]:
    encoded = f" {clip(text, _MAX_CHARS).lower()} ".encode("utf-32-le", "replace")
    characters = np.frombuffer(encoded, np.uint32).astype(np.uint64)
    is_present, hashes = np.zeros(BUCKETS, bool), characters * _MULTIPLIER
    for length in (2, 3, 4):
        hashes = (hashes[:-1] ^ characters[length - 1 :]) * _MULTIPLIER
        if length >= 3:
            is_present[hashes >> _TO_BUCKET] = True
    return np.packbits(is_present)
