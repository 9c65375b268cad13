"""A store file's lines after its header, as records, as JSON and as bills. docs/formats.md describes them."""

import logging
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.base.json_values import amount
from polyroute.chat.calls import Call, Reply, chain, finite_logprob
from polyroute.languages import language_code
from polyroute.money import Usage
from polyroute.records import Example, Question, Reference, Response

log = logging.getLogger(__name__)
# A call's line opens with its key and endpoint, so that an index can be built without parsing the rest.
CALL_OPENING = b'{"call":"'
KEY_LENGTH = 32
# What the line of a response without calls holds, by which it is found without parsing.
NO_CALLS = b',"calls":[],'
# What the line of a question with its application's request holds.
A_REQUEST = b'"request":"'
_RESPONSE_FIELDS = tuple(field.name for field in fields(Response))
# These are left out of a line where they have their default.
_OPTIONAL_FIELDS = {
    "request",
    "ignored_fields",
    "use",
    "streamed",
    "audited",
    "cost_is_computed",
    "reported_model",
}
_BLANK = Response("")

_QUESTION_FIELDS = frozenset(field.name for field in fields(Question))
_REFERENCE_FIELDS = frozenset(field.name for field in fields(Reference))
_TEXT_FIELDS = ("reasoning", "finish_reason", "host", "saw", "reported_model")


class DamagedLine(Exception):
    """A line holds no record. Only the checks in this module raise it, so a bug is never taken for damage."""


class SentLine(NamedTuple):
    """A request about to leave. Unless a later line says how it ended, it counts at `worst_cost`."""

    key: str
    worst_cost: float | None


class CallLine(NamedTuple):
    """A reply under its call's key. A `reused` one is a copy, and was paid for in another file."""

    key: str
    reply: Reply
    reused: bool


class UnusableLine(NamedTuple):
    """The end of a request that did not answer its call. `paid` is its reply, or None if it was free."""

    key: str
    paid: Reply | None


class ResponseLine(NamedTuple):
    """A question's response: the keys of its calls, and the fields in which it differs from their chain.

    A `reused` one has no calls, and was paid for where it was first stored.
    """

    example: Example
    calls: Sequence[str]
    changes: dict[str, Any]
    reused: bool = False

    def response(self, replies: Sequence[Reply]) -> Response:
        if not replies:
            return Response(**{"text": "", **self.changes})
        chained = chain([reply.read() for reply in replies])
        return replace(chained, **self.changes) if self.changes else chained


class FailureLine(NamedTuple):
    """A question that got no response. `question` is `question_key`'s."""

    id: str
    error: str
    question: str | None


Line = SentLine | CallLine | UnusableLine | ResponseLine | FailureLine


def question_key(example: Example) -> str:
    """A fingerprint of a question's id and of what is asked."""
    return digest([example.id, *example.question.asked])


def response_key(example: Example, response: Response) -> str:
    """A fingerprint that changes when a response is replaced, or its question or gold is."""
    reference = example.reference
    return digest(
        [example.question.asked, reference.golds, reference.score, response.text, response.reasoning]
    )


def json_object(raw: bytes) -> dict[str, Any]:
    try:
        data = orjson.loads(raw)
    except orjson.JSONDecodeError:
        raise DamagedLine("it is not JSON") from None
    if type(data) is not dict:
        raise DamagedLine("it is not a JSON object")
    return data


def text_at(data: dict[str, Any], name: str) -> str:
    if type(value := data.get(name)) is not str:
        raise DamagedLine(f"'{name}' is not a text")
    return value


def _optional_text_at(data: dict[str, Any], name: str) -> str | None:
    return None if data.get(name) is None else text_at(data, name)


def _object_at(data: dict[str, Any], name: str) -> dict[str, Any]:
    if type(value := data.get(name)) is not dict:
        raise DamagedLine(f"'{name}' is not an object")
    return value


def _list_at(data: dict[str, Any], name: str) -> list[Any]:
    if type(values := data.get(name, [])) is not list:
        raise DamagedLine(f"'{name}' is not a list")
    return values


def _texts_at(data: dict[str, Any], name: str) -> tuple[str, ...]:
    texts = tuple(_list_at(data, name))
    for text in texts:
        if type(text) is not str:
            raise DamagedLine(f"'{name}' is not a list of texts")
    return texts


def _record_fields(data: dict[str, Any], part: str, known: Set[str], required: Set[str]) -> dict[str, Any]:
    """The stored fields of a question or a reference. A user's own dataset decides their types."""
    values = _object_at(data, part)
    if not required <= values.keys() <= known:
        raise DamagedLine(f"'{part}' lacks a field, or has an unknown one")
    for name, value in values.items():
        if type(value) is list:
            values[name] = tuple(value)
    return values


def _response_fields(data: dict[str, Any], part: str) -> dict[str, Any]:
    """The stored fields of a `Response`. A figure that is no number counts as unknown."""
    values = _object_at(data, part)
    for name, value in values.items():
        if name == "text":
            text_at(values, name)
        elif name in _TEXT_FIELDS:
            _optional_text_at(values, name)
        elif name in ("logprobs", "option_logprobs"):  # JSON stores -Infinity as null.
            values[name] = tuple(map(finite_logprob, _list_at(values, name)))
        elif name == "steps":
            values[name] = _texts_at(values, name)
        elif name not in _RESPONSE_FIELDS:
            raise DamagedLine(f"'{part}' has the unknown field '{name}'")
        elif not isinstance(value, (int, float)):
            values[name] = None
    return values


def response_at(data: dict[str, Any], part: str) -> Response:
    values = _response_fields(data, part)
    text_at(values, "text")
    return Response(**values)


def _reply(data: dict[str, Any]) -> Reply:
    response = response_at(data, "reading") if "reading" in data else None
    body = None if response else _object_at(data, "reply")
    latency, cost, live_cost = (
        amount(data.get("latency")),
        amount(data.get("cost")),
        amount(data.get("live_cost")),
    )
    endpoint = _optional_text_at(data, "endpoint")
    return Reply(body, endpoint, latency, cost, response, "refused" in data, live_cost=live_cost)


def _example(data: dict[str, Any]) -> Example:
    asked = _record_fields(data, "question", _QUESTION_FIELDS, {"text", "language", "task"})
    text_at(asked, "text")
    try:
        asked["language"] = language_code(text_at(asked, "language"))
    except UserError:
        raise DamagedLine("'language' names no language") from None
    reference = Reference(**_record_fields(data, "reference", _REFERENCE_FIELDS, {"answer"}))
    return Example(text_at(data, "id"), Question(**asked), reference)


def reply_data(reply: Reply) -> dict[str, Any]:
    content = {"reading": _record_data(reply.read())} if reply.body is None else {"reply": reply.body}
    data = {"endpoint": reply.endpoint, "latency": reply.latency, "cost": reply.cost, **content}
    if reply.refused:
        data["refused"] = True
    if reply.live_cost is not None:
        data["live_cost"] = reply.live_cost
    return data


def parse_line(raw: bytes) -> Line:
    """The record that a line holds. Raises `DamagedLine` if it holds none."""
    data = json_object(raw)
    if "sent" in data:
        return SentLine(text_at(data, "sent"), amount(data.get("worst_cost")))
    if "call" in data:
        return CallLine(text_at(data, "call"), _reply(data), bool(data.get("reused")))
    if "unusable" in data:
        return UnusableLine(text_at(data, "unusable"), _reply(data) if "cost" in data else None)
    if "error" in data:
        return FailureLine(text_at(data, "id"), str(data["error"]), _optional_text_at(data, "question"))
    calls, changes = _texts_at(data, "calls"), _response_fields(data, "response")
    return ResponseLine(_example(data), calls, changes, bool(data.get("reused")))


def read_lines(
    path: Path, warn: bool = True, holding: bytes = b"", damaged: list[int] | None = None
) -> Iterator[tuple[int, Line]]:
    """Each line with its offset. A torn last line is normal after a kill; other damage is reported.

    Lines that are not `holding` those bytes are skipped unread. `damaged` gains each reported line's number.
    """
    with path.open("rb") as file:
        offset = len(file.readline())
        for number, raw in enumerate(file, start=2):
            try:
                line = parse_line(raw) if holding in raw else None
            except DamagedLine as damage:
                line = None
                if warn and raw.endswith(b"\n") and raw.strip():
                    log.warning(
                        "%s, line %d is damaged (%s); its question counts as not yet asked.",
                        path,
                        number,
                        damage,
                    )
                    if damaged is not None:
                        damaged.append(number)
            if line is not None:
                yield offset, line
            offset += len(raw)


def line_at(path: Path, offset: int) -> Line:
    with path.open("rb") as file:
        file.seek(offset)
        return parse_line(file.readline())


def call_data(key: str, call: Call, reply: Reply, reused: bool) -> dict[str, Any]:
    return {"call": key, **reply_data(reply), **call.content(), **({"reused": True} if reused else {})}


def _record_data(record: Question | Reference | Response) -> dict[str, Any]:
    data = {name: getattr(record, name) for name in record.__dataclass_fields__}
    for name in _OPTIONAL_FIELDS & data.keys():
        if data[name] == record.__dataclass_fields__[name].default:
            del data[name]
    return data


def response_data(example: Example, response: Response, calls: Sequence[tuple[str, Reply]]) -> dict[str, Any]:
    implied = chain([reply.read() for _, reply in calls]) if calls else _BLANK
    changes = {
        name: value
        for name in _RESPONSE_FIELDS
        if (value := getattr(response, name)) != getattr(implied, name)
    }
    asked = {"question": _record_data(example.question), "reference": _record_data(example.reference)}
    return {"id": example.id, **asked, "calls": [key for key, _ in calls], "response": changes}


def bills(lines: Iterable[Line]) -> Iterator[Usage]:
    """The usage of each request and each imported response.

    A request that has no line for its end timed out, or was in flight at a kill. It counts at its worst case.
    """
    unended: dict[str, float | None] = {}
    seen: set[str] = set()
    for line in lines:
        if isinstance(line, SentLine):
            if line.key in unended:
                yield Usage.billed(None, unended[line.key])
            unended[line.key] = line.worst_cost
        elif isinstance(line, UnusableLine) or (isinstance(line, CallLine) and not line.reused):
            worst_cost = unended.pop(line.key, None)
            reply: Reply | None = line.reply if isinstance(line, CallLine) else line.paid
            if reply:
                yield reply.usage(worst_cost)
        elif isinstance(line, ResponseLine) and not (line.calls or line.reused):
            response = line.response(())
            # A corrected gold, or an import that adds fields, stores the same response again.
            key = digest([line.example.id, response.text, response.reasoning, response.cost, response.tokens])
            if key not in seen:
                seen.add(key)
                yield Usage.of([response])
    yield from (Usage.billed(None, worst_cost) for worst_cost in unended.values())
