"""The proxy's routes."""

import hmac
import ipaddress
import logging
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.responses import JSONResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from polyroute.backends.endpoint import Endpoint
from polyroute.backends.transport import CHAT
from polyroute.chat.completions import error
from polyroute.chat.responses import RESPONSES
from polyroute.routing.router import Router
from polyroute.serving.exchange import Exchange, Refusal
from polyroute.serving.proxy import Proxy
from polyroute.serving.relay import EMBEDDINGS
from polyroute.serving.settings import Settings

log = logging.getLogger(__name__)
_POSTED_PATHS = (CHAT, RESPONSES, f"{RESPONSES}/compact", EMBEDDINGS, "completions")
_STORING_PATHS = (RESPONSES, "conversations")
# No part begins with a dot, so an id cannot lead to another of the provider's paths.
_MODEL_ID = re.compile(r"\w[\w.:@+-]*(?:/\w[\w.:@+-]*)*", re.ASCII)


@lru_cache(maxsize=64)
def _is_private_name(host: str) -> bool:
    """Whether no public DNS record can have this name: an IP address, or a name without a domain."""
    with suppress(ValueError):
        return bool(ipaddress.ip_address(host.strip("[]")))
    return "." not in host or host.endswith(".localhost") or host == "host.docker.internal"


class _Door:
    """Lets in the requests that have the key.

    With no key, it refuses a domain in the Host header, since any web page can point its own at this machine.
    """

    def __init__(self, key: str, allowed_hosts: list[str]) -> None:
        self._key, self._allowed_hosts = key.encode(), {host.lower() for host in allowed_hosts}

    def check(self, request: Request) -> None:
        if self._key:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if not (scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), self._key)):
                raise Refusal(401, "Send this server's key in the header Authorization: Bearer KEY.")
            return
        host = re.sub(r":\d*$", "", request.headers.get("host", "")).lower()
        if not (_is_private_name(host) or host in self._allowed_hosts):
            raise Refusal(
                403, "This server has no key, so it answers to a domain only if allowed_hosts lists it."
            )


class _ProxiedRoute:
    """A plain ASGI application, since a reply is written while the upstream's is still being read."""

    def __init__(self, proxy: Proxy, door: _Door, path: str) -> None:
        self._proxy, self._door, self._path = proxy, door, path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, exchange = Request(scope, receive), self._proxy.new_exchange(send)
        try:
            async with exchange.delivering():
                await self._serve(request, exchange)
        finally:
            self._proxy.monitor.observe(exchange)

    async def _serve(self, request: Request, exchange: Exchange) -> None:
        try:
            with suppress(ClientDisconnect):
                self._door.check(request)
                await self._proxy.handle(request, exchange, self._path)
        except Refusal as refusal:
            await exchange.refuse(refusal)
        except Exception:
            log.exception("Request %s failed.", exchange.id)
            await exchange.refuse(
                Refusal(500, f"This server failed. Its log names the request {exchange.id}.")
            )


class _ProxiedReply(Response):
    """Lets a route of FastAPI's hand its request to the proxy."""

    def __init__(self, route: _ProxiedRoute) -> None:
        super().__init__()
        self._route = route

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._route(scope, receive, send)


def create_app(
    router: Router,
    endpoint: Endpoint | Mapping[str, Endpoint],
    key: str = "",
    max_request_bytes: int = 20_000_000,
    settings: Settings | None = None,
    root: Path | None = None,
    source: str = "",
) -> FastAPI:
    """The proxy. A router over several models takes an endpoint for each, by the model's name.

    With a `key`, every route but /health and /ready requires it as a bearer token. With `root`, audits are
    kept in that project's folder, where `status` and the report show them as those of `source`.
    """
    settings = settings or Settings()
    endpoints = {**router.by_model(endpoint), **(endpoint if isinstance(endpoint, Mapping) else {})}
    proxy = Proxy(router, endpoints, settings, max_request_bytes, root, source)
    door = _Door(key, settings.allowed_hosts)
    app = FastAPI(title="polyroute", lifespan=lambda _: proxy.connected(), openapi_url=None)
    for path in _POSTED_PATHS:
        app.router.add_route(f"/v1/{path}", _ProxiedRoute(proxy, door, path), methods=["POST"])  # type: ignore[arg-type]
    for path in _STORING_PATHS:
        route = _ProxiedRoute(proxy, door, path)
        app.router.add_route(f"/v1/{path}{{rest:path}}", route, methods=["GET", "POST", "DELETE"])  # type: ignore[arg-type]
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=[origin.rstrip("/") for origin in settings.cors_origins],
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=["*"],
        )
    about = {"object": "model", "created": int(time.time()), "owned_by": "polyroute"}
    listed = {each.name: {"id": each.name, **about} for each in endpoints.values()}

    async def authorise(request: Request) -> None:
        door.check(request)

    @app.exception_handler(HTTPException)
    async def no_such_route(_: Request, problem: HTTPException) -> Response:
        return JSONResponse(error(problem.status_code, problem.detail), problem.status_code)

    @app.exception_handler(Refusal)
    async def refuse(_: Request, refusal: Refusal) -> Response:
        return JSONResponse(error(refusal.status, str(refusal)), refusal.status)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/ready")
    async def ready() -> Response:
        if reason := proxy.why_not_ready():
            return JSONResponse({"status": "not ready", "reason": reason}, 503)
        return JSONResponse({"status": "ready"})

    @app.get("/metrics", dependencies=[Depends(authorise)])
    async def metrics() -> Response:
        return Response(proxy.metrics(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/v1/models", dependencies=[Depends(authorise)])
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": list(listed.values())}

    @app.get("/v1/models/{name:path}", dependencies=[Depends(authorise)])
    async def model(name: str) -> Response:
        if name in listed:
            return JSONResponse(listed[name])
        if not _MODEL_ID.fullmatch(name):
            raise Refusal(404, "There is no such model.")
        return _ProxiedReply(_ProxiedRoute(proxy, door, f"models/{name}"))

    return app
