"""What a command's settings pick from the store: names, a selection, and prices."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from omegaconf import DictConfig

from polyroute.base.errors import UserError, suggest
from polyroute.money import Price, Prices, price_names
from polyroute.project.config import checked, names, setting
from polyroute.project.invocation import ASKING_COMMANDS, PARTIAL_PRESETS, Invocation
from polyroute.project.model_overrides import model_overrides
from polyroute.project.models import Models, price_in
from polyroute.routes import Route, split_sample
from polyroute.store import Store
from polyroute.store.selection import Selection

log = logging.getLogger(__name__)


def check_stored_names(invocation: Invocation) -> None:
    """Raises if `model=` or `dataset=` names neither a preset nor anything in the store."""
    # A model that is asked need not have responses yet, so `Models` checks that name.
    for group in ("dataset",) if invocation.command in ASKING_COMMANDS else ("model", "dataset"):
        name, presets = invocation.choice(group), invocation.presets.names(group)
        if name is None or name in presets:
            continue
        stored = {getattr(shard.header, group) for shard in Store(invocation.paths.store).shards()}
        if name not in stored:
            known = stored | (presets - PARTIAL_PRESETS)
            raise UserError(
                f"There is no {group}={name}, as a preset or in the store. {suggest(name, known)}"
            )


def store_listing(store: Store) -> str:
    held = sorted({f"{shard.header.model} on {shard.header.dataset}" for shard in store.shards()})
    return f"\nThe store holds: {', '.join(held[:20])}." if held else ""


def configured_selection(cfg: DictConfig) -> Selection:
    models, datasets, routes, languages = (
        names(cfg, key) for key in ("model.name", "dataset.name", "routes", "dataset.languages")
    )
    return Selection(models, datasets, () if routes == ("all",) else routes, languages)


def _check_price_names(given: Sequence[str], routes: Sequence[Route], store: Store) -> None:
    """One set of prices may serve every run, so any stored model or route can have one."""
    headers = {shard.header.identity[:3]: shard.header for shard in store.shards()}.values()
    stored = [Route(f"{h.model}/{h.strategy}", h.model, *split_sample(h.strategy)) for h in headers]
    known = {name for route in (*routes, *stored) for name in price_names(route)}
    for name in given:
        if name not in known:
            raise UserError(
                f"prices names '{name}', which is no stored model or route. {suggest(name, known)}"
            )


def configured_prices(
    invocation: Invocation, routes: Sequence[Route], trained: Mapping[str, Price] | None = None
) -> Prices:
    """Every price that the command knows for these routes. `trained` are a router's or a run's, by route.

    In `prices=`, a bare number is a price per call. `model.input_price=` gives a price as `prices=` does.
    """
    typed = setting(invocation.cfg, "prices", dict[str, Any] | None) or {}
    if typed:
        _check_price_names(list(typed), routes, Store(invocation.paths.store))
    given = {
        name: checked(Price, price if isinstance(price, dict) else {"call": price}, f"prices.{name}")
        for name, price in typed.items()
    }
    if (price := price_in(model_overrides(invocation).settings)) != Price():
        name = str(invocation.cfg.model.name)
        given[name] = price.updated(given.get(name, Price()))
    known = Models(invocation)
    models = {name: known.named(name) for name in dict.fromkeys(route.model for route in routes)}
    prices = Prices(given, {name: model.price for name, model in models.items()}, trained or {})
    for name in dict.fromkeys(route.model for route in routes if not prices.for_route(route).is_given):
        if listed := models[name].list_price:
            log.info("%s, where a response has no recorded cost: %s.", name, listed)
    return prices
