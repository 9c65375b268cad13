"""What CLDR knows of any language: its name, its decimal mark, and its words for numbers and dates.

The names come through langcodes, the formats through Babel, and spelled numbers through ICU.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

# Splits `00 million` at its digits. French `mille` has none, and is split at its end.
_COMPACT_FORM = re.compile("(0+|$)")
_SPELLING_RULES = (
    *("numbering", "cardinal", "cardinal-masculine", "cardinal-feminine", "cardinal-neuter"),
    *("cardinal-native", "cardinal-alternate2"),  # Korean's own numerals, and Chinese 两.
)


@cache
def _locale(code: str) -> Any:
    """Babel's locale for the code, or else for its language. None if CLDR has neither."""
    from babel import Locale, UnknownLocaleError

    for candidate in (code, code.partition("-")[0]):
        try:
            return Locale.parse(candidate, sep="-")
        except (UnknownLocaleError, ValueError):
            continue
    return None


@cache
def english_name(code: str) -> str:
    """Such as `Chinese (Traditional)`; the code itself if it names no language."""
    import langcodes

    return langcodes.get(code).display_name() if langcodes.tag_is_valid(code) else code


@cache
def decimal_mark(code: str) -> str:
    """A point or a comma. The other of the two, a space or an apostrophe groups digits."""
    locale = _locale(code)
    return "," if locale and locale.number_symbols["latn"]["decimal"] == "," else "."


class Multiplier(NamedTuple):
    """A word such as `million`. In some languages it leads its number, as in Swahili's `milioni 2`."""

    factor: int
    leads: bool = False


def _compact_forms(locale: Any, width: str) -> Iterator[tuple[str, Multiplier]]:
    for by_size in locale.compact_decimal_formats[width].values():
        for size, form in by_size.items():
            before, zeros, after = _COMPACT_FORM.split(form.pattern.partition(";")[0], 1)
            word = (before + after).replace("'", "").strip("\u200f\xa0 .")
            factor = int(size) // 10 ** max(0, len(zeros) - 1)
            yield word, Multiplier(factor, leads=bool(zeros) and word in before)


def _is_unmistakable(word: str, factor: int, is_abbreviation: bool) -> bool:
    """Whether a word after a number is surely a multiplier.

    `M` and `mil` are units too, and the short words for 10^12 and more begin others, as Korean 조 does 조각.
    """
    if factor > 10**9 and len(word) < 6:
        return False
    if is_abbreviation:
        return len(word) >= 3 and word not in ("mil", "мил")
    return len(word) > 1 or not word.isascii()


@cache
def multipliers(code: str) -> dict[str, Multiplier]:
    """The words for thousands, millions and so on, in each plural form and as `Mio` or `млн`."""
    locale = _locale(code)
    return {
        word: meaning
        for width in (("short", "long") if locale else ())
        for word, meaning in _compact_forms(locale, width)
        if _is_unmistakable(word, meaning.factor, width == "short")
    }


@cache
def _speller(code: str, rules: str) -> Callable[[float], str]:
    """Spells numbers by one of ICU's sets of rules. Where a language lacks them, ICU takes its default."""
    from icu4py.messageformat import MessageFormat

    message = MessageFormat(f"{{0,spellout,%spellout-{rules}}}", code.partition("-")[0])
    return lambda number: message.format({"0": number})


def spell(number: float, code: str) -> str:
    """A number in words, as it is said in counting."""
    return _speller(code, "numbering")(number)


def number_words(code: str) -> dict[str, int]:
    """The whole numbers below a thousand in words, in each gender and style."""
    spellers = [_speller(code, rules) for rules in _SPELLING_RULES]
    return {spelled(number): number for spelled in spellers for number in range(1000)}


def day_words(code: str) -> dict[str, int]:
    """The days of a month in words, as they are counted and as ordinals."""
    spellers = [_speller(code, rules) for rules in ("numbering", "ordinal", "ordinal-masculine")]
    return {spelled(day).replace("\xad", ""): day for spelled in spellers for day in range(1, 32)}


def month_name(month: int) -> str:
    return _locale("en").months["format"]["wide"][month].lower()


def month_names(code: str) -> dict[str, int]:
    """The months' numbers by their names: in full and short, alone and as a date inflects them."""
    locale = _locale(code)
    # Hebrew joins "in" to the month.
    prefixes = re.findall(r"([^\x00-\x7f\s]+)MMMM", locale.date_formats["long"].pattern if locale else "")
    return {
        prefix + name.rstrip("."): month
        for prefix in ("", *prefixes)
        for context in (("stand-alone", "format") if locale else ())
        for width in ("abbreviated", "wide")
        for month, name in locale.months[context][width].items()
        if not name.rstrip(".").isdigit()
    }


def date_words(code: str) -> list[str]:
    """The words between the parts of a date, such as Spanish `de` and Chinese `年`."""
    locale = _locale(code)
    pattern = locale.date_formats["full"].pattern + locale.date_formats["long"].pattern if locale else ""
    quoted_or_local = re.findall(r"'([^']+)'|([^\x00-\x7f\s]+)", pattern)
    return [word for pair in quoted_or_local if (word := "".join(pair).strip(" ."))]


@cache
def month_comes_first(code: str) -> bool:
    """Whether `03/04/2020` is in March."""
    locale = _locale(code)
    pattern = locale.date_formats["short"].pattern if locale else "dM"
    return pattern.index("M") < pattern.index("d")


def country_names(code: str) -> list[str]:
    locale = _locale(code)
    return [name for region, name in locale.territories.items() if region.isalpha()] if locale else []
