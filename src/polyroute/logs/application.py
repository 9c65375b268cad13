"""A row of an application's log: which of its columns hold the request, the reply and the usage."""

import re
from typing import Any, NamedTuple

from polyroute.base.json_values import mapping
from polyroute.chat.messages import message_text
from polyroute.chat.usage import billed_cost
from polyroute.logs import chats
from polyroute.logs.chats import Cells
from polyroute.rows.cells import NO_NUMBER, cell_text
from polyroute.rows.layout import Layout

AS_IS = "as_is"
REQUEST_COLUMNS = (
    *("request", "request_body", "proxy_server_request", "messages", "body", "kwargs", "input", "inputs"),
    *("prompt", "conversation"),
)
REPLY_COLUMNS = ("response", "response_body", "completion", "output", "outputs", "reply")
_OTHER_NAMES = {
    "id": ("custom_id",),
    "model": ("model_name", "provided_model_name", "providedmodelname"),
    "answer": ("expected", "expected_output", "expectedoutput", "ideal"),
    "cost": ("cost_usd", "total_cost", "totalcost", "response_cost", "spend"),
}
_FAILED_STATUS = re.compile(r"[45]\d\d(?:\.0)?|error|fail(?:ed|ure)", re.IGNORECASE)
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
    has_system_prompt = bool(fields.get("system_prompt"))
    if question is None and (has_system_prompt or any(name in cells for name in REPLY_COLUMNS)):
        question = fields.get("request") or _first(cells, ("prompt", "input"))
    elif not has_system_prompt:
        return None
    return {"messages": [{"role": "user", "content": question}]} if isinstance(question, str) else None


def _last_user_text(messages: list[dict[str, Any]]) -> str:
    texts = (message_text(message) for message in reversed(messages) if message["role"] == "user")
    if (text := next(filter(str.strip, texts), None)) is None:
        raise chats.UnreadableChat("its request has no text from the user")
    return text


def _has_failed(cells: Cells) -> bool:
    status, error = (
        cell_text(_first(cells, names)).strip() for names in (("status_code", "status"), ("error",))
    )
    has_error = error not in NO_NUMBER and error.lower() not in ("false", "0", "{}", "[]")
    return has_error or bool(_FAILED_STATUS.fullmatch(status))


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


def _beside(cells: Cells) -> list[tuple[str, Any]]:
    """The fields that logs hold under other names than polyroute's."""
    usage = chats.usage_in(cells)
    milliseconds = chats.number_in(_first(cells, ("latency_ms", "latencyms", "duration_ms")), "latency_ms")
    return [
        *((field, _first(cells, names)) for field, names in _OTHER_NAMES.items()),
        *((field, usage[field]) for field in ("prompt_tokens", "completion_tokens")),
        ("cost", billed_cost({"usage": usage}, None)),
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
    if "response" in found:
        changed["response"] = found["response"]
    if not question:
        changed["question"] = _last_user_text(request["messages"])
        changed |= dict.fromkeys({*_NOT_IN_LOGS} - layout.columns.keys() - layout.values.keys())
    defaults = [("strategy", AS_IS), ("model", request.get("model")), *_beside(cells), *found.items()]
    return Logged(request, changed, defaults)
