"""A text with its values in one form, so that `July 20, 1969` is `1969年7月20日`, and `eight` is `8`."""

import re
from datetime import date
from decimal import Decimal
from functools import lru_cache

import regex

from polyroute.languages import cldr
from polyroute.languages.phrases import Languages, alternation, lower
from polyroute.reading.amounts import Amount, find_amounts
from polyroute.reading.numerals import canonical, decimal_mark
from polyroute.reading.spelled import find_spelled_amounts, may_spell
from polyroute.reading.text import plain

NUMBER = re.compile(r"-?\d{1,30}(?:\.\d+)?")
_DIGIT, _NOT_DIGIT = re.compile(r"\d"), re.compile(r"\D+")
_SENTENCE = re.compile(r"[^.!?。\n]+")
# `One of them` counts nothing.
_NO_COUNT = re.compile(r" (?:of|de|des|dei|degli|delle|dos|das|der|van|из)\b")
_DAY = r"(?<![\d.,:/])(?P<day>[0-3]?\d)(?![\d:]|[.,]\d)"
_YEAR = r"(?<![\d.,])(?P<year>[12]\d{3})(?!\d)"
_ORDINAL = r"(?:st|nd|rd|th|er|ste|de|[eo°日일号]|-\p{L}{1,4})?"
_IN_DIGITS = regex.compile(
    r"(?<![\d./-])(?:(?P<year>[12]\d{3})(?P<mark>[-/.] ?)(?P<first>\d\d?)(?P=mark)(?P<second>\d\d?)"
    r"|(?P<first>\d\d?)(?P<mark>[-/.] ?)(?P<second>\d\d?)(?P=mark)(?P<year>[12]\d{3}))(?!\d|[-/.]\d)"
)
# Words within a date, besides those of CLDR's own patterns.
_FILLERS = ("of", "the", "del", "năm", "ค.ศ")
_LEAP_YEAR = 2000


@lru_cache(maxsize=256)
def _months(languages: Languages) -> tuple[dict[str, int], re.Pattern[str]]:
    """The months by name, and a pattern for any, which spares most texts the search for a whole date."""
    codes = ["en-gb", *sorted(languages, key=lambda code: code != "en")]
    months = {lower(plain(name)): n for code in codes for name, n in cldr.month_names(code).items()}
    return months, re.compile(alternation(months))


@lru_cache(maxsize=256)
def _days(languages: Languages) -> dict[str, int]:
    return {
        lower(plain(word)): day for code in sorted(languages) for word, day in cldr.day_words(code).items()
    }


@lru_cache(maxsize=256)
def _with_month_name(languages: Languages) -> regex.Pattern[str]:
    """A date that names its month, with its parts in any usual order."""
    fillers = [*_FILLERS, *(word for code in languages for word in cldr.date_words(code))]
    gap = rf"[., ]{{0,2}}(?:{alternation(fillers)}[. ]{{0,2}})?"
    month = rf"(?P<month>(?<!\d(?=\d)){_months(languages)[1].pattern}(?!(?<=\d)\d))"
    day = f"(?:{_DAY}|(?P<day>{alternation(_days(languages))})){_ORDINAL}"
    orders = [
        f"{day}{gap}{month}{gap}{_YEAR}",
        f"{month}{gap}{day}{gap}{_YEAR}",
        f"{_YEAR}{gap}{month}{gap}{day}",
        f"{_YEAR}{gap}{day}{gap}{month}",
        f"{month}{gap}{_YEAR}",
        f"{_YEAR}{gap}{month}(?!{gap}{_YEAR})",
        f"{day}{gap}{month}",
        f"{month}{gap}{day}",
    ]
    return regex.compile("|".join(orders))


def _standard(written: str, year: str | None, month: int, day: str | int | None) -> str:
    """A date as `1969 july 20`, of which `July 1969` is then a part. What is no date stays as written."""
    try:
        date(int(year or _LEAP_YEAR), month, int(day or 1))
    except ValueError:
        return written
    return f" {year or ''} {cldr.month_name(month)} {int(day) if day else ''} "


def _with_standard_dates(text: str, language: str) -> str:
    """A `plain` text with each date in one form. `03/04/2020` is read as its language does."""

    def from_digits(match: regex.Match[str]) -> str:
        first, second = match["first"], match["second"]
        is_month_first = match.start("year") == match.start() or cldr.month_comes_first(language)
        if max(int(first), int(second)) > 12:
            is_month_first = int(second) > 12
        month, day = (first, second) if is_month_first else (second, first)
        return _standard(match[0], match["year"], int(month), day)

    languages = frozenset(["en", language])
    months, any_month = _months(languages)
    named = _with_month_name(languages).finditer(lower(text)) if any_month.search(lower(text)) else ()
    for match in reversed(list(named)):
        day = _days(languages).get(match["day"], match["day"])
        standard = _standard(match[0], match["year"], months[match["month"]], day)
        text = text[: match.start()] + standard + text[match.end() :]
    return _IN_DIGITS.sub(from_digits, text)


@lru_cache(maxsize=256)
def _in_digits(text: str, language: str) -> tuple[str, list[Amount]]:
    """A text with standard dates, and the amounts that it writes in digits."""
    text = plain(text).replace("%", " percent")
    if not _DIGIT.search(text):
        return text, []
    dated = _with_standard_dates(text, language)
    return dated, find_amounts(dated, decimal_mark(text, language), frozenset(["en", language]))


@lru_cache(maxsize=4096)
def by_value(text: str, language: str, wanted: Decimal | None = None) -> str:
    """A text with its dates and numbers in one form.

    With `wanted`, number words are read only in the sentences that may spell that number.
    """
    text, in_digits = _in_digits(text, language)
    amounts, languages = list(in_digits), frozenset(["en", language])
    for sentence in _SENTENCE.finditer(text):
        if wanted is None or may_spell(sentence[0], wanted, languages):
            found, offset = find_spelled_amounts(sentence[0], languages), sentence.start()
            amounts += [Amount(offset + start, offset + end, value) for start, end, value in found]
    pieces, position = [], 0
    for start, end, value in sorted(amounts, key=lambda amount: (amount.start, -amount.end)):
        is_pronoun = value == 1 and not text[start].isdigit() and _NO_COUNT.match(text, end)
        if start >= position and value is not None and not is_pronoun:
            pieces += [text[position:start].removesuffix("-" if value < 0 else ""), f" {canonical(value)} "]
            position = end
    return re.sub("  +", " ", "".join([*pieces, text[position:]])).strip()


def may_hold(text: str, number: str, language: str) -> bool:
    """Whether `by_value` might find a number in a text. This quick test spares most texts that search.

    If its digits do not occur as they are, it can only be rounded (`3 million`), grouped, or in words.
    """
    if number in text or not number.isdigit() or number.endswith("00"):
        return True
    digits = _NOT_DIGIT.sub("", plain(text))
    is_compound = len(number) > 4 and not text.isascii()  # Such as 2万5.
    return number in digits or is_compound or may_spell(text, Decimal(number), frozenset(["en", language]))
