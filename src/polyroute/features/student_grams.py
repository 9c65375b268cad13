"""What the student reads of a text: hashed character n-grams, and hashed pairs of nearby words."""

import unicodedata
import zlib
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from polyroute.reading.measures import clip
from polyroute.records import Question

# Saved routers hold weights by bucket, so none of these can change. Word pairs take the upper half.
BUCKETS = 2**22
FIRST_PAIR = BUCKETS // 2
_TO_BUCKET = np.uint64(64 - 21)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MAX_CHARS = 1000
_LONGEST_GRAM = 5
# A word is cut to its first letters, which most of its forms share, and paired with the next few words.
_STEM_CHARS, _PAIR_REACH = 4, 8
_WORD = regex.compile(r"\p{Han}|\w+")


class Grams(NamedTuple):
    """A text's buckets in rising order, and how often it fell into each."""

    buckets: NDArray[np.int32]
    counts: NDArray[np.uint8]


def text_of(question: Question) -> str:
    return clip(f"{question.text}\n{question.context}" if question.context else question.text, _MAX_CHARS)


def grams_of(question: Question) -> Grams:
    text = " ".join(unicodedata.normalize("NFKC", text_of(question)).casefold().split())
    buckets = np.concatenate([_character_grams(text), FIRST_PAIR + _word_pairs(text)])
    distinct, counts = np.unique(buckets, return_counts=True)
    return Grams(distinct, np.minimum(counts, 255).astype(np.uint8))


def _character_grams(text: str) -> NDArray[np.int32]:
    characters = np.frombuffer(f" {text} ".encode("utf-32-le", "replace"), np.uint32).astype(np.uint64)
    hashes, found = characters * _MULTIPLIER, []
    for length in range(2, _LONGEST_GRAM + 1):
        hashes = (hashes[:-1] ^ characters[length - 1 :]) * _MULTIPLIER
        found.append(hashes)
    return (np.concatenate(found) >> _TO_BUCKET).astype(np.int32)


def _word_pairs(text: str) -> NDArray[np.int32]:
    """Return the buckets of the pairs. A product does not depend on the order of its two words."""
    checksums = [zlib.crc32(word[:_STEM_CHARS].encode()) for word in _WORD.findall(text)]
    stems = np.array(checksums, np.uint64) * _MULTIPLIER | np.uint64(1)
    pairs = [stems[:-distance] * stems[distance:] for distance in range(1, _PAIR_REACH + 1)]
    return (np.concatenate(pairs) >> _TO_BUCKET).astype(np.int32)
