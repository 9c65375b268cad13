"""Finding a chat request or a completion in a cell of a log. The `chat` package knows their formats."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from polyroute.base.json_values import amount, first_mapping, mapping
from polyroute.chat.calls import Reply
from polyroute.chat.completions import completion_in
from polyroute.chat.messages import are_messages, message_text, system_prompt_of
from polyroute.chat.responses import as_chat_message, as_chat_request
from polyroute.chat.usage import billed_cost
from polyroute.rows.cells import NO_NUMBER, cell_text, column_key, parse_structure

Cells = Mapping[str, Any]
_LANGCHAIN_ROLES = {"system": "system", "human": "user", "ai": "assistant"}
# The settings that a log may hold beside the messages, or in an object under one of `_SETTINGS_COLUMNS`.
_WHOLE_SETTINGS = ("max_tokens", "max_completion_tokens", "seed", "top_k")
_DECIMAL_SETTINGS = ("temperature", "top_p", "presence_penalty", "frequency_penalty")
_SETTINGS = (
    *(*_WHOLE_SETTINGS, *_DECIMAL_SETTINGS, "stop", "logit_bias", "reasoning_effort", "verbosity", "stream"),
    *("response_format", "tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"),
)
# What is kept of a Responses request. A further field would change the keys of calls that are stored.
_RESPONSES_FIELDS = (
    *("model", "temperature", "top_p", "messages", "max_tokens", "reasoning_effort", "response_format"),
)
_GROUPED = re.compile(r"\d{1,3}(?:[,.\s']\d{3})+")
_SETTINGS_COLUMNS = ("model_parameters", "modelparameters", "parameters", "params", "settings")
_USAGE_COLUMNS = ("usage", "usage_details", "usagedetails", "usage_metadata", "token_usage", "tokenusage")
_TOKEN_NAMES = {
    "prompt_tokens": ("prompt_tokens", "input_tokens", "prompttokens", "prompt_eval_count"),
    "completion_tokens": ("completion_tokens", "output_tokens", "completiontokens", "eval_count"),
}
_SHORT_TOKEN_NAMES = {"prompt_tokens": ("prompt", "input"), "completion_tokens": ("completion", "output")}
_TEXT_KEYS = ("content", "output", "text", "response")
_HOLDS_CHAT = re.compile(
    r"""\s*[\[{].*?["'](?:role|messages?|input|choices|error|content|usage|generations|candidates|done)["']\s*:""",
    re.DOTALL,
)
_ENCODED_TWICE = re.compile(r'"[\[{]')
_OPENS_MESSAGES = re.compile(r"""\s*(?:\[\s*)?\{\s*["'](?:role|messages)["']""")
_OPENS_COMPLETION = re.compile(r"""ChatCompletion\w*\(|\s*\{\s*["']id["']:\s*["']chatcmpl""")


class UnreadableChat(ValueError):
    """A cell is meant to hold a request or a completion, and cannot be read as one."""


def _with_role(item: Any) -> Any:
    """A message of LangChain's in OpenAI's form. Anything else stays as it is."""
    if not isinstance(item, dict) or "role" in item:
        return item
    own = mapping(item.get("kwargs") if "lc" in item else item.get("data")) or item
    role = _LANGCHAIN_ROLES.get(str(own.get("type") or item.get("type")))
    return {"role": role, "content": own["content"]} if role and "content" in own else item


def _structure(cell: Any) -> Any:
    """What a cell spells as JSON or as pandas prints it, if that may be part of a chat. Else the cell."""
    value = cell
    if isinstance(value, str) and _ENCODED_TWICE.match(value):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, str):
        value = (_HOLDS_CHAT.match(value) and parse_structure(value.strip())) or cell
    return list(map(_with_role, value)) if isinstance(value, list) else value


def _object(cell: Any) -> dict[str, Any]:
    return mapping(parse_structure(cell.strip()) if isinstance(cell, str) and "{" in cell else cell)


def _without_nulls(value: Any) -> Any:
    """Parquet gives every object of a column the keys that any has. Only a schema may mean a null."""
    if isinstance(value, list):
        return list(map(_without_nulls, value))
    if isinstance(value, dict):
        kept = (key for key, part in value.items() if part is not None or key in ("default", "const"))
        return {key: _without_nulls(value[key]) for key in kept}
    return value


def _message(given: Any) -> dict[str, Any]:
    if not isinstance(mapping(given).get("role"), str):
        raise UnreadableChat("one of its messages has no 'role'")
    return as_chat_message({"content": None, **given})


def _from_responses_api(request: dict[str, Any]) -> dict[str, Any]:
    """A logged Responses request as a chat request. Its instructions count as its row's system prompt."""
    chat = as_chat_request({**request, "instructions": None})
    return {name: chat.get(name) for name in _RESPONSES_FIELDS} | {"system": request.get("instructions")}


def request_in(cell: Any) -> dict[str, Any] | None:
    """The request of a cell that holds one, or its messages. None for any other cell."""
    value = _structure(cell)
    if isinstance(value, str) and _OPENS_MESSAGES.match(value):
        raise UnreadableChat("its messages are not whole JSON, and may have been cut off")
    if isinstance(value, dict):
        if are_messages([value]) and "content" in value:
            return {"messages": [value]}
        if "model" in value and (isinstance(value.get("input"), str) or are_messages(value.get("input"))):
            return _from_responses_api(value)
        if are_messages(messages := _structure(value.get("messages"))):
            return {**value, **mapping(value.get("extra_body")), "messages": messages, "extra_body": None}
        return request_in(value.get("body") or value.get("json") or value.get("kwargs"))
    return {"messages": value} if are_messages(value) else None


def number_in(cell: Any, name: str) -> int | float | None:
    """The number in a cell, which a CSV file has as text. None where it is missing or has no limit."""
    text = cell_text(cell).strip()
    if text in NO_NUMBER:
        return None
    is_grouped = name in _WHOLE_SETTINGS and _GROUPED.fullmatch(text)
    text = re.sub(r"\D", "", text) if is_grouped else text.replace(",", ".")
    try:
        number = int(text) if text.lstrip("-").isdecimal() else float(text)
    except ValueError:
        raise UnreadableChat(f"'{name}' must be a number, not '{text[:40]}'") from None
    return number if abs(number) < 2**63 else None


def _setting(name: str, cell: Any) -> Any:
    if name in _WHOLE_SETTINGS or name in _DECIMAL_SETTINGS:
        return number_in(cell, name)
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text in NO_NUMBER:
        return cell if name == "stop" and cell.isspace() else None
    if name == "response_format" and text.isidentifier():
        return {"type": text}
    return cell if (parsed := parse_structure(text)) is None else parsed


def whole_request(request: dict[str, Any], cells: Cells, system_prompt: Any) -> dict[str, Any]:
    """A request with the settings and the system prompt that its row holds beside it."""
    beside = dict(cells)
    for column in _SETTINGS_COLUMNS:
        beside |= _object(cells.get(column))
    settings = {name: _setting(name, beside[name]) for name in _SETTINGS if name in beside}
    whole = _without_nulls(settings) | _without_nulls(request)
    messages = list(map(_message, whole["messages"]))
    system = message_text({"content": whole.pop("system", None) or system_prompt})
    if system.strip() and not system_prompt_of(messages):
        messages.insert(0, {"role": "system", "content": system})
    return whole | {"messages": messages}


def usage_in(holder: Cells) -> dict[str, Any]:
    """The tokens that an object or a row gives, under OpenAI's names."""
    own = {column_key(name): cell for name, cell in holder.items()}
    usage = next(filter(None, (_object(own.get(name)) for name in _USAGE_COLUMNS)), {})
    usage = {column_key(name): figure for name, figure in usage.items()}
    for field, names in _TOKEN_NAMES.items():
        figures = [*map(usage.get, (*names, *_SHORT_TOKEN_NAMES[field])), *map(own.get, names)]
        usage[field] = next((figure for figure in figures if figure not in (None, "")), None)
    if isinstance(usage["prompt_tokens"], int | float) and "input_tokens" in usage:
        # Anthropic counts the cached ones apart.
        cached = (amount(usage.get(f"cache_{kind}_input_tokens")) for kind in ("read", "creation"))
        usage["prompt_tokens"] += sum(filter(None, cached))
    return usage


def _completion_in(value: Any) -> dict[str, Any] | None:
    """The completion in a cell's value, whose `choices` or HTTP `body` may still be JSON text."""
    if isinstance(value, dict) and isinstance(choices := _structure(value.get("choices")), list):
        value = {**value, "choices": choices}
    elif isinstance(value, dict) and "status_code" in value and "body" in value:
        return _completion_in(_structure(value["body"])) or {}
    return completion_in(value)


def _is_wrapper(value: dict[str, Any]) -> bool:
    """Whether an object is some client's record of a reply, and not the reply as an application parsed it."""
    parts = {column_key(key): part for key, part in value.items()}
    has_usage = any(isinstance(parts.get(key), dict) for key in (*_USAGE_COLUMNS, "response_metadata"))
    candidate = first_mapping(parts.get("candidates"))
    is_ollamas = parts.keys() >= {"model", "response", "done"}
    is_known = is_ollamas or (parts.get("type") == "ai" and "content" in parts) or "generations" in parts
    return is_known or has_usage or "finish_reason" in parts or "content" in candidate


def reply_fields(cell: Any, may_be_object: bool) -> dict[str, Any]:
    """The fields of the response in a cell that holds more than its text, or else none.

    With `may_be_object`, an object that wraps nothing is itself the reply.
    """
    value = _structure(cell)
    if isinstance(value, str) and _OPENS_COMPLETION.match(value):
        raise UnreadableChat("its completion is not whole JSON. Log it with completion.model_dump_json()")
    body = _completion_in(value)
    if body is None and isinstance(value, dict) and _is_wrapper(value):
        text = next((value[key] for key in _TEXT_KEYS if isinstance(value.get(key), str)), None)
        if text is None:
            return {"response": value}  # Which is refused, with the way to name a part of it.
        body = {**value, "choices": [{**value, "message": {"content": text}}]}
    if body is None:
        is_object = may_be_object and isinstance(cell, list | dict)
        return {"response": json.dumps(cell, ensure_ascii=False, default=str)} if is_object else {}
    body = {**body, "usage": usage_in(body)}
    response = Reply(body).read()
    names = ("reasoning", "finish_reason", "prompt_tokens", "completion_tokens", "host")
    return {
        "response": response.text,
        **{name: getattr(response, name) for name in names},
        "logprobs": list(response.logprobs) or None,
        "cost": billed_cost(body, None),
        "model": body.get("model"),
    }
