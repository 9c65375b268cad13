"""Classification and extraction into JSON. The answer is the reply's object, which is compared by value."""

from functools import lru_cache

from polyroute.reading.candidates import Reading
from polyroute.reading.objects import (
    canonical_json,
    find_json,
    fits_response_format,
    parse_json,
    without_fields,
)
from polyroute.records import Question
from polyroute.tasks.base import GoldCell, Task


@lru_cache(maxsize=4096)
def _compared(answer: str, ignored_fields: tuple[str, ...]) -> str:
    value = parse_json(answer)
    return answer if value is None else canonical_json(without_fields(value, set(ignored_fields)))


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
