"""Routers that only the proxy makes: one for a single strategy, and one that pays for translations."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from polyroute.backends.endpoint import Endpoint
from polyroute.features import FeatureSet
from polyroute.features.question import Metadata
from polyroute.generation.as_is import AsIs
from polyroute.generation.strategies import Strategy
from polyroute.languages import base_code
from polyroute.routing.classifiers.base import Inputs, Model
from polyroute.routing.policies.curve import Plan
from polyroute.routing.policies.economy_rule import EconomyRule
from polyroute.routing.policies.fixed import Fixed, Rates
from polyroute.routing.policies.upfront import Upfront
from polyroute.routing.router import Router
from polyroute.routing.saved import Promise, RouterFile
from polyroute.routing.scope import Scope
from polyroute.serving.display import is_prose
from polyroute.table.batch import Floats
from polyroute.tasks import get_task


class _NoModel(Model):
    def logits(self, inputs: Inputs) -> Floats:
        raise TypeError("A fixed rule reads no scores.")


def fixed_router(strategy: Strategy, endpoint: Endpoint) -> Router:
    """A router that always asks one strategy. It takes the stock scope's tasks, and reports no confidence."""
    tasks = list(Scope.stock().tasks)
    trained_on = {"model": endpoint.name, "settings": endpoint.settings(), "languages": [], "tasks": tasks}
    rule = Fixed(default=0, accuracy=Rates(overall=[math.nan], by_language={}))
    parts = FeatureSet(name="none", groups={"metadata": Metadata()}), Upfront(), rule, _NoModel()
    return Router(RouterFile((strategy.name,), "none", trained_on, None, {strategy.name: strategy}, *parts))


def recorder(endpoint: Endpoint) -> Router:
    """What is served in place of a router to make a log: every request is passed through."""
    saved = fixed_router(AsIs(name="as_is"), endpoint).saved
    return Router(replace(saved, trained_on={**saved.trained_on, "only_records": True}))


def is_foreign(saved: RouterFile, route: str, language: str, task: str) -> bool:
    """Whether a route asks for a reply that people will read in another language than the user's."""
    if not is_prose(task) or get_task(task).free_form:
        return False
    return base_code(saved.reply_language(route, language) or language) != base_code(language)


def foreign_routes(saved: RouterFile) -> list[str]:
    """The routes that reply in another language than the user's, for some of the training questions."""
    kinds = list(product(saved.trained_on["languages"] or ["und"], saved.trained_on["tasks"]))
    return [route for route in saved.routes if any(is_foreign(saved, route, *kind) for kind in kinds)]


def _translation_share(saved: RouterFile, plan: Plan) -> float:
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


def with_translations(saved: RouterFile) -> RouterFile:
    """An economy router whose curve and promise count the calls of `translate_reply`."""
    if not (isinstance(saved.rule, EconomyRule) and foreign_routes(saved)):
        return saved
    curve = [plan.replace(cost=plan.cost + _translation_share(saved, plan)) for plan in saved.rule.curve]
    rule = saved.rule.replace(curve=curve)
    return replace(saved, rule=rule, promise=saved.promise and Promise.of(saved.policy, rule, saved.routes))


def uncounted_calls(saved: RouterFile, unreadable_share: float) -> Iterator[str]:
    """What `train` says of the calls that only the proxy makes, and that its figures therefore leave out.

    `unreadable_share` is the share of test questions on which another route than the best gave no answer.
    """
    rule = saved.rule
    if foreign := [route for route in foreign_routes(saved) if route in saved.routes_in_use]:
        note = (
            f"When served, a reply by {' or '.join(foreign)} takes one more call, into the user's language."
        )
        if isinstance(rule, EconomyRule):
            note += f" That adds about {_translation_share(saved, rule.plan):.0%} of the best route's cost."
        yield note
    if unreadable_share and not (isinstance(rule, EconomyRule) and rule.replaces_unreadable):
        yield (
            f"When served, an unreadable reply is replaced by that of {saved.best}. Here that adds up to "
            f"{unreadable_share:.1%} of that route's cost."
        )
