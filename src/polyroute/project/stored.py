"""What a command's settings pick from the store: names, a selection, and prices."""

from collections.abc import Sequence
from typing import Any

from omegaconf import DictConfig

from polyroute.base.errors import UserError, suggest
from polyroute.money import Price, Prices, price_names
from polyroute.project.config import checked, names, setting
from polyroute.project.invocation import PARTIAL_PRESETS, Invocation
from polyroute.routes import Route, split_sample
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


def _token_prices(model: DictConfig | None) -> dict[str, Any]:
    return {side: model.get(f"{side}_price") for side in ("input", "output")} if model else {}


def _model_prices(invocation: Invocation, name: str) -> dict[str, Any]:
    """The token prices of the command's own model, or of the model file of that name."""
    chosen = invocation.presets.read("model", str(invocation.choice("model")))
    own = invocation.cfg.get("model")
    if own and own.get("name") == name:
        # `model.name=other` alone leaves the prices of the file that it renames, which are another model's.
        is_renamed = chosen is not None and chosen.get("name", name) != name
        if not (is_renamed and _token_prices(own) == _token_prices(chosen)):
            return _token_prices(own)
    return _token_prices(invocation.presets.read("model", name))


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


def configured_prices(invocation: Invocation, routes: Sequence[Route]) -> Prices:
    """Each model's token prices, under the setting `prices`, in which a bare number is a price per call."""
    given = setting(invocation.cfg, "prices", dict[str, Any] | None) or {}
    if given:
        _check_price_names(list(given), routes, Store(invocation.paths.store))
    settings = {model: _model_prices(invocation, model) for model in {route.model for route in routes}}
    for name, price in given.items():
        settings[name] = settings.get(name, {}) | (price if isinstance(price, dict) else {"call": price})
    return Prices({name: checked(Price, own, f"prices.{name}") for name, own in settings.items()})
