"""The endpoint of each model that a router asks, from the overrides of `serve`."""

import re
from collections.abc import Collection
from typing import Any

from omegaconf import DictConfig, OmegaConf

from polyroute.backends.endpoint import Endpoint
from polyroute.backends.provider import Provider
from polyroute.base.errors import UserError, suggest
from polyroute.generation.as_is import AsIs
from polyroute.project.config import build_model, setting
from polyroute.project.invocation import Invocation, Presets, model_key, override_key
from polyroute.routing.saved import RouterFile

_PRICES = ("input_price", "output_price", "call_price")


def build_endpoint(cfg: DictConfig) -> Endpoint:
    """The endpoint that `model=` and `provider=` describe."""
    backend = build_model(cfg)
    if not isinstance(backend, Endpoint):
        raise UserError(
            "serve needs a model behind an endpoint, such as model=llama or model=custom. Run a local "
            "model under vLLM or Ollama."
        )
    backend.check()
    return backend


def _preset(presets: Presets, group: str, name: str, prefix: str) -> DictConfig:
    if (preset := presets.read(group, name)) is None:
        raise UserError(f"There is no {prefix}{group}={name}. {suggest(name, presets.names(group))}")
    return preset


def _learned_settings(saved: RouterFile, model: str) -> dict[str, Any]:
    """The id and sampling of the model's training responses. An application's log names a model by its id."""
    routes = _routes_of(saved, model)
    is_logged = all(isinstance(saved.strategies.get(route), AsIs) for route in routes)
    settings = next(filter(None, map(saved.settings, routes)), {"id": model} if is_logged else {})
    return {name: value for name, value in settings.items() if name in Endpoint.model_fields}


def _routes_of(saved: RouterFile, model: str) -> list[str]:
    return [name for name in saved.routes if saved.route(name).model == model]


def _with_trained_prices(
    endpoint: Endpoint, saved: RouterFile, model: str, given: Collection[str]
) -> Endpoint:
    """The prices of the training take the place of a preset's, and give way to those that are `given`."""
    prices = (saved.token_prices.get(route) for route in _routes_of(saved, model))
    price = next(
        (each for each in prices if each and (each.of_tokens(0, 0), each.call) != (None, None)), None
    )
    if price is None or "call_price" in given:
        return endpoint
    trained = dict(zip(_PRICES, (price.input, price.output, price.call), strict=True))
    if price.of_tokens(0, 0) is None and any(name in given for name in _PRICES):
        return endpoint
    return endpoint.replace(**{name: value for name, value in trained.items() if name not in given})


def _listed_endpoint(saved: RouterFile, model: str, given: dict[str, Any], presets: Presets) -> Endpoint:
    """The endpoint that `+models.NAME.*` describes. Each setting goes to the provider or to the model."""
    prefix, given = f"+models.{model_key(model)}.", dict(given)
    chosen = given.pop("provider", "custom")
    if isinstance(chosen, dict):
        given |= chosen
        chosen = given.pop("name", "custom")
    provider = _preset(presets, "provider", str(chosen), prefix)
    if "model" in given or model in presets.names("model"):
        base = _preset(presets, "model", str(given.pop("model", model)), prefix)
    else:
        base = DictConfig(
            OmegaConf.merge(_preset(presets, "model", "custom", prefix), _learned_settings(saved, model))
        )
    cfg = DictConfig({"provider": provider, "model": OmegaConf.merge(base, {"name": model})})
    for name, value in given.items():
        if name not in (known := {*Provider.model_fields, *Endpoint.model_fields, "model"}):
            raise UserError(f"There is no setting {prefix}{name}. {suggest(name, known)}")
        OmegaConf.update(cfg, f"{'model' if name in Endpoint.model_fields else 'provider'}.{name}", value)
    unset = [name for group in cfg.values() for name in group if OmegaConf.is_missing(group, name)]
    if unset:
        overrides = " ".join(f"{prefix}{name}=VALUE" for name in unset)
        raise UserError(f"The model '{model}' is not fully configured. Add {overrides} to the command.")
    try:
        return build_endpoint(cfg)
    except UserError as error:
        raise UserError(re.sub(r"\b(?:model|provider)\.(?=\w)", prefix, str(error))) from None


def _unconfigured(saved: RouterFile, absent: list[str]) -> UserError:
    overrides = " ".join(f"+models.{model_key(model)}.provider=PROVIDER" for model in absent)
    return UserError(
        f"This router asks {' and '.join(saved.models)}, and no provider is set for {' or '.join(absent)}. "
        f"Add {overrides}, or a URL: +models.{model_key(absent[0])}.base_url=URL. Without model=, a plain "
        "provider= serves them all."
    )


def build_endpoints(invocation: Invocation, saved: RouterFile) -> dict[str, Endpoint]:
    """The endpoint of each model that the router can ask or that is listed, by the router's name for it.

    `model=` and `provider=` serve a router's only model, or the one called `model.name`.
    """
    cfg = invocation.cfg
    listed = setting(cfg, "models", dict[str, dict[str, Any]])
    models = {model_key(model): model for model in (saved.route(name).model for name in saved.routes)}
    for key in listed.keys() - models.keys():
        raise UserError(f"+models.{key} names no model of this router. {suggest(key, models)}")
    own = [override_key(each).removeprefix("model.") for each in invocation.overrides_of("model")]
    is_alone = len(models) == 1 or (own and len(saved.models) == 1)
    shares_provider = not own and invocation.overrides_of("provider")
    endpoints, absent = {}, []
    for key, model in models.items():
        if key in listed:
            given = list(listed[key])
            endpoint = _listed_endpoint(saved, model, listed[key], invocation.presets)
        elif model not in saved.models:
            continue
        elif is_alone or model == cfg.model.get("name"):
            given, endpoint = own, build_endpoint(cfg)
        elif shares_provider:
            provider = {
                name: value for name, value in setting(cfg, "provider", dict).items() if name != "_target_"
            }
            shared = {"provider": provider | {"name": invocation.choice("provider")}}
            given, endpoint = [], _listed_endpoint(saved, model, shared, invocation.presets)
        else:
            absent.append(model)
            continue
        endpoints[model] = _with_trained_prices(endpoint, saved, model, given)
    if absent:
        raise _unconfigured(saved, absent)
    return endpoints
