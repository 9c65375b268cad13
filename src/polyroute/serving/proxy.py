"""A request from its arrival to its last byte: admitting it, bounding its time, and serving it."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from starlette.requests import ClientDisconnect, Request
from starlette.types import Send

from polyroute.backends.backend import RequestFailed, UpstreamError
from polyroute.backends.endpoint import Endpoint
from polyroute.backends.transport import CHAT
from polyroute.base.errors import UserError, suggest
from polyroute.chat.calls import EMBEDDINGS
from polyroute.chat.requests import ChatRequest, parse_object, without_details
from polyroute.chat.responses import RESPONSES
from polyroute.generation.as_is import AsIs
from polyroute.routing.router import Router
from polyroute.routing.saved import RouterFile
from polyroute.serving.auditor import Auditor
from polyroute.serving.bodies import upstream_body
from polyroute.serving.exchange import JSON, Exchange, Refusal
from polyroute.serving.monitoring import Monitor
from polyroute.serving.relay import Relay, named_model
from polyroute.serving.responses import blocking_field, chat_twin
from polyroute.serving.routed import RoutedRequest, ServedRouter
from polyroute.serving.settings import Settings
from polyroute.serving.spending import Account, RouteCosts, Spender, check_prices
from polyroute.serving.state import state_url
from polyroute.serving.traffic import TrafficFile
from polyroute.serving.triage import Routable, Triage
from polyroute.serving.turns import Turns, open_turns
from polyroute.serving.upstream import REQUEST_STATUSES, Upstream
from polyroute.serving.workers import Workers

log = logging.getLogger(__name__)
# The time past the deadline in which a routed request may send a reply that it already has.
_LAST_REPLY_SECONDS = 0.9
# A request with more text than this is passed through, since reading it would hold up the others.
_MOST_ROUTED_CHARS = 200_000
# The reason why a request with the header `x-polyroute-route: reference` is not routed.
_REQUESTED = "requested"
# No part has a dot or an escape, so an id cannot lead to another of the provider's paths.
_STORED_PATH = re.compile(
    r"POST responses/(input_tokens|[\w-]+/cancel)|(GET|DELETE) responses/[\w-]+(/input_items)?"
    r"|\w+ conversations(/[\w-]+){0,3}",
    re.ASCII,
)


def reference_route(saved: RouterFile) -> str:
    """The route that a router is compared with: that of its promise, else its best or last candidate."""
    if saved.promise:
        return saved.promise.reference
    return saved.best if saved.best in saved.routes_in_use else saved.routes_in_use[-1]


def _default_model(saved: RouterFile) -> str:
    """The model that an application asked before it had a router, if that is known."""
    reference = reference_route(saved)
    is_known = saved.promise or isinstance(saved.strategy(reference), AsIs)
    return saved.route(reference).model if is_known else saved.models[-1]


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
            timer.reschedule(0)

    try:
        async with asyncio.timeout(None) as timer:
            watcher = asyncio.create_task(watch())
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        if not timer.expired():
            raise
        raise ClientDisconnect from None


def _refusal_for(failure: Exception, has_begun: bool) -> Refusal:
    """The client's error for a model's failure: a 502, unless its status is one that a client can act on."""
    message = f"The model {'gave no whole reply' if has_begun else 'did not answer'}: {failure}"
    log.warning("%s", message)
    if not isinstance(failure, UpstreamError):
        return Refusal(502, message)
    is_own = failure.status in (503, 504) and not failure.body
    if failure.status and (is_own or failure.status in (*REQUEST_STATUSES, 429)):
        return Refusal(failure.status, message, failure.retry_after, failure.body)
    return Refusal(502, message, failure.retry_after)


class _Lane(NamedTuple):
    """All that serves one use of a router. A benchmark's router has one lane."""

    served: ServedRouter
    triage: Triage
    auditor: Auditor
    costs: RouteCosts


class Proxy:
    """Serves a router's requests.

    `root` is the project that keeps the spending and the audits, where the router goes by the name `source`.
    """

    def __init__(
        self,
        router: Router,
        endpoints: Mapping[str, Endpoint],
        settings: Settings,
        max_request_bytes: int,
        root: Path | None = None,
        source: str = "",
    ) -> None:
        self._saved = saved = router.saved
        self._settings, self._max_request_bytes = settings, max_request_bytes
        self._default_model = settings.default_model or _default_model(saved)
        if self._default_model not in endpoints:
            hint = suggest(self._default_model, endpoints)
            raise UserError(f"default_model={self._default_model} is no model of this router. {hint}")
        if settings.spending.limit is not None:
            check_prices(endpoints)
        self.monitor = monitor = Monitor(saved.trained_on["languages"])
        state = state_url(settings.state, root)
        self._spender = Spender(settings.spending, state)
        self._traffic = TrafficFile(settings.record, saved, endpoints) if settings.record else None
        self._upstreams = {
            model: Upstream(model, each, settings, monitor) for model, each in endpoints.items()
        }
        self._reference = self._upstreams[saved.route(reference_route(saved)).model]
        self._workers = Workers(router, settings.workers)
        self._lanes: dict[str | None, _Lane] = {}
        for part in saved.parts:
            served = ServedRouter(part, self._upstreams, self._workers, reference_route(part))
            auditor = Auditor(served, settings, monitor, self._traffic, root, source)
            triage = Triage(Router(part), settings.route_with_tools)
            triage.warm_up()
            self._lanes[part.use] = _Lane(served, triage, auditor, RouteCosts(part, endpoints))
        self._turns = open_turns(state)
        self._in_progress = 0

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(self._turns.close)
            stack.push_async_callback(self._spender.budget.aclose)
            for upstream in self._upstreams.values():
                await stack.enter_async_context(upstream.connected())
            await stack.enter_async_context(self._workers.running())
            for lane in self._lanes.values():
                await stack.enter_async_context(lane.auditor.running())
            yield

    def metrics(self) -> bytes:
        self.monitor.in_progress.set(self._in_progress)
        self.monitor.restarts.set(self._workers.pool.restarts)
        for model, upstream in self._upstreams.items():
            self.monitor.skipped_models.labels(model).set(upstream.breaker.is_open)
        return self.monitor.metrics(lane.auditor.summary() for lane in self._lanes.values())

    def why_not_ready(self) -> str | None:
        if self._workers.pool.is_restarting:
            return "a scoring worker is being restarted"
        if all(upstream.breaker.is_open for upstream in self._upstreams.values()):
            return "every model keeps failing"
        if self._is_full:
            return "too many requests are in progress"
        return None

    @property
    def _is_full(self) -> bool:
        return self._in_progress >= sum(upstream.capacity for upstream in self._upstreams.values())

    @contextmanager
    def _admitted(self) -> Iterator[None]:
        if self._is_full:
            raise Refusal(503, "This server has too many requests in progress. Try again shortly.", 1)
        self._in_progress += 1
        try:
            yield
        finally:
            self._in_progress -= 1

    def new_exchange(self, send: Send) -> Exchange:
        return Exchange(send, Account(self._spender), self._settings.deadline)

    async def handle(self, request: Request, exchange: Exchange, path: str = CHAT) -> None:
        """Reply to a request. Raises a `Refusal` that is still to be sent, or `ClientDisconnect`."""
        try:
            async with asyncio.timeout_at(exchange.ends_at) as timer:
                if path.startswith(RESPONSES):
                    bearer = request.headers.get("authorization", "").partition(" ")[2].strip()
                    exchange.turns = Turns(self._turns, bearer)
                if "rest" in request.path_params:
                    return await self._manage(request, exchange, path + request.path_params["rest"])
                body, chat, routable = await self._understand(request, path, exchange)
                if isinstance(routable, str):
                    exchange.reason = routable
                    serve = partial(self._relay, path, body, chat, exchange)
                else:
                    timer.reschedule(exchange.ends_at + _LAST_REPLY_SECONDS)
                    serve = partial(self._route, routable, exchange)
                exchange.wants_stream = (body or {}).get("stream") is True
                with self._admitted():  # Only now, so that a client that is slow to send takes no place.
                    async with _while_connected(request, exchange):
                        await self._within_limit(serve, exchange.account)
        except TimeoutError:
            raise Refusal(
                504, f"No whole reply within this server's {self._settings.deadline:g} s."
            ) from None
        except (RequestFailed, UserError) as failure:
            raise _refusal_for(failure, exchange.has_begun) from None

    async def _manage(self, request: Request, exchange: Exchange, path: str) -> None:
        """Serve a request about stored responses or conversations, which generates nothing."""
        if not _STORED_PATH.fullmatch(f"{request.method} {path}"):
            raise Refusal(404, "Not Found")
        exchange.mode, exchange.reason = "passed", path.partition("/")[0]
        body, upstream = None, self._upstreams[self._default_model]
        if request.method == "POST" and not path.endswith("/cancel"):
            body = await self._body(request, exchange.turns)
            if "model" in body:
                upstream = self._models_for(path, body, exchange)[0]
                body = upstream_body(upstream.endpoint, body)
        elif exchange.turns:
            id, _, action = path.removeprefix(f"{RESPONSES}/").partition("/")
            if kept := await exchange.turns.manage(request.method, id, action):
                return await exchange.reply(200, JSON, orjson.dumps(kept))
        content = None if body is None else orjson.dumps(body)
        with self._admitted():
            received = await upstream.forward(request.method, path, request.url.query, content)
        if received.status == 401:  # The client would take it for a verdict on its own key.
            raise Refusal(502, f"{upstream.endpoint.address} refused this server's API key.")
        kind = received.headers.get("content-type", "application/json").encode()
        return await exchange.reply(received.status, [(b"content-type", kind)], received.content)

    async def _body(self, request: Request, turns: Turns | None) -> dict[str, Any]:
        """A request's JSON, with any kept turns that it names written into it."""
        try:
            given = parse_object(await _read(request, self._max_request_bytes))
        except UserError as mistake:
            raise Refusal(400, str(mistake)) from None
        return await turns.spelled_out(given) if turns else given

    async def _understand(
        self, request: Request, path: str, exchange: Exchange
    ) -> tuple[dict[str, Any] | None, ChatRequest | None, Routable | str]:
        """The body, its chat request if it has one, and either its question or why it is not routed."""
        if request.method != "POST":
            await request.body()
            return None, None, path.partition("/")[0]
        given, chat, reason = await self._body(request, exchange.turns), None, path
        try:
            if path == CHAT:
                chat = ChatRequest.of(given)
            elif path == RESPONSES and (blocking := blocking_field(given)):
                reason = f"{path}/{blocking}"
            elif path == RESPONSES:
                chat = ChatRequest.of(chat_twin(given), twin_of=given)
            exchange.use = self._saved.use_of(chat.body) if chat else None
            if (wanted := request.headers.get("x-polyroute-route")) is not None:
                if wanted.strip().lower() != "reference":
                    raise UserError("The header x-polyroute-route takes only the value `reference`.")
                return without_details(given), chat, _REQUESTED
            return without_details(given), chat, self._routable(chat, exchange) if chat else reason
        except UserError as mistake:
            raise Refusal(400, str(mistake)) from None

    def _routable(self, chat: ChatRequest, exchange: Exchange) -> Routable | str:
        """The request's question, or the reason why it is not routed."""
        if sum(len(message.text or "") for message in chat.messages) > _MOST_ROUTED_CHARS:
            return "too-long"
        if self._saved.uses and exchange.use is None:
            return "other-prompt"
        if self._saved.uses and not self._saved.uses[str(exchange.use)].is_routing:
            return "reference-use"
        lane = self._lanes[exchange.use or self._saved.use]
        routable, served = lane.triage(chat), lane.served
        if isinstance(routable, str) or not served.saved.promise:
            return routable
        # A promise is about requests for the reference. A client that chose another model gets that one.
        named = named_model(self._upstreams.values(), chat.model)
        if named not in (None, served.upstream(served.reference)):
            return "named-model"
        return "no-judge" if lane.auditor.lacks_judge(routable.question) else routable

    async def _within_limit(self, serve: Callable[[], Awaitable[None]], account: Account) -> None:
        """Serve a request. Past the spending limit it is refused, or served as `spending.then` says."""
        try:
            return await serve()
        except RequestFailed:
            if not (refusal := account.refusal):
                raise
        if self._settings.spending.then == "refuse":
            raise Refusal(refusal.status or 429, str(refusal), refusal.retry_after)
        account.is_exempt = True
        return await serve()

    async def _relay(
        self, path: str, body: dict[str, Any] | None, chat: ChatRequest | None, exchange: Exchange
    ) -> None:
        exchange.mode = "passed"
        reply = await Relay(path, body, self._models_for(path, body, exchange), exchange).run()
        if self._traffic and chat:
            self._traffic.add_relayed(exchange, chat, reply)

    def _models_for(self, path: str, body: dict[str, Any] | None, exchange: Exchange) -> list[Upstream]:
        """The model that a passed request names. If it names none: the default one, and its stand-ins."""
        name, default = (body or {}).get("model"), self._upstreams[self._default_model]
        stand_ins = [each for each in reversed(self._upstreams.values()) if each is not default]
        if exchange.reason == _REQUESTED:
            return [self._reference]
        if named := named_model([default, *stand_ins], name):
            return [named]
        if body is None or path == EMBEDDINGS:  # The provider is asked for the very model that is named.
            return [default]
        if name and not self._settings.default_model:
            raise Refusal(
                404,
                f"This request is not routed ({exchange.reason}), and its model is none of those served: "
                f"{', '.join(self._upstreams)}. Name one of them, or serve with "
                f"default_model={default.model}.",
            )
        return [default, *stand_ins] if self._settings.fail_over else [default]

    async def _route(self, routable: Routable, exchange: Exchange) -> None:
        exchange.mode, exchange.language, first_choice = "routed", routable.question.language, None
        exchange.use = routable.question.use
        served, _, auditor, costs = self._lanes[exchange.use]
        if exchange.account.is_exempt:
            first_choice = costs.cheapest()
        elif auditor.shadows:
            exchange.mode, first_choice = "shadow", served.reference
            exchange.reason = None if self._settings.shadow else auditor.shadow_reason
        routed = RoutedRequest(served, routable, exchange)
        try:
            await routed.answer(first_choice, self._settings.translate_reply)
        finally:
            costs.add(routed.responses)
            auditor.follow(routed)
