"""Serving the Responses API with chat completions: a request's chat twin, and the reply that it gets."""

import secrets
from collections.abc import Iterator
from typing import Any

import orjson

from polyroute.base.json_values import listed, mapping
from polyroute.chat.messages import is_text, message_text
from polyroute.chat.responses import as_chat_request, input_items

# What follows the underscore in an id that the proxy made, and that no provider knows.
OWN_MARK = "polyroute"
# Fields that a chat request takes under the same name.
_CACHE_FIELDS = ("prompt_cache_options", "prompt_cache_retention")
# Fields that the twin has in some form, or that change nothing about a reply.
_TWIN_FIELDS = {
    *("model", "input", "instructions", "text", "reasoning", "include", "max_output_tokens", "temperature"),
    *("top_p", "user", "safety_identifier", "polyroute", "service_tier", "prompt_cache_key", "tools"),
    *("tool_choice", "stream", "stream_options", "metadata", "truncation", "parallel_tool_calls"),
    *_CACHE_FIELDS,
}
# Only these are named in a reason, which is a metric's label too.
_STATE_FIELDS = ("store", "previous_response_id", "conversation", "background", "prompt", "top_logprobs")
_TWIN_ITEMS = (None, "message", "function_call", "function_call_output", "reasoning")
_TWIN_PARTS = ("input_text", "output_text", "text", "input_image")
_ECHOED = ("instructions", "max_output_tokens", "metadata", "reasoning", "temperature", "text", "top_p")
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


def blocking_field(request: dict[str, Any]) -> str | None:
    """The field for which a request needs the provider's own Responses API, if there is one."""
    for name, value in request.items():
        if value and name not in _TWIN_FIELDS:
            return name if name in _STATE_FIELDS else "unknown-field"
    if "logprobs" in str(request.get("include")):
        return "include"
    if any(mapping(tool).get("type") != "function" for tool in listed(request.get("tools"))):
        return "tools"
    items = [mapping(item) for item in input_items(request)]
    parts = [part for item in items if item.get("role") for part in listed(item.get("content"))]
    is_chat = all(
        item.get("type") in _TWIN_ITEMS and (item.get("type") or item.get("role")) for item in items
    )
    if not (request.get("input") and is_chat) or any(
        mapping(p).get("type") not in _TWIN_PARTS for p in parts
    ):
        return "input"
    return None


def chat_twin(request: dict[str, Any]) -> dict[str, Any]:
    """The chat request to send in place of one that has no `blocking_field`."""
    chat = as_chat_request(request) | {name: request[name] for name in _CACHE_FIELDS if request.get(name)}
    # Parts may hold fields, such as `annotations`, that a chat endpoint refuses.
    chat["messages"] = [
        {**message, "content": message_text(message)} if is_text(message) else message
        for message in chat["messages"]
    ]
    if chat.get("response_format") == {"type": "text"}:
        del chat["response_format"]
    return chat


def _new_id(kind: str) -> str:
    """An id that cannot be guessed, nor worked out from the request's own, which is logged."""
    return f"{kind}_{OWN_MARK}{secrets.token_hex(20)}"


def _usage(counts: dict[str, Any]) -> dict[str, Any] | None:
    if not counts:
        return None
    prompt, completion = (counts.get(f"{part}_tokens") or 0 for part in ("prompt", "completion"))
    read, written = (mapping(counts.get(f"{part}_tokens_details")) for part in ("prompt", "completion"))
    return {
        "input_tokens": prompt,
        "input_tokens_details": {
            name: read.get(name) or 0 for name in ("cached_tokens", "cache_write_tokens")
        },
        "output_tokens": completion,
        "output_tokens_details": {"reasoning_tokens": written.get("reasoning_tokens") or 0},
        "total_tokens": counts.get("total_tokens") or prompt + completion,
    }


def _output(message: dict[str, Any], status: str) -> Iterator[dict[str, Any]]:
    text, calls = message_text(message, separator=""), listed(message.get("tool_calls"))
    if text or not calls:
        part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
        yield {
            "type": "message",
            "id": _new_id("msg"),
            "role": "assistant",
            "status": status,
            "content": [part],
        }
    for call in map(mapping, calls):
        function = mapping(call.get("function"))
        yield {
            "type": "function_call",
            "id": _new_id("fc"),
            "call_id": call.get("id") or _new_id("call"),
            "status": status,
            **{name: function.get(name) or "" for name in ("name", "arguments")},
        }


def as_response(completion: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
    """The reply to a Responses request, made from a chat completion with the field `polyroute`."""
    choice = completion["choices"][0]
    shortfall = _INCOMPLETE.get(choice.get("finish_reason"))
    status = "incomplete" if shortfall else "completed"
    return {
        **{name: request.get(name) for name in _ECHOED},
        "id": _new_id("resp"),
        "object": "response",
        "created_at": completion["created"],
        "model": completion["model"],
        "status": status,
        "error": None,
        "incomplete_details": {"reason": shortfall} if shortfall else None,
        "output": list(_output(mapping(choice.get("message")), status)),
        "parallel_tool_calls": request.get("parallel_tool_calls") is not False,
        "tool_choice": request.get("tool_choice") or "auto",
        "tools": request.get("tools") or [],
        "store": request.get("store") is not False,
        "usage": _usage(mapping(completion.get("usage"))),
        "polyroute": completion["polyroute"],
    }


def _item_steps(item: dict[str, Any], index: int) -> Iterator[tuple[str, dict[str, Any]]]:
    place = {"item_id": item["id"], "output_index": index}
    empty: dict[str, Any] = {"content": []} if item["type"] == "message" else {"arguments": ""}
    yield "output_item.added", {"output_index": index, "item": {**item, "status": "in_progress", **empty}}
    if item["type"] == "message":
        [part], place["content_index"] = item["content"], 0
        yield "content_part.added", {**place, "part": {**part, "text": ""}}
        yield "output_text.delta", {**place, "delta": part["text"], "logprobs": []}
        yield "output_text.done", {**place, "text": part["text"], "logprobs": []}
        yield "content_part.done", {**place, "part": part}
    else:
        yield "function_call_arguments.delta", {**place, "delta": item["arguments"]}
        yield "function_call_arguments.done", {**place, "name": item["name"], "arguments": item["arguments"]}
    yield "output_item.done", {"output_index": index, "item": item}


def response_events(response: dict[str, Any]) -> Iterator[bytes]:
    """A finished response as a stream."""
    begun: dict[str, Any] = response | {
        "status": "in_progress",
        "incomplete_details": None,
        "output": [],
        "usage": None,
    }
    steps = [("created", {"response": begun}), ("in_progress", {"response": begun})]
    for index, item in enumerate(response["output"]):
        steps += _item_steps(item, index)
    steps.append((response["status"], {"response": response}))
    for number, (step, fields) in enumerate(steps):
        content = orjson.dumps({"type": f"response.{step}", "sequence_number": number, **fields})
        yield b"event: response.%b\ndata: %b\n\n" % (step.encode(), content)
