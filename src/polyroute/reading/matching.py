"""Whether a free-text answer contains the gold answer as whole words, and asserts it."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import accumulate, islice

import regex
from icu4py.breakers import WordBreaker

from polyroute.languages import base_code, cldr
from polyroute.languages.phrases import Languages, alternation, ends_with, entries, opens_with, phrases
from polyroute.languages.words import is_unspaced
from polyroute.reading.candidates import expected_languages
from polyroute.reading.measures import clip
from polyroute.reading.mentions import is_negated
from polyroute.reading.text import plain
from polyroute.reading.tokens import located_tokens, normal_form
from polyroute.reading.values import NUMBER, by_value, may_hold
from polyroute.records import Question

_TEXT_CHARS = 4000
_MAX_MENTIONS = 20
# An answer with more tokens is prose.
_PHRASE_TOKENS = 8
_NEAR_CHARS = 20
# A more frequent word, such as `can`, occurs in any text.
_FUNCTION_WORD_SHARE = 0.001
_STEM_CHARS = 5
_YEAR = re.compile(r"[12]\d{3}")
_ENDS_CLAUSE = re.compile(r"[\"'”»*)]*(?:[.,;:!､。]|$)")
_NO_ALTERNATIVE = re.compile(r"\bof |^or (?:so|more|less)\b")
_FIRST_NAME = re.compile(r"(?: [^\W\d_]+)?")
_CLAUSE_BREAK = re.compile(r"[.,;!?､、。\n]")
_SEGMENTED = regex.compile(r"[\p{Han}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]")
_THAI = regex.compile(r"\p{Thai}")
_HANGUL = regex.compile(r"\p{Hangul}")
_KOREAN_ENDING = regex.compile(
    r"\p{Hangul}?(?:[은는이가을를의에와과도로만입였예라]|으로|부터|까지|(?!\p{Hangul}))"
)


def _is_same_unit(first: str, second: str) -> bool:
    """Whether two words differ only in a short ending, as `milla` and `millas` do."""
    stem = max(3, len(first) - 2, len(second) - 2)
    return first.isalpha() and first[:stem] == second[:stem]


@lru_cache(maxsize=256)
def _joiners(languages: Languages) -> re.Pattern[str]:
    return re.compile(alternation([*entries("ors", languages), *entries("ands", languages)]))


@lru_cache(maxsize=256)
def _longer_countries(language: str) -> dict[str, list[str]]:
    """For each country's name, the others that hold it, as `South Sudan` holds `Sudan`."""
    names = {normal_form(name, language) for code in ("en", language) for name in cldr.country_names(code)}
    return {
        name: longer for name in names if (longer := [other for other in names - {name} if name in other])
    }


def _lies_on_breaks(text: str, start: int, end: int) -> bool:
    """Whether a span is whole words by ICU's dictionaries, as 京都 in 東京都 is not. A suffix may follow."""
    origin = max(0, start - _NEAR_CHARS)
    lengths = map(len, WordBreaker(text[origin : end + _NEAR_CHARS], "und"))
    breaks = set(accumulate(lengths, initial=origin))
    if start in breaks:
        return end in breaks or end + 1 in breaks
    # They list Thai compounds as one word, such as "country" with a name.
    return bool(_THAI.match(text, start)) and end in breaks and breaks.isdisjoint((start - 1, start - 2))


class _Mentions:
    """One form of an answer, in which the mentions of a gold are found and judged."""

    def __init__(self, text: str, question: Question, language: str) -> None:
        self.question, self.language, self.languages = question, language, expected_languages(question)
        self.text, self.tokens = located_tokens(text, language)

    @cached_property
    def asked(self) -> "_Mentions":
        return _Mentions(clip(self.question.text, _TEXT_CHARS), self.question, self.language)

    def find(self, gold: Sequence[str]) -> Iterator[tuple[int, int]]:
        """The span of each run of tokens that is the gold. The unit after a number may be inflected."""
        has_unit = len(gold) == 2 and gold[0][-1].isdigit()
        for index in range(len(self.tokens) - len(gold) + 1):
            if self.tokens[index].word != gold[0]:
                continue
            run = self.tokens[index : index + len(gold)]
            if [token.word for token in run] == gold or (has_unit and _is_same_unit(gold[1], run[1].word)):
                yield run[0].start, run[-1].end

    def asserted(self, gold: Sequence[str]) -> list[tuple[int, int]]:
        """The mentions that are whole words, and are no denial, aside or one of two alternatives."""
        mentions = list(islice(self.find(gold), _MAX_MENTIONS))
        is_offered = bool(mentions) and bool(self.asked.alternative_to(gold))
        return [
            span
            for span in mentions
            if self._is_whole(*span)
            and not (self._is_doubted(*span) or self._is_aside(*span) or self._is_rival(*span, is_offered))
        ]

    def picks(self, gold: Sequence[str]) -> bool:
        """Whether the gold is asserted: first or last, if the question offers it beside another."""
        asserted = self.asserted(gold)
        if not asserted:
            return False
        rival = self.asked.alternative_to(gold)
        earlier = [start for start, _ in self.asserted(rival) if start < asserted[0][0]] if rival else []
        closes = asserted[-1][1] == self.tokens[-1].end
        return not earlier or closes

    def alternative_to(self, gold: Sequence[str]) -> list[str]:
        """The nearest word, or two characters, on the other side of an `or` or `and` beside the gold."""
        for start, end in islice(self.find(gold), _MAX_MENTIONS):
            for word in _joiners(self.languages).finditer(self.text, max(0, start - 12), end + 12):
                before = [token.word for token in self.tokens if token.end <= word.start()]
                after = [token.word for token in self.tokens if token.start >= word.end()]
                if is_unspaced(gold[0]):
                    return before[-2:] if word.end() <= start else after[:2]
                others = reversed(before) if word.end() <= start else after
                return [other for other in others if other not in gold][:1]
        return []

    def _is_whole(self, start: int, end: int) -> bool:
        """Whether a mention is no part of a longer word or name."""
        text = self.text
        for longer in _longer_countries(self.question.language).get(text[start:end], ()):
            if longer in text[max(0, end - len(longer)) : start + len(longer)]:
                return False
        if text.endswith("non-", 0, start):
            return False
        if _HANGUL.match(text, start):
            return not (start and _HANGUL.match(text, start - 1)) and bool(_KOREAN_ENDING.match(text, end))
        is_segmented = _SEGMENTED.match(text, start) or _SEGMENTED.match(text, end - 1)
        return not is_segmented or _lies_on_breaks(text, start, end)

    def _is_doubted(self, start: int, end: int) -> bool:
        """Whether a mention is denied, other than as the question itself does, or its clause gives up."""
        clause = _CLAUSE_BREAK.split(self.text[max(0, start - 80) : start])[-1]
        refusal = phrases("refusals", self.languages).search(clause)
        is_own = refusal and refusal[0] not in self.asked.text
        if refusal and is_own and not phrases("conjunctions", self.languages).search(clause, refusal.end()):
            return True
        if not is_negated(self.text, start, end, self.languages):
            return False
        is_echo = any(
            phrases(field, self.languages).search(self.asked.text) for field in ("denials", "negations")
        )
        return not is_echo or is_negated(self.text[:end], start, end, self.languages)

    def _is_aside(self, start: int, end: int) -> bool:
        """Whether a mention only places another, as in `a contemporary of B`, and that was not asked for."""
        before = self.text[max(0, start - 2 * _NEAR_CHARS) : start].rstrip(" *")
        leads = phrases("asides", self.languages).finditer(before)
        found = next((lead for lead in leads if _FIRST_NAME.fullmatch(before, lead.end())), None)
        found = found or phrases("asides_after", self.languages).match(self.text[end:].lstrip(" *"))
        if found is None:
            return False
        word = max(found[0].split(), key=len)
        return (word[-2:] if is_unspaced(word) else word[:_STEM_CHARS]) not in self.asked.text

    def _is_rival(self, start: int, end: int, is_offered: bool) -> bool:
        """Whether a mention is part of a short `A or B`, or of `than B` where the question offers both."""
        if not is_offered and len(self.tokens) > _PHRASE_TOKENS:
            return False
        before = self.text[: max((token.end for token in self.tokens if token.end <= start), default=0)]
        after = self.text[min((token.start for token in self.tokens if token.start >= end), default=end) :]
        if is_offered:
            follows = ends_with(before, self.languages, "ors", "ands", "thans")
            return follows or opens_with(after, self.languages, "ors", "ands", "thans_after")
        # Dutch `of` is English too, and `5 or so` offers nothing else.
        if before.endswith(" of") or _NO_ALTERNATIVE.search(after):
            return False
        if self.text.startswith(",", end):
            return phrases("ors", self.languages).search(after) is not None
        return ends_with(before, self.languages, "ors") or opens_with(after, self.languages, "ors")


def _is_function_word(word: str, language: str) -> bool:
    from wordfreq import available_languages, get_frequency_dict

    codes = {"en", base_code(language)}
    if not codes <= available_languages("small").keys():
        return len(word) <= 2
    return any(get_frequency_dict(code, "small").get(word, 0) >= _FUNCTION_WORD_SHARE for code in codes)


def _is_stray_word(gold: str, word: str, answer: str, language: str) -> bool:
    """Whether a gold such as the code `ES` is only a small word of the answer's sentence."""
    if len(word) > 3 or not word.isalpha() or word == word.upper():
        return False
    for found in re.finditer(rf"(?<![^\W\d_]|['-]){re.escape(word)}(?![^\W\d_]|['-])", answer, re.IGNORECASE):
        is_spelled_so = found[0].isupper() or (found[0] == gold and not gold.islower())
        if (is_spelled_so and (found.start() or len(word) > 1)) or _ENDS_CLAUSE.match(answer, found.end()):
            return False
    return _is_function_word(word, language)


@lru_cache(maxsize=4096)
def _words(text: str, language: str) -> list[str]:
    return [token.word for token in located_tokens(text, language)[1]]


def gives(answer: str, gold: str, question: Question, language: str) -> bool:
    """Whether an answer asserts a gold, as it is written or by value, under the rules of `language`."""
    wanted, valued = _words(gold, language), _words(by_value(gold, question.language), language)
    numbers, normal = list(filter(NUMBER.fullmatch, valued)), normal_form(answer, language)
    # A number is compared by value alone, so that `two` is no part of `twenty-two`, nor 2 of `2 million`.
    is_number = len(valued) == 1 and bool(numbers) and not _YEAR.fullmatch(valued[0])
    may_be_literal = wanted and not is_number and all(word in normal for word in wanted if word.isalpha())
    if may_be_literal and _Mentions(answer, question, language).picks(wanted):
        return len(wanted) > 1 or not _is_stray_word(
            gold.strip(), wanted[0], plain(answer), question.language
        )
    if not numbers or not may_hold(answer, numbers[0], question.language):
        return False
    answer = by_value(answer, question.language, Decimal(numbers[0]))
    return _Mentions(answer, question, language).picks(valued)
