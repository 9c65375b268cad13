"""Dates as people write them: July 20, 1969, 20 de julio de 1969, 20.07.1969, 1969年7月20日."""

import re
from datetime import date
from functools import lru_cache

import regex

from polyroute.languages import cldr
from polyroute.languages.phrases import Languages, alternation, lower
from polyroute.reading.text import plain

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
def _with_month_names(languages: Languages) -> tuple[dict[str, int], regex.Pattern[str]]:
    """The months by name, and a pattern for a date that has one, with its parts in any usual order."""
    codes = sorted(languages, key=lambda code: code != "en")
    months = {lower(plain(name)): n for code in codes for name, n in cldr.month_names(code).items()}
    fillers = [*_FILLERS, *(word for code in codes for word in cldr.date_words(code))]
    gap = rf"[., ]{{0,2}}(?:{alternation(fillers)}[. ]{{0,2}})?"
    month, day = rf"(?P<month>(?<!\d(?=\d)){alternation(months)}(?!(?<=\d)\d))", f"{_DAY}{_ORDINAL}"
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
    return months, regex.compile("|".join(orders))


@lru_cache(maxsize=256)
def _any_month(languages: Languages) -> re.Pattern[str]:
    """Spares most texts the search for a whole date."""
    return re.compile(alternation(_with_month_names(languages)[0]))


def _standard(written: str, year: str | None, month: int, day: str | None) -> str:
    """A date as `1969 july 20`, of which `July 1969` is then a part. What is no date stays as written."""
    try:
        date(int(year or _LEAP_YEAR), month, int(day or 1))
    except ValueError:
        return written
    return f" {year or ''} {cldr.month_name(month)} {int(day) if day else ''} "


def with_standard_dates(text: str, language: str) -> str:
    """A `plain` text with each date in one form. `03/04/2020` is read as its language does."""

    def from_digits(match: regex.Match[str]) -> str:
        first, second = match["first"], match["second"]
        is_month_first = match.start("year") == match.start() or cldr.month_comes_first(language)
        if max(int(first), int(second)) > 12:
            is_month_first = int(second) > 12
        month, day = (first, second) if is_month_first else (second, first)
        return _standard(match[0], match["year"], int(month), day)

    months, with_name = _with_month_names(frozenset(["en", language]))
    if _any_month(frozenset(["en", language])).search(lower(text)):
        for match in reversed(list(with_name.finditer(lower(text)))):
            standard = _standard(match[0], match["year"], months[match["month"]], match["day"])
            text = text[: match.start()] + standard + text[match.end() :]
    return _IN_DIGITS.sub(from_digits, text)
