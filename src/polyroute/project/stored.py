"""What a command's settings pick from the store: names, a selection, and prices."""

from collections.abc import Mapping, Sequence
from typing import Any

from omegaconf import DictConfig

from polyroute.base.errors import UserError, suggest
from polyroute.money import Price, Prices, price_names
from polyroute.project.config import checked, names, setting
from polyroute.project.invocation import PARTIAL_PRESETS, Invocation
from polyroute.routes import Route, split_sample
from polyroute.runs.folders import find_runs
from polyroute.store import Store
from polyroute.store.selection import Selection


def check_stored_names(invocation: Invocation) -> None:
    """Raises if `model=` or `dataset=` names neither a preset nor anything in the store."""
    for group in ("model", "dataset"):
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


def _token_prices(model: Any) -> dict[str, Any]:
    prices = {side: model.get(f"{side}_price") for side in ("input", "output")} if model else {}
    return {side: price for side, price in prices.items() if price is not None}


def _own_prices(invocation: Invocation, models: set[str]) -> dict[str, dict[str, Any]]:
    """Each model's token prices: those that it was last generated with, or else those of its preset."""
    presets, own = invocation.presets, invocation.cfg.get("model")
    prices = {model: _token_prices(presets.read("model", model)) for model in models}
    chosen = presets.read("model", str(invocation.choice("model")))
    # `model.name=other` alone leaves the prices of the file that it renames, which are another model's.
    if own and own.get("name") in models and (chosen is None or chosen.get("name", own.name) == own.name):
        prices[own.name] = _token_prices(own) or prices[own.name]
    for run in find_runs(invocation.paths.root, "generate"):
        model = run.config.get("model", {})
        generated = {
            side: price for side, price in _token_prices(model).items() if not isinstance(price, str)
        }
        if model.get("name") in models and generated:
            prices[model["name"]] = generated
    return prices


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
    """The prices that the command gives, in which a bare number is one per call, and the models' own."""
    cfg = invocation.cfg
    typed = setting(cfg, "prices", dict[str, Any] | None) or {}
    if typed:
        _check_price_names(list(typed), routes, Store(invocation.paths.store))
    given = {name: price if isinstance(price, dict) else {"call": price} for name, price in typed.items()}
    if invocation.sets("model.input_price", "model.output_price"):
        given[str(cfg.model.name)] = _token_prices(cfg.model) | given.get(str(cfg.model.name), {})
    own = _own_prices(invocation, {route.model for route in routes})
    return Prices(
        given={name: checked(Price, price, f"prices.{name}") for name, price in given.items()},
        own={name: checked(Price, price, "model") for name, price in own.items()},
        trained=trained or {},
    )
