"""Reading an upstream's reply while it arrives, as a stream or whole."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import orjson
from aiohttp import ClientResponse

from polyroute.backends.connection import Connection
from polyroute.base.json_values import mapping
from polyroute.chat.calls import Reply
from polyroute.chat.usage import token_counts
from polyroute.serving.exchange import Exchange

# Called when a stream has more lines, with the content and reasoning that they add.
OnLines = Callable[[dict[str, str]], Awaitable[None]]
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
    """A reply to `request`, with the provider's key masked. `content` is read and not passed on."""

    def __init__(self, reply: ClientResponse, connection: Connection, request: dict[str, Any] | None) -> None:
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
        self._tool_calls: dict[str, dict[str, str]] = {}
        self._logprobs: list[dict[str, Any]] = []
        self._last: dict[str, Any] = {}

    async def read(self, on_lines: OnLines | None = None) -> None:
        async for lines in self._connection.lines(self._reply):
            self.content += (masked := self._connection.mask.in_bytes(lines))
            added = self._feed(masked) if self.is_stream else None
            if on_lines and added is not None:
                await on_lines(added)

    async def pass_on(self, exchange: Exchange, is_last: bool = False) -> None:
        """Send the client what a stream has brought since the last time."""
        content, self.content = bytes(self.content), bytearray()
        if not exchange.has_begun:
            await exchange.start(self.status, self.headers)
        await (exchange.end(content) if is_last else exchange.write(content))

    @property
    def body(self) -> dict[str, Any]:
        """For a stream, the completion that its first choice comes to so far."""
        if not self.is_stream:
            return _parsed(bytes(self.content))
        message: dict[str, Any] = {name: "".join(parts) for name, parts in self._parts.items()}
        message["tool_calls"] = [{"function": function} for function in self._tool_calls.values()]
        choice = {
            "message": message,
            "finish_reason": self._last.get("finish_reason"),
            "logprobs": {"content": self._logprobs},
        }
        return {"choices": [choice], "usage": self._last.get("usage"), "error": self._last.get("error")}

    def priced(self) -> Reply:
        """The reply with its cost. Where it reports no usage, that is estimated from the sizes."""
        body, endpoint = self.body, self._connection.endpoint
        if (cost := endpoint.cost(body)) is None:
            cost = endpoint.price(*self._tokens(body))
        return Reply(body, endpoint.address, cost=cost)

    def as_whole(self) -> dict[str, Any]:
        """A stream's completion, with its tokens estimated if the client did not ask for their count."""
        body = self.body
        prompt, completion = self._tokens(body)
        return {**body, "usage": body["usage"] or {"prompt_tokens": prompt, "completion_tokens": completion}}

    def _tokens(self, body: dict[str, Any]) -> tuple[int, int]:
        prompt, completion = token_counts(body)
        if prompt:  # An embedding has no other.
            return prompt, completion or 0
        generated = -(-self._generated_bytes // _BYTES_PER_TOKEN) or self._connection.endpoint.expected_tokens
        return len(orjson.dumps(self._request)) // _BYTES_PER_TOKEN, completion or generated

    def _feed(self, lines: bytes) -> dict[str, str]:
        """Take in events of a chat, a text completion or a response. Returns the text that they add."""
        added = dict.fromkeys(self._parts, "")
        for chunk in (_parsed(line[5:]) for line in lines.splitlines() if line.startswith(b"data:")):
            whole = mapping(chunk.get("response")) or chunk
            self._last |= {name: whole[name] for name in ("usage", "error") if whole.get(name)}
            self._generated_bytes += len(_text(chunk.get("delta")).encode())
            for choice in _objects(chunk.get("choices")):
                delta = mapping(choice.get("delta"))
                functions = (mapping(call.get("function")) for call in _objects(delta.get("tool_calls")))
                texts = [
                    choice.get("text"),
                    *(value for part in (delta, *functions) for value in part.values()),
                ]
                self._generated_bytes += len("".join(map(_text, texts)).encode())
                if not choice.get("index"):
                    self._note(choice, delta)
                    added["content"] += _text(delta.get("content") or delta.get("refusal"))
                    added["reasoning_content"] += _text(
                        delta.get("reasoning_content") or delta.get("reasoning")
                    )
        for name, text in added.items():
            self._parts[name].append(text)
        return {name: text for name, text in added.items() if text}

    def _note(self, choice: dict[str, Any], delta: dict[str, Any]) -> None:
        self._last["finish_reason"] = choice.get("finish_reason") or self._last.get("finish_reason")
        self._logprobs += _objects(mapping(choice.get("logprobs")).get("content"))
        for call in _objects(delta.get("tool_calls")):
            function = self._tool_calls.setdefault(str(call.get("index")), {"name": "", "arguments": ""})
            for name in function:
                function[name] += _text(mapping(call.get("function")).get(name))
