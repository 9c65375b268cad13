"""Numbers that a sentence writes in words: twenty-five, zweitausend, elfu mbili, 三百五十."""

import re
from decimal import Decimal
from functools import cache, lru_cache
from typing import NamedTuple

import regex

from polyroute.languages import cldr, get_language
from polyroute.languages.phrases import Languages, lower
from polyroute.languages.words import is_unspaced, words
from polyroute.reading.amounts import Amount, minus_at, with_fraction_words
from polyroute.reading.numerals import multipliers
from polyroute.reading.text import plain

_JOINERS = re.compile("[ -]")
_WORD_CHARS = 80
_MAX_WORDS = 12
# What may stand between the words of one number: a word for "and", or else a space or nothing.
_BETWEEN_WORDS = (re.compile(" ?(?:and|und|y|e|et|en|na|at|dan|și|och|và|零|و|ו) ?"), re.compile(", |[ -]?"))
# A number that goes on in words that are not known, such as `two thirds`.
_GOES_ON = re.compile(
    r" (?:(?:and|und|y|e|et|na) (?:a |ein )?(?:half|quarter|halb|medi|mei|mezz|demi|nusu|robo)|و\w)"
    r"|[ -](?:half|halves|(?:third|quarter|fourth|fifth|sixth|eighth|tenth)s?)\b|分之|分の|半"
)
# Scripts in which a number word needs no space around it. Korean attaches its particles.
_GLUED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Hangul}]")
# The commonest measure words, before which one character is a number.
_COUNTER = re.compile(
    "[个個条條只隻本人位名次岁歲歳年天张張辆件颗顆座种種层章集部枚匹回台つ]|(?<=[두세네]) [개명마번살권]"
)
_HAN = "([一二三四五六七八九十]{1,3})"
_HAN_FRACTION = re.compile(f"(?:{_HAN}[又と])?{_HAN}分[之の]{_HAN}")
_LETTER = regex.compile(r"[\p{L}\p{M}]")
_WORD_START = regex.compile(r"(?<![\p{L}\p{M}])\p{L}|[\p{Han}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")


class Word(NamedTuple):
    """A number below a thousand, or a multiplier."""

    value: int
    multiplies: bool = False
    leads: bool = False


class Lexicon(NamedTuple):
    """A language's number words, without spaces and hyphens, and every beginning of one."""

    words: dict[str, Word]
    beginnings: set[str]
    decimal_word: str
    language: str
    # As they follow a number, with or without a space.
    fractions: tuple[str, ...]


def _key(spelled: str) -> str:
    return _JOINERS.sub("", lower(plain(spelled)))


@cache
def _lexicon(language: str) -> Lexicon:
    own = {word: value for value, word in enumerate(get_language(language).numerals)}
    found = {_key(word): Word(value) for word, value in (cldr.number_words(language) | own).items()}
    for word, (factor, leads) in multipliers(frozenset([language])).items():
        found[_key(word)] = Word(factor, True, leads)
    seven = _key(cldr.spell(7, language))
    decimal_word = _key(cldr.spell(7.7, language)).replace(seven, "")
    fractions = tuple(space + phrase for phrase in get_language(language).fractions for space in ("", " "))
    beginnings = {word[:end] for word in found for end in range(1, len(word) + 1)}
    return Lexicon(found, beginnings, decimal_word, language, fractions)


def _words_at(text: str, start: int, lexicon: Lexicon) -> list[tuple[Word, int]]:
    """The number words that begin at an offset, each with its end, longest first."""
    found, key = [], ""
    for end, char in enumerate(text[start : start + _WORD_CHARS], start + 1):
        if key and char in " -":
            continue
        key += char
        if key not in lexicon.beginnings:
            break
        if key in lexicon.words:
            found.append((lexicon.words[key], end))
    return found[::-1]


def _ends_word(text: str, end: int) -> bool:
    return not _LETTER.match(text, end) or bool(_GLUED.match(text, end - 1))


def _value(run: list[Word]) -> int | None:
    """The number that a run of words makes. None if they make none, as in `five six`."""
    parts: list[int] = []
    leading, takes_more = 1, True
    for word in run:
        scales = word.multiplies or (word.value in (10, 100) and bool(parts) and parts[-1] < 10)
        if word.leads:
            leading, takes_more = word.value, True
        elif scales:
            smaller = [part for part in parts if part < word.value]
            parts = [*parts[: len(parts) - len(smaller)], (sum(smaller) or 1) * word.value]
            takes_more = True
        elif takes_more or (parts[-1] % 100 == 0 and word.value < 100):
            parts.append(word.value * leading)
            leading, takes_more = 1, leading > 1
        else:
            return None
    return sum(parts) if leading == 1 else None


def _run(text: str, start: int, lexicon: Lexicon, room: int = _MAX_WORDS) -> tuple[list[Word], int]:
    """The number words that follow each other from an offset, and where they end."""
    for word, end in _words_at(text, start, lexicon) if room else ():
        if text.startswith(lexicon.fractions, end):
            return [word], end
        joints = (joint.end() for pattern in _BETWEEN_WORDS if (joint := pattern.match(text, end)))
        for following in joints:
            rest, rest_end = _run(text, following, lexicon, room - 1)
            if rest:
                return [word, *rest], rest_end
        if _ends_word(text, end):
            return [word], end
    return [], start


def _han_fraction(text: str, start: int, lexicon: Lexicon) -> Amount | None:
    """`四分之三`, or `二又四分之三` with a whole number first."""
    written = _HAN_FRACTION.match(text, start)
    if written is None or not all(part in lexicon.words for part in written.groups() if part):
        return None
    whole, bottom, top = (lexicon.words[part].value if part else 0 for part in written.groups())
    return Amount(start, written.end(), whole + Decimal(top) / bottom)


def _amount(text: str, start: int, lexicon: Lexicon) -> Amount | None:
    run, end = _run(text, start, lexicon)
    if not run:
        return None
    if fraction := _han_fraction(text, start, lexicon):
        return fraction
    value = _value(run)
    whole = Amount(start, end, None if value is None else Decimal(value))
    if (mixed := with_fraction_words(whole, text, frozenset([lexicon.language]))) != whole:
        return mixed
    if value is None or _GOES_ON.match(text, end):
        return Amount(start, end, None)
    point = re.compile(f" ?{re.escape(lexicon.decimal_word)} ?").match(text, end)
    decimals, decimals_end = _run(text, point.end(), lexicon) if point and lexicon.decimal_word else ([], end)
    if decimals:
        if any(word.multiplies for word in decimals):
            return Amount(start, decimals_end, None)
        return Amount(
            start, decimals_end, Decimal(f"{value}.{''.join(str(word.value) for word in decimals)}")
        )
    return whole


def _is_other_word(amount: Amount, text: str, language: str) -> bool:
    """Whether a number word stands for something else: an article, or a syllable of a longer word."""
    word = text[amount.start : amount.end]
    letters_besides = len(_LETTER.findall(text)) - len(_LETTER.findall(word))
    if letters_besides <= (1 if _GLUED.match(word) else 0):
        return False
    is_closing_count = is_unspaced(word) and len(_LETTER.findall(text, amount.end)) == 1  # As in 有五个。
    if (is_closing_count or _COUNTER.match(text, amount.end)) and amount.value != 1:
        return False
    if word in get_language(language).numerals:
        return is_unspaced(word) and word not in words(text)
    return amount.value == 1 or len(word) == 1


@lru_cache(maxsize=1024)
def _in_language(text: str, language: str) -> tuple[Amount, ...]:
    lexicon, amounts, end = _lexicon(language), [], 0
    for letter in _WORD_START.finditer(text):
        if letter.start() >= end and (amount := _amount(text, letter.start(), lexicon)):
            end = amount.end
            amounts += [] if _is_other_word(amount, text, language) else [amount]
    return tuple(amounts)


@lru_cache(maxsize=4096)
def _spellings(value: Decimal, language: str) -> tuple[str, ...]:
    """Number words, at least one of which occurs in every way to spell the number."""
    whole = int(abs(value))
    words = _lexicon(language).words.items()
    if whole >= 100:
        return tuple(
            key for key, word in words if (word.multiplies and whole >= 1000) or word.value in (100, whole)
        )
    return tuple(key for key, word in words if word.value == whole)


def may_spell(text: str, value: Decimal, languages: Languages) -> bool:
    """Whether a text might spell a number in words. This quick test spares most texts the search."""
    joined = lower(text).replace(" ", "").replace("-", "")
    return any(key in joined for language in languages for key in _spellings(value, language))


def find_spelled_amounts(sentence: str, languages: Languages) -> list[Amount]:
    """Every number in words of a sentence that `plain` has normalised, in order."""
    text = lower(sentence)
    found = {amount for language in languages for amount in _in_language(text, language)}
    amounts: list[Amount] = []
    for start, end, value in sorted(found, key=lambda amount: (amount.start, -amount.end, amount.value or 0)):
        if not amounts or start >= amounts[-1].end:
            sign = None if amounts else minus_at(text[:start], languages)
            amounts.append(
                Amount(start, end, value) if sign is None or value is None else Amount(sign, end, -value)
            )
    return amounts
