"""py3langid's model, evaluated with NumPy. The library reads a text byte by byte, which takes far longer.

The model is naive Bayes over a text's byte n-grams, which an Aho-Corasick automaton finds. A test holds the
probabilities equal to the library's own.
"""

import unicodedata
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

# The automaton's state depends on this many of the last bytes, so all positions can be worked out together.
_LONGEST_GRAM = 6
_BYTE_VALUES = 256


def _encoded(text: str) -> bytes:
    cased = text.lower() if text.isupper() else text
    return unicodedata.normalize("NFC", cased).encode(errors="surrogatepass")


class Identifier:
    """Gives the probability that a text is in each of `languages`."""

    def __init__(self) -> None:
        from py3langid.langid import MODEL_DIR, MODEL_FILE
        from py3langid.modelio import load_model

        weights, self._priors, classes, moves, rows, grams = load_model(MODEL_DIR / MODEL_FILE)
        self._weights = weights.astype(np.float32)  # [gram, class]
        # For each state: where its next state for each byte is in `_moves`, and the gram that it ends, or -1.
        self._moves = np.asarray(moves)
        self._first_move = np.asarray(rows, np.int32) * _BYTE_VALUES
        self._gram = np.array(grams, np.int32)
        self.languages: list[str] = list(dict.fromkeys(classes))
        # [class, language]: a language has a class for each of its scripts.
        self._membership = np.equal.outer(classes, self.languages).astype(np.float32)

    def probabilities(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """The probabilities by [text, language], for texts that are not empty."""
        encoded = [_encoded(text) for text in texts]
        lengths = np.array([len(each) for each in encoded])
        owners, grams, counts = self._counted_grams(b"".join(encoded), lengths)
        strengths = np.log1p(counts, dtype=np.float32)
        scores = np.zeros((len(texts), len(self._priors)), np.float32)
        for text, (start, end) in enumerate(pairwise(owners.searchsorted(range(len(texts) + 1)).tolist())):
            if start < end:
                scores[text] = strengths[start:end] @ self._weights.take(grams[start:end], 0) + self._priors
        scores /= np.sqrt(lengths, dtype=np.float32)[:, None]
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return (odds / odds.sum(axis=1, keepdims=True)) @ self._membership

    def _counted_grams(self, joined: bytes, lengths: NDArray[np.integer]) -> tuple[NDArray[np.integer], ...]:
        """For each text and each gram that it has, in that order: the text, the gram and its count."""
        content, starts = np.frombuffer(joined, np.uint8), lengths.cumsum() - lengths
        before = np.zeros(len(content), np.int32)
        for _ in range(_LONGEST_GRAM):
            after = self._moves.take(self._first_move.take(before) + content)
            before[1:] = after[:-1]
            before[starts] = 0
        grams, gram_count = self._gram.take(after), len(self._weights)
        pairs = np.arange(len(lengths)).repeat(lengths) * gram_count + grams
        distinct, counts = np.unique(pairs[grams >= 0], return_counts=True)
        return *np.divmod(distinct, gram_count), counts
