"""Preparing a reply for reading: its plain form and its sentences.

Every scan here is a single pass, so reading a reply takes linear time.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

from polyroute.languages import cldr
from polyroute.languages.spelling import normalize

_POWER = re.compile("[⁻⁺²³¹⁰⁴-⁹][²³¹⁰⁴-⁹]*")
_CIRCLED = re.compile("[①-⑳]")
_VULGAR = re.compile("[¼½¾⅐-⅞]")
_LOCAL_DIGIT = re.compile(r"[^\D0-9]")
_INVISIBLE = re.compile("[\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
# Most texts have none of the symbols above, and one search shows that sooner than four do.
_ANY_SYMBOL = re.compile(f"[⁻⁺²³¹⁰⁴-⁹①-⑳¼½¾⅐-⅞{_INVISIBLE.pattern[1:-1]}]")
_PUNCTUATION = {"−": "-", "‐": "-", "‒": "-", "⁄": "/", "’": "'", "٫": ".", "٬": ","}
_LATEX = {"\\,": " ", "\\;": " ", "\\:": " ", "\\!": "", "\\ ": " ", "\\$": "$", "\\%": "%", "\\times": "×",
          "\\cdot": "×", "\\thinspace": " ", " \\over ": "/", "\\div": "÷"}  # fmt: skip
_TERM = r"\s?(?:\{ ?(-?\d[\d.,]{0,20}) ?\}|(\d))"
_FRACTION = re.compile(rf"\\[cdt]?frac{_TERM}{_TERM}")
_WRAPPER = re.compile(r"\\(?:text[a-z]{0,4}|math[a-z]{2,4}|mbox)\s?\{([^{}]{0,200})\}")
_SENTENCE_CHARS = 600
_SENTENCE = re.compile(r"[^\n].*?(?:[.!?](?<![ (*][A-Z]\.)(?<!^[A-Z]\.)(?=\s)|[。।።۔؟]|$)", re.MULTILINE)
_DOTTED_DATE = re.compile(
    r"\d(?<![\d.]\d)\d?\. (?:[01]?\d\. [12]\d{3}|(?P<month>[^\W\d_]{3,12})(?=\.? [12]\d{3}|\.?$))",
    re.MULTILINE,
)
# The languages that put a full stop after the day of a date.
_DOTTING = ("cs", "da", "de", "et", "fi", "hr", "nb", "sk", "sl", "sr", "sr-Latn")


def visible(text: str) -> str:
    """The text without characters that show nothing, such as the marks that set writing direction."""
    return text if text.isascii() else _INVISIBLE.sub("", text)


def _follows_digit(match: re.Match[str]) -> bool:
    return match.string[match.start() - 1 : match.start()].isdecimal()


def _power(match: re.Match[str]) -> str:
    """A superscript as an exponent if it follows a digit. After a letter it is a unit's, and is dropped."""
    if match[0] in "⁻⁺":  # An ion's charge.
        return match[0]
    return f"^{match[0]}" if _follows_digit(match) else ""


def _fraction(match: re.Match[str]) -> str:
    return f"{' ' if _follows_digit(match) else ''}{match[1] or match[2]}/{match[3] or match[4]}"


def _symbols_spelled_out(text: str) -> str:
    """The text with its superscripts, circled numbers and fractions set apart, which NFKC would not do."""
    text = _POWER.sub(_power, visible(text))
    text = _CIRCLED.sub(lambda match: f"({unicodedata.numeric(match[0]):.0f})", text)
    return _VULGAR.sub(r" \g<0>", text)


def plain(text: str) -> str:
    """The text with ASCII digits and punctuation, and without LaTeX's spacing and font commands."""
    if not text.isascii():
        text = _symbols_spelled_out(text) if _ANY_SYMBOL.search(text) else text
        text = normalize("NFKC", text.replace("，", "､"))  # A Chinese comma never groups digits.
        text = _LOCAL_DIGIT.sub(lambda match: str(int(match[0])), text)
        for mark, meaning in _PUNCTUATION.items():
            text = text.replace(mark, meaning)
    text = text.replace("{,}", ",").replace("\r", "")
    if "\\" not in text:
        return text
    for markup, meaning in _LATEX.items():
        text = text.replace(markup, meaning)
    return _FRACTION.sub(_fraction, unwrap(text))


def unwrap(text: str) -> str:
    """The text without LaTeX's font commands."""
    return _WRAPPER.sub(r"\1", text)


@cache
def _dotted_months() -> set[str]:
    return {name.lower() for code in _DOTTING for name in cldr.month_names(code)}


def with_dates_masked(text: str) -> str:
    """The text with `_` for each full stop inside a date, as in `3. Oktober 1990`, which ends nothing."""

    def masked(date: re.Match[str]) -> str:
        is_date = date["month"] is None or date["month"].lower() in _dotted_months()
        return date[0].replace(".", "_") if is_date else date[0]

    return _DOTTED_DATE.sub(masked, text)


def sentences(text: str) -> list[str]:
    """A text's sentences, each cut to its last few hundred characters. `B. Lisbon` stays in one piece."""
    found = _SENTENCE.finditer(with_dates_masked(text))
    return [text[sentence.start() : sentence.end()][-_SENTENCE_CHARS:] for sentence in found]


def sentences_backwards(text: str) -> Iterator[str]:
    """The sentences from the last to the first, split only as far as they are asked for."""
    for line in reversed(text.split("\n")):
        yield from reversed(sentences(line))


def first_sentence(text: str) -> str:
    line = text.lstrip("\n").partition("\n")[0][: 2 * _SENTENCE_CHARS]
    match = _SENTENCE.search(with_dates_masked(line))
    return line[: match.end()][:_SENTENCE_CHARS] if match else ""
