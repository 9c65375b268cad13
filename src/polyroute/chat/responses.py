"""OpenAI's Responses API: its requests and replies translated to chat completions."""

import re
from typing import Any

from polyroute.base.json_values import listed, mapping
from polyroute.chat.messages import Message, tool_call, tool_result

RESPONSES = "responses"
# The fields that a chat request has too, with their names there.
_CHAT_NAMES = {
    "max_output_tokens": "max_tokens",
    **{name: name for name in ("model", "temperature", "top_p", "user", "safety_identifier", "polyroute")},
    **{name: name for name in ("service_tier", "prompt_cache_key", "tools", "tool_choice")},
}
_CALL_ITEMS = ("function_call", "custom_tool_call")
_RESULT_ITEMS = ("function_call_output", "custom_tool_call_output")
_PROVIDERS_ITEM = re.compile(r"_call(?:_output)?$|^mcp_|^item_reference$|^compaction$")
_ITEM_FIELDS = ("type", "id", "status", "phase")
_UNFINISHED = ("failed", "cancelled", "in_progress", "queued")
_TEXT_PARTS = ("input_text", "output_text")


def input_items(request: dict[str, Any]) -> list[Any]:
    """A request's `input` as a list, where it may also be one string."""
    given = request.get("input")
    return given if isinstance(given, list) else [{"role": "user", "content": given}]


def is_call_item(item: dict[str, Any]) -> bool:
    """Whether an item is a call of one of the application's own tools, or such a call's result."""
    return item.get("type") in (*_CALL_ITEMS, *_RESULT_ITEMS) and bool(item.get("call_id"))


def is_providers_item(item: dict[str, Any]) -> bool:
    """Whether an item refers to what the provider keeps, or to a tool that it ran."""
    kind = item.get("type")
    return isinstance(kind, str) and not item.get("role") and bool(_PROVIDERS_ITEM.search(kind))


def is_output(items: list[Any]) -> bool:
    """Whether a list is the `output` of a reply."""
    last = mapping(items[-1])
    has_text = any(mapping(part).get("type") == "output_text" for part in listed(last.get("content")))
    has_user = any(mapping(item).get("role") == "user" for item in items)
    return not has_user and (has_text or is_call_item(last))


def _chat_part(part: Any) -> Any:
    given = mapping(part)
    if given.get("type") in _TEXT_PARTS:
        return {**part, "type": "text"}
    if given.get("type") == "input_image" and given.get("image_url"):
        detail = {"detail": given["detail"]} if given.get("detail") else {}
        return {"type": "image_url", "image_url": {"url": given["image_url"], **detail}}
    if given.get("type") == "input_file" and given.get("file_data"):
        return {"type": "file", "file": {name: given.get(name) for name in ("file_data", "filename")}}
    return part


def _chat_message(item: dict[str, Any]) -> Message:
    if item.get("type") == "message":
        item = {name: value for name, value in item.items() if name not in _ITEM_FIELDS}
    if not isinstance(item.get("content"), list):
        return item
    return {**item, "content": list(map(_chat_part, item["content"]))}


def _chat_call(item: dict[str, Any]) -> dict[str, Any]:
    if item["type"] == "function_call":
        return tool_call(item.get("call_id"), item.get("name"), item.get("arguments"))
    custom = {"name": item.get("name"), "input": item.get("input")}
    return {"id": item.get("call_id"), "type": "custom", "custom": custom}


def as_chat_messages(items: list[Any]) -> list[Message]:
    """Items as chat messages, without their reasoning. A chat message or an unknown item stays as it is.

    Calls join the assistant's message before them, as a chat has them.
    """
    messages: list[Message] = []
    for item in map(mapping, items):
        kind = item.get("type")
        if kind in _CALL_ITEMS:
            is_joined = bool(messages) and messages[-1].get("role") == "assistant"
            turn: Message = messages.pop() if is_joined else {"role": "assistant", "content": None}
            messages.append(turn | {"tool_calls": [*listed(turn.get("tool_calls")), _chat_call(item)]})
        elif kind in _RESULT_ITEMS:
            messages.append(tool_result(item.get("call_id"), item.get("output")))
        elif kind != "reasoning":
            messages.append(_chat_message(item))
    return messages


def as_chat_tool(tool: Any) -> Any:
    """A tool or a `tool_choice`, whose fields a chat has one level down. Any other value stays as it is."""
    kind = mapping(tool).get("type")
    if kind not in ("function", "custom") or not tool.get("name") or tool.get(kind):
        return tool
    return {"type": kind, kind: {name: value for name, value in tool.items() if name != "type"}}


def _response_format(form: dict[str, Any]) -> dict[str, Any] | None:
    if form.get("type") == "json_schema":
        return {"type": "json_schema", "json_schema": {name: form[name] for name in form if name != "type"}}
    return form or None


def as_chat_request(request: dict[str, Any]) -> dict[str, Any]:
    """The chat request that a Responses request amounts to, not streamed."""
    messages = as_chat_messages(input_items(request))
    if instructions := request.get("instructions"):
        messages.insert(0, {"role": "system", "content": instructions})
    text = mapping(request.get("text"))
    chat = {
        **{_CHAT_NAMES[name]: value for name, value in request.items() if name in _CHAT_NAMES},
        "messages": messages,
        "response_format": _response_format(mapping(text.get("format"))),
        "verbosity": text.get("verbosity"),
        "reasoning_effort": mapping(request.get("reasoning")).get("effort"),
    }
    chat["tools"] = list(map(as_chat_tool, listed(request.get("tools")))) or None
    for name in ("tool_choice", "parallel_tool_calls"):
        chat[name] = as_chat_tool(request.get(name)) if chat["tools"] else None
    return {name: value for name, value in chat.items() if value is not None}


def as_completion(response: dict[str, Any]) -> dict[str, Any]:
    """A reply of the Responses API as a chat completion, with its final message and its calls."""
    output = list(map(mapping, listed(response.get("output"))))
    said = [item for item in output if item.get("type") == "message"]
    final = [item for item in said if item.get("phase") != "commentary"] or said
    message = dict(final[-1]) if final else {}
    if calls := [_chat_call(item) for item in output if item.get("type") in _CALL_ITEMS]:
        message["tool_calls"] = calls
    reason = "error" if response.get("status") in _UNFINISHED else None
    if response.get("status") == "incomplete":
        is_filtered = mapping(response.get("incomplete_details")).get("reason") == "content_filter"
        reason = "content_filter" if is_filtered else "length"
    return {**response, "choices": [{"message": message, "finish_reason": reason}]}
