"""Answers that a reply marks as such: in a LaTeX box, between tags, or in a field of a JSON object."""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

import regex

from polyroute.languages.phrases import every_language, lower, phrases

COLONS = ":：ঃ፡፦"
_Item = TypeVar("_Item")
# A reply with more boxes or cues is stuck in a loop; its first and last ones are read.
_MAX_MARKS = 200
_BOX_CHARS = 1000
_ANSWER_TAG = r"(?:final[_ -]?)?answer"
_BOX_OPENS = re.compile(r"\\(?:boxed|fbox)\s?\{")
_BRACED = regex.compile(r"\{(?:\\.|[^{}]|(?R))*+\}")
TAG_OPENS = re.compile(f"<{_ANSWER_TAG}>", re.IGNORECASE)
TAG_CLOSES = re.compile(f"</{_ANSWER_TAG}>", re.IGNORECASE)

_OBJECT_OPENS = re.compile(r"""\{\s{0,20}["'][^"'\n]{1,40}["']\s?:""")
_FIELD = re.compile(
    r"""[{,]\s{0,20}["'](?P<key>[^"'\n]{1,40})["']\s?:\s{0,5}(?:\[\s{0,20}(?=[^\],]{1,400}\]))?"""
    r"""(?P<value>"(?:[^"\\]|\\.){0,400}"|'[^'\n]{0,400}'|-?\d[\d.eE+-]{0,40}|null|None)"""
)
# Models leave LaTeX unescaped, and JSON would take the start of `\frac` for a form feed.
_LATEX_BACKSLASH = re.compile(r"(?<!\\)\\(?=[bft][a-z]{2})")
_KEY_NOUN = re.compile(r"(?:final|correct|selected|best|my)? ?(?P<noun>.+?)(?: ?(?:letter|text|value))?")
_OTHER_ANSWER_KEYS = ("choice", "option", "letter", "result", "solution", "value")


class Statement(NamedTuple):
    """An answer, and the offset at which the reply states it."""

    position: int
    answer: str


def first_and_last(marks: Iterable[_Item]) -> list[_Item]:
    """All the boxes or cues of a reply, without the middle ones if it has too many."""
    kept = list(marks)
    del kept[_MAX_MARKS // 2 : -_MAX_MARKS // 2]
    return kept


def boxes(text: str) -> list[Statement]:
    """The content of each box and each pair of answer tags, in order."""
    found = []
    for opening in first_and_last(_BOX_OPENS.finditer(text)):
        if braced := _BRACED.match(text, opening.end() - 1, opening.end() + _BOX_CHARS):
            found.append(Statement(opening.start(), braced[0][1:-1].strip()))
    for opening in first_and_last(TAG_OPENS.finditer(text)):
        if closing := TAG_CLOSES.search(text, opening.end(), opening.end() + _BOX_CHARS):
            found.append(Statement(opening.start(), text[opening.end() : closing.start()].strip()))
    return sorted(found)


def _key_rank(key: str) -> int:
    """How surely a key names the answer: 2 for a cue, 1 for a word such as `result`, else 0."""
    words = _KEY_NOUN.fullmatch(lower(key).replace("_", " "))
    noun = words["noun"] if words else ""
    return 2 if phrases("cues", every_language()).fullmatch(noun) else int(noun in _OTHER_ANSWER_KEYS)


def _field_text(value: str) -> str:
    if value in ("null", "None"):
        return ""
    if not value.startswith(('"', "'")):
        # A further zero keeps `1.125` from being read as thousands where the point groups them.
        return f"{value}0" if re.search(r"\.\d{3}$", value) else value
    try:
        return json.loads(_LATEX_BACKSLASH.sub(r"\\\\", value), strict=False)
    except ValueError:
        return value[1:-1]


def json_as_tags(text: str) -> str:
    """The text with a JSON object replaced by its answer, between tags, so that no other field is read.

    The object is not parsed, since models cut it short, quote it as Python does, and wrap it in prose.
    """
    opening = _OBJECT_OPENS.search(text)
    fields = first_and_last(_FIELD.finditer(text, opening.start())) if opening else []
    best = max(reversed(fields), key=lambda field: _key_rank(field["key"]), default=None)
    if opening is None or best is None or not _key_rank(best["key"]):
        return text
    end = text.find("}", fields[-1].end())
    after = text[end + 1 :] if end >= 0 else ""
    return f"{text[: opening.start()]}<answer>{_field_text(best['value'])}</answer>{after}"
