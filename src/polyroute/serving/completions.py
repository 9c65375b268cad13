"""Replies in the shapes of OpenAI's API."""

from collections.abc import Iterator
from typing import Any

import orjson

from polyroute.money import Usage

DONE = b"data: [DONE]\n\n"
_ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error"}


def completion(
    heading: dict[str, Any],
    message: dict[str, Any],
    finish_reason: str,
    usage: Usage,
    routing: dict[str, Any],
) -> dict[str, Any]:
    """`usage` covers every call that was made, and is null if the server did not count them."""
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


def event(content: dict[str, Any]) -> bytes:
    return b"data: " + orjson.dumps(content) + b"\n\n"


def chunk(heading: dict[str, Any], delta: dict[str, Any], finish_reason: str | None = None) -> dict[str, Any]:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {**heading, "object": "chat.completion.chunk", "choices": [choice], "usage": None}


def events(whole: dict[str, Any], with_usage: bool) -> Iterator[bytes]:
    """A finished completion as a stream."""
    [choice] = whole["choices"]
    yield event(chunk(whole, choice["message"]))
    yield event(chunk(whole, {}, choice["finish_reason"]))
    if with_usage:
        yield event({**chunk(whole, {}), "choices": [], "usage": whole["usage"]})
    yield DONE


def error(status: int, message: str) -> dict[str, Any]:
    kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}
