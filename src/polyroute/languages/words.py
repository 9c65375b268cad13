"""Word segmentation for every script."""

import re
from functools import lru_cache
from itertools import chain

import regex
from icu4py.breakers import WordBreaker

from polyroute.languages.spelling import normalize

# Marks and joiners belong to their word: `\w` in `re` would break Hindi, Sinhala and Yoruba words.
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}\u200c\u200d]*")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
# Those scripts are all past Thai's first letter. `re` skips to such a character faster than `regex` does.
_MAYBE_UNSPACED = re.compile("[\u0e00-\u1fff\u2e80-\U0010ffff]")


def is_unspaced(text: str) -> bool:
    """Whether the text holds a script that is written without spaces."""
    first = None if text.isascii() else _MAYBE_UNSPACED.search(text)
    return first is not None and _UNSPACED.search(text, first.start()) is not None


@lru_cache(maxsize=100_000)
def _words_between_spaces(piece: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(piece))


@lru_cache(maxsize=100_000)  # Feature groups read the same texts in turn.
def words(text: str) -> tuple[str, ...]:
    """Lower-case words and numbers. ICU's dictionaries split the scripts without spaces."""
    text = normalize("NFC", text).lower()
    if is_unspaced(text):
        text = " ".join(WordBreaker(text, "und"))
    return tuple(chain.from_iterable(map(_words_between_spaces, text.split())))


def forget_words() -> None:
    words.cache_clear()
    _words_between_spaces.cache_clear()
