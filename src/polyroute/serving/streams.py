"""Reading an upstream's reply while it arrives, as a stream or whole."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import orjson
from aiohttp import ClientResponse

from polyroute.backends.connection import Connection
from polyroute.calls import Reply
from polyroute.money import mapping, token_counts

# Takes a stream's next lines, and the content and reasoning that they add.
OnLines = Callable[[bytes, dict[str, str]], Awaitable[None]]
_BYTES_PER_TOKEN = 4
# Headers that describe the connection to the upstream, or that only its own site may set.
_NOT_RELAYED = {
    *(b"connection", b"keep-alive", b"transfer-encoding", b"content-length", b"content-encoding"),
    *(b"date", b"server", b"set-cookie", b"alt-svc", b"strict-transport-security", b"upgrade", b"trailer"),
}
_OWN_PREFIXES = (b"access-control-", b"x-polyroute-")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _objects(value: Any) -> list[dict[str, Any]]:
    return list(map(mapping, value)) if isinstance(value, list) else []


def _parsed(content: bytes) -> dict[str, Any]:
    with suppress(orjson.JSONDecodeError):  # Such as [DONE].
        return mapping(orjson.loads(content))
    return {}


class Incoming:
    """A reply to `request`, with the provider's key masked. `content` is what has been read of it."""

    def __init__(self, reply: ClientResponse, connection: Connection, request: dict[str, Any]) -> None:
        self._reply, self._connection, self._request = reply, connection, request
        self.status = reply.status
        self.is_stream = reply.status == 200 and reply.content_type == "text/event-stream"
        self.headers = [
            (name.lower(), connection.mask.in_bytes(value))
            for name, value in reply.raw_headers
            if name.lower() not in _NOT_RELAYED and not name.lower().startswith(_OWN_PREFIXES)
        ]
        self.content = bytearray()
        self._generated_bytes = 0
        self._parts: dict[str, list[str]] = {"content": [], "reasoning_content": []}
        self._last: dict[str, Any] = {}

    async def read(self, on_lines: OnLines | None = None) -> None:
        async for lines in self._connection.lines(self._reply):
            self.content += (masked := self._connection.mask.in_bytes(lines))
            added = self._feed(masked) if self.is_stream else None
            if on_lines and added is not None:
                await on_lines(masked, added)

    @property
    def body(self) -> dict[str, Any]:
        """For a stream, the completion that its first choice comes to so far."""
        if not self.is_stream:
            return _parsed(bytes(self.content))
        message = {name: "".join(parts) for name, parts in self._parts.items()}
        choice = {"message": message, "finish_reason": self._last.get("finish_reason")}
        return {"choices": [choice], "usage": self._last.get("usage"), "error": self._last.get("error")}

    def priced(self) -> Reply:
        """The reply with its cost. Where it reports no usage, that is estimated from the sizes."""
        body, endpoint = self.body, self._connection.endpoint
        if (cost := endpoint.cost(body)) is None:
            prompt, completion = token_counts(body)
            generated = -(-self._generated_bytes // _BYTES_PER_TOKEN) or endpoint.expected_tokens
            asked = len(orjson.dumps(self._request)) // _BYTES_PER_TOKEN
            cost = endpoint.price(prompt or asked, completion or generated)
        return Reply(body, endpoint.address, cost=cost)

    def _feed(self, lines: bytes) -> dict[str, str]:
        added = dict.fromkeys(self._parts, "")
        for chunk in (_parsed(line[5:]) for line in lines.splitlines() if line.startswith(b"data:")):
            self._last |= {name: chunk[name] for name in ("usage", "error") if chunk.get(name)}
            for choice in _objects(chunk.get("choices")):
                delta = mapping(choice.get("delta"))
                functions = (mapping(call.get("function")) for call in _objects(delta.get("tool_calls")))
                texts = (_text(value) for part in (delta, *functions) for value in part.values())
                self._generated_bytes += len("".join(texts).encode())
                if not choice.get("index"):
                    self._last["finish_reason"] = choice.get("finish_reason") or self._last.get(
                        "finish_reason"
                    )
                    added["content"] += _text(delta.get("content"))
                    added["reasoning_content"] += _text(
                        delta.get("reasoning_content") or delta.get("reasoning")
                    )
        for name, text in added.items():
            self._parts[name].append(text)
        return {name: text for name, text in added.items() if text}
