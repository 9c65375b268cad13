"""A request that is not routed: it goes upstream as it came, and the reply comes back as it is."""

from polyroute.backends.connection import Connection
from polyroute.calls import Reply
from polyroute.serving.completions import with_routing
from polyroute.serving.exchange import Exchange, Refusal
from polyroute.serving.requests import ChatRequest
from polyroute.serving.streams import Incoming

ROUTE = "direct"


async def relay(chat: ChatRequest, reason: str, connection: Connection, exchange: Exchange) -> Reply:
    """Serve the request with one call. Returns the reply that the client got."""
    exchange.route, exchange.reason = ROUTE, reason
    body = {**chat.body, "model": connection.endpoint.id}
    async with connection.relay(body, exchange.meter) as (arriving, attempt):
        incoming = Incoming(arriving, connection, body)
        try:
            if incoming.status == 401:  # The client would take it for a verdict on its own key.
                raise Refusal(502, f"{connection.endpoint.address} refused this server's API key.")
            if incoming.is_stream:
                await exchange.start(incoming.status, incoming.headers)
            await incoming.read(lambda lines, _: exchange.write(lines))
        finally:
            reply = incoming.priced()
            attempt.failed(reply if arriving.ok else None)
    content = bytes(incoming.content)
    if incoming.is_stream:
        await exchange.end()
        return reply
    if arriving.ok and reply.choice:
        content = with_routing(content, {"route": ROUTE, "reason": reason}, exchange.meter.usage)
    await exchange.reply(incoming.status, incoming.headers, content)
    return reply
