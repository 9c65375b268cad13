"""`polyroute serve`: the proxy that the overrides describe, and what it says when it starts."""

import logging
import os
from collections.abc import Iterator
from typing import Annotated, NamedTuple

from fastapi import FastAPI
from omegaconf import DictConfig
from pydantic import Field, PositiveInt

from polyroute.backends.endpoint import Endpoint
from polyroute.base.errors import UserError
from polyroute.chat.calls import Call
from polyroute.generation.as_is import AsIs
from polyroute.money import dollars
from polyroute.project.config import checked, names, setting
from polyroute.project.endpoints import router_endpoints
from polyroute.project.invocation import Invocation, override_key
from polyroute.project.served_router import foreign_routes, served_router
from polyroute.routing.policies.economy_rule import EconomyRule
from polyroute.routing.saved import RouterFile
from polyroute.serving.app import create_app
from polyroute.serving.proxy import reference_route
from polyroute.serving.service import Service
from polyroute.serving.settings import Auditing, Settings, Spending
from polyroute.tasks import get_task

log = logging.getLogger(__name__)


def _settings(cfg: DictConfig) -> Settings:
    given = {name: cfg[name] for name in Settings.model_fields}
    nested = {"spending": setting(cfg, "spending", Spending), "audit": setting(cfg, "audit", Auditing)}
    return checked(Settings, {**given, **nested, "cors_origins": names(cfg, "cors_origins")}, "")


def _router_warnings(saved: RouterFile, endpoints: dict[str, Endpoint]) -> Iterator[str]:
    for model in saved.models:
        route = [name for name in saved.team if saved.route(name).model == model][-1]
        learned, served = saved.settings(route), endpoints[model].settings()
        if learned is None and not isinstance(saved.strategy(route), AsIs):
            yield (
                f"This router learned from imported responses of {model}, whose prompts may differ from "
                "those it sends."
            )
        elif learned not in (None, served):
            yield f"This router learned from {learned}, and now serves {served}."
    if saved.fallback:
        yield f"This router found no gain from routing, and uses: {saved.fallback}."
    if saved.scope is None:
        yield (
            "No training questions are known, so the proxy routes what looks like a word problem or an exam "
            f"question with options, where that is among its tasks ({', '.join(saved.trained_on['tasks'])}). "
            "Training a router, which takes no new call, teaches it your questions' kind."
        )
    elif "label" in saved.trained_on["tasks"] and "label" not in saved.scope.prompts:
        yield (
            "The training questions shared no system prompt, so short ones pass for everyday messages and "
            'are not routed. Import them with their messages, or send "polyroute": {"task": "label"}.'
        )


def _settings_warnings(
    saved: RouterFile, endpoints: dict[str, Endpoint], settings: Settings
) -> Iterator[str]:
    if not settings.translate_reply and (
        foreign := [each for each in foreign_routes(saved) if each in saved.team]
    ):
        yield (
            f"Replies by {' and '.join(foreign)} come back in English or the route's own language, whatever "
            "the user's. translate_reply=true translates them, at one more call each."
        )
    is_auditing = settings.audit.share or settings.shadow
    is_firm = all(get_task(task).has_firm_agreement for task in saved.trained_on["tasks"])
    if is_auditing and not (is_firm or settings.audit.function):
        yield (
            "Audits of free text give no disagreement unless audit.function=MODULE.NAME compares the "
            "replies. For a judge model, add record=traffic.jsonl; then import, grade and evaluate that."
        )
    if settings.audit.then == "reference" and not (saved.promise and is_auditing):
        yield "audit.then=reference needs audit.share above 0, and a router that was trained with reference=."
    for endpoint in endpoints.values() if settings.spending.limit else ():
        if (worst := endpoint.worst_case(Call.of("")).cost or 0) >= (settings.spending.limit or 0):
            yield (
                f"One call of {endpoint.name} may cost {dollars(worst)}, more than spending.limit. Such "
                "calls go one at a time, and the last can pass the limit. Lower the model's max_tokens."
            )


def _notes(invocation: Invocation, saved: RouterFile, settings: Settings) -> Iterator[str]:
    """The promise, its cost, and the next step."""
    reference, promise = reference_route(saved), saved.promise
    translations = ", translations included" if settings.translate_reply else ""
    if promise:
        yield (
            f"Promise: its answer differs from that of {reference} on at most {promise.bound:.1%} of "
            f"requests like its training ones (limit {100 * promise.max_disagreement:g}%, "
            f"confidence {promise.confidence:.0%}), "
            f"at about {promise.cost_share:.0%} of the cost{translations}."
        )
        yield f"Agreement is not accuracy: where {reference} is wrong, a router that agrees is wrong too."
    elif isinstance(saved.rule, EconomyRule):
        yield f"Expected cost: {saved.rule.plan.cost:.0%} of the best route's{translations}."
    if len(saved.team) < min(2, len(saved.routes)):
        yield f"This router always asks {reference}, and so saves nothing."
    if settings.shadow:
        yield f"Shadow: clients get the replies of {reference}, and the router's choices are only counted."
    if settings.audit.share or settings.shadow:
        yield f"Next, see what the audits show, here or in /metrics:\n  {invocation.command_line('status')}"
    elif promise:
        kept = [
            each for each in invocation.overrides if override_key(each) not in ("paths.root", "audit.share")
        ]
        audit = invocation.command_line("serve", *kept, "audit.share=0.05")
        yield f"Next, audit a random share of the traffic, to learn whether the promise holds:\n  {audit}"


class _SetUp(NamedTuple):
    app: FastAPI
    saved: RouterFile
    endpoints: dict[str, Endpoint]
    settings: Settings
    key: str


def _set_up(invocation: Invocation) -> _SetUp:
    cfg = invocation.cfg
    settings, (router, source) = _settings(cfg), served_router(invocation)
    saved, endpoints = router.saved, router_endpoints(invocation, router.saved)
    key, most_bytes = (
        os.environ.get(cfg.api_key_env or "", "").strip(),
        setting(cfg, "max_request_bytes", PositiveInt),
    )
    app = create_app(router, endpoints, key, most_bytes, settings, invocation.paths.root, source)
    for warning in (*_router_warnings(saved, endpoints), *_settings_warnings(saved, endpoints, settings)):
        log.warning("%s", warning)
    return _SetUp(app, saved, endpoints, settings, key)


def build_app(invocation: Invocation) -> FastAPI:
    """The proxy as an ASGI application, for a server of your own."""
    return _set_up(invocation).app


def run(invocation: Invocation) -> Service:
    """The proxy with its port open. It serves once it is told to `wait` or to `start`."""
    cfg = invocation.cfg
    try:
        app, saved, endpoints, settings, key = _set_up(invocation)
    except ModuleNotFoundError as error:  # The install for serving leaves most packages out.
        raise UserError(
            f"This router needs the module {error.name}. Install polyroute with all its dependencies."
        ) from None
    port = setting(cfg, "port", Annotated[int, Field(ge=0, le=65535)])
    served, notes = (
        " and ".join(endpoints[model].name for model in saved.models),
        _notes(invocation, saved, settings),
    )
    service = Service(app, str(cfg.host), port, settings.deadline, served, list(notes))
    if not (key or service.is_local):
        log.warning(
            "Anyone who can reach this port spends your credit. Set %s to require a key.", cfg.api_key_env
        )
    return service
