"""Classification and extraction into JSON. The answer is the reply's object, which is compared by value."""

from functools import lru_cache
from typing import Any

from polyroute.reading.candidates import Reading
from polyroute.reading.objects import canonical_json, find_json, fits_response_format, parse_json
from polyroute.records import Question
from polyroute.tasks.base import GoldCell, Task


def _below(paths: set[str], key: str) -> set[str]:
    return {path.removeprefix(f"{key}.") for path in paths if path.startswith(f"{key}.")}


def _without(value: Any, paths: set[str]) -> Any:
    """A value without the fields at dotted paths. `items.id` and `items.*.id` reach into a list's items."""
    if isinstance(value, dict) and paths:
        return {
            key: _without(field, _below(paths, key) | _below(paths, "*"))
            for key, field in value.items()
            if key not in paths
        }
    if isinstance(value, list) and paths:
        shared = {path.removeprefix("*.") for path in paths}
        return [_without(item, shared | _below(paths, str(index))) for index, item in enumerate(value)]
    return value


@lru_cache(maxsize=4096)
def _compared(answer: str, ignored_fields: tuple[str, ...]) -> str:
    value = parse_json(answer)
    return answer if value is None else canonical_json(_without(value, set(ignored_fields)))


class Json(Task):
    name = "json"
    line = "End with your answer as one JSON object."
    takes_passage = True
    picks_one_letter = False

    def read(self, text: str, question: Question) -> Reading:
        """The reply's JSON with sorted keys, unless it fails the schema that the request gave."""
        value = find_json(text)
        if value is None or not fits_response_format(value, question.request):
            return Reading(None)
        answer = canonical_json(value)
        return Reading(answer, True, (answer,))

    def gold(self, cell: GoldCell, question: Question) -> str:
        value = find_json(cell.text)
        if value is None:
            raise cell.error(
                f'the answer \'{cell.text[:40]}\' is not a JSON object such as {{"topic": "refund"}}. '
                f"For a plain label, set {cell.override('values.task')}=label"
            )
        return canonical_json(value)

    def comparable(self, answer: str, question: Question) -> str:
        return _compared(answer, tuple(question.ignored_fields))
