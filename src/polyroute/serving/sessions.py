"""A route's calls on behalf of one client's request."""

from collections.abc import Callable
from functools import partial

import orjson
from aiohttp import ClientResponse

from polyroute.backends.backend import RequestFailed, Session, UpstreamError
from polyroute.backends.connection import Connection
from polyroute.backends.meter import Meter
from polyroute.backends.replies import Received
from polyroute.chat.calls import Call, Reply
from polyroute.generation.as_is import AsIs
from polyroute.generation.strategies import Strategy
from polyroute.serving.bodies import route_body
from polyroute.serving.exchange import Exchange
from polyroute.serving.failover import Fallback
from polyroute.serving.incoming import Incoming, OnLines
from polyroute.serving.spending import Account
from polyroute.serving.triage import Routable
from polyroute.serving.upstream import Upstream


class RouteSession(Session):
    """One route of one request. It keeps its replies, so that an audit of the request buys none again.

    If `on_lines` is set, the call that answers is streamed to it. `incoming` is the last reply that was read
    as it arrived. `fallback` says what else could answer in a session's place.
    """

    def __init__(
        self,
        route: str,
        strategy: Strategy,
        upstream: Upstream,
        routable: Routable,
        exchange: Exchange,
        fallback: Callable[["RouteSession"], Fallback],
    ) -> None:
        self.route, self.upstream, self.breaker = route, upstream, upstream.breaker
        self.is_as_is = isinstance(strategy, AsIs)
        self.on_lines: OnLines | None = None
        self.incoming: Incoming | None = None
        self.replies: list[tuple[Call, Reply]] = []
        self.is_calling = self.has_failed = False
        # Whether it is asked even while its circuit breaker is open.
        self.is_last_resort = False
        self._strategy, self._routable, self._exchange = strategy, routable, exchange
        self._fallback = fallback

    async def send(self, call: Call, meter: Meter | None = None) -> Reply:
        assert isinstance(meter, Account)
        if known := next((reply for made, reply in self.replies if made == call), None):
            return known
        if self._is_skipped(meter):
            raise RequestFailed(f"{self.upstream.model} keeps failing, and is skipped for now")
        self.is_calling, fallback = True, partial(self._fallback, self)
        try:
            async with self.upstream.calling(self._exchange, meter, fallback) as (connection, own_meter):
                reply = await self._request(call, connection, own_meter, meter.is_audit)
        except UpstreamError:
            self.has_failed = True
            raise
        finally:
            self.is_calling = False
        self.replies.append((call, reply))
        return reply

    def _is_skipped(self, account: Account) -> bool:
        """An open circuit breaker stops every audit, and a live call if something else can answer."""
        if not self.breaker.is_open:
            return False
        return account.is_audit or (not self.is_last_resort and self._fallback(self) is Fallback.SOUND)

    async def _request(self, call: Call, connection: Connection, meter: Meter, is_audit: bool) -> Reply:
        is_answering = len(self.replies) + 1 >= self._strategy.calls
        on_lines = self.on_lines if is_answering and not (is_audit or call.top_logprobs) else None
        # The client of an `as_is` route gets the model's own bytes, so its stream is kept even if held back.
        may_stream = not is_audit and (self.is_as_is or on_lines is not None)
        body = route_body(self.upstream.endpoint, self._strategy, call, self._routable, may_stream)

        async def read(arriving: ClientResponse) -> Received:
            incoming = self.incoming = Incoming(arriving, connection, body)
            await incoming.read(on_lines)
            content = orjson.dumps(incoming.body) if incoming.is_stream else bytes(incoming.content)
            return Received(arriving.status, arriving.headers, content)

        # A lost call is made once more, unless a part of its stream may have reached the client.
        retries = 0 if on_lines else min(1, connection.endpoint.provider.retries)
        reader = read if self.is_as_is or on_lines else None
        return await connection.send(body, meter, read=reader, retries=retries, waits=False)
