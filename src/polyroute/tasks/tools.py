"""An agent's next step. The answer is the tools that a reply calls, with their arguments."""

from functools import lru_cache
from typing import Any

from polyroute.base.json_values import listed, mapping
from polyroute.reading.candidates import Reading
from polyroute.reading.objects import canonical_json, parse_json, without_fields
from polyroute.records import Question
from polyroute.tasks.base import GoldCell, Task


def _calls_in(text: str) -> list[dict[str, Any]]:
    """The calls in `{"tool_calls": [{"name": ..., "arguments": ...}]}`. Empty for any other text."""
    calls = listed(mapping(parse_json(text)).get("tool_calls"))
    if not all(isinstance(mapping(call).get("name"), str) for call in calls):
        return []
    return [{"name": call["name"], "arguments": call.get("arguments") or {}} for call in calls]


def _written(calls: list[dict[str, Any]]) -> str:
    """Parallel calls have no order, so they are sorted."""
    return canonical_json({"tool_calls": sorted(calls, key=canonical_json)})


@lru_cache(maxsize=4096)
def _compared(answer: str, ignored_fields: tuple[str, ...]) -> str:
    calls = _calls_in(answer)
    for call in calls:
        call["arguments"] = without_fields(call["arguments"], set(ignored_fields))
    return _written(calls) if calls else answer


class Tools(Task):
    name = "tools"
    takes_passage = True
    picks_one_letter = False

    def read(self, text: str, question: Question) -> Reading:
        """The calls, which a response has on its last line. A reply in plain text has no answer."""
        calls = _calls_in(text.rpartition("\n")[2]) or _calls_in(text)
        if not calls:
            return Reading(None)
        answer = _written(calls)
        return Reading(answer, True, (answer,))

    def gold(self, cell: GoldCell, question: Question) -> str:
        if calls := _calls_in(cell.text):
            return _written(calls)
        raise cell.error(
            f"the answer '{cell.text[:40]}' is not a list of calls such as "
            '{"tool_calls": [{"name": "refund", "arguments": {"order": 7}}]}'
        )

    def comparable(self, answer: str, question: Question) -> str:
        """`ignored_fields` are paths within each call's arguments."""
        return _compared(answer, tuple(question.ignored_fields))
