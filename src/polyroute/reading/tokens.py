"""The tokens by which two phrases are compared."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import regex

from polyroute.languages import get_language
from polyroute.languages.spelling import fold
from polyroute.reading.text import plain

# Scripts without spaces are compared by character, since a segmenter may cut the gold and the span
# differently. So is Hangul, whose particles attach to the word.
_BY_CHARACTER = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Hangul}"
_TOKEN = regex.compile(
    rf"[{_BY_CHARACTER}]\p{{M}}*|\d+(?:[.,]\d+)*|[[\p{{L}}\p{{M}}]--[{_BY_CHARACTER}]]+", regex.VERSION1
)
_NOISE = regex.compile(r"[\u200c\u200d]|(?<=\d)[., ](?=\d{3}(?!\d))")
_MINUS = re.compile(r"-(?<!\S-)(?<!\d -)(?=\d)")


class LocatedToken(NamedTuple):
    word: str
    start: int
    end: int


@cache
def _articles(language: str) -> tuple[frozenset[str], re.Pattern[str] | None]:
    """The articles that are words, and a pattern for those that attach to the front of a word."""
    articles = [fold(article, language) for article in get_language(language).articles]
    attached = "|".join(re.escape(article[:-1]) for article in articles if article.endswith("-"))
    return frozenset(articles), re.compile(f"^(?:{attached}){{1,2}}(?=..)") if attached else None


@lru_cache(maxsize=256)
def normal_form(text: str, language: str) -> str:
    return _NOISE.sub("", fold(plain(text), language))


def _words(written: list[str], language: str) -> list[str]:
    attached = _articles(language)[1]
    words = [word.replace(",", ".") for word in written]
    return [attached.sub("", word) for word in words] if attached else words


def span_tokens(text: str, language: str) -> list[str]:
    """A span without case, optional marks, punctuation, digit grouping or the language's articles."""
    words, articles = _words(_TOKEN.findall(normal_form(text, language)), language), _articles(language)[0]
    return [word for word in words if word not in articles] or words


@lru_cache(maxsize=256)
def located_tokens(text: str, language: str) -> tuple[str, list[LocatedToken]]:
    """A text's normal form, and its tokens in that form. Here a number keeps its sign."""
    normal = normal_form(text, language)
    matches, negative = list(_TOKEN.finditer(normal)), {sign.end() for sign in _MINUS.finditer(normal)}
    words = _words([f"-{each[0]}" if each.start() in negative else each[0] for each in matches], language)
    tokens = [LocatedToken(word, *match.span()) for word, match in zip(words, matches, strict=True)]
    articles = _articles(language)[0]
    return normal, [token for token in tokens if token.word not in articles] or tokens


def contains(tokens: Sequence[str], part: Sequence[str]) -> bool:
    """Whether one sequence of tokens occurs within another."""
    return f" {' '.join(part)} " in f" {' '.join(tokens)} "


def token_f1(first: Sequence[str], second: Sequence[str]) -> float:
    """The share of their tokens that two texts have in common."""
    return 2 * (Counter(first) & Counter(second)).total() / max(1, len(first) + len(second))
