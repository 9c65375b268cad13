"""Finding the English translation of the question in a response."""

import re

from polyroute.records import Example, Response
from polyroute.routes import split_sample

# The strategies whose first call returns the translation alone, and all that make one.
_TRANSLATING_FIRST = ("self_translate", "direct_translate")
TRANSLATING = ("translate", *_TRANSLATING_FIRST)
_MAX_CHARS = 12_000
_TAGGED = re.compile(r"<translation>(.*?)</translation>", re.IGNORECASE | re.DOTALL)
_OPENING = re.compile(r"<translation>", re.IGNORECASE)
_HEADING = re.compile(
    r"^[^\w\n]{0,8}(?:(?:step )?1[^\w\n]{1,6})?"
    r"(?:english translation|translation|translated (?:question|problem)|in english)"
    r"[a-z ()]{0,40}(?:[*_]{0,2}:[*_]{0,2}|[*_]{0,2}[ \t]*$)",
    re.IGNORECASE | re.MULTILINE,
)
_NEXT_PART = re.compile(
    r"\n[^\w\n]{0,8}(?:\d[^\w\n]{1,6})?"
    r"(?:solution|solv|step|answer|final answer|reasoning|explanation|let's|let us|now,? |to solve)"
    r"|\n[ \t]*(?:---|#|\*\*(?!options|question|[A-J][.)]))"
    r"|</?[a-z_]{3,20}>|(?<=[.?!]) +(?:final )?answer:",
    re.IGNORECASE,
)
# Small models close the tag only after they have answered.
_WORKING = re.compile(
    r"(?:\n[^\w\n]{0,8}|(?<=[.?!]) +)(?:(?:final )?answer|reasoning|explanation|solution|step \d)\*{0,2}:",
    re.IGNORECASE,
)
_LABELS = re.compile(
    r"^[ \t*>-]{0,8}(?:\(?[A-J][.)]\s|(?:Question|Options|Problem|Translation)\*{0,2}:)|\*\*", re.MULTILINE
)


def is_translating(strategy: str) -> bool:
    return split_sample(strategy)[0] in TRANSLATING


def parse_translation(response: Response, strategy: str) -> str | None:
    """The text between the tags that our prompt asks for, or else under a heading such as `Translation:`.

    Where the closing tag is missing, the translation ends as one under a heading does: at the next part.
    """
    text = response.text[:_MAX_CHARS]
    if split_sample(strategy)[0] in _TRANSLATING_FIRST and response.steps:
        found = response.steps[0][:_MAX_CHARS]
    elif tagged := _TAGGED.search(text):
        found = _WORKING.split(tagged[1].strip(), maxsplit=1)[0]
    elif opening := _OPENING.search(text) or _HEADING.search(text):
        found = _NEXT_PART.split(text[opening.end() :].strip(), maxsplit=1)[0]
    else:
        return None
    return " ".join(_LABELS.sub("", found).split()).strip('"“” ') or None


def english_reference(example: Example) -> str | None:
    """The question and its options, without letters, as `parse_translation` gives them."""
    reference = example.reference
    return reference.question_en and " ".join(
        " ".join([reference.question_en, *reference.options_en]).split()
    )
