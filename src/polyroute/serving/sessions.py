"""A route's calls on behalf of a client: with its instructions, its earlier turns and its settings."""

from collections.abc import Callable
from functools import partial
from typing import Any

import orjson
from aiohttp import ClientResponse

from polyroute.backends.backend import RequestFailed, Session, UpstreamError
from polyroute.backends.connection import Connection
from polyroute.backends.meter import Meter
from polyroute.backends.replies import Received
from polyroute.chat.calls import Call, Reply
from polyroute.generation.as_is import AsIs
from polyroute.generation.strategies import Strategy
from polyroute.serving.exchange import Exchange
from polyroute.serving.spending import Account
from polyroute.serving.streams import Incoming, OnLines
from polyroute.serving.triage import Routable
from polyroute.serving.upstream import Upstream


class RouteSession(Session):
    """One route of one request. It keeps its replies, so that an audit of the request buys none again.

    With `on_lines`, its answering call is streamed there. `incoming` is that call's reply as it came.
    """

    def __init__(
        self,
        strategy: Strategy,
        upstream: Upstream,
        routable: Routable,
        exchange: Exchange,
        alternatives: Callable[["RouteSession"], list[bool]],
    ) -> None:
        self.upstream = upstream
        self.is_as_is = isinstance(strategy, AsIs)
        self.on_lines: OnLines | None = None
        self.incoming: Incoming | None = None
        self.replies: list[tuple[Call, Reply]] = []
        self.is_calling = self.has_failed = False
        self.may_skip = True
        self._strategy, self._routable, self._exchange = strategy, routable, exchange
        self._alternatives = alternatives

    async def send(self, call: Call, meter: Meter | None = None) -> Reply:
        """A resting model is skipped by an audit, and else if something else may answer."""
        assert isinstance(meter, Account)
        if known := next((reply for made, reply in self.replies if made == call), None):
            return known
        alternatives = partial(self._alternatives, self)
        if self.upstream.health.is_resting and (meter.is_audit or (self.may_skip and any(alternatives()))):
            raise RequestFailed(f"{self.upstream.model} keeps failing, and is skipped for now")
        self.is_calling = True
        try:
            async with self.upstream.calling(self._exchange, meter, alternatives) as (connection, own):
                reply = await self._request(call, connection, own, is_live=not meter.is_audit)
        except UpstreamError:
            self.has_failed = True
            raise
        finally:
            self.is_calling = False
        self.replies.append((call, reply))
        return reply

    async def _request(self, call: Call, connection: Connection, meter: Meter, is_live: bool) -> Reply:
        is_answering = len(self.replies) + 1 >= self._strategy.calls
        on_lines = self.on_lines if is_live and is_answering and not call.top_logprobs else None
        body = self._unchanged(call) if self.is_as_is else self._reworded(call)
        # A lost call is made once more, unless a part of its stream may have reached the client.
        retries = 0 if on_lines else min(1, connection.endpoint.provider.retries)
        send = partial(connection.send, meter=meter, retries=retries, waits=False)
        if not is_live:
            body = {name: value for name, value in body.items() if name not in ("stream", "stream_options")}
        elif on_lines and not self.is_as_is:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        elif not self.is_as_is:
            return await send(body)

        async def read(arriving: ClientResponse) -> Received:
            incoming = self.incoming = Incoming(arriving, connection, body)
            await incoming.read(on_lines)
            if not incoming.is_stream:
                return Received(arriving.status, arriving.headers, bytes(incoming.content))
            return Received(arriving.status, arriving.headers, orjson.dumps(incoming.as_whole()))

        return await send(body, read=read)

    def _unchanged(self, call: Call) -> dict[str, Any]:
        """The client's request, with only what the user set for this model or strategy in its training."""
        assert isinstance(self._strategy, AsIs)
        endpoint, chat = self.upstream.endpoint, self._routable.chat
        own = {**self._strategy.settings}
        if call.top_logprobs:
            own |= {"logprobs": True, "top_logprobs": call.top_logprobs}
        if call.sample > 1 and chat.seed is not None:
            own["seed"] = chat.seed + call.sample - 1
        asked = chat.body if self._routable.keeps_tools else chat.without_tools()
        body = {**endpoint.switch, **endpoint.extra_body, **asked, **own, "model": endpoint.id}
        if chat.twin_of or not endpoint.takes_temperature:  # These need the provider's own terms.
            return endpoint.body(body["messages"], {"max_tokens": None, "temperature": None, **body})
        return {name: value for name, value in body.items() if value is not None or name not in own}

    def _reworded(self, call: Call) -> dict[str, Any]:
        """The route's own call. What it needs goes before the client's settings."""
        endpoint, chat = self.upstream.endpoint, self._routable.chat
        fields = chat.settings() | endpoint.call_fields(call)
        if not chat.wants_json:
            fields.pop("response_format", None)
        if chat.seed is not None:
            fields["seed"] = chat.seed + call.sample - 1
        return endpoint.body(list(call.messages), fields)
