"""A request that is not routed: it goes upstream as it came, and the reply comes back as it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from polyroute.backends.backend import RequestFailed
from polyroute.backends.transport import CHAT
from polyroute.calls import Reply
from polyroute.serving.completions import with_routing
from polyroute.serving.exchange import Exchange, Refusal
from polyroute.serving.streams import Incoming
from polyroute.serving.upstream import Patience, Upstream

ROUTE = "direct"
EMBEDDINGS = "embeddings"


@dataclass(frozen=True)
class Relay:
    """`body` is None for a GET. It is meant for the first of `upstreams`, and the others may stand in."""

    path: str
    body: dict[str, Any] | None
    upstreams: Sequence[Upstream]
    exchange: Exchange

    async def run(self) -> Reply:
        """Serve the request. Returns the reply that the client got."""
        self.exchange.route = ROUTE
        waiting = sorted(self.upstreams, key=lambda upstream: upstream.health.is_resting)
        failures: list[RequestFailed] = []
        while waiting:
            try:
                return await self._through(waiting.pop(0), waiting)
            except RequestFailed as failure:
                if self.exchange.has_begun:
                    raise
                failures.append(failure)
        raise failures[0]

    def _body_for(self, upstream: Upstream) -> dict[str, Any] | None:
        """An embedding model is the client's to name. Elsewhere the endpoint's id takes the name's place."""
        if self.body is None or (self.path == EMBEDDINGS and not upstream.is_called(self.body.get("model"))):
            return self.body
        return {**self.body, "model": upstream.endpoint.id}

    async def _through(self, upstream: Upstream, others: Sequence[Upstream]) -> Reply:
        exchange, body = self.exchange, self._body_for(upstream)
        exchange.model = upstream.model

        def has_alternative() -> bool:
            return not exchange.has_begun and any(not other.health.is_resting for other in others)

        async with (
            upstream.calling(exchange.meter, Patience(exchange.ends_at, has_alternative)) as (
                connection,
                meter,
            ),
            connection.relay(body, meter, self.path) as (arriving, attempt),
        ):
            incoming = Incoming(arriving, connection, body)

            async def pass_on(lines: bytes, _: dict[str, str]) -> None:
                if not exchange.has_begun:
                    await exchange.start(incoming.status, incoming.headers)
                await exchange.write(lines)

            try:
                await incoming.read(pass_on)
            finally:
                reply = incoming.priced()
                attempt.failed(reply if arriving.ok and body else None)
            is_error = incoming.status >= (500 if upstream is self.upstreams[0] else 400)
            if is_error and len(self.upstreams) > 1:
                raise RequestFailed(f"{upstream.model} answered HTTP {incoming.status}")
        await self._finish(incoming, reply, upstream)
        return reply

    async def _finish(self, incoming: Incoming, reply: Reply, upstream: Upstream) -> None:
        exchange, content = self.exchange, bytes(incoming.content)
        if incoming.status == 401:  # The client would take it for a verdict on its own key.
            raise Refusal(502, f"{upstream.endpoint.address} refused this server's API key.")
        if exchange.has_begun:
            await exchange.end()
            return
        if self.path == CHAT and incoming.status < 400 and reply.choice and not incoming.is_stream:
            content = with_routing(content, {"route": ROUTE, "reason": exchange.reason}, exchange.meter.usage)
        await exchange.reply(incoming.status, incoming.headers, content)
