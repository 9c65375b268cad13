"""Numbers as people write them: 12,500.5, 12.500,5, 12 500, 1,20,000, 3/4 and 7万."""

import re
from decimal import Decimal
from functools import cache, lru_cache
from typing import NamedTuple

from polyroute.languages import cldr, get_language
from polyroute.languages.cldr import Multiplier
from polyroute.languages.phrases import Languages, alternation, lower
from polyroute.languages.words import words
from polyroute.reading.text import plain

DIGITS = r"(?:\d{1,3}(?:[ ']\d{3}(?!\d)){1,6}(?:[.,]\d{1,20})?|\d{1,30}(?:[.,]\d{1,20}){0,8})"
_AMBIGUOUS = re.compile(r"\.\d{3}")
_ROUND = re.compile(r"\.\d00(?!\d)")
_ENGLISH = re.compile(r"(?<![\w/])(?:[Tt]he|is|of|and|has|are|[Aa]nswer|[Tt]herefore)\b")
_CHARS_PER_ENGLISH_WORD = 80
# A dash after a word joins, as in `COVID-19` or Hebrew's `ב-3`, and after a number it subtracts.
_NO_SIGN = re.compile(r"(?:[0-9a-z\u00e0-\u05ea)%]|[\d)%] )[-–]$")
_DECIMALS = 10
_MYRIAD = 10_000


class Number(NamedTuple):
    start: int
    end: int
    value: Decimal


@lru_cache(maxsize=1024)
def multipliers(languages: Languages) -> dict[str, Multiplier]:
    """The languages' words for thousands, millions and so on: CLDR's, and those of their files."""
    found: dict[str, Multiplier] = {}
    for code in sorted(languages, key=lambda code: (code != "en", code)):  # English gives way: `billion`.
        own = {word: Multiplier(factor) for word, factor in get_language(code).multipliers.items()}
        found |= {lower(plain(word)): meaning for word, meaning in (own | cldr.multipliers(code)).items()}
    return found


@lru_cache(maxsize=1024)
def _pattern(languages: Languages) -> re.Pattern[str]:
    # Korean 만큼 and Chinese 千克, 千米, 千瓦 and 百分 only begin like a multiplier.
    return re.compile(
        rf"(?=[\d.])(?<![\d^_])(?P<digits>{DIGITS}|(?<![\w.)])\.\d{{1,20}})(?!\d)"
        r"(?:(?: (?P<top>\d{1,2}))?/(?P<bottom>[1-9]\d{0,5})(?![\d/^]|[.,]\d))?"
        rf"(?: ?(?P<multiplier>{alternation(multipliers(languages))})(?![큼克米瓦卡分]))?"
    )


def decimal_mark(text: str, language: str) -> str:
    """The decimal mark that a text uses. A German question may get an English reply, with a point."""
    if not _AMBIGUOUS.search(text) or get_language(language).decimal == ".":
        return "."
    english_words = len(_ENGLISH.findall(text))
    if english_words == 1 and _ROUND.search(text):  # A lone `Answer` weighs less than the zeros of `12.500`.
        return ","
    return "." if english_words and (english_words + 1) * _CHARS_PER_ENGLISH_WORD > len(text) else ","


def parse_digits(digits: str, mark: str) -> Decimal:
    """The value of digits with separators. `mark` decides only where one stands before exactly three digits.

    A comma there groups thousands even where it is the decimal mark: models write `2,125` the English
    way in German and Spanish too, far more often than they give three decimals.
    """
    if digits.isdigit():
        return Decimal(digits)
    digits = digits.replace(" ", "").replace("'", "")
    *head, tail = re.split("[.,]", digits)
    separators = re.findall("[.,]", digits)
    if not head:
        return Decimal(tail)
    if len(separators) > 1:
        grouped = len(set(separators)) == 1 and len(tail) == 3
    else:
        could_group = len(tail) == 3 and 0 < len(head[0]) <= 3 and head[0][0] != "0"
        grouped = could_group and (separators[0] == "," or mark == ",")
    return Decimal("".join(head) + ("" if grouped else ".") + tail)


def _is_negative(text: str, start: int) -> bool:
    before = text[max(0, start - 4) : start].rstrip("$€£¥₹")
    return before.endswith(("-", "–")) and not _NO_SIGN.search(before)


def _compound(
    head: Decimal, head_factor: int, tail: Decimal, tail_factor: int, is_unspaced: bool
) -> Decimal | None:
    """The value of two adjoining numbers that are one, such as `2万5000` or `2 lakh 50 thousand`."""
    if tail < head_factor and (tail_factor > 1 or is_unspaced):
        return head + tail.copy_sign(head)
    if is_unspaced and head_factor < _MYRIAD <= tail_factor < _MYRIAD**2 and abs(head) < _MYRIAD:
        return head * _MYRIAD + tail.copy_sign(head)  # In `3千5百万`, the last 万 scales both.
    return None


def find_numbers(text: str, mark: str = ".", languages: Languages = frozenset(["en"])) -> list[Number]:
    """Every number in text that `plain` has normalised, with the multipliers of the given languages."""
    text = lower(text)
    found: list[Number] = []
    last_factor = 1
    for match in _pattern(languages).finditer(text):
        start, end = match.span()
        value = parse_digits(match["digits"], mark)
        if match["top"]:
            value += Decimal(match["top"]) / Decimal(match["bottom"])
        elif match["bottom"]:
            value /= Decimal(match["bottom"])
        factor = multipliers(languages)[match["multiplier"]].factor if match["multiplier"] else 1
        value *= factor
        if _is_negative(text, start):
            value = -value
        if last_factor > 1 and start - found[-1].end <= 1:
            is_unspaced = not text[found[-1].end - 1].isascii()
            if total := _compound(found[-1].value, last_factor, value, factor, is_unspaced):
                start, value = found.pop().start, total
        found.append(Number(start, end, value))
        last_factor = factor
    return found


@cache
def _small_numbers(language: str) -> dict[str, Decimal]:
    series = (get_language("en").numerals, get_language(language).numerals)
    return {word: Decimal(value) for numerals in series for value, word in enumerate(numerals)}


def find_spelled(text: str, language: str) -> list[Decimal]:
    """The small numbers that a text writes as words, by the `numerals` of its language and of English."""
    values = _small_numbers(language)
    return [values[word] for word in words(text) if word in values]


def canonical(value: Decimal) -> str:
    """A number as plain digits, with ten decimals at most, or ten significant digits if it is tiny."""
    is_tiny = value.adjusted() < -4
    text = f"{value:.{_DECIMALS - value.adjusted() - 1 if is_tiny else _DECIMALS}f}".rstrip("0").rstrip(".")
    return "0" if text == "-0" else text
