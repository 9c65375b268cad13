"""A chat request from its arrival to its last byte: admitting it, bounding its time, and serving it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from starlette.requests import ClientDisconnect, Request

from polyroute.backends.backend import RequestFailed, UpstreamError
from polyroute.backends.connection import Connection
from polyroute.backends.endpoint import Endpoint
from polyroute.base.errors import UserError, suggest
from polyroute.routing.router import Router
from polyroute.serving.exchange import Exchange, Refusal
from polyroute.serving.monitoring import Monitor
from polyroute.serving.relay import relay
from polyroute.serving.requests import ChatRequest
from polyroute.serving.routed import RoutedRequest
from polyroute.serving.settings import Settings
from polyroute.serving.spending import SpendingWindow, cheapest_route, expected_costs
from polyroute.serving.traffic import TrafficFile
from polyroute.serving.triage import Routable, Triage
from polyroute.serving.workers import Workers

log = logging.getLogger(__name__)
# The upstream's verdicts that a client can act on. Any other failure is this server's, and so a 502.
_CLIENTS_STATUSES = (400, 413, 422, 429)


async def _read(request: Request, limit: int) -> bytes:
    """The body, up to the limit. Takes only JSON, which a web page cannot send to another origin unasked."""
    too_large = Refusal(413, f"The request is larger than this server's limit of {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        raise Refusal(415, "Send the header Content-Type: application/json.")
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > limit:
            raise too_large
    return bytes(body)


@asynccontextmanager
async def _while_connected(request: Request, exchange: Exchange) -> AsyncIterator[None]:
    """Cancels the work inside, and so its calls, when the client leaves. Raises `ClientDisconnect` then."""

    async def watch() -> None:
        await request.receive()  # After the body, the only message is that the connection is done with.
        if not exchange.has_ended:
            raise ClientDisconnect

    try:
        async with asyncio.TaskGroup() as group:
            watcher = group.create_task(watch())
            yield
            watcher.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


def _refusal_for(failure: Exception) -> Refusal:
    message = f"The model did not answer: {failure}"
    log.warning("%s", message)
    if not isinstance(failure, UpstreamError):
        return Refusal(502, message)
    if failure.status in _CLIENTS_STATUSES:
        return Refusal(failure.status, message, failure.retry_after, failure.body)
    return Refusal(502, message, failure.retry_after)


class Proxy:
    def __init__(
        self, router: Router, endpoints: Mapping[str, Endpoint], settings: Settings, max_request_bytes: int
    ) -> None:
        self.monitor = Monitor()
        self._saved, self._endpoints, self._settings = router.saved, endpoints, settings
        self._max_request_bytes = max_request_bytes
        self._triage = Triage(router, settings.route_with_tools)
        self._connections: dict[str, Connection] = {}
        self._in_progress = 0
        self._capacity = sum(endpoint.capacity for endpoint in endpoints.values()) + settings.max_queue
        self._default_model = settings.default_model or router.saved.models[-1]
        if self._default_model not in endpoints:
            hint = suggest(self._default_model, endpoints)
            raise UserError(f"default_model={self._default_model} is no model of this router. {hint}")
        self._costs = {} if settings.spending.limit is None else expected_costs(router.saved, endpoints)
        self._window = SpendingWindow(settings.spending, first_guess=sum(self._costs.values()))
        self._traffic = TrafficFile(settings.record) if settings.record else None
        self.monitor.in_progress.set_function(lambda: self._in_progress)
        self._workers = Workers(router, settings.workers)
        self._triage.warm_up()

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(self._workers.close)
            for model, endpoint in self._endpoints.items():
                self._connections[model] = await stack.enter_async_context(Connection(endpoint))
            yield

    async def handle(self, request: Request, exchange: Exchange) -> None:
        """Reply to a chat request. Raises a `Refusal` that is still to be sent, or `ClientDisconnect`."""
        if self._in_progress >= self._capacity:
            raise Refusal(503, "This server has too many requests in progress. Try again shortly.", 1)
        self._in_progress += 1
        try:
            async with asyncio.timeout(self._settings.deadline):
                chat, routable = self._understand(await _read(request, self._max_request_bytes))
                async with _while_connected(request, exchange):
                    await self._serve(chat, routable, exchange)
        except TimeoutError:
            raise Refusal(
                504, f"No whole reply within this server's {self._settings.deadline:g} s."
            ) from None
        except (RequestFailed, UserError) as failure:
            raise _refusal_for(failure) from None
        finally:
            self._in_progress -= 1

    def _understand(self, body: bytes) -> tuple[ChatRequest, Routable | str]:
        try:
            chat = ChatRequest.parse(body)
            return chat, self._triage(chat)
        except UserError as mistake:
            raise Refusal(400, str(mistake)) from None

    async def _serve(self, chat: ChatRequest, routable: Routable | str, exchange: Exchange) -> None:
        spending, wait = self._settings.spending, self._window.seconds_to_wait()
        if wait is not None and spending.then == "refuse":
            exchange.reason = "spending-limit"
            raise Refusal(429, f"This server has reached its spending limit per {spending.per}.", wait)
        with self._window.request(exchange.meter):
            if isinstance(routable, str):
                await self._relay(chat, routable, exchange)
            else:
                await self._route(chat, routable, exchange, is_over_limit=wait is not None)

    async def _relay(self, chat: ChatRequest, reason: str, exchange: Exchange) -> None:
        """To the model that the request names, if that is one of the router's."""
        named = (
            model for model, each in self._endpoints.items() if chat.model in (model, each.name, each.id)
        )
        model = next(named, self._default_model)
        reply = await relay(chat, reason, self._connections[model], exchange)
        if self._traffic:
            self._traffic.add_relayed(exchange.id, model, chat, reply)

    async def _route(
        self, chat: ChatRequest, routable: Routable, exchange: Exchange, is_over_limit: bool
    ) -> None:
        only_route = cheapest_route(self._saved, self._costs) if is_over_limit else None
        exchange.reason = "spending-limit" if is_over_limit else None
        routed = RoutedRequest(
            self._saved, self._connections, chat, routable, exchange, self._workers.take_step
        )
        try:
            await routed.run(only_route, self._settings.translate_reply)
        finally:
            if self._traffic:
                self._traffic.add_routed(exchange.id, self._saved, routable.question, routed.responses)
