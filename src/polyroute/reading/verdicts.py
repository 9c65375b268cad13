"""The mark that a judge's reply gives."""

import re
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from polyroute.chat.thinking import split_thinking
from polyroute.languages.phrases import every_language, lower, phrases
from polyroute.reading.markup import COLONS, boxes, first_and_last
from polyroute.reading.text import plain

_MARKUP = r"(?:[ \t*_#`$\[\]{}(\"']|\\boxed|\\[(\[\])])*+"
_RANGE = r"[01] ?(?:[-–~]|to) ?"
_POINTS = r"(?:points?|pts|punkt(?:en?)?|puntos?|балл\w*|[分点점])"
_OUT_OF = r"(?:/|out of|of|von|de|sur|sobre|su|van|av|из|із|з|z|na|dari|trên|من|满分|満点)"
# What stands between a label and its mark: a scale before or after a colon, and a few small words.
_LEAD = re.compile(
    rf"{_MARKUP}(?:(?:{_RANGE}|out of |/|max\.? )(?P<scale>\d{{1,3}})\){_MARKUP})?"
    rf"(?P<colon>[{COLONS}=>|–—]|-(?= )|(?=\s{{0,5}}\n))?\s*+{_MARKUP}"
    rf"(?:(?:on a scale (?:of|from) {_RANGE}|{_RANGE}(?=\d+ ?(?:scale|\))))"
    rf"(?P<later>\d{{1,3}}+)[^\d\n]{{1,30}})?"
    rf"(?:(?:of|is|an?|would be|von|ist|de|es|est|是|为|は|는|은) ?){{0,2}}{_MARKUP}"
)
_MARK = re.compile(
    r"(?P<mark>-?\d{1,4}+(?:[.,]\d{1,6}+)?+)(?!\d)"
    rf"(?:[ *\]}}$]*{_POINTS}? ?\(?{_OUT_OF} ?\**(?P<top>\d{{1,4}})|(?P<percent> ?%))?"
)
# Chinese, Japanese and Korean may name the scale first, as in `10点満点中8点`.
_SCALE_FIRST = re.compile(
    r"(?P<top>\d{1,3}) ?[分点점] ?(?:満点中|満点で|中|만점에|만점 중|중) ?(?P<mark>\d{1,3}(?:\.\d)?)"
)
_IS_RANGE = re.compile(r" ?[-–~]\d| (?:to|or) \d")
_WORD_FOLLOWS = re.compile(rf" (?!{_POINTS}|because|for|since|as\b)[^\W\d]")
_ENDS_LINE = re.compile(rf"[ *]*{_POINTS}?[ *.。]*(?:\n|$)")
_ENDS_TEXT = re.compile(rf"[ *]*{_POINTS}?[ *.。]*\Z")
_IN_BRACKETS = re.compile(r"\[\[ ?|\[result\] ?")
_GIVES = re.compile(r"\bi(?: would|'d)? (?:give|rate|award|assign)(?: (?:it|this|the|reply|answer|an?))* \**")
_OF_THE_WHOLE = re.compile(
    r"\b(?:overall|final|total|revised|corrected|my\b|gesamt|global|общ|итогов)|[总總総]|最[终終]|최종|종합"
)
# What a judge quotes is the graded reply's. A JSON object's keys, and a mark as a string, are its own.
_QUOTED = re.compile(
    r'(?P<own>"[^"\n]{1,40}" ?:|"[\d./ ]{1,9}")'
    r'|"[^"\n]{0,300}"|“[^“”\n]{0,300}”|「[^「」\n]{0,300}」|«[^«»\n]{0,300}»|(?m:^>.*)'
)
_FENCE = re.compile(r"^```\w*$\n?", re.MULTILINE)
_CLAUSE_BREAK = re.compile(r"[\n.。!?{,;|]")
_ASPECT_WORDS = 3


class _Rank(IntEnum):
    """How surely a mark is the verdict."""

    ASPECT = 0
    IN_SENTENCE = 1
    LABELLED = 2
    OVERALL = 3


class _Mark(NamedTuple):
    """A mark that a judge gave. `value` is None for a range, and `top` is None if no scale is named."""

    rank: _Rank
    position: int
    value: float | None
    top: int | None


@cache
def _label() -> re.Pattern[str]:
    return re.compile(rf"{phrases('scores', every_language()).pattern}|\b(?:overall|verdict)(?=\**:)")


def _mark_at(text: str, start: int, rank: _Rank, top: int | None = None) -> _Mark | None:
    """The mark at an offset. A number that counts something, as in `Note: 2 steps`, is none."""
    found = _MARK.match(text, start)
    if found is None:
        return None
    value = float(found["mark"].replace(",", "."))
    if found["top"] or found["percent"]:
        return _Mark(rank, start, value, int(found["top"] or 100))
    if _IS_RANGE.match(text, found.end()):
        return _Mark(rank, start, None, top)
    return None if _WORD_FOLLOWS.match(text, found.end()) else _Mark(rank, start, value, top)


def _after_label(text: str, label: re.Match[str]) -> _Mark | None:
    lead = _LEAD.match(text, label.end())
    assert lead is not None
    before = _CLAUSE_BREAK.split(text[max(0, label.start() - 60) : label.start()])[-1]
    has_colon = lead["colon"] is not None
    if _OF_THE_WHOLE.search(before + label[0]):
        rank = _Rank.OVERALL if has_colon else _Rank.LABELLED
    elif has_colon and not any(map(str.isalpha, before)):
        rank = _Rank.LABELLED
    else:
        rank = _Rank.ASPECT if has_colon and len(before.split()) <= _ASPECT_WORDS else _Rank.IN_SENTENCE
    scale = lead["scale"] or lead["later"]
    return _mark_at(text, lead.end(), rank, int(scale) if scale else None)


def _alone(text: str, start: int) -> _Mark | None:
    """The mark of a line that holds nothing else."""
    found = _MARK.search(text, start)
    is_alone = found and not text[start : found.start()].strip("* ") and _ENDS_LINE.match(text, found.end())
    return _mark_at(text, found.start(), _Rank.IN_SENTENCE) if found and is_alone else None


def _closing(text: str, top_score: int) -> _Mark | None:
    """The only mark on the judge's scale, if it ends the text, whatever the words before it."""
    marks = [found for found in _MARK.finditer(text) if found["top"] == str(top_score)]
    if len(marks) != 1 or not _ENDS_TEXT.match(text, marks[0].end()):
        return None
    return _mark_at(text, marks[0].start(), _Rank.IN_SENTENCE)


def _marks(text: str, top_score: int) -> list[_Mark]:
    """The marks of a lower-cased text. Where a label and brackets mark one number, the label ranks it."""
    found = [_after_label(text, label) for label in first_and_last(_label().finditer(text))]
    found += [_mark_at(text, each.end(), _Rank.LABELLED) for each in _IN_BRACKETS.finditer(text)]
    found += [_mark_at(text, text.find(content, at + 1), _Rank.LABELLED) for at, content in boxes(text)]
    found += [_mark_at(text, each.end(), _Rank.IN_SENTENCE) for each in _GIVES.finditer(text)]
    if not any(found):
        found = [_alone(text, 0), _alone(text, text.rfind("\n") + 1)]
    if not any(found):
        found = [_closing(text, top_score)]
    return list({mark.position: mark for mark in reversed(found) if mark}.values())


def read_verdict(reply: str, top_score: int, truncated: bool = False) -> float | None:
    """A judge's mark as a share of `top_score`, or of the scale that the judge names, as in `4/5`.

    None if the reply was cut off, has no mark on the scale, or has only marks for several aspects.
    """
    text = _QUOTED.sub(lambda quote: quote["own"] or " ", lower(plain(split_thinking(reply)[1])))
    text = _SCALE_FIRST.sub(r"\g<mark>/\g<top>", _FENCE.sub("", text))
    marks = [] if truncated else _marks(text.strip(), top_score)
    if not marks:
        return None
    rank, _, value, top = max(marks, key=lambda mark: (mark.rank, mark.position))
    if value is None or (rank is _Rank.ASPECT and len({mark.value for mark in marks}) > 1):
        return None
    top = top_score if top is None else top
    return value / top if top and 0 <= value <= top else None
