"""A model's endpoint, held open for as long as the proxy runs."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import orjson

from polyroute.backends.backend import RequestFailed
from polyroute.backends.connection import Connection
from polyroute.backends.endpoint import Endpoint
from polyroute.backends.meter import Meter
from polyroute.backends.replies import Unreadable, parse_body
from polyroute.money import mapping
from polyroute.serving.streams import StreamedCompletion, is_stream, usage_of, whole_lines


@dataclass
class Incoming:
    """A reply that is arriving. `body` is the completion that it holds, as far as it has been read."""

    reply: aiohttp.ClientResponse
    upstream: "Upstream"
    stream: StreamedCompletion = field(default_factory=StreamedCompletion)
    whole: dict[str, Any] = field(default_factory=dict)

    @property
    def body(self) -> dict[str, Any]:
        return self.stream.body() if is_stream(self.reply) else self.whole

    async def events(self) -> AsyncIterator[tuple[bytes, dict[str, str]]]:
        """A stream's lines as they come, each time with the text that they add."""
        async for lines in whole_lines(self.reply, self.upstream.endpoint):
            masked = self.upstream.mask.in_bytes(lines)
            yield masked, self.stream.feed(masked)

    async def read(self) -> bytes:
        """All of a reply that is no stream."""
        content = b"".join([lines async for lines in whole_lines(self.reply, self.upstream.endpoint)])
        try:
            self.whole = mapping(parse_body(content, self.upstream.mask))
        except Unreadable:
            self.whole = {}
        return self.upstream.mask.in_bytes(content)


class Upstream:
    def __init__(self, endpoint: Endpoint, connection: Connection) -> None:
        self.endpoint, self.connection, self.mask = endpoint, connection, endpoint.provider.mask()

    @asynccontextmanager
    async def post(self, request: dict[str, Any], meter: Meter) -> AsyncIterator[Incoming]:
        """Send a request once, as it is. It is counted on the meter however it ends."""
        content, incoming, started = orjson.dumps(request), None, asyncio.Event()
        try:
            async with self.connection.post(content, on_start=started.set) as reply:
                yield (incoming := Incoming(reply, self))
        except aiohttp.ClientError as error:
            if isinstance(error, aiohttp.ClientConnectorError):
                started.clear()
            raise RequestFailed(self.mask(f"no whole reply from {self.endpoint.address}: {error}")) from None
        finally:
            if started.is_set() and (incoming is None or incoming.reply.ok):
                body, generated = (incoming.body, incoming.stream.generated_bytes) if incoming else ({}, 0)
                meter.usage.add(usage_of(body, self.endpoint, len(content), generated))
