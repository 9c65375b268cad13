"""Chat messages in OpenAI's form, and the text that they hold."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import orjson

from polyroute.base.json_values import listed, mapping
from polyroute.chat.thinking import split_thinking

Message = dict[str, Any]
INSTRUCTION_ROLES = ("system", "developer")
ROLES = (*INSTRUCTION_ROLES, "user", "assistant", "tool", "function")
_THINKING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
_THINKING_PARTS = ("thinking", "reasoning")
_MAX_NESTING = 6


class UnreadableChat(ValueError):
    """Something is meant to be a request or a reply, and cannot be read exactly as one."""


class NotReplayable(UnreadableChat):
    """A logged call lacks a part of what was asked or answered, so no replay can be compared with it."""


def as_text(value: Any) -> str:
    """A tool's arguments or result as the chat API has them: a text, or else JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def tool_call(id: Any, name: Any, arguments: Any) -> dict[str, Any]:
    function = {"name": name, "arguments": as_text({} if arguments is None else arguments)}
    return {"id": id, "type": "function", "function": function}


def tool_result(id: Any, result: Any) -> Message:
    """The message with a tool's result, which may be a text, text parts or any JSON."""
    is_parts = isinstance(result, list) and bool(result) and is_text({"content": result})
    text = message_text({"content": result}) if is_parts else as_text("" if result is None else result)
    return {"role": "tool", "tool_call_id": id, "content": text}


def image_part(url: Any) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": url}}


def assembled(role: Any, parts: list[Any], calls: list[Any], results: list[Message]) -> list[Message]:
    """The chat messages for one message of an API that has tool calls and their results among its parts."""
    is_one_text = len(parts) == 1 and mapping(parts[0]).keys() == {"type", "text"}
    own = {"role": role, "content": parts[0]["text"] if is_one_text else parts or None}
    if calls:
        own["tool_calls"] = calls
    return [*results, own] if parts or calls or not results else results


def _texts(value: Any, levels: int = _MAX_NESTING) -> list[str]:
    """The texts in a string, a number, a content part, or a list of those."""
    if isinstance(value, list) and levels:
        return [text for part in value for text in _texts(part, levels - 1)]
    if isinstance(value, dict) and levels:
        inner = value.get("text") or value.get("summary") or value.get("thinking") or value.get("refusal")
        return _texts(inner or value.get("text"), levels - 1)
    return [str(value)] if type(value) in (str, int, float) else []


def _parts(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [content]


def _is_thinking(part: Any) -> bool:
    return mapping(part).get("type") in _THINKING_PARTS


def message_text(message: Mapping[str, Any], separator: str = "\n") -> str:
    """The text of a message, without its images, tool calls and thinking parts.

    The parts of a request are separate paragraphs. Those of a reply are pieces of one text, so its reader
    passes an empty `separator`.
    """
    content = message.get("content")
    if isinstance(content, str):
        return content
    return separator.join(_texts([part for part in _parts(content) if not _is_thinking(part)]))


def thinking_in_parts(content: Any) -> str:
    return "".join(_texts([part for part in _parts(content) if _is_thinking(part)]))


def is_text(message: Mapping[str, Any]) -> bool:
    """Whether a message holds text and nothing else, such as an image or a tool call."""
    if message.get("tool_calls") or message.get("function_call"):
        return False
    content = message.get("content")
    if isinstance(content, list):
        return all(isinstance(mapping(part).get("text"), str) for part in content)
    return isinstance(content, str)


def are_messages(value: Any) -> bool:
    return any(mapping(item).get("role") in ROLES for item in listed(value))


def system_prompt_of(messages: Iterable[Message], separator: str = "\n") -> str:
    """The text of all the system and developer messages."""
    return separator.join(message_text(each) for each in messages if each["role"] in INSTRUCTION_ROLES)


def _compared_call(call: dict[str, Any]) -> dict[str, Any]:
    """A call's name and arguments. Those of a `custom` tool are free text."""
    if custom := mapping(call.get("custom")):
        return {"name": custom.get("name"), "arguments": custom.get("input")}
    function = mapping(call.get("function"))
    arguments = function.get("arguments")
    with suppress(orjson.JSONDecodeError):
        arguments = orjson.loads(arguments) if isinstance(arguments, str) else arguments
    return {"name": function.get("name"), "arguments": arguments}


def tool_calls_text(message: Mapping[str, Any]) -> str:
    """A message's tool calls as one line of JSON, so that two replies can be compared. Empty if none."""
    calls = listed(message.get("tool_calls"))
    if not calls and mapping(message.get("function_call")):
        calls = [{"function": message["function_call"]}]
    compared = [_compared_call(mapping(call)) for call in calls]
    return json.dumps({"tool_calls": compared}, ensure_ascii=False) if calls else ""


def thinking_and_text(message: Mapping[str, Any]) -> tuple[str, str]:
    """A reply's thinking and its visible text, of which any tool calls are the last line.

    Servers put thinking into a field of its own, into content parts, inline between tags, or into several.
    """
    content = message.get("content") or message.get("refusal")
    in_tags, visible = split_thinking(message_text({"content": content}, separator=""))
    in_content = "\n\n".join(filter(None, [thinking_in_parts(content), in_tags]))
    in_field = next(filter(None, ("".join(_texts(message.get(name))) for name in _THINKING_FIELDS)), "")
    thinking = [in_field] if in_content in in_field else [in_field, in_content]
    text = [visible, tool_calls_text(message)]
    return "\n\n".join(filter(None, thinking)), "\n\n".join(filter(None, text))
