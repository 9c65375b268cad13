"""Closed-book questions. The answer is a name, a number, a date or a few words."""

import math
import re
from functools import lru_cache

import regex

from polyroute.languages.phrases import lower, phrases
from polyroute.reading.candidates import Reading, expected_languages
from polyroute.reading.measures import clip, share
from polyroute.reading.text import first_sentence, plain, sentences, sentences_backwards
from polyroute.records import Question
from polyroute.tasks.base import ParsedResponse, SpanMetric, Task
from polyroute.tasks.span import SpanReader, bare, contains, score_tokens, span_tokens

# An answer with more tokens is prose, which two routes never word alike.
_PHRASE_TOKENS = 8
_PROSE_CHARS = 4000
_CLOSING_CHARS = 100
_LIST_MARK = re.compile(r"^ {0,4}\d{1,2}[.)] ", re.MULTILINE)
# A number, or a run of capitalised words that does not merely open its sentence.
_NAME_OR_NUMBER = regex.compile(
    r"\d+(?:[.,]\d+)*"
    r"|(?=\p{Lu})(?<!\p{LC}|^\W{0,4})\p{Lu}[\p{LC}\p{M}]+(?: \p{Lu}[\p{LC}\p{M}]+)*"
    r"|\p{Lu}\p{Ll}+(?: \p{Lu}\p{Ll}+)+"
)


class ShortReader(SpanReader):
    def announced(self) -> str | None:
        """A cue counts only in a short last sentence: elsewhere, `the answer is not known` is mere prose."""
        last, cues = next(sentences_backwards(self.text), ""), self.last_announcements()
        is_closing = bool(cues) and cues[0].position >= len(self.text) - len(last)
        return super().announced() if is_closing and len(last) <= _CLOSING_CHARS else None

    def conclusion(self, text: str) -> str | None:
        """The whole reply, since any of its sentences may hold the answer. None if it only gives up."""
        if len(sentences(text)) > 1:
            return clip(_LIST_MARK.sub("", text), _PROSE_CHARS)
        return None if self.says("refusals", text) else bare(text[:_PROSE_CHARS])


@lru_cache(maxsize=4096)
def _tokens(text: str, language: str) -> tuple[str, ...]:
    """As for a span, and `22.0` is `22`."""
    return tuple(token.removesuffix(".0") for token in span_tokens(text, language))


@lru_cache(maxsize=4096)
def _gist(answer: str, question: Question) -> tuple[str, ...]:
    """The tokens that an answer comes down to.

    A phrase is its own gist. That of prose is the last name or number of the first sentence that has one
    which the question lacks, as in `The music was composed by Alan Silvestri`.
    """
    tokens, asked = _tokens(answer, question.language), set(_tokens(clip(question.text), question.language))
    if len(tokens) <= _PHRASE_TOKENS and asked.isdisjoint(tokens):
        return tokens
    for sentence in sentences(plain(answer)):
        mentions = (_tokens(mention, question.language) for mention in _NAME_OR_NUMBER.findall(sentence))
        if new := [mention for mention in mentions if not asked.issuperset(mention)]:
            return new[-1]
    return tuple(token for token in tokens if token not in asked) or tokens


def _opens_with(field: str, text: str, question: Question) -> bool:
    """Whether the first sentence holds a phrase from one list of the language files."""
    return phrases(field, expected_languages(question)).search(lower(first_sentence(text))) is not None


def _score(answer: str, gold: str, language: str, span_metric: SpanMetric) -> float:
    found, wanted = _tokens(answer, language), _tokens(gold, language)
    return score_tokens(found, wanted, span_metric) if wanted else float(answer.strip() == gold.strip())


class Short(Task):
    name = "short"
    takes_passage = True
    response_columns = (
        *("short_length", "short_words_in_question", "short_gist_is_number"),
        *("short_gist_mentions", "short_names", "short_opens_with_doubt"),
    )

    def read(self, text: str, question: Question) -> Reading:
        return ShortReader(text, question).read()

    def comparable(self, answer: str, question: Question) -> str:
        return " ".join(_gist(answer, question))

    def agree(self, first: str, second: str, question: Question) -> bool:
        """Whether one answer holds the gist of the other, as `Karl Marx` holds `Marx`."""
        return any(
            contains(_tokens(answer, question.language), _gist(other, question))
            for answer, other in ((first, second), (second, first))
        )

    def score(self, answer: str, gold: str, question: Question, span_metric: SpanMetric) -> float:
        """As for a span, by the case and articles of the language or of English, which golds may be in."""
        return max(_score(answer, gold, language, span_metric) for language in {question.language, "en"})

    def is_plausible(self, answer: str, question: Question) -> bool:
        """Whether it says something that the question does not, and does not open by giving up."""
        asked = set(_tokens(clip(question.text), question.language))
        gives_up = _opens_with("refusals", answer, question)
        return not gives_up and not asked.issuperset(_tokens(answer, question.language))

    def evidence(self, parsed: ParsedResponse) -> dict[str, float]:
        question, answer = parsed.question, parsed.reading.answer
        if answer is None:
            return {}
        tokens, gist = _tokens(answer, question.language), _gist(answer, question)
        asked = set(_tokens(clip(question.text), question.language))
        said = " ".join(_tokens(parsed.text, question.language))
        return {
            "short_length": math.log1p(len(tokens)),
            "short_words_in_question": share(sum(token in asked for token in tokens), len(tokens)),
            "short_gist_is_number": any(token[0].isdigit() for token in gist),
            "short_gist_mentions": math.log1p(said.count(" ".join(gist))),
            "short_names": math.log1p(len(set(_NAME_OR_NUMBER.findall(answer)))),
            "short_opens_with_doubt": any(
                _opens_with(field, parsed.text, question) for field in ("refusals", "hedges", "corrections")
            ),
        }
