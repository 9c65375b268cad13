"""The proxy's routes."""

import hmac
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.responses import JSONResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from polyroute.backends.endpoint import Endpoint
from polyroute.routing.router import Router
from polyroute.serving.completions import error
from polyroute.serving.exchange import Exchange, Refusal
from polyroute.serving.proxy import Proxy
from polyroute.serving.settings import Settings

log = logging.getLogger(__name__)


def _check_key(request: Request, key: str) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if key and not (scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), key.encode())):
        raise Refusal(401, "Send this server's key in the header Authorization: Bearer KEY.")


class _ChatRoute:
    """A plain ASGI application, since a reply is written while the upstream's is still being read."""

    def __init__(self, proxy: Proxy, key: str) -> None:
        self._proxy, self._key = proxy, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, exchange = Request(scope, receive), Exchange(send)
        try:
            with suppress(ClientDisconnect):
                _check_key(request, self._key)
                await self._proxy.handle(request, exchange)
        except Refusal as refusal:
            await exchange.refuse(refusal)
        except Exception:
            log.exception("Request %s failed.", exchange.id)
            await exchange.refuse(
                Refusal(500, f"This server failed. Its log names the request {exchange.id}.")
            )
        finally:
            self._proxy.monitor.observe(exchange)


def create_app(
    router: Router,
    endpoint: Endpoint | Mapping[str, Endpoint],
    key: str = "",
    max_request_bytes: int = 200_000,
    settings: Settings | None = None,
) -> FastAPI:
    """The proxy. A router over several models takes an endpoint for each, by the model's name.

    With a `key`, every route but /health requires it as a bearer token.
    """
    endpoints, started = router.by_model(endpoint), int(time.time())
    proxy = Proxy(router, endpoints, settings or Settings(), max_request_bytes)
    app = FastAPI(title="polyroute", lifespan=lambda _: proxy.connected(), openapi_url=None)
    app.router.add_route("/v1/chat/completions", _ChatRoute(proxy, key), methods=["POST"])  # type: ignore[arg-type]

    async def authorise(request: Request) -> None:
        _check_key(request, key)

    @app.exception_handler(HTTPException)
    async def no_such_route(_: Request, problem: HTTPException) -> Response:
        return JSONResponse(error(problem.status_code, problem.detail), problem.status_code)

    @app.exception_handler(Refusal)
    async def refuse(_: Request, refusal: Refusal) -> Response:
        return JSONResponse(error(refusal.status, str(refusal)), refusal.status)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", dependencies=[Depends(authorise)])
    async def metrics() -> Response:
        return Response(proxy.monitor.metrics(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/v1/models", dependencies=[Depends(authorise)])
    async def models() -> dict[str, Any]:
        about = {"object": "model", "created": started, "owned_by": "polyroute"}
        return {"object": "list", "data": [{"id": each.name, **about} for each in endpoints.values()]}

    return app
