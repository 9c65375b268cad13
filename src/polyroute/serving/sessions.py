"""A route's calls on behalf of a client: with its instructions, its earlier turns and its settings."""

import orjson
from aiohttp import ClientResponse

from polyroute.backends.backend import Session
from polyroute.backends.connection import Connection
from polyroute.backends.meter import Meter
from polyroute.backends.replies import Received
from polyroute.calls import Call, Reply
from polyroute.records import canonical_request
from polyroute.serving.requests import ChatRequest
from polyroute.serving.streams import Incoming, OnLines


class ClientSession(Session):
    """With `on_lines` it serves one route that makes `calls` calls, and streams the last of them."""

    def __init__(
        self, connection: Connection, chat: ChatRequest, calls: int = 0, on_lines: OnLines | None = None
    ) -> None:
        self._connection, self._chat, self._calls_left, self._on_lines = connection, chat, calls, on_lines

    async def send(self, call: Call) -> Reply:
        return await self.send_metered(call, Meter())

    async def send_metered(self, call: Call, meter: Meter) -> Reply:
        endpoint, chat = self._connection.endpoint, self._chat
        fields = chat.settings() | endpoint.call_fields(call)
        if chat.seed is not None:
            fields["seed"] = chat.seed + call.sample - 1
        messages = call.within(canonical_request({"messages": chat.body["messages"]})).messages
        body = endpoint.body(list(messages), fields)
        self._calls_left -= 1
        if self._calls_left or call.top_logprobs:
            return await self._connection.variant(
                retries=min(1, endpoint.provider.retries), waits=False
            ).request(body, meter)

        async def read(arriving: ClientResponse) -> Received:
            incoming = Incoming(arriving, self._connection, body)
            await incoming.read(self._on_lines)
            content = orjson.dumps(incoming.body) if incoming.is_stream else bytes(incoming.content)
            return Received(arriving.status, arriving.headers, content)

        body |= {"stream": True, "stream_options": {"include_usage": True}}
        return await self._connection.variant(retries=0, waits=False).request(body, meter, read)
