"""An application's requests, told from others by the prompt that they share."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import orjson
from xxhash import xxh32_intdigest

from polyroute.base.components import Component
from polyroute.chat.messages import message_text
from polyroute.languages.words import words
from polyroute.records import Question

# A run of words is part of the prompt if this share of the requests have it before their last message, or
# that share in it. The bar there is high, since users' own messages share phrases too.
_SHARE_BEFORE, _SHARE_WITHIN = 0.01, 0.9
# Fewer shared runs in the last message are a greeting, and no instruction. So are fewer than come before it.
_FEWEST_WITHIN = 5
# The percentage of requests that may be odd ones, and so set no bound.
_ODD_PERCENT = 2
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
    has_history: bool
    has_tools: bool

    @classmethod
    def of(cls, request: Mapping[str, Any]) -> Self:
        *earlier, last = request["messages"]
        before = {run for message in earlier for run in _runs(message_text(message))}
        form = [each for name in ("response_format", "tools") if (each := request.get(name))]
        if not before and form not in ([], [{"type": "text"}]):
            before = _runs(orjson.dumps(form, option=orjson.OPT_SORT_KEYS).decode())
        return cls(before, _runs(message_text(last)), has_history(request), bool(request.get("tools")))


def _shared(texts: Iterable[set[int]], least: float) -> set[int]:
    counts = Counter(run for text in texts for run in text)
    return {run for run, count in counts.items() if count >= least}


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

    @classmethod
    def fit(cls, questions: Sequence[Question]) -> Self | None:
        """None if the questions' requests share nothing that tells them from others."""
        shapes = [
            RequestShape.of(orjson.loads(question.request)) for question in questions if question.request
        ]
        before = _shared((shape.before for shape in shapes), max(2, _SHARE_BEFORE * len(shapes)))
        within = _shared((shape.within for shape in shapes), max(2, _SHARE_WITHIN * len(shapes)))
        if len(within) < max(_FEWEST_WITHIN, len(before)):
            within = set()
        marked = [shape for shape in shapes if within or shape.before & before]
        if not marked:
            return None
        known = [len(shape.before & before) for shape in marked]
        unknown = [len(shape.before - before) for shape in marked]
        most_unknown = 2 * int(np.percentile(unknown, 100 - _ODD_PERCENT, method="lower"))
        fewest_known = int(np.percentile(known, _ODD_PERCENT, method="higher"))
        return cls(
            before=sorted(before),
            fewest_known=fewest_known - min(most_unknown, fewest_known // 4),
            most_unknown=most_unknown,
            within=sorted(within),
            has_history=100 * sum(shape.has_history for shape in marked) > _ODD_PERCENT * len(marked),
            has_tools=2 * sum(shape.has_tools for shape in marked) > len(marked),
            is_required=100 * len(marked) >= (100 - _ODD_PERCENT) * len(questions),
        )

    def matches(self, shape: RequestShape) -> bool:
        known = len(shape.before.intersection(self.before))
        return (
            known >= self.fewest_known
            and len(shape.before) - known <= self.most_unknown
            and len(shape.within.intersection(self.within)) >= _SHARE_WITHIN * len(self.within)
        )
