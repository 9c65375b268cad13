"""A route's calls on behalf of a client: with its instructions, its earlier turns and its settings."""

from collections.abc import Awaitable, Callable
from typing import Any

from polyroute.backends.backend import RequestFailed, Session
from polyroute.backends.meter import Meter
from polyroute.backends.transport import Received
from polyroute.calls import Call, Reply
from polyroute.serving.requests import ChatRequest
from polyroute.serving.streams import is_stream
from polyroute.serving.upstream import Upstream

OnText = Callable[[dict[str, str]], Awaitable[None]]


class ClientSession(Session):
    def __init__(self, upstream: Upstream, chat: ChatRequest) -> None:
        self._upstream, self._chat = upstream, chat
        self._connection = upstream.connection.variant(fields=chat.settings(), retries=0)

    async def send(self, call: Call) -> Reply:
        return await self.send_metered(call, Meter())

    async def send_metered(self, call: Call, meter: Meter) -> Reply:
        """A call that the server or the network lost is made once more. Waiting out a 429 is the client's."""
        messages, fields = self._messages(call), self._call_fields(call)
        try:
            return await self._connection.complete(messages, meter, **fields)
        except RequestFailed as failure:
            was_lost = (failure.status or 500) >= 500 and failure.reply is None
            if not (was_lost and failure.retry_after is None and self._upstream.endpoint.provider.retries):
                raise
        return await self._connection.complete(messages, meter, **fields)

    def _messages(self, call: Call) -> list[dict[str, Any]]:
        """All instructions become one `system` message: chat templates reject a second, and `developer`."""
        *lead, prompt = call.messages
        instructions = [message.text for message in self._chat.instructions]
        instructions += [message["content"] for message in lead if message["role"] == "system"]
        system = "\n\n".join(filter(None, instructions))
        shots = [message for message in lead if message["role"] != "system"]
        earlier = [{"role": turn.role, "content": turn.text} for turn in self._chat.turns[:-1]]
        return [*([{"role": "system", "content": system}] if system else []), *shots, *earlier, prompt]

    def _call_fields(self, call: Call) -> dict[str, Any]:
        """What the route needs of this call. It goes before the client's settings."""
        fields, seed = self._upstream.endpoint.call_fields(call), self._chat.seed
        return fields if seed is None else {**fields, "seed": seed + call.sample - 1}


class StreamingSession(ClientSession):
    """For one route that makes `calls` calls. It streams the last, and hands on its text as it comes."""

    def __init__(self, upstream: Upstream, chat: ChatRequest, calls: int, on_text: OnText) -> None:
        super().__init__(upstream, chat)
        self._calls_left, self._on_text = calls, on_text

    async def send_metered(self, call: Call, meter: Meter) -> Reply:
        self._calls_left -= 1
        if self._calls_left or call.top_logprobs:
            return await super().send_metered(call, meter)
        endpoint, streaming = (
            self._upstream.endpoint,
            {"stream": True, "stream_options": {"include_usage": True}},
        )
        body = endpoint.body(
            self._messages(call), self._chat.settings() | self._call_fields(call) | streaming
        )
        async with self._upstream.post(endpoint.provider.with_hosts(body), meter) as incoming:
            if is_stream(incoming.reply):
                async for _, added in incoming.events():
                    await self._on_text(added)
            else:
                received = Received(incoming.reply.status, incoming.reply.headers, await incoming.read())
                if not incoming.reply.ok:
                    raise _rejected(received)
        reply = Reply(incoming.body, endpoint.address, cost=endpoint.cost(incoming.body))
        if incoming.stream.error or reply.read().is_empty:
            raise RequestFailed(f"no whole reply: {incoming.stream.error or 'it was empty'}")
        return reply


def _rejected(received: Received) -> RequestFailed:
    body = received.content.decode(errors="replace")
    failure = RequestFailed(f"HTTP {received.status}: {body[:400]}")
    failure.status, failure.body, failure.retry_after = received.status, body, received.retry_after
    return failure
