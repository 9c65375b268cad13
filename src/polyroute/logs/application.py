"""A row of an application's log: which of its columns hold the request, the reply and the usage."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from polyroute.base.json_values import amount, mapping, number
from polyroute.chat.messages import NotReplayable, UnreadableChat, message_text
from polyroute.chat.translation import KNOWN_SHAPES
from polyroute.chat.usage import billed_cost
from polyroute.logs import chats
from polyroute.logs.chats import Cells
from polyroute.rows.cells import NO_NUMBER, cell_text, parse_structure
from polyroute.rows.layout import Layout

AS_IS = "as_is"
REQUEST_COLUMNS = (
    *("request", "request_body", "proxy_server_request", "messages", "body", "kwargs", "input", "inputs"),
    *("prompt", "conversation", "conversations"),
)
REPLY_COLUMNS = ("response", "response_body", "completion", "output", "outputs", "reply")
_OTHER_NAMES = {
    "id": ("custom_id",),
    "model": ("model_name", "provided_model_name", "providedmodelname", "request_model"),
    "answer": ("expected", "expected_output", "expectedoutput", "ideal"),
    "cost": (
        "cost_usd",
        "costusd",
        "total_cost",
        "totalcost",
        "calculatedtotalcost",
        "response_cost",
        "spend",
    ),
}
_FAILED_STATUS = re.compile(r"(?:[45]\d\d|-\d)(?:\.0)?|error|fail(?:ed|ure)", re.IGNORECASE)
_STATUS_COLUMNS = ("status_code", "status", "response_status")
_MILLISECONDS_COLUMNS = ("latency_ms", "latencyms", "duration_ms", "delay_ms")
_START_COLUMNS = ("starttime", "start_time", "starttimeunixnano")
_END_COLUMNS = ("endtime", "end_time", "endtimeunixnano")
# A Unix time in seconds is less than this, and one in milliseconds or a finer unit is more.
_LATEST_SECOND = 1e11
# An object with one of these keys is some client's record of a request, and not what a user wrote.
_REQUEST_KEYS = {
    *("model", "messages", "contents", "parts", "role", "system", "system_prompt", "prompt", "instructions"),
    *("input", "inputs", "args", "kwargs"),
}
_HIDDEN = "a logger's placeholder stands for its text. Switch off the logger's redaction or masking"
# What loggers write in place of a text, or of a part of it.
_PLACEHOLDERS = {
    "litellm_truncated": "LiteLLM cut a text in it. Raise its MAX_STRING_LENGTH_PROMPT_IN_DB",
    "<truncated due to size": "Langfuse cut a text in it",
    "@@@langfuseMedia:": "Langfuse's placeholder stands for its image or audio",
    **dict.fromkeys(("redacted-by-litellm", "__REDACTED__", "<fully masked due to"), _HIDDEN),
}
_MASK = re.compile(r"[\[<{*_ ]+(?:redacted|masked|hidden|omitted|filtered)[\]>}*_ ]+", re.IGNORECASE)
# In a log, a column of one of these names is about the application's own business.
_NOT_IN_LOGS = ("context", "subject", "category", "options")


class Logged(NamedTuple):
    """A row's chat request, if any. `fields` replace the row's own, and `defaults` fill its blank ones."""

    request: dict[str, Any]
    fields: dict[str, Any]
    defaults: list[tuple[str, Any]]


def _first(cells: Cells, names: tuple[str, ...]) -> Any:
    return next((cells[name] for name in names if cells.get(name) not in (None, "")), None)


def _nested(cells: Cells) -> Cells:
    """With objects in place of columns such as `request.messages`, which `pandas.json_normalize` makes."""
    whole = dict(cells)
    for name in (name for name in cells if "." in name and name.partition(".")[0] not in cells):
        *path, last = name.split(".")
        node = whole
        for part in path:
            node = mapping(node.setdefault(part, {}))
        if cells[name] not in (None, ""):
            node[last] = cells[name]
    return whole


def _refuse_unknown_request(cells: Cells, fields: Cells) -> None:
    """Raise if the cell that should hold the request holds a record of it in an unknown shape."""
    if not any(name in cells for name in REPLY_COLUMNS):
        return
    names = [name for name in REQUEST_COLUMNS if cells.get(name) not in (None, "", {}, "{}")]
    if not names or (fields.get("request") and "request" not in cells):
        return
    cell = cells[names[0]]
    _check_not_hidden(cell)
    value = parse_structure(cell.strip()) if isinstance(cell, str) and cell.lstrip()[:1] in "{[" else cell
    first = mapping(value[0] if isinstance(value, list) and value else value)
    if first == {"messages": []}:
        raise UnreadableChat("its request has no messages. Have the logger record their content")
    if first.keys() & _REQUEST_KEYS or (first and chats.is_langfuse(cells)):
        keys = ", ".join(map(str, first))[:100]
        raise UnreadableChat(f"'{names[0]}' holds a request of an unknown shape ({keys}). {KNOWN_SHAPES}")


def _check_not_hidden(logged: Any, texts: Iterable[Any] = ()) -> None:
    """Raise if a logger's placeholder is anywhere in what was logged, or is the whole of one of the texts."""
    written = str(logged)
    for placeholder, reason in _PLACEHOLDERS.items():
        if placeholder in written:
            raise NotReplayable(reason)
    if any(isinstance(text, str) and _MASK.fullmatch(text) for text in texts):
        raise NotReplayable(_HIDDEN)


def _request(cells: Cells, fields: Cells, layout: Layout) -> dict[str, Any] | None:
    """Beside a plain question, messages count only if no strategy of polyroute's may have made them."""
    question = fields.get("question") or None
    if request := chats.request_in(fields.get("request")):
        return request
    if (question and fields.get("strategy") not in (None, AS_IS)) or not layout.keys("request"):
        return None
    present = (cells[name] for name in REQUEST_COLUMNS if name in cells)
    if request := next(filter(None, map(chats.request_in, present)), None):
        return request
    if question is None:
        _refuse_unknown_request(cells, fields)
    has_system_prompt = bool(fields.get("system_prompt"))
    if question is None and (has_system_prompt or any(name in cells for name in REPLY_COLUMNS)):
        question = fields.get("request") or _first(cells, ("prompt", "input"))
    elif not has_system_prompt:
        return None
    return {"messages": [{"role": "user", "content": question}]} if isinstance(question, str) else None


def _last_user_text(messages: list[dict[str, Any]]) -> str:
    texts = (message_text(message) for message in reversed(messages) if message["role"] == "user")
    if (text := next(filter(str.strip, texts), None)) is None:
        raise UnreadableChat("its request has no text from the user")
    return text


def _has_failed(cells: Cells) -> bool:
    error = cell_text(_first(cells, ("error", "error_str"))).strip()
    statuses = [cell_text(cells.get(name)).strip() for name in _STATUS_COLUMNS]
    if chats.is_langfuse(cells):
        statuses.append(cell_text(cells.get("level")))
    has_error = error not in NO_NUMBER and error.lower() not in ("false", "0", "{}", "[]")
    return has_error or any(map(_FAILED_STATUS.fullmatch, statuses))


def _reply(cells: Cells, fields: Cells, layout: Layout, messages: list[dict[str, Any]]) -> dict[str, Any]:
    """The response's fields. If `messages` end in it, that message is taken off."""
    cell = fields.get("response")
    if "response" not in layout.columns:
        cell = _first(cells, REPLY_COLUMNS)
        if cell is None and cells.get("choices"):  # The row is the completion itself.
            cell = {"choices": cells["choices"], "usage": {}}
    found = chats.reply_fields(cell, may_be_object=True) or ({} if cell is None else {"response": cell})
    if _has_failed(cells) and not found.get("finish_reason"):  # The cell then holds an error's text.
        return {"response": ""}
    last = messages[-1]
    if last["role"] == "assistant" and str(found.get("response", "")).strip() in (
        "",
        message_text(last).strip(),
    ):
        messages.pop()
        return found if found.get("response") else chats.reply_fields(last, may_be_object=True)
    return found


def _seconds(cell: Any) -> float:
    """A time as seconds since 1970, or NaN."""
    with suppress(ValueError, OverflowError):
        if math.isnan(number(cell)):
            return datetime.fromisoformat(str(cell)).timestamp()
    seconds = number(cell)
    while _LATEST_SECOND < seconds < math.inf:
        seconds /= 1000
    return seconds


def _duration(cells: Cells) -> float | None:
    """The seconds from a row's start to its end."""
    start, end = _first(cells, _START_COLUMNS), _first(cells, _END_COLUMNS)
    return amount(round(_seconds(end) - _seconds(start), 4)) or None if start and end else None


def _with_known_usage(logged: Logged, cells: Cells, layout: Layout) -> Logged:
    """The row without the figures that only stand for unknown ones, unless the layout names their column.

    Loggers write 0 for a model without a price, and for a reply from their cache, whose time says nothing.
    Langfuse's `latency` is in seconds or in milliseconds, depending on the export.
    """
    unknown = [name for name in ("cost", "prompt_tokens") if number(cells.get(name)) == 0]
    defaults = [(name, cell) for name, cell in logged.defaults if name != "cost" or number(cell) != 0]
    if (duration := _duration(cells)) and chats.is_langfuse(cells):
        unknown.append("latency")
    defaults.append(("latency", duration))
    if cell_text(cells.get("cache_hit")).lower() == "true":
        defaults = [(name, cell) for name, cell in defaults if name != "latency"]
    blanks = {name: None for name in unknown if name not in layout.columns}
    return Logged(logged.request, logged.fields | blanks, defaults)


def _beside(cells: Cells) -> list[tuple[str, Any]]:
    """The fields that logs hold under other names than polyroute's."""
    usage = chats.usage_in(cells)
    milliseconds = chats.number_in(_first(cells, _MILLISECONDS_COLUMNS), "latency_ms")
    return [
        *((field, _first(cells, names)) for field, names in _OTHER_NAMES.items()),
        *((field, usage[field]) for field in ("prompt_tokens", "completion_tokens")),
        ("cost", billed_cost({"usage": usage}, None)),
        ("cost", amount(chats.object_in(_first(cells, ("cost_details", "costdetails"))).get("total"))),
        ("latency", None if milliseconds is None else milliseconds / 1000),
    ]


def read_logged(cells: Cells, fields: Cells, layout: Layout) -> Logged:
    """What a row's request and completion hold. Nothing, for a row that has only plain texts."""
    question, changed = fields.get("question"), dict[str, Any]()
    if request := chats.request_in(question):
        question = None
    else:
        cells = cells if question else _nested(cells)
        request = _request(cells, fields, layout)
    if request is None:
        if not (found := chats.reply_fields(fields.get("response"), fields.get("task") == "json")):
            return Logged({}, {}, [])
        return Logged({}, {"response": found["response"]}, [*_beside(cells), *found.items()])
    request = chats.whole_request(request, cells, fields.get("system_prompt") or cells.get("system"))
    found = _reply(cells, fields, layout, request["messages"])
    texts = [*(message["content"] for message in request["messages"]), found.get("response")]
    _check_not_hidden([request, found.get("response")], texts)
    if "response" in found:
        changed["response"] = found["response"]
    if not question:
        changed["question"] = _last_user_text(request["messages"])
        changed |= dict.fromkeys({*_NOT_IN_LOGS} - layout.columns.keys() - layout.values.keys())
    defaults = [("strategy", AS_IS), ("model", request.get("model")), *_beside(cells), *found.items()]
    return _with_known_usage(Logged(request, changed, defaults), cells, layout)
