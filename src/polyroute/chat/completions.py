"""Chat completions: reading one from the reply of any API, and writing the proxy's own."""

from typing import Any

import orjson

from polyroute.base.json_values import first_mapping, mapping
from polyroute.chat import anthropic, langchain, responses
from polyroute.chat.streams import StreamAccumulator
from polyroute.chat.translation import chat_messages, is_message
from polyroute.money import Usage

_ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
_FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("tool_use", "tool_call"), "tool_calls"),
    "refusal": "content_filter",
}
_CONTENT_PARTS = ("text", "output_text", "thinking", "tool_use")
_MESSAGE_FIELDS = {"content", "parts", "tool_calls", "function_call"}


def completion_in(reply: Any) -> dict[str, Any] | None:
    """The chat completion that a reply amounts to: an empty one for an error, and None for an unknown shape.

    The reply may be a chat or text completion, its chunks, its choices, its message or that message's parts,
    or else come from the Responses API, Anthropic, OpenTelemetry, LangChain or Ollama.
    """
    if isinstance(reply, list) and reply:
        return _from_list(reply)
    if not isinstance(reply, dict):
        return None
    if isinstance(choices := reply.get("choices"), list):
        choice = first_mapping(choices)
        if isinstance(choice.get("message"), dict):
            return reply
        if isinstance(choice.get("delta"), dict):
            return _from_chunks([reply])
        is_text_completion = ("usage" in reply or "object" in reply) and ("text" in choice or not choices)
        if is_text_completion:
            return {**reply, "choices": [{**choice, "message": {"content": choice.get("text")}}]}
    if reply.get("object") == "response" and isinstance(reply.get("output"), list):
        return responses.as_completion(reply)
    if responses.is_call_item(reply):
        return responses.as_completion({"output": [reply]})
    if found := _from_message(reply):
        return found
    failure = mapping(reply.get("error"))
    return {} if "message" in failure and failure.keys() & {"type", "code"} else None


def _from_message(reply: dict[str, Any]) -> dict[str, Any] | None:
    """The completion of a reply that is the assistant's message, or holds it."""
    if generation := langchain.first_generation(reply):
        reply = generation
    elif langchain.is_message(reply):
        reply = reply | langchain.with_details(reply)
    message = reply if "role" in reply else mapping(reply.get("message"))
    if not reply.get("role") and first_mapping(reply.get("tool_calls")).get("function"):
        message = reply | {"role": "assistant"}
    if message.get("role") != "assistant" or not message.keys() & _MESSAGE_FIELDS:
        return None
    reason = reply.get("finish_reason") or reply.get("stop_reason") or reply.get("done_reason")
    choice = {
        "message": chat_messages([message])[-1],
        "finish_reason": _FINISH_REASONS.get(str(reason), reason),
    }
    return {**reply, "choices": [choice]}


def _from_chunks(chunks: list[Any]) -> dict[str, Any]:
    """A stream has failed unless it says that it is finished, or ends with its usage."""
    stream = StreamAccumulator()
    for chunk in chunks:
        stream.add(mapping(chunk))
    if stream.failure or not (stream.is_whole or mapping(chunks[-1]).get("usage")):
        stream.finish_reason = "error"
    return {**mapping(chunks[-1]), **stream.completion()}


def _is_chunk(item: Any) -> bool:
    item = mapping(item)
    return "delta" in first_mapping(item.get("choices")) or item.get("object") == "chat.completion.chunk"


def _from_list(items: list[Any]) -> dict[str, Any] | None:
    first = mapping(items[0])
    kind = str(first.get("type"))
    if any(map(_is_chunk, items)):
        return _from_chunks(items)
    if kind == "message_start":
        return completion_in(anthropic.streamed_message(items))
    if kind.startswith("response."):  # The last event of a whole stream has the whole reply.
        return completion_in(mapping(items[-1]).get("response")) or {}
    if responses.is_output(items):
        return responses.as_completion({"output": items})
    if kind in _CONTENT_PARTS and "role" not in first:
        return completion_in({"role": "assistant", "content": items})
    return completion_in(items[-1] if any(map(is_message, items)) else first)


def completion(
    heading: dict[str, Any],
    message: dict[str, Any],
    finish_reason: str,
    usage: Usage,
    routing: dict[str, Any],
) -> dict[str, Any]:
    """A chat completion whose usage covers every call that was made, or is null if one was not counted."""
    counts = {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.tokens,
    }
    return {
        **heading,
        "object": "chat.completion",
        "choices": [
            {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish_reason}
        ],
        "usage": None if usage.tokens is None else counts,
        "polyroute": {**routing, "calls": usage.calls, "cost": usage.cost},
    }


def with_routing(content: bytes, routing: dict[str, Any], usage: Usage) -> bytes:
    """A JSON object with the field `polyroute` after its others, whose bytes stay as they are."""
    field = orjson.dumps({**routing, "calls": usage.calls, "cost": usage.cost})
    return content.rstrip().removesuffix(b"}") + b',"polyroute":' + field + b"}"


def error(status: int, message: str) -> dict[str, Any]:
    """The body of an error reply."""
    kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}
