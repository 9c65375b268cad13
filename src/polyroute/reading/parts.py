"""The parts of a reply that translates before it reasons: under a heading, or between tags."""

import re
from typing import NamedTuple

from polyroute.reading.markup import TAG_OPENS

_OPENS = re.compile("<translation>", re.IGNORECASE)
_CLOSES = re.compile("</translation>", re.IGNORECASE)
_HEADING = re.compile(
    r"^[^\w\n]{0,8}(?:(?:step |part )?1[^\w\n]{1,6})?"
    r"(?:english translation|translation|translated (?:question|problem)|in english)"
    r"[a-z ()]{0,40}(?:[*_]{0,2}[:：][*_]{0,2}|[*_]{0,2}[ \t]{0,8}$)",
    re.IGNORECASE | re.MULTILINE,
)
# Some models head the translation as the prompt heads the question.
_QUESTION = re.compile(r"[\s*#]{0,8}question[*_]{0,2}:", re.IGNORECASE)
_LINE_START = r"\n[^\w\n]{0,8}(?:(?:step |part )?\d[^\w\n]{1,6})?"
_REASONING = re.compile(
    rf"(?:{_LINE_START}|(?<=[.?!\"”]) [ *]{{0,4}})reasoning[*_]{{0,2}}(?:[:：]|\n)", re.IGNORECASE
)
_OTHER_WORKING = re.compile(
    rf"{_LINE_START}(?:solution|solv|step|reasoning|explanation|let's|let us|now,? |to solve)"
    r"|\n[ \t]{0,8}(?:---|#|\*\*(?!options|question|answer|final answer|[A-J][.)]))|</?[a-z_]{3,20}>",
    re.IGNORECASE,
)
_ANSWER = re.compile(
    rf"{_LINE_START}(?:final )?answer|(?<=[.?!]) {{1,4}}(?:final )?answer:|<answer>", re.IGNORECASE
)
_PARAGRAPH = re.compile(r"\n[ \t]{0,8}\n(?![\s*>-]{0,8}(?:\(?[A-J][.)]\s|(?:Question|Options)\*{0,2}:))")
# Small models close the tag only after they have answered.
_WORKING_IN_TAGS = re.compile(
    r"(?:\n[^\w\n]{0,8}|(?<=[.?!]) {1,4})"
    r"(?:(?:final )?answer|reasoning|explanation|solution|step \d)\*{0,2}:",
    re.IGNORECASE,
)
_LABELS = re.compile(
    r"^[ \t*>-]{0,8}(?:\(?[A-J][.)]\s|(?:Question|Options|Problem|Translation)\*{0,2}:)|\*\*", re.MULTILINE
)


class Parts(NamedTuple):
    """A reply's translation, if it has one, and the rest. `spill` is working that stands inside the tags."""

    translation: str | None
    rest: str
    spill: str = ""


def _start_of(pattern: re.Pattern[str], text: str) -> int:
    found = pattern.search(text)
    return found.start() if found else len(text)


def _open_ended(text: str) -> Parts:
    """A text that opens with a translation, which ends at the next heading, or else with its paragraph."""
    text = text.strip()
    if repeated := _HEADING.match(text):
        text = text[repeated.end() :].strip()
    text = f"\n{text}" if _REASONING.match(f"\n{text}") else text
    end, answer = _start_of(_REASONING, text), _start_of(_ANSWER, text)
    if end == len(text):
        end = _start_of(_OTHER_WORKING, text)
    if answer <= end:
        end = min(answer, _start_of(_PARAGRAPH, text))
    return Parts(text[:end], text[end:])


def _tagged(block: str) -> Parts:
    """The text after an opening tag."""
    inside, *after = _CLOSES.split(block)
    if not after:
        return _open_ended(block)
    inside = inside.strip()
    end = _start_of(_WORKING_IN_TAGS, inside)
    return Parts(inside[:end], "".join(after), inside[end:])


def _joined(texts: list[str]) -> str:
    return "\n".join(filter(None, map(str.strip, texts)))


def split_translation(text: str, headed: bool = True) -> Parts:
    """The parts of a reply. Without `headed` only tags count: a text may have that heading of its own."""
    lead, *blocks = _OPENS.split(text)
    if _CLOSES.search(lead):
        lead, blocks = "", [lead, *blocks]
    if len(blocks) > 1 and not _CLOSES.search(text) and not _open_ended(blocks[0]).rest:
        blocks = ["</translation>".join(blocks)]  # The second tag lacks its slash.
    found = [_tagged(block) for block in blocks]
    if headed and not found and (heading := _HEADING.search(text, 0, _start_of(TAG_OPENS, text))):
        lead, found = text[: heading.start()], [_open_ended(text[heading.end() :])]
    elif headed and not found and _QUESTION.match(text) and _REASONING.search(text):
        lead, found = "", [_open_ended(text)]
    if not found:
        return Parts(None, text.strip())
    rest = _joined([lead, *(each.rest for each in found)])
    return Parts((found[0].translation or "").strip() or None, rest, _joined([each.spill for each in found]))


def without_translation(text: str, headed: bool = True) -> str:
    """The reply without its translation, unless that leaves nothing."""
    parts = split_translation(text, headed)
    return parts.rest or parts.spill or parts.translation or ""


def bare_translation(translation: str) -> str | None:
    """A translation on one line, without its labels and the options' letters."""
    return " ".join(_LABELS.sub("", translation).split()).strip('"“” ') or None
