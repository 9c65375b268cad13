"""Whether an answer is right."""

from collections import Counter
from typing import Literal

import regex

from polyroute.answers.text import plain
from polyroute.languages import get_language
from polyroute.records import Question

SpanMetric = Literal["contains", "exact", "f1"]

# Scripts without spaces are compared by character, since a segmenter may cut the gold and the span
# differently. So is Hangul, whose particles attach to the word.
_BY_CHARACTER = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Hangul}"
_TOKEN = regex.compile(
    rf"[{_BY_CHARACTER}]\p{{M}}*|\d+(?:[.,]\d+)*|[[\p{{L}}\p{{M}}]--[{_BY_CHARACTER}]]+", regex.VERSION1
)
_NOISE = regex.compile(r"[\u200c\u200d]|(?<=\d)[., ](?=\d{3}(?!\d))")


def span_tokens(text: str, language: str) -> list[str]:
    """A span without case, punctuation, digit grouping or the language's articles."""
    tokens = [token.replace(",", ".") for token in _TOKEN.findall(_NOISE.sub("", plain(text).casefold()))]
    articles = get_language(language).articles
    return [token for token in tokens if token not in articles] or tokens


def comparable(answer: str, question: Question) -> str:
    """A form in which two routes' answers are equal when they mean the same."""
    return " ".join(span_tokens(answer, question.language)) if question.task == "span" else answer


def score(answer: str | None, gold: str, question: Question, span_metric: SpanMetric = "contains") -> float:
    """1 or 0; only the span metric `f1` gives values between. `gold` is in the form that loaders store."""
    if answer is None:
        return 0.0
    if question.task == "choice":
        return float(answer == gold)
    if question.task == "number":
        return float(abs(float(answer) - float(gold)) < 1e-6)
    found, wanted = span_tokens(answer, question.language), span_tokens(gold, question.language)
    if not wanted:
        return float(answer.strip() == gold.strip())
    if span_metric == "exact":
        return float(found == wanted)
    if span_metric == "contains":
        return float(f" {' '.join(wanted)} " in f" {' '.join(found)} ")
    return 2 * (Counter(found) & Counter(wanted)).total() / (len(found) + len(wanted))
