"""Reading an upstream's reply while it arrives, as a stream or whole."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import ClientPayloadError, ClientResponse

from polyroute.backends.connection import Connection
from polyroute.base.json_values import mapping
from polyroute.chat.calls import Reply
from polyroute.chat.streams import Delta, StreamAccumulator, json_object
from polyroute.chat.usage import billed_cost, token_counts
from polyroute.serving.exchange import Exchange

# Called when a stream has more lines, with the content and reasoning that they add.
OnLines = Callable[[Delta], Awaitable[None]]
# An event that may hold nothing but the usage.
_USAGE_EVENT = re.compile(rb'^data:(.*"usage" *: *\{.*)\n(?:\r?\n)?', re.MULTILINE)
# All up to the last blank line of a stream.
_WHOLE_EVENTS = re.compile(rb".*\n\r?\n", re.DOTALL)
# Headers that describe the connection to the upstream, or that only its own site may set.
_NOT_RELAYED = {
    *(b"connection", b"keep-alive", b"transfer-encoding", b"content-length", b"content-encoding"),
    *(b"date", b"server", b"set-cookie", b"alt-svc", b"strict-transport-security", b"upgrade", b"trailer"),
}
_OWN_PREFIXES = (b"access-control-", b"x-polyroute-")


def _unless_only_usage(event: re.Match[bytes]) -> bytes:
    chunk = json_object(event[1])
    return b"" if chunk.get("usage") and not (chunk.get("choices") or chunk.get("error")) else event[0]


class Incoming:
    """An upstream's reply to `request`, with the provider's key masked.

    `content` holds the bytes that have been read and not yet passed on to the client.
    """

    def __init__(self, reply: ClientResponse, connection: Connection, request: dict[str, Any] | None) -> None:
        self._reply, self._connection = reply, connection
        # The proxy always asks for a stream's usage, but not every client can take a chunk without choices.
        self._hides_usage = not mapping(mapping(request).get("stream_options")).get("include_usage")
        self.status = reply.status
        self.is_stream = reply.status == 200 and reply.content_type == "text/event-stream"
        self.headers = [
            (name.lower(), connection.mask.in_bytes(value))
            for name, value in reply.raw_headers
            if name.lower() not in _NOT_RELAYED and not name.lower().startswith(_OWN_PREFIXES)
        ]
        self.content = bytearray()
        self._stream = StreamAccumulator()

    @property
    def failure(self) -> str | None:
        """The error with which the server ended its stream, if it did."""
        return self._stream.failure

    @property
    def is_whole(self) -> bool:
        return self._stream.is_whole

    @property
    def has_output(self) -> bool:
        """Whether a stream has brought any text or tool call, and not only its opening."""
        return self._stream.generated_bytes > 0

    @property
    def is_refusal(self) -> bool:
        """Whether the server marked a stream's text as a refusal."""
        return self._stream.is_refusal

    async def read(self, on_lines: OnLines | None = None) -> None:
        """Read to the end. A stream that closes before its reply is finished is a broken connection."""
        async for lines in self._connection.lines(self._reply):
            masked = self._connection.mask.in_bytes(lines)
            may_hide = self.is_stream and self._hides_usage and b'"usage"' in masked
            self.content += _USAGE_EVENT.sub(_unless_only_usage, masked) if may_hide else masked
            added = self._stream.add_lines(masked) if self.is_stream else None
            if on_lines and added is not None and not self.failure:
                await on_lines(added)
        if self.is_stream and not (self._stream.is_whole or self.failure):
            raise ClientPayloadError("the stream closed before the reply was finished")

    async def pass_on(self, exchange: Exchange, is_last: bool = False) -> None:
        """Send the client the events that a stream has brought since the last time.

        Half an event is kept back, since an error or a keep-alive may have to come next.
        """
        events = _WHOLE_EVENTS.match(self.content)
        length = len(self.content) if is_last else events.end() if events else 0
        content, self.content = bytes(self.content[:length]), self.content[length:]
        if not exchange.has_begun:
            await exchange.start(self.status, self.headers)
        await (exchange.end(content) if is_last else exchange.write(content))

    @property
    def body(self) -> dict[str, Any]:
        """The reply as a JSON object. For a chat stream, this is the completion so far."""
        if self.is_stream:
            return self._stream.response or self._stream.completion()
        return json_object(bytes(self.content))

    def priced(self) -> Reply:
        """The reply with its cost. Without usage that is unknown, and it counts at its worst case."""
        body, endpoint = self.body, self._connection.endpoint
        if self.is_stream and not self._stream.is_whole:  # Its usage, if any, is that of a part.
            return Reply(body, endpoint.address)
        if "data" in body and (prompt_tokens := token_counts(body)[0]):  # Embeddings have no other tokens.
            return Reply(body, endpoint.address, cost=billed_cost(body, endpoint.price(prompt_tokens, 0)))
        return Reply(body, endpoint.address, cost=endpoint.cost(body))
