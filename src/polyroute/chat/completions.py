"""Chat completions: reading one from the reply of any API, and writing the proxy's own."""

from typing import Any

import orjson

from polyroute.base.json_values import first_mapping, mapping
from polyroute.chat.messages import are_messages
from polyroute.chat.responses import as_completion
from polyroute.chat.streams import StreamAccumulator
from polyroute.money import Usage

_ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
_FINISH_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "max_tokens": "length"}
_CONTENT_PARTS = ("text", "output_text", "thinking")


def completion_in(reply: Any) -> dict[str, Any] | None:
    """The chat completion that a reply amounts to: an empty one for an error, and None for an unknown shape.

    The reply may be a chat or text completion, its chunks, its choices, its message or that message's parts,
    or else come from the Responses API, Anthropic or Ollama.
    """
    if isinstance(reply, list) and reply:
        return _from_list(reply)
    if not isinstance(reply, dict):
        return None
    if isinstance(choices := reply.get("choices"), list):
        choice = first_mapping(choices)
        if isinstance(choice.get("message"), dict):
            return reply
        is_text_completion = ("usage" in reply or "object" in reply) and ("text" in choice or not choices)
        if is_text_completion:
            return {**reply, "choices": [{**choice, "message": {"content": choice.get("text")}}]}
    if reply.get("object") == "response" and isinstance(reply.get("output"), list):
        return as_completion(reply)
    message = reply if "role" in reply else mapping(reply.get("message"))
    if message.get("role") == "assistant" and message.keys() & {"content", "tool_calls"}:
        reason = reply.get("finish_reason") or reply.get("stop_reason") or reply.get("done_reason")
        choice = {"message": message, "finish_reason": _FINISH_REASONS.get(str(reason), reason)}
        return {**reply, "choices": [choice]}
    failure = mapping(reply.get("error"))
    return {} if "message" in failure and failure.keys() & {"type", "code"} else None


def _from_list(items: list[Any]) -> dict[str, Any] | None:
    first = mapping(items[0])
    if "delta" in first_mapping(first.get("choices")) or first.get("object") == "chat.completion.chunk":
        stream = StreamAccumulator()
        for item in items:
            stream.add(mapping(item))
        return {**mapping(items[-1]), **stream.completion()}
    if first.get("type") in _CONTENT_PARTS and "role" not in first:
        return {"choices": [{"message": {"content": items}}]}
    return completion_in(items[-1] if are_messages(items) else first)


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
