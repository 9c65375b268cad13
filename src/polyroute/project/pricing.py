"""The prices that a command's config gives."""

from collections.abc import Sequence
from typing import Any

from omegaconf import DictConfig

from polyroute.base.errors import UserError, suggest
from polyroute.money import Price, Prices, price_names
from polyroute.project.config import checked, setting
from polyroute.project.presets import read_preset
from polyroute.routes import Route


def _token_prices(model: DictConfig | None) -> dict[str, Any]:
    return {side: model.get(f"{side}_price") for side in ("input", "output")} if model else {}


def _model_prices(cfg: DictConfig, name: str) -> dict[str, Any]:
    """The token prices of the command's own model, or of the model file of that name."""
    from hydra.core.hydra_config import HydraConfig

    chosen = read_preset("model", str(HydraConfig.get().runtime.choices.get("model")))
    own = cfg.get("model")
    if own and own.get("name") == name:
        # `model.name=other` alone leaves the prices of the file that it renames, which are another model's.
        is_renamed = chosen is not None and chosen.get("name", name) != name
        if not (is_renamed and _token_prices(own) == _token_prices(chosen)):
            return _token_prices(own)
    return _token_prices(read_preset("model", name))


def configured_prices(cfg: DictConfig, models: Sequence[str]) -> Prices:
    """Each model's token prices, under the setting `prices`, in which a bare number is a price per call."""
    settings = {name: _model_prices(cfg, name) for name in models}
    for name, given in (setting(cfg, "prices", dict[str, Any] | None) or {}).items():
        settings[name] = settings.get(name, {}) | (given if isinstance(given, dict) else {"call": given})
    return Prices({name: checked(Price, own, f"prices.{name}") for name, own in settings.items()})


def check_price_names(prices: Prices, routes: Sequence[Route]) -> None:
    known = {name for route in routes for name in price_names(route)}
    for name in prices.by_name:
        if name not in known:
            raise UserError(f"prices names '{name}', which is no model or route here. {suggest(name, known)}")
