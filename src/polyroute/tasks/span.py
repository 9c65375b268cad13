"""Questions about a passage. The answer is a phrase copied from it."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

import regex

from polyroute.languages import get_language
from polyroute.languages.spelling import fold
from polyroute.reading.candidates import WINDOW, Reader, Reading
from polyroute.reading.markup import COLONS, Statement, boxes
from polyroute.reading.measures import clip, share
from polyroute.reading.text import first_sentence, plain, sentences, unwrap
from polyroute.records import Question
from polyroute.tasks.base import ParsedResponse, SpanMetric, Task

# Scripts without spaces are compared by character, since a segmenter may cut the gold and the span
# differently. So is Hangul, whose particles attach to the word.
_BY_CHARACTER = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Hangul}"
_TOKEN = regex.compile(
    rf"[{_BY_CHARACTER}]\p{{M}}*|\d+(?:[.,]\d+)*|[[\p{{L}}\p{{M}}]--[{_BY_CHARACTER}]]+", regex.VERSION1
)
_NOISE = regex.compile(r"[\u200c\u200d]|(?<=\d)[., ](?=\d{3}(?!\d))")

_LABEL = re.compile(rf"[^\n{COLONS}.]{{0,25}}?[{COLONS}][\s*_]{{0,20}}")
_CLOSING_QUOTES = dict(zip("\"'«“„‘「『[`", "\"'»”“’」』]`", strict=True))
_FULL_STOPS = ".。।።۔"
# Small models close a tag of their own, or the translation's, after the answer.
_STRAY_TAGS = re.compile(r"(?: ?</[a-z_]{3,20}>){1,3}\s{0,3}$")
_STRESSED = re.compile(r'\*\*([^*\n]{1,200})\*\*|[“"«„「]([^“”"«»「」\n]{1,200})[”"»“」]')


@cache
def _articles(language: str) -> tuple[frozenset[str], re.Pattern[str] | None]:
    """The articles that are words, and a pattern for those that attach to the front of a word."""
    articles = [fold(article, language) for article in get_language(language).articles]
    attached = "|".join(re.escape(article[:-1]) for article in articles if article.endswith("-"))
    return frozenset(articles), re.compile(f"^(?:{attached}){{1,2}}(?=..)") if attached else None


def span_tokens(text: str, language: str) -> list[str]:
    """A span without case, optional marks, punctuation, digit grouping or the language's articles."""
    tokens = [
        token.replace(",", ".") for token in _TOKEN.findall(_NOISE.sub("", fold(plain(text), language)))
    ]
    articles, attached = _articles(language)
    if attached:
        tokens = [attached.sub("", token) for token in tokens]
    return [token for token in tokens if token not in articles] or tokens


def contains(tokens: Sequence[str], part: Sequence[str]) -> bool:
    """Whether the tokens hold a run of others."""
    return f" {' '.join(part)} " in f" {' '.join(tokens)} "


def token_f1(first: Sequence[str], second: Sequence[str]) -> float:
    """The share of their tokens that two texts have in common."""
    return 2 * (Counter(first) & Counter(second)).total() / max(1, len(first) + len(second))


def score_tokens(found: Sequence[str], wanted: Sequence[str], span_metric: SpanMetric) -> float:
    """1 or 0; only the metric `f1` gives values between."""
    if span_metric == "f1":
        return token_f1(found, wanted)
    return float(found == wanted if span_metric == "exact" else contains(found, wanted))


def bare(line: str) -> str | None:
    """A line without its markup, quotes and full stop."""
    line = _STRAY_TAGS.sub("", next((box for _, box in boxes(line)), line))
    line = unwrap(line).replace("**", "").strip(" \t\r*_")
    ends_in_initials = re.search(r"\b[A-Z]\.[A-Z]\.$", line)
    if not ends_in_initials:
        line = line.rstrip(_FULL_STOPS)
    if line[:1] in _CLOSING_QUOTES and (end := line.find(_CLOSING_QUOTES[line[0]], 1)) > 0:
        trailing = line[end + 1 :].strip()
        line = line[1:end].rstrip(_FULL_STOPS) if not trailing or trailing.startswith("(") else line
    return line.strip() or None


class SpanReader(Reader):
    normalizes = False
    heeds_corrections = False

    def statements(self) -> list[Statement]:
        """What stands in a box, or on the line after a cue and a colon."""
        found = boxes(self.text)
        for cue in self.cue_words:
            end = cue.end() - cue[0].endswith(tuple(COLONS))
            if label := _LABEL.match(self.text, end):
                line = self.text[label.end() : label.end() + WINDOW].partition("\n")[0]
                found.append(Statement(cue.start(), line))
        return sorted(Statement(at, answer) for at, line in found if (answer := bare(line)))

    def announced(self) -> str | None:
        for cue in self.last_announcements():
            sentence = first_sentence(cue.rest)
            if not self.says("refusals", sentence) and (answer := bare(sentence.rstrip(f"{_FULL_STOPS}\"'"))):
                return answer
        return None

    def is_answered(self, end: int) -> bool:
        """Any few words could be a span, so without a cue they must be the passage's."""
        phrase = bare(self.text[:end].strip())
        return phrase is not None and phrase in (self.question.context or "")

    def conclusion(self, text: str) -> str | None:
        """The one stressed or quoted phrase of the last sentence, or else that sentence."""
        last = "".join(sentences(text)[-1:])
        if self.says("refusals", last) or last.rstrip("* ").endswith(tuple(COLONS)):
            return None
        stressed = _STRESSED.findall(last)
        return bare("".join(stressed[0]) if len(stressed) == 1 else last)


class Span(Task):
    name = "span"
    quotes_passage = True
    response_columns = (
        *("span_length", "span_in_passage", "span_words_in_passage"),
        *("span_words_in_question", "span_near_question"),
    )

    def read(self, text: str, question: Question) -> Reading:
        return SpanReader(text, question).read()

    def suits(self, options: Sequence[str], context: str | None) -> bool:
        return bool(context) and not options

    def comparable(self, answer: str, question: Question) -> str:
        return " ".join(span_tokens(answer, question.language))

    def score(self, answer: str, gold: str, question: Question, span_metric: SpanMetric) -> float:
        found, wanted = span_tokens(answer, question.language), span_tokens(gold, question.language)
        return score_tokens(found, wanted, span_metric) if wanted else float(answer.strip() == gold.strip())

    def evidence(self, parsed: ParsedResponse) -> dict[str, float]:
        question, answer = parsed.question, parsed.reading.answer
        if answer is None:
            return {}
        span = span_tokens(answer, question.language)
        asked = set(span_tokens(clip(question.text), question.language))
        values = {
            "span_length": math.log1p(len(span)),
            "span_words_in_question": share(sum(token in asked for token in span), len(span)),
        }
        if question.context:
            parts = [
                span_tokens(sentence, question.language) for sentence in sentences(clip(question.context))
            ]
            passage = [token for part in parts for token in part]
            holding = [part for part in parts if " ".join(span) in " ".join(part)]
            values |= {
                "span_in_passage": " ".join(span) in " ".join(passage),
                "span_words_in_passage": share(len(set(span).intersection(passage)), len(set(span))),
                "span_near_question": share(
                    max((len(asked.intersection(part)) for part in holding), default=0), len(asked)
                ),
            }
        return values
