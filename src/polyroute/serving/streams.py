"""Reading an upstream's reply while it arrives."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import orjson
from aiohttp import ClientPayloadError, ClientResponse

from polyroute.backends.endpoint import Endpoint
from polyroute.money import Usage, mapping, token_counts

_BYTES_PER_TOKEN = 4


def is_stream(reply: ClientResponse) -> bool:
    return reply.status == 200 and reply.content_type == "text/event-stream"


async def whole_lines(reply: ClientResponse, endpoint: Endpoint) -> AsyncIterator[bytes]:
    """The reply's bytes as they come, cut at the ends of lines, so that no key or event is split."""
    limit, held = endpoint.provider.max_reply_megabytes, bytearray()
    size = 0
    async for part in reply.content.iter_any():
        if (size := size + len(part)) > limit * 1e6:
            raise ClientPayloadError(f"the reply is over {limit:g} MB (provider.max_reply_megabytes)")
        lines, newline, rest = part.rpartition(b"\n")
        if newline:
            yield bytes(held + lines + newline)
            held.clear()
        held += rest
    if held:
        yield bytes(held)


class StreamedCompletion:
    """What a stream's events have said so far. The text is that of its first choice."""

    def __init__(self) -> None:
        self.error: Any = None
        self.generated_bytes = 0
        self._parts: dict[str, list[str]] = {"content": [], "reasoning_content": []}
        self._finish_reason: Any = None
        self._usage: Any = None

    def feed(self, lines: bytes) -> dict[str, str]:
        """Take in whole lines. Returns the content and reasoning that they add."""
        added = dict.fromkeys(self._parts, "")
        for chunk in _chunks(lines):
            self.error, self._usage = chunk.get("error") or self.error, chunk.get("usage") or self._usage
            choices = chunk.get("choices")
            for choice in map(mapping, choices if isinstance(choices, list) else ()):
                delta = mapping(choice.get("delta"))
                self.generated_bytes += _text_bytes(delta)
                if not choice.get("index"):
                    self._finish_reason = choice.get("finish_reason") or self._finish_reason
                    added["content"] += _text(delta.get("content"))
                    added["reasoning_content"] += _text(
                        delta.get("reasoning_content") or delta.get("reasoning")
                    )
        for name, text in added.items():
            self._parts[name].append(text)
        return {name: text for name, text in added.items() if text}

    def body(self) -> dict[str, Any]:
        """The completion that the same request would have got without streaming."""
        message = {name: "".join(parts) for name, parts in self._parts.items()}
        return {"choices": [{"message": message, "finish_reason": self._finish_reason}], "usage": self._usage}


def _chunks(lines: bytes) -> list[dict[str, Any]]:
    chunks = []
    for line in lines.splitlines():
        if line.startswith(b"data:"):
            with suppress(orjson.JSONDecodeError):  # Such as [DONE].
                chunks.append(mapping(orjson.loads(line.removeprefix(b"data:"))))
    return chunks


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _text_bytes(delta: dict[str, Any]) -> int:
    calls = delta.get("tool_calls")
    functions = [mapping(mapping(call).get("function")) for call in calls] if isinstance(calls, list) else []
    return sum(len(_text(value).encode()) for part in (delta, *functions) for value in part.values())


def usage_of(body: dict[str, Any], endpoint: Endpoint, request_bytes: int, generated_bytes: int) -> Usage:
    """One request's usage as its reply reports it. Without that, the cost is estimated from the sizes."""
    usage = Usage(1, *token_counts(body), endpoint.cost(body))
    completion_tokens = -(-generated_bytes // _BYTES_PER_TOKEN) or endpoint.expected_tokens
    estimate = endpoint.price(request_bytes // _BYTES_PER_TOKEN, completion_tokens)
    if usage.cost is None and estimate is not None:
        usage.cost, usage.estimated_cost, usage.estimated_calls = estimate, estimate, 1
    return usage
