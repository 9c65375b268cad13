"""The router that the overrides of `serve` name: a trained one, a point of its curve, or one route."""

import logging
import math
import os
from dataclasses import replace

from omegaconf import OmegaConf

from polyroute.backends.endpoint import Endpoint
from polyroute.base.errors import UserError, suggest
from polyroute.base.folders import resolve_router
from polyroute.features import FeatureSet
from polyroute.features.question import Metadata
from polyroute.generation.stored import strategy_of
from polyroute.generation.strategies import Strategy
from polyroute.languages import base_code
from polyroute.project.config import setting
from polyroute.project.endpoints import own_endpoint
from polyroute.project.invocation import Invocation
from polyroute.routing.classifiers.base import Inputs, Model
from polyroute.routing.policies.curve import Plan
from polyroute.routing.policies.economy_rule import EconomyRule
from polyroute.routing.policies.fixed import Fixed, Rates
from polyroute.routing.policies.upfront import Upfront
from polyroute.routing.router import Router
from polyroute.routing.saved import Promise, RouterFile, is_uri
from polyroute.routing.scope import Scope
from polyroute.serving.display import is_prose
from polyroute.store import Store
from polyroute.table.batch import Floats
from polyroute.tasks import get_task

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


def foreign_routes(saved: RouterFile) -> list[str]:
    """The routes that reply in another language than the user's, for some of the training questions."""
    tasks, languages = saved.trained_on["tasks"], saved.trained_on["languages"] or ["und"]
    if not any(is_prose(task) and not get_task(task).free_form for task in tasks):
        return []

    def is_foreign(route: str, language: str) -> bool:
        return base_code(saved.reply_language(route, language) or language) != base_code(language)

    return [route for route in saved.routes if any(is_foreign(route, language) for language in languages)]


def translation_share(saved: RouterFile, plan: Plan) -> float:
    """What translating a plan's replies adds, as a share of the best route's cost.

    A translation counts as one more call of its route. Where a plan does not say which routes answer how
    often, every reply counts as that of the dearest that needs one.
    """
    assert isinstance(saved.rule, EconomyRule)
    prices = {route: price or 0.0 for route, price in saved.prices.items()}
    extra = {route: prices[route] / saved.strategy(route).calls for route in foreign_routes(saved)}
    if plan.chosen:
        added = sum(
            share * extra.get(route, 0.0) for route, share in zip(saved.routes, plan.chosen, strict=True)
        )
    elif plan.level is None and plan.first is not None:
        added = extra.get(saved.routes[plan.first], 0.0)
    else:
        added = max(extra.values(), default=0.0)
    best_price = prices[saved.best] if saved.best else max(prices.values())
    return added / best_price if best_price else 0.0


def _with_translations(saved: RouterFile) -> RouterFile:
    """An economy router whose curve and promise count the calls of `translate_reply`."""
    if not (isinstance(saved.rule, EconomyRule) and foreign_routes(saved)):
        return saved
    curve = [plan.replace(cost=plan.cost + translation_share(saved, plan)) for plan in saved.rule.curve]
    rule = saved.rule.replace(curve=curve)
    return replace(saved, rule=rule, promise=saved.promise and Promise.of(saved.policy, rule, saved.routes))


def _trained_router(invocation: Invocation) -> tuple[Router, str]:
    cfg, paths = invocation.cfg, invocation.paths
    source = resolve_router(str(cfg.router), paths.root)
    if source != str(cfg.router):
        log.info("The latest router is %s.", source)
    if is_uri(source):
        from polyroute.runs.tracking import tracking_uri

        os.environ["MLFLOW_TRACKING_URI"] = tracking_uri(paths)
    return Router.load(source, cfg.models_dir), str(source)


def _one_route(invocation: Invocation) -> tuple[Router, str]:
    cfg = invocation.cfg
    if not OmegaConf.is_missing(cfg, "router"):
        raise UserError("Give router= or route=, not both.")
    name, endpoint = str(cfg.route), own_endpoint(invocation)
    shards = Store(invocation.paths.store).shards(endpoint.name)
    stored = [shard for shard in shards if shard.header.strategy == name]
    strategy = strategy_of(stored) or invocation.presets.strategy(name)
    if strategy is None:
        raise UserError(f"There is no route={name}. {suggest(name, invocation.presets.names('strategy'))}")
    if strategy.after:
        raise UserError(f"route={name} reads other routes' responses, so only a router can serve it.")
    return fixed_router(strategy, endpoint), f"route={name}"


def served_router(invocation: Invocation) -> tuple[Router, str]:
    """The router, and where it came from."""
    cfg = invocation.cfg
    router, source = _trained_router(invocation) if cfg.route is None else _one_route(invocation)
    tolerance, max_cost = (setting(cfg, name, float | None) for name in ("tolerance", "max_cost"))
    is_moved = tolerance is not None or max_cost is not None
    if cfg.rule is not None:
        if is_moved or cfg.route is not None:
            raise UserError(
                "rule= is an untrained rule of a router. Leave out route, tolerance and max_cost."
            )
        router = router.untrained(str(cfg.rule))
    if setting(cfg, "translate_reply", bool):
        router = Router(_with_translations(router.saved))
    if is_moved:
        router = router.at(tolerance, max_cost)
    if isinstance(rule := router.saved.rule, EconomyRule):
        rule.goal.pick(rule.curve)  # Raises if, with its translations, no rule is cheap enough.
    router.saved.check_servable()
    for route in router.saved.team:
        router.saved.strategy(route)
    return router, source
