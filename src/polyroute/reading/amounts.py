"""Amounts: numbers with all that belongs to their value, as in 2^10, 3 / 4, $1.5M, milioni 2 or minus 3."""

import re
from decimal import Context, Decimal, DecimalException
from functools import lru_cache
from typing import NamedTuple

from polyroute.languages import cldr, get_language
from polyroute.languages.phrases import Languages, alternation, ends_with, entries, lower, phrases
from polyroute.reading.numerals import Number, find_numbers, multipliers
from polyroute.reading.text import plain

_ARITHMETIC = Context(prec=100, Emax=99, Emin=-99)
_EXPONENT = r"\^ ?(?:\{ ?([-+]?\d{1,3}) ?\}|\(([-+]?\d{1,3})\)|([-+]?\d{1,3})(?!\d|[.,]\d))(?!\^)"
_POWER = re.compile(_EXPONENT)
_TIMES_TEN = re.compile(rf" {{0,2}}[×x*·⋅] {{0,2}}10{_EXPONENT}|[eE]([-+]?\d{{1,3}})(?!\w)")
_ABBREVIATION = re.compile(r"(?:[kKM]|(?P<of_money> ?(?:[KMB]|mn)|m))(?![A-Za-z])")
_ABBREVIATED = {"k": 10**3, "m": 10**6, "b": 10**9}
_CURRENCIES = tuple("$€£¥₹")
_UNITS_POWER = re.compile(r"[A-Za-z]\^\{?-?$")
_OVER = re.compile(r" ?/ ?-?")
# Chinese, Japanese and Korean name the denominator first.
_PARTS_OF = re.compile(r" ?(?:分之|分の|분의) ?")
# Hindi and Bengali put "and a half" first.
_HALF_BEFORE = re.compile("(?:साढ\\u093c?े|সাড\\u09bcে) $")
_FUNCTIONS = r"\\(?:sqrt|[cdt]?frac|binom|log|ln|exp|sin|cos|tan)"
_SYMBOL_BEFORE = re.compile(
    rf"(?:√|∛|\bsqrt|{_FUNCTIONS}|(?:π|\\pi) ?[/×*]|\^|_(?=\{{)|\}} ?(?=[{{/])/?"
    r"|(?<![\w'])[xXnN] ?[-+*/]|(?:[\dxyn]\) ?|^ *)/)[ ({\[-]*$"
)
_SYMBOL_AFTER = re.compile(
    rf" ?[/×*]? ?(?:[π√∛]|\\pi\b|pi\b|sqrt|{_FUNCTIONS})|\)?\^(?!\{{?(?:\\circ|°|o\b|st|nd|rd|th))"
    r"|[xyXY](?![A-Za-z\d]| ?[$\d])| ?[-+*] ?\(*[xXyYnN](?![^\W\d]|')|\(\d*[a-z] ?[-+]"
)


class Amount(NamedTuple):
    """An amount in a sentence. `value` is None if it is only part of a formula, as the 2 of `2π` is."""

    start: int
    end: int
    value: Decimal | None


@lru_cache(maxsize=1024)
def _minus_words(languages: Languages) -> re.Pattern[str]:
    """A pattern for a text that ends in a word for the minus sign."""
    spelled = (plain(cldr.spell(-7, code).replace(cldr.spell(7, code), "")).strip() for code in languages)
    return re.compile(
        rf"{alternation([*filter(None, spelled), *entries('negatives', languages)])} ?[$€£¥₹]?$"
    )


@lru_cache(maxsize=1024)
def _leading_multiplier(languages: Languages) -> re.Pattern[str]:
    leading = (word for word, multiplier in multipliers(languages).items() if multiplier.leads)
    return re.compile(rf"({alternation(leading)}) $")


@lru_cache(maxsize=1024)
def _fraction_words(languages: Languages) -> tuple[dict[str, float], re.Pattern[str]]:
    """The phrases such as `and a half`, and a pattern for one, with any unit before and multiplier after."""
    files = (get_language(code).fractions for code in sorted(languages))
    parts = {lower(plain(phrase)): part for file in files for phrase, part in file.items()}
    phrase = "|".join(map(re.escape, sorted(parts, key=len, reverse=True))) or "(?!)"
    return parts, re.compile(
        rf"(?: [^\W\d]{{1,15}}(?= \w{{1,3}} ))??[ -]?(?P<part>{phrase})(?![a-z]| of\b)"
        rf"(?: (?P<multiplier>{alternation(multipliers(languages))}))?"
    )


def with_fraction_words(amount: Amount, lowered: str, languages: Languages) -> Amount:
    """A whole amount with what follows it in words, as in `3 and a half` or `3 horas y media`."""
    parts, pattern = _fraction_words(languages)
    start, end, value = amount
    if value is None or value != value.to_integral_value() or not (words := pattern.match(lowered, end)):
        return amount
    if (
        abs(value) >= 1000 and not lowered[end - 1].isdigit()
    ):  # In `2 millones y medio`, it is half a million.
        return Amount(start, words.end(), None)
    factor = multipliers(languages)[words["multiplier"]].factor if words["multiplier"] else 1
    return Amount(start, words.end(), (value + Decimal(parts[words["part"]]).copy_sign(value)) * factor)


def _mixed(whole: Amount, part: Amount, sentence: str, languages: Languages) -> Amount | None:
    """A whole number and a proper fraction as one: `2 ½`, `3 and 1/2`, `3と2分の1`."""
    if whole.value is None or part.value is None or not 0 < part.value < 1:
        return None
    written = sentence[part.start : part.end]
    if not sentence[whole.start : whole.end].isdigit() or not ("/" in written or _PARTS_OF.search(written)):
        return None
    joint = lower(sentence[whole.end : part.start]).strip(" ")
    if joint and not phrases("ands", languages).fullmatch(joint):
        return None
    return Amount(whole.start, part.end, whole.value + part.value.copy_sign(whole.value))


def _exponent(match: re.Match[str]) -> int:
    return int(next(filter(None, match.groups())))


def _with_suffix(number: Number, sentence: str) -> Amount:
    """The number with the exponent or the abbreviated multiplier that follows it."""
    start, end, value = number
    try:
        if power := _POWER.match(sentence, end):
            if "/" in sentence[start:end]:
                return Amount(start, power.end(), None)
            return Amount(
                start, power.end(), _ARITHMETIC.power(abs(value), _exponent(power)).copy_sign(value)
            )
        if scale := _TIMES_TEN.match(sentence, end):
            return Amount(start, scale.end(), _ARITHMETIC.scaleb(value, _exponent(scale)))
    except DecimalException:
        return Amount(start, len(sentence), None)
    letter = _ABBREVIATION.match(sentence, end)
    is_money = letter and (
        sentence.endswith(_CURRENCIES, 0, start) or sentence.startswith(_CURRENCIES, letter.end())
    )
    if letter and (is_money or not letter["of_money"]):
        return Amount(start, letter.end(), value * _ABBREVIATED[letter[0].strip()[0].lower()])
    return Amount(start, end, value)


def _quotient(first: Amount, second: Amount, sentence: str) -> Amount | None:
    """Two amounts as one, if nothing but a fraction's bar stands between them."""
    between = sentence[first.end : second.start]
    if _OVER.fullmatch(between):
        top, bottom = first.value, second.value
    elif _PARTS_OF.fullmatch(between):
        top, bottom = second.value, first.value
    else:
        return None
    is_chain = sentence[first.start : second.end].count("/") > 1  # Such as a date.
    return Amount(first.start, second.end, None if is_chain or top is None or not bottom else top / bottom)


def _with_prefix(amount: Amount, sentence: str, languages: Languages, is_first: bool) -> Amount:
    """The amount with the multiplier or the word for minus that leads it."""
    start, end, value = amount
    if (
        value is None
        or _SYMBOL_BEFORE.search(sentence, max(0, start - 12), start)
        or _SYMBOL_AFTER.match(sentence, end)
    ):
        return Amount(start, end, None)
    lowered = lower(sentence[:start])
    if not lowered:
        return amount
    if word := _leading_multiplier(languages).search(lowered, max(0, start - 20)):
        start, value = word.start(), value * multipliers(languages)[word[1]].factor
    if half := _HALF_BEFORE.search(lowered, max(0, start - 8)):
        start, value = half.start(), value + Decimal("0.5")
    if is_first and (sign := minus_at(lowered[:start], languages)) is not None:
        start, value = sign, -value
    return Amount(start, end, value)


def minus_at(before: str, languages: Languages) -> int | None:
    """The offset of a word for minus at the end of a text. None if it subtracts: `the eggs minus 3`."""
    word = _minus_words(languages).search(before, max(0, len(before) - 20))
    if word is None:
        return None
    lead = before[: word.start()].rstrip(" *(=:")
    return word.start() if ends_with(lead, languages, "links") or not lead[-1:].isalpha() else None


def find_amounts(sentence: str, mark: str, languages: Languages) -> list[Amount]:
    """Every amount in a sentence that `plain` has normalised."""
    amounts: list[Amount] = []
    lowered = lower(sentence)
    for number in find_numbers(sentence, mark, languages):
        if amounts and (
            number.start < amounts[-1].end or _UNITS_POWER.search(sentence, amounts[-1].end, number.start)
        ):
            continue  # It is the exponent of the last one, or of its unit.
        amount = with_fraction_words(_with_suffix(number, sentence), lowered, languages)
        if amounts and (quotient := _quotient(amounts[-1], amount, sentence)):
            amounts.pop()
            amount = quotient
        if amounts and (mixed := _mixed(amounts[-1], amount, sentence, languages)):
            amounts.pop()
            amount = mixed
        amounts.append(amount)
    return [_with_prefix(amount, sentence, languages, index == 0) for index, amount in enumerate(amounts)]
