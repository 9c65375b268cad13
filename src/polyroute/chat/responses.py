"""OpenAI's Responses API: its requests and replies translated to chat completions, and back."""

from collections.abc import Iterator
from typing import Any

import orjson

from polyroute.base.json_values import first_mapping, listed, mapping
from polyroute.chat.messages import is_text, message_text

RESPONSES = "responses"
# The fields that a chat request has too, with their names there.
_CHAT_NAMES = {
    "max_output_tokens": "max_tokens",
    **{name: name for name in ("model", "temperature", "top_p", "user", "safety_identifier", "polyroute")},
    **{name: name for name in ("service_tier", "prompt_cache_key", "tools", "tool_choice")},
}
_TRANSLATED = ("input", "instructions", "text", "reasoning", "include")
# Fields that change nothing about a reply's text. A field that is in none of these lists, such as
# `store`, needs the provider's own Responses API unless it is empty or false.
_IDLE = ("stream", "stream_options", "metadata", "truncation", "parallel_tool_calls")
_ECHOED = ("instructions", "max_output_tokens", "metadata", "reasoning", "temperature", "text", "top_p")
_KEPT_BYTES = 8_000_000
_TEXT_PARTS = ("input_text", "output_text")
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


def _input_items(request: dict[str, Any]) -> list[Any]:
    """A request's `input` as a list, where it may also be one string."""
    given = request.get("input")
    return given if isinstance(given, list) else [{"role": "user", "content": given}]


def as_chat_message(item: dict[str, Any]) -> dict[str, Any]:
    """A message of the Responses API as one of a chat. A chat message stays as it is."""
    if item.get("type") == "message":
        item = {"role": item.get("role"), "content": item.get("content")}
    if not isinstance(item.get("content"), list):
        return item
    parts = [
        {**part, "type": "text"} if mapping(part).get("type") in _TEXT_PARTS else part
        for part in item["content"]
    ]
    return {**item, "content": parts}


def _response_format(form: dict[str, Any]) -> dict[str, Any] | None:
    if form.get("type") == "json_schema":
        return {"type": "json_schema", "json_schema": {name: form[name] for name in form if name != "type"}}
    return form or None


def as_chat_request(request: dict[str, Any]) -> dict[str, Any]:
    """The chat request that a Responses request amounts to, not streamed.

    Tools and the items of tool calls are copied without translation.
    """
    messages = [as_chat_message(mapping(item)) for item in _input_items(request)]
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
    if not chat.get("tools"):
        chat |= {"tools": None, "tool_choice": None}
    return {name: value for name, value in chat.items() if value is not None}


def chat_twin(request: dict[str, Any]) -> dict[str, Any] | None:
    """A chat request that can be sent in this one's place, or None if only a Responses API can serve it."""
    known = (*_CHAT_NAMES, *_TRANSLATED, *_IDLE)
    if any(value for name, value in request.items() if name not in known):
        return None
    if "logprobs" in str(request.get("include")):
        return None
    chat = as_chat_request(request)
    messages = chat["messages"]
    if not messages or not all(isinstance(each.get("role"), str) and is_text(each) for each in messages):
        return None
    # Parts may hold fields, such as `annotations`, that a chat endpoint refuses.
    chat["messages"] = [{"role": each["role"], "content": message_text(each)} for each in messages]
    if chat.get("response_format") == {"type": "text"}:
        del chat["response_format"]
    return chat


def as_completion(response: dict[str, Any]) -> dict[str, Any]:
    """A reply of the Responses API as a chat completion, with the first message of its output."""
    messages = [item for item in listed(response.get("output")) if mapping(item).get("type") == "message"]
    return {**response, "choices": [{"message": first_mapping(messages)}]}


def _usage(counts: dict[str, Any]) -> dict[str, Any] | None:
    if not counts:
        return None
    prompt, completion = (counts.get(f"{part}_tokens") or 0 for part in ("prompt", "completion"))
    return {
        "input_tokens": prompt,
        "input_tokens_details": {"cached_tokens": 0, **mapping(counts.get("prompt_tokens_details"))},
        "output_tokens": completion,
        "output_tokens_details": {"reasoning_tokens": 0, **mapping(counts.get("completion_tokens_details"))},
        "total_tokens": counts.get("total_tokens") or prompt + completion,
    }


def as_response(completion: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
    """The reply to a Responses request, made from the proxy's chat completion."""
    [choice], number = completion["choices"], completion["id"].removeprefix("chatcmpl-")
    shortfall = _INCOMPLETE.get(choice["finish_reason"])
    status = "incomplete" if shortfall else "completed"
    part = {"type": "output_text", "text": choice["message"]["content"], "annotations": [], "logprobs": []}
    return {
        **{name: request.get(name) for name in _ECHOED},
        "id": f"resp_{number}",
        "object": "response",
        "created_at": completion["created"],
        "model": completion["model"],
        "status": status,
        "error": None,
        "incomplete_details": {"reason": shortfall} if shortfall else None,
        "output": [
            {
                "type": "message",
                "id": f"msg_{number}",
                "role": "assistant",
                "status": status,
                "content": [part],
            }
        ],
        "parallel_tool_calls": False,
        "tool_choice": "none",
        "tools": [],
        "store": False,
        "usage": _usage(mapping(completion["usage"])),
        "polyroute": completion["polyroute"],
    }


def response_events(response: dict[str, Any]) -> Iterator[bytes]:
    """A finished response as a stream."""
    [item] = response["output"]
    [part] = item["content"]
    begun: dict[str, Any] = {
        **response,
        "status": "in_progress",
        "incomplete_details": None,
        "output": [],
        "usage": None,
    }
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    steps: dict[str, dict[str, Any]] = {
        "created": {"response": begun},
        "in_progress": {"response": begun},
        "output_item.added": {"output_index": 0, "item": {**item, "status": "in_progress", "content": []}},
        "content_part.added": {**place, "part": {**part, "text": ""}},
        "output_text.delta": {**place, "delta": part["text"], "logprobs": []},
        "output_text.done": {**place, "text": part["text"], "logprobs": []},
        "content_part.done": {**place, "part": part},
        "output_item.done": {"output_index": 0, "item": item},
        response["status"]: {"response": response},
    }
    for number, (step, fields) in enumerate(steps.items()):
        content = orjson.dumps({"type": f"response.{step}", "sequence_number": number, **fields})
        yield b"event: response.%b\ndata: %b\n\n" % (step.encode(), content)


class RoutedTurns:
    """The latest routed turns, which no provider has stored, for a `previous_response_id` to name."""

    def __init__(self) -> None:
        self._conversations: dict[str, bytes] = {}
        self._bytes = 0

    def keep(self, request: dict[str, Any], id: str, text: str) -> None:
        if request.get("store") is False:
            return
        self._conversations[id] = orjson.dumps(
            [*_input_items(request), {"role": "assistant", "content": text}]
        )
        self._bytes += len(self._conversations[id])
        while self._bytes > _KEPT_BYTES:
            self._bytes -= len(self._conversations.pop(next(iter(self._conversations))))

    def spelled_out(self, request: dict[str, Any]) -> dict[str, Any]:
        """The request with the routed turns that it names written into its input."""
        earlier = self._conversations.get(str(request.get("previous_response_id")))
        if earlier is None:
            return request
        rest = {name: value for name, value in request.items() if name != "previous_response_id"}
        return {**rest, "input": [*orjson.loads(earlier), *_input_items(request)]}
