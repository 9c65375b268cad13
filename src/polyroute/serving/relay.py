"""A request that is not routed: it goes upstream as it came, and the reply comes back as it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from polyroute.backends.backend import RequestFailed
from polyroute.backends.transport import CHAT
from polyroute.chat.calls import Reply
from polyroute.serving.completions import with_routing
from polyroute.serving.exchange import Exchange, Refusal
from polyroute.serving.streams import Incoming
from polyroute.serving.upstream import Upstream

ROUTE = "direct"
EMBEDDINGS = "embeddings"


class _ErrorReply(RequestFailed):
    """A model's own error, which the client gets only if no other model answers."""

    def __init__(self, incoming: Incoming) -> None:
        super().__init__(f"HTTP {incoming.status}")
        # A stand-in that refuses a request which was not meant for it is in good health.
        self.incoming, self.status = incoming, incoming.status if incoming.status >= 500 else 400


@dataclass(frozen=True)
class Relay:
    """`body` is None for a GET. It is meant for the first of `upstreams`, and the others may stand in."""

    path: str
    body: dict[str, Any] | None
    upstreams: Sequence[Upstream]
    exchange: Exchange

    async def run(self) -> Reply:
        """Serve the request. Returns the reply that the client got."""
        exchange, intended = self.exchange, self.upstreams[0]
        exchange.route = ROUTE
        waiting = sorted(self.upstreams, key=lambda upstream: upstream.health.is_resting)
        failures: dict[Upstream, RequestFailed] = {}
        while waiting:
            upstream = waiting.pop(0)
            try:
                return await self._finish(await self._through(upstream, waiting), upstream)
            except RequestFailed as failure:
                if exchange.has_begun or exchange.meter.met_limit:
                    raise
                failures[upstream] = failure
        if isinstance(own := failures[intended], _ErrorReply):
            return await self._finish(own.incoming, intended)
        raise own

    def _body_for(self, upstream: Upstream) -> dict[str, Any] | None:
        """An embedding model is the client's to name. Elsewhere the endpoint's id takes the name's place."""
        if self.body is None or (self.path == EMBEDDINGS and not upstream.is_called(self.body.get("model"))):
            return self.body
        return {**self.body, "model": upstream.endpoint.id}

    async def _through(self, upstream: Upstream, others: Sequence[Upstream]) -> Incoming:
        """One model's reply, which has been passed on if it is a stream."""
        exchange, body = self.exchange, self._body_for(upstream)
        exchange.model = upstream.model

        def alternatives() -> list[bool]:
            return [not other.health.is_resting for other in others]

        async with (
            upstream.calling(exchange, exchange.meter, alternatives) as (connection, meter),
            connection.relay(body, meter, self.path) as (arriving, attempt),
        ):
            incoming = Incoming(arriving, connection, body)
            try:
                await incoming.read(lambda _: incoming.pass_on(exchange))
            finally:
                attempt.failed(incoming.priced() if arriving.ok and body else None)
            if incoming.status >= (500 if upstream is self.upstreams[0] else 400):
                raise _ErrorReply(incoming)
        return incoming

    async def _finish(self, incoming: Incoming, upstream: Upstream) -> Reply:
        exchange, content, reply = self.exchange, bytes(incoming.content), incoming.priced()
        exchange.model = upstream.model
        if incoming.status == 401:  # The client would take it for a verdict on its own key.
            raise Refusal(502, f"{upstream.endpoint.address} refused this server's API key.")
        if incoming.is_stream:
            await incoming.pass_on(exchange, is_last=True)
            return reply
        if self.path == CHAT and incoming.status < 400 and reply.choice:
            content = with_routing(content, {"route": ROUTE, "reason": exchange.reason}, exchange.meter.usage)
        await exchange.reply(incoming.status, incoming.headers, content)
        return reply
