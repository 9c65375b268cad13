"""Finding a chat request or a completion in a cell of a log. The `chat` package knows their formats."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from polyroute.base.json_values import amount, first_mapping, listed, mapping
from polyroute.chat.calls import Reply
from polyroute.chat.completions import completion_in
from polyroute.chat.messages import UnreadableChat, message_text, system_prompt_of
from polyroute.chat.responses import as_chat_request
from polyroute.chat.streams import json_object
from polyroute.chat.translation import KNOWN_SHAPES, chat_request, is_message
from polyroute.chat.usage import billed_cost, token_counts
from polyroute.rows.cells import NO_NUMBER, cell_text, column_key, parse_structure

Cells = Mapping[str, Any]
# The settings that a log may hold beside the messages, or in an object under one of `_SETTINGS_COLUMNS`.
_WHOLE_SETTINGS = ("max_tokens", "max_completion_tokens", "seed", "top_k")
_DECIMAL_SETTINGS = ("temperature", "top_p", "presence_penalty", "frequency_penalty")
_SETTINGS = (
    *(*_WHOLE_SETTINGS, *_DECIMAL_SETTINGS, "stop", "logit_bias", "reasoning_effort", "verbosity", "stream"),
    *("response_format", "tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"),
)
# What a logger lists among a call's settings, and which changes nothing about the reply.
_IDLE_SETTINGS = ("model_name", "_type", "service_tier", "prompt_cache_key", "max_retries", "messages")
# What Langfuse's OpenAI wrapper logs for the settings that the application left out. It logs all four.
_FILLED_IN = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
# The fields of a Responses request that a chat request cannot stand in for.
_UNTRANSLATED = ("previous_response_id", "conversation", "prompt")
_GROUPED = re.compile(r"\d{1,3}(?:[,.\s']\d{3})+")
_SETTINGS_COLUMNS = ("model_parameters", "modelparameters", "parameters", "params", "settings")
_USAGE_COLUMNS = ("usage_details", "usagedetails", "usage", "usage_metadata", "token_usage", "tokenusage")
_TOKEN_NAMES = {
    "prompt_tokens": ("prompt_tokens", "input_tokens", "prompttokens", "prompt_eval_count"),
    "completion_tokens": ("completion_tokens", "output_tokens", "completiontokens", "eval_count"),
}
_SHORT_TOKEN_NAMES = {"prompt_tokens": ("prompt", "input"), "completion_tokens": ("completion", "output")}
_TEXT_KEYS = ("content", "output", "text", "response")
_HOLDS_CHAT = re.compile(
    r"""\s*[\[{].*?["'](?:role|messages?|input|prompt|choices|error|content|usage|generations|candidates|done"""
    r"""|call_id|tool_calls|type|from)["']\s*:""",
    re.DOTALL,
)
_OPENS_STREAM = re.compile(r"\s*(?:(?:event)?:.*\s+)*data: ?\{")
_ENCODED_TWICE = re.compile(r'"[\[{]')
_OPENS_MESSAGES = re.compile(r"""\s*(?:\[\s*)?\{\s*["'](?:role|messages)["']""")
_OPENS_COMPLETION = re.compile(r"""ChatCompletion\w*\(|\s*\{\s*["']id["']:\s*["']chatcmpl""")


def _structure(cell: Any) -> Any:
    """What a cell spells as JSON or as pandas prints it, if that may be part of a chat. Else the cell."""
    value = cell
    if isinstance(value, str) and _ENCODED_TWICE.match(value):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, str):
        value = (_HOLDS_CHAT.match(value) and parse_structure(value.strip())) or cell
    return value


def object_in(cell: Any) -> dict[str, Any]:
    """The object that a cell is or spells, or an empty one."""
    return mapping(parse_structure(cell.strip()) if isinstance(cell, str) and "{" in cell else cell)


def _without_nulls(value: Any) -> Any:
    """Parquet gives every object of a column the keys that any has. Only a schema may mean a null."""
    if isinstance(value, list):
        return list(map(_without_nulls, value))
    if isinstance(value, dict):
        kept = (key for key, part in value.items() if part is not None or key in ("default", "const"))
        return {key: _without_nulls(value[key]) for key in kept}
    return value


def _messages_in(value: Any) -> list[Any]:
    """The messages in a list of them. LangChain puts that list into another."""
    items = listed(_structure(value))
    if len(items) == 1 and isinstance(items[0], list):
        items = items[0]
    return items if any(map(is_message, items)) else []


def _is_responses_request(value: dict[str, Any]) -> bool:
    is_marked = any(value.get(name) for name in ("model", "instructions", "tools", "previous_response_id"))
    return (is_marked and isinstance(value.get("input"), str)) or bool(_messages_in(value.get("input")))


def _from_responses_api(request: dict[str, Any]) -> dict[str, Any]:
    chat = as_chat_request(request | {"input": _messages_in(request["input"]) or request["input"]})
    asked = {name: value for name, value in chat.items() if name not in _IDLE_SETTINGS}
    return (
        asked
        | {name: request.get(name) for name in (*_UNTRANSLATED, "stream")}
        | {"messages": chat["messages"]}
    )


def request_in(cell: Any) -> dict[str, Any] | None:
    """The request of a cell that holds one, with its `messages` as logged. None for any other cell."""
    value = _structure(cell)
    if isinstance(value, str) and _OPENS_MESSAGES.match(value):
        raise UnreadableChat("its messages are not whole JSON, and may have been cut off")
    if not isinstance(value, dict):
        return {"messages": messages} if (messages := _messages_in(value)) else None
    if "content" in value and is_message(value):
        return {"messages": [value]}
    if messages := _messages_in(value.get("messages")):
        return {**value, **mapping(value.get("extra_body")), "messages": messages, "extra_body": None}
    if _is_responses_request(value):
        return _from_responses_api(value)
    if isinstance(value.get("prompt"), str) and isinstance(
        value.get("system"), str
    ):  # Vercel's and Ollama's.
        return {**value, "messages": [{"role": "user", "content": value["prompt"]}], "prompt": None}
    return request_in(value.get("body") or value.get("json") or value.get("kwargs"))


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


def _logged_format(cells: Cells) -> Any:
    """The `response_format` that Langfuse keeps in `metadata`, where a pydantic model is its bare schema."""
    metadata = object_in(cells.get("metadata"))
    given = metadata.get("response_format") or metadata.get("text_format")
    form = object_in(given)
    if given and not form:
        raise UnreadableChat(
            "the response_format in its metadata is no schema. Add it as a column of that name"
        )
    if form.get("type") == "object":
        return {"type": "json_schema", "json_schema": {"name": form.get("title", "output"), "schema": form}}
    return form or None


def _listed_settings(cells: Cells) -> dict[str, Any]:
    """The settings that a row holds in one object, without those that its logger filled in."""
    given = dict(mapping(object_in(cells.get("extra")).get("invocation_params")))  # LangSmith's.
    for column in _SETTINGS_COLUMNS:
        given |= object_in(cells.get(column))
    given |= mapping(given.pop("extra_body", None))
    if is_langfuse(cells) and given.keys() >= _FILLED_IN.keys():
        for name, default in _FILLED_IN.items():
            if number_in(given[name], name) == default:
                del given[name]
    if limit := given.pop("max_output_tokens", None):
        given["max_tokens"] = limit
    if given.get("n") == 1:
        del given["n"]
    given["model"] = given.get("model") or given.get("model_name")
    return {name: value for name, value in given.items() if name not in _IDLE_SETTINGS}


def is_langfuse(cells: Cells) -> bool:
    return "traceid" in cells or ("trace_id" in cells and "type" in cells)


def whole_request(request: dict[str, Any], cells: Cells, system_prompt: Any) -> dict[str, Any]:
    """A request in the chat API's form, with the settings and system prompt that stand beside it."""
    in_object = _listed_settings(cells)
    beside = {**cells, **in_object}
    settings = {name: value for name, value in in_object.items() if value}
    settings |= {name: _setting(name, beside[name]) for name in _SETTINGS if name in beside}
    if is_langfuse(cells):
        settings["response_format"] = settings.get("response_format") or _logged_format(cells)
        settings["previous_response_id"] = object_in(cells.get("metadata")).get("previous_response_id")
    whole = chat_request(settings | {name: value for name, value in request.items() if value is not None})
    whole = _without_nulls(whole)
    messages = [{"content": None, **message} for message in whole["messages"]]
    own_system, in_messages = message_text({"content": whole.pop("system", None)}), system_prompt_of(messages)
    system = own_system or ("" if in_messages else message_text({"content": system_prompt}))
    if system.strip() and system not in in_messages:
        messages.insert(0, {"role": "system", "content": system})
    return whole | {"messages": messages}


def _sum_of_buckets(usage: dict[str, Any], side: str) -> float:
    """Langfuse takes cached and reasoning tokens out of `input` and `output`, and lists them beside those."""
    return sum(amount(count) or 0 for name, count in usage.items() if side in name and "cost" not in name)


def usage_in(holder: Cells) -> dict[str, Any]:
    """The tokens that an object or a row gives, under OpenAI's names."""
    own = {column_key(name): cell for name, cell in holder.items()}
    usage = next(filter(None, (object_in(own.get(name)) for name in _USAGE_COLUMNS)), {})
    usage = {column_key(name): figure for name, figure in usage.items()}
    if amount(usage.get("input")) is not None:
        counts = {f"{side}_tokens": _sum_of_buckets(usage, side) for side in ("input", "output")}
        prompt, completion = token_counts({"usage": counts | {"total_tokens": usage.get("total")}})
        return usage | {"prompt_tokens": prompt, "completion_tokens": completion}
    for field, names in _TOKEN_NAMES.items():
        figures = [*map(usage.get, (*names, *_SHORT_TOKEN_NAMES[field])), *map(own.get, names)]
        usage[field] = next((figure for figure in figures if figure not in (None, "")), None)
    if isinstance(usage["prompt_tokens"], int | float) and "input_tokens" in usage:
        # Anthropic counts the cached ones apart.
        cached = (amount(usage.get(f"cache_{kind}_input_tokens")) for kind in ("read", "creation"))
        usage["prompt_tokens"] += sum(filter(None, cached))
    return usage


def _events_in(stream: str) -> list[dict[str, Any]]:
    """The objects in the text of server-sent events."""
    lines = (line.removeprefix("data:") for line in stream.split("\n") if line.startswith("data:"))
    return list(filter(None, (json_object(line.encode(errors="replace")) for line in lines)))


def _completion_in(value: Any) -> dict[str, Any] | None:
    """The completion in a cell's value, whose `choices` or HTTP `body` may still be JSON text."""
    if isinstance(value, dict) and isinstance(choices := _structure(value.get("choices")), list):
        value = {**value, "choices": choices}
    elif isinstance(value, dict) and "status_code" in value and "body" in value:
        return _completion_in(_structure(value["body"])) or {}
    elif isinstance(value, dict) and value.keys() == {
        "output"
    }:  # LangSmith's, around what a function returns.
        return completion_in(value["output"])
    elif isinstance(value, str) and _OPENS_STREAM.match(value) and (events := _events_in(value)):
        if (streamed := completion_in(events)) is None:
            raise UnreadableChat(f"its reply is a stream of an unknown API. {KNOWN_SHAPES}")
        return streamed
    return completion_in(value)


def _is_wrapper(value: dict[str, Any]) -> bool:
    """Whether an object is some client's record of a reply, and not the reply as an application parsed it."""
    parts = {column_key(key): part for key, part in value.items()}
    has_usage = any(isinstance(parts.get(key), dict) for key in (*_USAGE_COLUMNS, "response_metadata"))
    is_geminis = "content" in first_mapping(parts.get("candidates")) or {"role", "parts"} <= parts.keys()
    is_ollamas = parts.keys() >= {"model", "response", "done"}
    return is_geminis or is_ollamas or has_usage or bool(parts.keys() & {"finish_reason", "finishreason"})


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
