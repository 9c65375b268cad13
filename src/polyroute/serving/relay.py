"""A request that is passed through: it goes upstream as it came, and the reply comes back as it is."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from polyroute.backends.backend import RequestFailed
from polyroute.backends.transport import CHAT
from polyroute.chat.calls import EMBEDDINGS, Reply
from polyroute.chat.completions import with_routing
from polyroute.chat.responses import RESPONSES
from polyroute.chat.streams import Delta, json_object
from polyroute.serving.bodies import upstream_body
from polyroute.serving.exchange import Exchange, Refusal
from polyroute.serving.failover import Fallback, fail_over
from polyroute.serving.incoming import Incoming
from polyroute.serving.model_ids import is_same_model
from polyroute.serving.responses import blocking_field, chat_twin
from polyroute.serving.upstream import Upstream

ROUTE = "direct"


def named_model(upstreams: Collection[Upstream], name: object) -> Upstream | None:
    """The served model that a request's `model` field names, if any."""
    exact = [each for each in upstreams if each.is_called(name)]
    if exact or not isinstance(name, str):
        return next(iter(exact), None)
    # A log may name a model only as its replies did, with the date of the snapshot.
    return next((each for each in upstreams if is_same_model(each.model, name)), None)


class _ErrorReply(RequestFailed):
    """A model's own error, which the client gets only if no other model answers."""

    def __init__(self, incoming: Incoming) -> None:
        super().__init__(f"HTTP {incoming.status}")
        self.incoming = incoming
        # A stand-in's 4xx is about a request that was not meant for it, and must not open its breaker.
        self.status = incoming.status if incoming.status >= 500 else 400


class Relay:
    """Passes one request to the first of `upstreams`. The others stand in if that one fails.

    `body` is None for a GET.
    """

    def __init__(
        self, path: str, body: dict[str, Any] | None, upstreams: Sequence[Upstream], exchange: Exchange
    ) -> None:
        self._path, self._body, self._exchange = path, body, exchange
        self._upstreams, self._intended = upstreams, upstreams[0]
        self._failures: dict[Upstream, RequestFailed] = {}

    async def run(self) -> Reply:
        """Serve the request, and return the reply that the client got."""
        self._exchange.route = ROUTE
        if reply := await fail_over(self._upstreams, self._try, self._exchange):
            return reply
        failure = self._failures[self._intended]
        if isinstance(failure, _ErrorReply):
            return await self._finish(failure.incoming, self._intended)
        raise failure

    async def _try(self, upstream: Upstream, others: Sequence[Upstream]) -> Reply | None:
        try:
            incoming = await self._call(upstream, others)
        except RequestFailed as failure:
            if self._exchange.has_begun or self._exchange.account.met_limit:
                raise
            self._failures[upstream] = failure
            return None
        return await self._finish(incoming, upstream)

    async def _call(self, upstream: Upstream, others: Sequence[Upstream]) -> Incoming:
        """One model's reply. A stream has been passed on to the client as it arrived."""
        exchange, (path, body) = self._exchange, self._request_for(upstream)
        exchange.model = upstream.model
        async with (
            upstream.calling(exchange, exchange.account, partial(Fallback.among, others)) as (
                connection,
                meter,
            ),
            connection.relay(body, meter, path) as (arriving, attempt),
        ):
            incoming = Incoming(arriving, connection, body)

            async def relay(_: Delta) -> None:
                """Until the first text, another model can still take this one's place."""
                is_kept_first = incoming.is_whole and self._keeps_turn(upstream)
                if (incoming.has_output or not others) and not is_kept_first:
                    await incoming.pass_on(exchange)

            try:
                await incoming.read(relay)
            finally:
                attempt.end(incoming.priced() if arriving.ok and body else None)
            if incoming.failure:
                raise RequestFailed(f"the server broke its stream off: {incoming.failure}")
            if incoming.status >= (500 if upstream is self._intended else 400):
                raise _ErrorReply(incoming)
        return incoming

    def _keeps_turn(self, upstream: Upstream) -> bool:
        """Whether this is a Responses request whose turn the provider will not store."""
        return self._path == RESPONSES and upstream.endpoint.provider.responses_api != "stateful"

    def _request_for(self, upstream: Upstream) -> tuple[str, dict[str, Any] | None]:
        """The path and the body. A provider that has no Responses API gets the request's chat twin."""
        body, provider = self._body_for(upstream), upstream.endpoint.provider
        if body is None or not self._keeps_turn(upstream):
            return self._path, body
        body = body | {"store": False}
        if provider.responses_api:
            return self._path, body
        if blocking := blocking_field(body):
            message = f"{provider.name} has no Responses API, which this request needs ({blocking})."
            if upstream is self._intended:
                raise Refusal(400, message)
            raise RequestFailed(message)
        return CHAT, upstream_body(upstream.endpoint, chat_twin(body))

    def _body_for(self, upstream: Upstream) -> dict[str, Any] | None:
        if self._body is None:
            return None
        names_embedding_model = self._path == EMBEDDINGS and not upstream.is_called(self._body.get("model"))
        return self._body if names_embedding_model else upstream_body(upstream.endpoint, self._body)

    async def _finish(self, incoming: Incoming, upstream: Upstream) -> Reply:
        """Send the client all that it does not yet have of a reply."""
        exchange, content, reply = self._exchange, bytes(incoming.content), incoming.priced()
        exchange.model = upstream.model
        if incoming.status == 401:  # The client would take it for a verdict on its own key.
            raise Refusal(502, f"{upstream.endpoint.address} refused this server's API key.")
        routing = {"route": ROUTE, "reason": exchange.reason}
        if exchange.turns and self._body and incoming.status == 200 and self._keeps_turn(upstream):
            if upstream.endpoint.provider.responses_api:
                await exchange.turns.keep(self._body, incoming.body)
            elif reply.message:
                whole = json_object(with_routing(content, routing, exchange.account.usage))
                await exchange.turns.reply(self._body, whole | exchange.heading(upstream.model), exchange)
                return reply
        if incoming.is_stream:
            await incoming.pass_on(exchange, is_last=True)
            return reply
        if self._path == CHAT and incoming.status < 400 and reply.choice:
            content = with_routing(content, routing, exchange.account.usage)
        await exchange.reply(incoming.status, incoming.headers, content)
        return reply
