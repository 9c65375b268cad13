"""`polyroute serve`."""

import ipaddress
import logging
import math
import os
import socket
from contextlib import suppress
from typing import Annotated

import uvicorn
from omegaconf import DictConfig, OmegaConf
from pydantic import Field, PositiveInt

from polyroute.backends.endpoint import Endpoint
from polyroute.base.errors import UserError, suggest
from polyroute.features import FeatureSet
from polyroute.features.question import Metadata
from polyroute.generation.stored import strategy_of
from polyroute.generation.strategies import Strategy
from polyroute.project.config import checked, setting
from polyroute.project.endpoints import build_endpoint, build_endpoints
from polyroute.project.invocation import Invocation
from polyroute.routing.batch import Floats
from polyroute.routing.classifiers.base import Inputs, Model
from polyroute.routing.policies.fixed import Fixed, Rates
from polyroute.routing.policies.upfront import Upfront
from polyroute.routing.router import Router
from polyroute.routing.saved import RouterFile, is_uri
from polyroute.routing.scope import Scope
from polyroute.runs.folders import resolve_router
from polyroute.serving.app import create_app
from polyroute.serving.settings import Settings, Spending
from polyroute.store import Store

log = logging.getLogger(__name__)


class _NoModel(Model):
    def logits(self, inputs: Inputs) -> Floats:
        raise TypeError("A fixed rule reads no scores.")


def fixed_router(strategy: Strategy, endpoint: Endpoint) -> Router:
    """A router that was never trained. It takes the stock scope's tasks, and has no confidence to report."""
    tasks = list(Scope.stock().tasks)
    trained_on = {"model": endpoint.name, "settings": endpoint.settings(), "languages": [], "tasks": tasks}
    rule = Fixed(default=0, accuracy=Rates(overall=[math.nan], by_language={}))
    parts = FeatureSet(name="none", groups={"metadata": Metadata()}), Upfront(), rule, _NoModel()
    return Router(RouterFile((strategy.name,), "none", trained_on, None, {strategy.name: strategy}, *parts))


def _trained_router(invocation: Invocation) -> Router:
    cfg, paths = invocation.cfg, invocation.paths
    source = resolve_router(str(cfg.router), paths.root)
    if source != str(cfg.router):
        log.info("The latest router is %s.", source)
    if is_uri(source):
        from polyroute.runs.tracking import tracking_uri

        os.environ["MLFLOW_TRACKING_URI"] = tracking_uri(paths)
    return Router.load(source, cfg.models_dir)


def _one_route(invocation: Invocation) -> Router:
    cfg = invocation.cfg
    if not OmegaConf.is_missing(cfg, "router"):
        raise UserError("Give router= or route=, not both.")
    name, endpoint = str(cfg.route), build_endpoint(cfg)
    shards = Store(invocation.paths.store).shards(endpoint.name)
    stored = [shard for shard in shards if shard.header.strategy == name]
    strategy = strategy_of(stored) or invocation.presets.strategy(name)
    if strategy is None:
        raise UserError(f"There is no route={name}. {suggest(name, invocation.presets.names('strategy'))}")
    if strategy.after:
        raise UserError(f"route={name} reads other routes' responses, so only a router can serve it.")
    return fixed_router(strategy, endpoint)


def _router(invocation: Invocation) -> Router:
    cfg = invocation.cfg
    router = _trained_router(invocation) if cfg.route is None else _one_route(invocation)
    tolerance, max_cost = (setting(cfg, name, float | None) for name in ("tolerance", "max_cost"))
    if tolerance is not None or max_cost is not None:
        router = router.at(tolerance, max_cost)
    router.saved.check_servable()
    for route in router.routes:
        router.saved.strategy(route)
    return router


def _settings(cfg: DictConfig) -> Settings:
    given = {name: cfg[name] for name in Settings.model_fields}
    return checked(Settings, {**given, "spending": setting(cfg, "spending", Spending)}, "")


def _warn_of_limits(saved: RouterFile, endpoints: dict[str, Endpoint]) -> None:
    learned = {saved.route(name).model: saved.settings(name) for name in saved.routes}
    for model, settings in learned.items():
        if settings is None:
            log.warning(
                "This router learned from imported responses of %s, whose prompts may differ from those it "
                "sends.",
                model,
            )
        elif settings != (served := endpoints[model].settings()):
            log.warning("This router learned from %s, and now serves %s.", settings, served)
    if saved.fallback:
        log.warning("This router found no gain from routing, and uses: %s.", saved.fallback)
    if saved.scope is None:
        log.warning(
            "No training questions are known, so the proxy routes what looks like a word problem or an exam "
            "question with options, where that is among its tasks (%s). Training a router, which takes no "
            "new call, teaches it your questions' kind.",
            ", ".join(saved.trained_on["tasks"]),
        )


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another host= or port=."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(invocation: Invocation) -> None:
    try:
        _serve(invocation)
    except ModuleNotFoundError as error:  # The install for serving leaves most packages out.
        raise UserError(
            f"This router needs the module {error.name}. Install polyroute with all its dependencies."
        ) from None


def _serve(invocation: Invocation) -> None:
    cfg = invocation.cfg
    settings, router = _settings(cfg), _router(invocation)
    endpoints = build_endpoints(cfg, router.saved, invocation.presets)
    _warn_of_limits(router.saved, endpoints)
    key = os.environ.get(cfg.api_key_env or "", "").strip()
    app = create_app(router, endpoints, key, setting(cfg, "max_request_bytes", PositiveInt), settings)
    host = str(cfg.host)
    listener = _listen(host, setting(cfg, "port", Annotated[int, Field(ge=0, le=65535)]))
    address, port = listener.getsockname()[:2]
    if not key and not ipaddress.ip_address(address).is_loopback:
        log.warning(
            "Anyone who can reach this port spends your credit. Set %s to require a key.", cfg.api_key_env
        )
    served = " and ".join(endpoint.name for endpoint in endpoints.values())
    print(f"Serving {served} at http://{f'[{host}]' if ':' in host else host}:{port}/v1", flush=True)
    # Requests end by their own deadline. The server's limit is for a client that has stopped reading.
    grace = int(settings.deadline) + 1
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=grace)
    with suppress(KeyboardInterrupt):  # Once it has shut down, uvicorn raises the signal that stopped it.
        uvicorn.Server(config).run([listener])
