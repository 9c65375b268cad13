"""The endpoint of each model that a router asks, from the overrides of `serve`."""

import re
from typing import Any

from omegaconf import DictConfig, OmegaConf

from polyroute.backends.endpoint import Endpoint
from polyroute.backends.provider import Provider
from polyroute.base.errors import UserError, suggest
from polyroute.project.config import build_model, setting
from polyroute.project.invocation import Presets, model_key
from polyroute.routing.saved import RouterFile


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
    """The id and sampling that the model's training responses were made with, unless they were imported."""
    recorded = (saved.settings(name) for name in saved.routes if saved.route(name).model == model)
    settings = next(filter(None, recorded), {})
    return {name: value for name, value in settings.items() if name in Endpoint.model_fields}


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


def build_endpoints(cfg: DictConfig, saved: RouterFile, presets: Presets) -> dict[str, Endpoint]:
    """Each model's endpoint, by the router's name for it.

    `model=` and `provider=` serve a router's only model, or the one called `model.name`.
    """
    listed = setting(cfg, "models", dict[str, dict[str, Any]])
    keys = {model_key(model): model for model in saved.models}
    for key in listed.keys() - keys.keys():
        raise UserError(f"+models.{key} names no model of this router. {suggest(key, keys)}")
    unlisted = [model for key, model in keys.items() if key not in listed]
    absent = [model for model in unlisted if len(keys) > 1 and model != cfg.model.get("name")]
    if absent:
        overrides = " ".join(f"+models.{model_key(model)}.provider=PROVIDER" for model in absent)
        raise UserError(
            f"This router asks {' and '.join(saved.models)}, and no provider is set for "
            f"{' or '.join(absent)}. Add {overrides}, or a URL: +models.{model_key(absent[0])}.base_url=URL."
        )
    return {
        model: build_endpoint(cfg)
        if model in unlisted
        else _listed_endpoint(saved, model, listed[key], presets)
        for key, model in keys.items()
    }
