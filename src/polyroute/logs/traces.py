"""A tracing tool's export: which of its rows are calls of a model, and a span as a log's usual columns."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from polyroute.base.errors import UserError
from polyroute.base.json_values import first_mapping, listed, mapping
from polyroute.chat.telemetry import from_openinference
from polyroute.logs.chats import Cells, is_langfuse, object_in
from polyroute.rows.cells import parse_structure
from polyroute.rows.tables import Line

log = logging.getLogger(__name__)
# The columns by which a table's header shows that its rows are spans.
SPAN_COLUMNS = ("attributes", "attributes.llm.input_messages", "attributes.gen_ai.input.messages")
_SPAN_IDS = ("span_id", "spanid", "context.span_id", "span_kind")
_MODEL_CALLS = ("generation", "llm", "chat", "text_completion", "generate_content")
_OTHER_OBSERVATIONS = (
    *("span", "event", "agent", "tool", "chain", "retriever", "evaluator", "embedding", "guardrail"),
)
_OTHER_LITELLM_CALLS = re.compile(r"embed|image|transcription|speech|rerank|moderation|mcp|search")
# The attributes whose own keys are dotted paths too. Others, such as a schema, may have dots in a name.
_DOTTED = re.compile(r"(?:message|message_content|tool|tool_call)\.")
_MOST_DOTS = 20
_ERROR_CODES = ("ERROR", "STATUS_CODE_ERROR", 2)
_GENAI_SETTINGS = (
    *("model", "temperature", "top_p", "top_k", "seed", "max_tokens", "stop_sequences"),
    *("frequency_penalty", "presence_penalty"),
)


def _parsed(cell: Any) -> Any:
    return parse_structure(cell.strip()) if isinstance(cell, str) else cell


def _list_in(cell: Any) -> list[Any]:
    """The items of a list, of its JSON, or of an object whose keys are positions."""
    value = _parsed(cell)
    if isinstance(value, dict):
        return [value[key] for key in sorted(filter(str.isdecimal, value), key=int)]
    return listed(value)


def _nested(flat: Cells) -> dict[str, Any]:
    """Attributes with objects in place of their dotted keys."""
    tree: dict[str, Any] = {}
    for name, value in flat.items():
        if value is not None and value != "":
            *path, last = name.split(".", _MOST_DOTS)
            node = tree
            for part in path:
                node[part] = dict(mapping(node.get(part)))
                node = node[part]
            node[last] = value
    return tree


def _items(cell: Any) -> list[dict[str, Any]]:
    """The objects in a list of OpenInference's, whose keys may be dotted and whose lists may be objects."""
    items = []
    for item in map(mapping, _list_in(cell)):
        item = _nested(item) if any(map(_DOTTED.match, item)) else item
        if message := mapping(item.get("message")):
            item = {
                "message": message | {name: _items(message.get(name)) for name in ("contents", "tool_calls")}
            }
        items.append(item)
    return items


def _otlp_value(value: Any) -> Any:
    """The plain value of one that OTLP wraps in its type, such as `{"intValue": "7"}`."""
    kind, inner = next(iter(mapping(value).items()), (None, None))
    if kind == "arrayValue":
        return list(map(_otlp_value, listed(mapping(inner).get("values"))))
    if kind == "kvlistValue":
        return _otlp_attributes(mapping(inner).get("values"))
    return int(str(inner)) if kind == "intValue" and str(inner).isdecimal() else inner


def _otlp_attributes(pairs: Any) -> dict[str, Any]:
    return {str(pair.get("key")): _otlp_value(pair.get("value")) for pair in map(mapping, listed(pairs))}


def _spans(line: Line) -> list[Line]:
    """The line itself, or each span of a line in OTLP's JSON."""
    if not line.cells.keys() & {"resourcespans", "scopespans"}:
        return [line]
    resources = listed(line.cells.get("resourcespans")) or [{"scopeSpans": line.cells.get("scopespans")}]
    scopes = [scope for each in resources for scope in listed(mapping(each).get("scopeSpans"))]
    spans = [span for scope in scopes for span in listed(mapping(scope).get("spans"))]
    return [Line.of(f"{line.place}, span {n}", mapping(span)) for n, span in enumerate(spans, start=1)]


def _attributes(cells: Cells) -> dict[str, Any] | None:
    """A span's attributes. None for a row that is no span."""
    flat = {name.removeprefix("attributes."): cells[name] for name in cells if name.startswith("attributes.")}
    if not (flat or "attributes" in cells):
        return None
    given = _parsed(cells.get("attributes"))
    tree = _nested(flat | (_otlp_attributes(given) if isinstance(given, list) else mapping(given)))
    is_span = tree.keys() & {"gen_ai", "llm"} or any(name in cells for name in _SPAN_IDS)
    return tree if is_span or "span_id" in object_in(cells.get("context")) else None


def _at(tree: Any, path: str) -> Any:
    for name in path.split("."):
        tree = object_in(tree).get(name)
    return tree


def _indexed_messages(cell: Any) -> list[Any]:
    """The messages under `gen_ai.prompt` or `gen_ai.completion`, as earlier conventions have them."""
    messages = map(mapping, _list_in(cell))
    return [each | {"tool_calls": _list_in(each.get("tool_calls")) or None} for each in messages]


def _genai_columns(tree: dict[str, Any]) -> dict[str, Any]:
    own, usage = tree["gen_ai"], mapping(_at(tree, "gen_ai.usage"))
    messages = _list_in(_at(own, "input.messages")) or _indexed_messages(_at(own, "prompt"))
    if messages and (instructions := _at(own, "system_instructions")):
        parts = _list_in(instructions) or [{"type": "text", "content": instructions}]
        messages = [{"role": "system", "parts": parts}, *messages]
    tools = _list_in(_at(own, "tool.definitions")) or [
        {**mapping(each), "parameters": _parsed(mapping(each).get("parameters"))}
        for each in _list_in(_at(tree, "llm.request.functions"))
    ]
    settings = {name: _at(own, f"request.{name}") for name in _GENAI_SETTINGS} | {"tools": tools or None}
    settings["stop_sequences"] = _parsed(settings["stop_sequences"])
    if _at(own, "output.type") == "json":
        settings["response_format"] = {"type": "json_object"}
    replies = _list_in(_at(own, "output.messages")) or _indexed_messages(_at(own, "completion"))
    reason = {"finish_reason": next(iter(_list_in(_at(own, "response.finish_reasons"))), None)}
    return {
        "request": {"messages": messages},
        "model_parameters": {name: value for name, value in settings.items() if value is not None},
        "model": settings["model"] or _at(own, "response.model"),
        "response": reason | first_mapping(replies) if replies else "",
        "usage": {name: count for name, count in usage.items() if not name.startswith("cache")},
    }


def _openinference_columns(tree: dict[str, Any]) -> dict[str, Any]:
    """The request and the completion that a span has whole are more exact than its lists of messages."""
    own, sent, got = tree["llm"], object_in(_at(tree, "input.value")), object_in(_at(tree, "output.value"))
    request = {
        "messages": list(map(from_openinference, _items(_at(own, "input_messages")))),
        "tools": [_parsed(_at(each, "tool.json_schema")) for each in _items(_at(own, "tools"))] or None,
    }
    replies = list(map(from_openinference, _items(_at(own, "output_messages"))))
    reply = replies[-1] | {"finish_reason": _at(own, "finish_reason")} if replies else ""
    counts = {f"{side}_tokens": _at(own, f"token_count.{side}") for side in ("prompt", "completion")}
    return {
        "request": sent if "model" in sent and sent.keys() & {"messages", "input"} else request,
        "model_parameters": object_in(_at(own, "invocation_parameters")),
        "model": sent.get("model") or _at(own, "invocation_parameters.model") or _at(own, "model_name"),
        "response": got if "choices" in got or got.get("object") == "response" else reply,
        "usage": counts | {"cost": _at(own, "cost.total")},
    }


def _other_kind(cells: Cells, attributes: dict[str, Any] | None) -> str | None:
    """The kind of a row that records another step than a model's reply, such as `tool` or `chain`."""
    if attributes is not None:
        named = _at(attributes, "openinference.span.kind") or _at(attributes, "gen_ai.operation.name")
        is_call = attributes.keys() & {"gen_ai", "llm"}
        kind = named or ("llm" if is_call else cells.get("span_kind") or "span")
    elif is_langfuse(cells):
        kind = "embedding" if cells.get("name") == "OpenAI-embedding" else str(cells.get("type")).strip()
        kind = kind if kind.lower() in _OTHER_OBSERVATIONS else None
    elif _OTHER_LITELLM_CALLS.search(str(cells.get("call_type"))):
        kind = cells["call_type"]
    else:
        kind = cells.get("run_type") if "inputs" in cells or "inputs.messages" in cells else None
    return None if not kind or str(kind).strip().lower() in _MODEL_CALLS else f"{kind!s:.30}".lower()


def _with_usual_columns(line: Line, attributes: dict[str, Any]) -> Line:
    is_openinference = _at(attributes, "llm.input_messages") or "gen_ai" not in attributes
    read = _openinference_columns if is_openinference else _genai_columns
    columns = read({"llm": {}} | attributes)
    status = object_in(line.cells.get("status"))
    if status.get("code", status.get("status_code")) in _ERROR_CODES:
        columns["status_code"] = "error"
    return line._replace(cells=columns | line.cells)


def model_calls(lines: Iterable[Line], name: str) -> Iterator[Line]:
    """The lines of the table `name`, without the steps of a trace that are no call of a model."""
    others: Counter[str] = Counter()
    has_calls = False
    for line in (span for each in lines for span in _spans(each)):
        attributes = _attributes(line.cells)
        if kind := _other_kind(line.cells, attributes):
            others[kind] += 1
            continue
        has_calls = True
        yield line if attributes is None else _with_usual_columns(line, attributes)
    counted = ", ".join(f"{kind} {count:,}" for kind, count in others.most_common(10))
    if others and not has_calls:
        raise UserError(
            f"{name} has no call of a model, only other steps ({counted}). Export the generations or LLM "
            "spans too, or name these rows' texts with columns.question=NAME.PART and "
            "columns.response=NAME.PART."
        )
    if others:
        log.info("Skipped the rows of %s that are no call of a model: %s.", name, counted)
