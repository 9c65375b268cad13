"""`polyroute serve`: the proxy that the overrides describe."""

import logging
import os
from collections.abc import Iterator
from typing import Self

from omegaconf import DictConfig, OmegaConf
from pydantic import Field, PositiveInt, model_validator

from polyroute.backends.endpoint import Endpoint
from polyroute.base.errors import UserError, suggest
from polyroute.base.folders import LATEST
from polyroute.generation.strategies import strategy_of
from polyroute.project.config import checked, names, setting
from polyroute.project.endpoints import Served, audit_judge, own_model, router_models
from polyroute.project.invocation import Invocation, override_value
from polyroute.project.models import Models
from polyroute.project.settings import load_router
from polyroute.routing.policies.economy_rule import EconomyRule
from polyroute.routing.router import Router
from polyroute.serving.app import create_app
from polyroute.serving.notes import promise_notes, setup_warnings
from polyroute.serving.routers import fixed_router, recorder, with_translations
from polyroute.serving.service import Service, is_loopback
from polyroute.serving.settings import Auditing, Settings, Spending
from polyroute.serving.state import set_password_aside
from polyroute.store import Store

log = logging.getLogger(__name__)


class ServeSettings(Settings):
    """The proxy's own settings, with what to serve and where to listen. conf/serve.yaml explains each."""

    router: str | None
    route: str | None
    rule: str | None
    tolerance: float | None
    max_cost: float | None
    host: str
    port: int = Field(ge=0, le=65535)
    api_key_env: str | None
    max_request_bytes: PositiveInt

    @classmethod
    def of(cls, cfg: DictConfig) -> Self:
        given = {name: OmegaConf.select(cfg, name) for name in cls.model_fields}
        # These are validated on their own, so that a message names the whole key.
        nested = {"spending": setting(cfg, "spending", Spending), "audit": setting(cfg, "audit", Auditing)}
        lists = {name: names(cfg, name) for name in ("cors_origins", "allowed_hosts")}
        return checked(cls, given | nested | lists, "")

    @property
    def only_records(self) -> bool:
        return self.router is None and self.route is None

    @property
    def moves_along_curve(self) -> bool:
        return self.tolerance is not None or self.max_cost is not None

    @model_validator(mode="after")
    def _names_one_thing_to_serve(self) -> Self:
        if self.only_records and (self.record is None or self.shadow or self.rule or self.moves_along_curve):
            raise UserError(
                "router is not set. Add router=FOLDER or router=latest to the command. To make a log with no "
                "router, give only record=log.jsonl and model=NAME."
            )
        if self.router is not None and self.route is not None:
            raise UserError("Give router= or route=, not both.")
        if self.rule is not None and (self.moves_along_curve or self.route is not None):
            raise UserError(
                "rule= is an untrained rule of a router. Leave out route, tolerance and max_cost."
            )
        return self


def _route_router(invocation: Invocation, name: str, endpoint: Endpoint) -> Router:
    """The router of `route=`, which asks that strategy as it was last generated, or else as its preset."""
    shards = Store(invocation.paths.store).shards(endpoint.name)
    stored = [shard for shard in shards if shard.header.strategy == name]
    strategy = strategy_of(stored) or invocation.presets.strategy(name)
    if strategy is None:
        raise UserError(f"There is no route={name}. {suggest(name, invocation.presets.names('strategy'))}")
    if strategy.after:
        raise UserError(f"route={name} reads other routes' responses, so only a router can serve it.")
    return fixed_router(strategy, endpoint)


def _adjusted(router: Router, settings: ServeSettings) -> Router:
    """The router with the rule, or at the point of its curve, that the settings ask for."""
    if settings.rule is not None:
        router = router.untrained(settings.rule)
    if settings.translate_reply is not False:
        router = Router(with_translations(router.saved))
    if settings.moves_along_curve:
        router = router.at(settings.tolerance, settings.max_cost)
    if isinstance(rule := router.saved.rule, EconomyRule):
        rule.goal.pick(rule.curve)  # Raises if, with its translations, no rule is cheap enough.
    router.saved.check_servable()
    for route in router.saved.routes_in_use:
        router.saved.strategy(route)  # Raises for an imported route that no strategy can ask.
    return router


def _router_and_models(
    invocation: Invocation, settings: ServeSettings
) -> tuple[Router, str, dict[str, Served]]:
    """The router to serve, where it came from, and its models by its names for them."""
    if settings.only_records:
        served = own_model(invocation)
        return recorder(served.endpoint), "no router", {served.endpoint.name: served}
    if settings.route is not None:
        served = own_model(invocation)
        router = _adjusted(_route_router(invocation, settings.route, served.endpoint), settings)
        return router, f"route={settings.route}", {served.endpoint.name: served}
    loaded = load_router(invocation.cfg, invocation.paths)
    if settings.router == LATEST:
        log.info("The latest router is %s.", loaded.source)
    router = _adjusted(loaded, settings)
    return router, str(loaded.source), router_models(invocation, router.saved)


def _next_step(invocation: Invocation, router: Router, settings: ServeSettings) -> Iterator[str]:
    if settings.only_records:
        command = invocation.command_line("import", f"path={override_value(settings.record)}")
        yield f"No router: requests are passed through and recorded. Next, read that log:\n  {command}"
    elif settings.audit.share_for(router.saved) or settings.shadow:
        state = [f"state={set_password_aside(settings.state)}"] if settings.state else []
        status = invocation.command_line("status", *state)
        yield f"Next, see what the audits show, here or in /metrics:\n  {status}"


def run(invocation: Invocation) -> Service:
    """The proxy with its port open. It serves once it is told to `wait` or to `start`."""
    settings, root = ServeSettings.of(invocation.cfg), invocation.paths.root
    key = os.environ.get(settings.api_key_env or "", "").strip()
    if settings.api_key_env and not (key or is_loopback(settings.host)):
        raise UserError(
            f"With host={settings.host} and no key, anyone who can reach the port would spend your credit. "
            f"Set a key for clients: export {settings.api_key_env}=KEY. "
            "To serve without one, add api_key_env=null."
        )
    try:
        router, source, served = _router_and_models(invocation, settings)
        judge = audit_judge(invocation, router.saved, settings.audit)
        settings = settings.replace(audit=settings.audit.replace(judge=judge))
        endpoints = {name: each.endpoint for name, each in served.items()}
        app = create_app(router, endpoints, key, settings.max_request_bytes, settings, root, source)
    except ModuleNotFoundError as error:  # The install for serving leaves most packages out.
        raise UserError(
            f"This router needs the module {error.name}. Install polyroute with all its dependencies."
        ) from None
    models = Models(invocation)
    for model, _ in served.values():
        models.report(model)
        models.remember(model)
    for warning in [] if settings.only_records else setup_warnings(router.saved, endpoints, settings):
        log.warning("%s", warning)

    title = " and ".join(endpoints[model].name for model in router.saved.models)
    notes = [*promise_notes(router.saved, settings), *_next_step(invocation, router, settings)]
    return Service(app, settings.host, settings.port, settings.deadline, title, notes)
