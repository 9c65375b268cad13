"""Closed-book questions. The answer is a name, a number, a date or a few words."""

import math
import re
from functools import lru_cache

import regex

from polyroute.languages.phrases import lower, phrases
from polyroute.reading.candidates import Reading, expected_languages
from polyroute.reading.measures import clip, share
from polyroute.reading.text import first_sentence, plain, sentences, sentences_backwards, with_dates_masked
from polyroute.reading.tokens import contains, span_tokens
from polyroute.reading.values import NUMBER, by_value
from polyroute.records import Question
from polyroute.tasks.base import ParsedResponse, SpanMetric, Task
from polyroute.tasks.span import SpanReader, bare, score_phrase

# An answer with more tokens is prose, which two routes never word alike.
_PHRASE_TOKENS = 8
# A longer sentence often gives the background, and leaves the answer to the next.
_PLAIN_TOKENS = 12
_PROSE_CHARS = 4000
_CLOSING_CHARS = 100
_LIST_MARK = re.compile(r"^ {0,4}\d{1,2}[.)] ", re.MULTILINE)
_INLINE_MARK = re.compile(r"(?<!\S)\d{1,2}[.)](?= )")
_YEAR = re.compile(r"(?<![\d.])[12]\d{3}(?!\.?\d)")
_COUNT = re.compile(r"(?<![\d.])(\d+) (\w+)")
_FULL_NAME = regex.compile(r"\p{Lu}\p{Ll}+(?: \p{Lu}\p{Ll}+)+")
_TURNS = ("hedges", "corrections", "conjunctions", "verdicts")
# A number, or a run of capitalised words that does not merely open its sentence.
_NAME_OR_NUMBER = regex.compile(
    r"\d+(?:[.,]\d+)*"
    r"|(?=\p{Lu})(?<!\p{LC}|^\W{0,4})\p{Lu}[\p{LC}\p{M}]+(?: \p{Lu}[\p{LC}\p{M}]+)*"
    r"|\p{Lu}\p{Ll}+(?: \p{Lu}\p{Ll}+)+"
)


class ShortReader(SpanReader):
    def announced(self) -> str | None:
        """The answer after a cue in a short last sentence. Elsewhere, `the answer is ...` is mere prose."""
        last, cues = next(sentences_backwards(self.text), ""), self.last_announcements()
        is_closing = bool(cues) and cues[0].position >= len(self.text) - len(last)
        return super().announced() if is_closing and len(last) <= _CLOSING_CHARS else None

    def conclusion(self, text: str) -> str | None:
        """The whole reply, since any of its sentences may hold the answer. None if it only gives up."""
        if len(sentences(text)) > 1:
            marks = {mark.start() for mark in _LIST_MARK.finditer(with_dates_masked(text))}
            return clip(
                _LIST_MARK.sub(lambda mark: "" if mark.start() in marks else mark[0], text), _PROSE_CHARS
            )
        return None if self.says("refusals", text) else bare(text[:_PROSE_CHARS])


@lru_cache(maxsize=4096)
def _tokens(text: str, language: str) -> tuple[str, ...]:
    """A text's tokens as for a span, but with `22.0` as `22`."""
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


def _score(answer: str, gold: str, question: Question, span_metric: SpanMetric) -> float:
    """The score as for a span, by the rules of the question's language or of English, as golds may be."""
    own = score_phrase(answer, gold, question, question.language, span_metric)
    if own == 1 or question.language == "en":
        return own
    return max(own, score_phrase(answer, gold, question, "en", span_metric))


def _without_list_marks(text: str) -> str:
    """A text without the `1.`, `2.` and so on of a list that runs within a line."""
    marks: list[re.Match[str]] = []
    for mark in _INLINE_MARK.finditer(text):
        if int(mark[0][:-1]) == len(marks) + 1:
            marks.append(mark)
    for mark in reversed(marks) if len(marks) > 1 else ():
        text = f"{text[: mark.start()]};{text[mark.end() :]}"
    return text


def _offers_another(sentence: str, gold: str, question: Question) -> bool:
    """Whether a plain sentence gives something new of the gold's kind: a year, a count, or a full name."""
    length = len(_tokens(sentence, question.language))
    if length > _PLAIN_TOKENS:
        return False
    asked, wanted = (
        by_value(clip(question.text, _PROSE_CHARS), question.language),
        by_value(gold, question.language),
    )
    if _YEAR.fullmatch(wanted):
        return bool(set(_YEAR.findall(by_value(sentence, question.language))) - set(_YEAR.findall(asked)))
    if NUMBER.fullmatch(wanted):  # The count must be of what was asked for.
        counts = _COUNT.findall(by_value(sentence, question.language))
        return any(count not in asked and unit in _tokens(asked, question.language) for count, unit in counts)
    if not _FULL_NAME.fullmatch(gold.strip()) or length > _PHRASE_TOKENS:
        return False
    names = (_tokens(name, question.language) for name in _FULL_NAME.findall(sentence))
    return any(len(name) > 1 and not any(word in lower(asked) for word in name) for name in names)


def _without_asides(answer: str, gold: str, question: Question) -> str:
    """The part of prose that may give the gold.

    Once the first sentence has given an answer, a later one counts only if it turns on it, as `However` does.
    """
    answer = _without_list_marks(answer)
    first, *later = sentences(answer) or [""]
    if not later or _opens_with("refusals", first, question) or not _offers_another(first, gold, question):
        return answer
    turns = (each for each in later if any(_opens_with(field, each[:40], question) for field in _TURNS))
    return " ".join([first, *turns])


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
        """Whether they have one value, or one holds the gist of the other, as `Karl Marx` holds `Marx`."""
        if max(len(first), len(second)) <= _CLOSING_CHARS:
            one, other = (
                _tokens(by_value(each, question.language), question.language) for each in (first, second)
            )
            if one and one == other:
                return True
        return any(
            contains(_tokens(answer, question.language), _gist(other, question))
            for answer, other in ((first, second), (second, first))
        )

    def score(self, answer: str, gold: str, question: Question, span_metric: SpanMetric) -> float:
        best = _score(answer, gold, question, span_metric)
        if (
            best
            and span_metric == "contains"
            and (meant := _without_asides(answer, gold, question)) != answer
        ):
            return _score(meant, gold, question, span_metric)
        return best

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
