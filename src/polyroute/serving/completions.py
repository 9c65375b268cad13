"""Replies in the shapes of OpenAI's API."""

import time
import uuid
from collections.abc import Iterator
from typing import Any

import orjson

from polyroute.generation.budget import Usage
from polyroute.records import Response


def completion(model: str, response: Response, usage: Usage, routing: dict[str, Any]) -> dict[str, Any]:
    """`usage` covers every call that was made, and is null if the server did not count them."""
    message = {"role": "assistant", "content": response.text}
    counts = None
    if usage.prompt_tokens is not None and usage.completion_tokens is not None:
        total = usage.prompt_tokens + usage.completion_tokens
        counts = {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
            "total_tokens": total,
        }
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [
            {
                "index": 0,
                "message": message
                | ({"reasoning_content": response.reasoning} if response.reasoning else {}),
                "finish_reason": response.finish_reason or "stop",
            }
        ],
        "usage": counts,
        "polyroute": {**routing, "calls": usage.calls, "cost": usage.cost},
    }


def events(whole: dict[str, Any], with_usage: bool) -> Iterator[bytes]:
    """A finished completion as a stream: a route can be chosen only once the replies are complete."""
    [choice] = whole["choices"]
    shared = {**whole, "object": "chat.completion.chunk", "usage": None}
    chunks = [
        {**shared, "choices": [{"index": 0, "delta": choice["message"], "finish_reason": None}]},
        {**shared, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        *([{**shared, "choices": [], "usage": whole["usage"]}] if with_usage else []),
    ]
    for chunk in chunks:
        yield b"data: " + orjson.dumps(chunk) + b"\n\n"
    yield b"data: [DONE]\n\n"


def error(status: int, message: str) -> dict[str, Any]:
    kind = (
        "authentication_error" if status == 401 else "api_error" if status >= 500 else "invalid_request_error"
    )
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}
