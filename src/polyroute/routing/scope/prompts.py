"""How routers of format 3 and before tell their application's requests: by the runs of words in its prompt.

Later routers have the exact templates of `logs.templates` in their place.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import orjson
from xxhash import xxh32_intdigest

from polyroute.base.components import Component
from polyroute.chat.messages import message_text
from polyroute.languages.words import words

# The share of the prompt's runs in the last message that a request must have.
_SHARE_WITHIN = 0.9
_RUN_WORDS, _READ_CHARS = 3, 20_000
_NUMBER = re.compile(r"\d+")


def _runs(text: str) -> set[int]:
    """A hash of each run of three words. All numbers count alike, so that a date changes nothing."""
    found = words(_NUMBER.sub("0", text[:_READ_CHARS]))
    starts = range(max(len(found) - _RUN_WORDS + 1, min(len(found), 1)))
    return {xxh32_intdigest(" ".join(found[at : at + _RUN_WORDS]).encode()) for at in starts}


def has_history(request: Mapping[str, Any]) -> bool:
    return any(message.get("role") in ("user", "assistant") for message in request["messages"][:-1])


class RequestShape(NamedTuple):
    """A request's runs of words: in its last message, and before that or else in its format and tools."""

    before: set[int]
    within: set[int]

    @classmethod
    def of(cls, request: Mapping[str, Any]) -> Self:
        *earlier, last = request["messages"]
        before = {run for message in earlier for run in _runs(message_text(message))}
        form = [each for name in ("response_format", "tools") if (each := request.get(name))]
        if not before and form not in ([], [{"type": "text"}]):
            before = _runs(orjson.dumps(form, option=orjson.OPT_SORT_KEYS).decode())
        return cls(before, _runs(message_text(last)))


class SharedPrompt(Component):
    """What one task's requests have in common, as hashes.

    A request has at least `fewest_known` of the runs in `before`, and at most `most_unknown` others. So a
    system prompt that never varied must match whole, and one with a name or a passage in it may vary as much.
    `is_required` says that the task had no other questions to speak of.
    """

    before: list[int]
    fewest_known: int
    most_unknown: int
    within: list[int]
    has_history: bool
    has_tools: bool
    is_required: bool

    def matches(self, shape: RequestShape) -> bool:
        known = len(shape.before.intersection(self.before))
        return (
            known >= self.fewest_known
            and len(shape.before) - known <= self.most_unknown
            and len(shape.within.intersection(self.within)) >= _SHARE_WITHIN * len(self.within)
        )
