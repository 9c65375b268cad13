"""The endpoint of each model that a router asks.

A router says what its models were: their names, ids and sampling. Only the project and the command say where
they are, so that someone else's router cannot send a key anywhere.
"""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from omegaconf import MISSING, DictConfig

from polyroute.backends.endpoint import Endpoint
from polyroute.backends.provider import Provider
from polyroute.base.errors import UserError, suggest
from polyroute.generation.as_is import AsIs
from polyroute.money import Price, Prices
from polyroute.project.config import build, build_model, checked, plain
from polyroute.project.invocation import Invocation, model_key
from polyroute.project.model_overrides import ModelOverrides, model_overrides
from polyroute.project.models import Model, Models, price_in, recorded_settings, report_list_price
from polyroute.routing.saved import RouterFile
from polyroute.serving.judge import Judge, has_free_text
from polyroute.serving.settings import Auditing

# A router records these settings only where they are set, so one that it lacks was off.
_OFF: dict[str, Any] = {"thinking": None, "top_p": None, "seed": None, "extra_body": {}}
# A judge's grades bear its model's name and a fingerprint. A function's name has no space.
_JUDGE_NAME = re.compile(r"(.+) [0-9a-f]+(?: in both orders)?$")


class Served(NamedTuple):
    """A model as the project would remember it, and its endpoint with the prices of this command."""

    model: Model
    endpoint: Endpoint


def _endpoint(model: Model) -> Endpoint:
    backend = None if model.is_local else build_model(model.config)
    if not isinstance(backend, Endpoint):
        raise UserError(
            "serve needs a model behind an endpoint, such as model=llama or model=custom. Run a local "
            "model under vLLM or Ollama."
        )
    backend.check()
    return backend


def own_model(invocation: Invocation) -> Served:
    """The model that `model=` and `provider=` describe, as for `generate`."""
    models, overrides = Models(invocation), model_overrides(invocation)
    model = models.asked(overrides)
    endpoint = _endpoint(model.priced(model.price, overrides))
    report_list_price(model, overrides)
    return Served(model, endpoint)


def router_models(invocation: Invocation, saved: RouterFile) -> dict[str, Served]:
    """Each model that the router can ask or that is listed, by the router's name for it."""
    models, typed = Models(invocation), model_overrides(invocation)
    listed, target = _listed_overrides(models, saved), _target_of(typed, models, saved)
    overrides, described = {}, {}
    for name in dict.fromkeys([*saved.models, *listed]):
        own = typed if target in (None, name) else ModelOverrides()
        overrides[name] = own.then(listed.get(name, ModelOverrides()))
        described[name] = _served_model(name, overrides[name], models, saved, is_target=name == target)
    if absent := [name for name, model in described.items() if not (model.provider or model.is_local)]:
        raise _no_provider(saved, absent)

    served = {}
    for name, model in described.items():
        price = _price(model, overrides[name], name, saved)
        priced = model.priced(price, overrides[name])
        served[name] = Served(model, _endpoint(priced) if name == target else _listed_endpoint(name, priced))
        if price == model.price:
            report_list_price(model, overrides[name])
    return served


def audit_judge(invocation: Invocation, saved: RouterFile, audit: Auditing) -> Judge | None:
    """The judge that `audit.judge` names, or else the one that the router was trained with."""
    models, name = Models(invocation), audit.judge
    if name is None:
        judged = [part for part in saved.parts if part.is_routing and has_free_text(part)]
        trained = (part.trained_on.get("agreement_grader") or "" for part in judged)
        name = next((found[1] for each in trained if (found := _JUDGE_NAME.match(each))), None)
        if name is None or audit.function or not audit.share_for(saved) or not models.has_endpoint(name):
            return None
    if not (isinstance(name, str) and models.has_endpoint(name)):
        raise UserError(
            f"audit.judge={name} is no model that this project has asked. "
            f"{suggest(str(name), models.remembered)}"
        )
    model = models.named(name)
    grader = build(DictConfig({"grader": invocation.presets.read("grader", "judge")}), "grader")
    return Judge(
        endpoint=_endpoint(model.priced(model.price, ModelOverrides())), grader=grader.for_agreement()
    )


def _routes_of(saved: RouterFile, model: str) -> list[str]:
    return [name for name in saved.routes if saved.route(name).model == model]


def _prefix(model: str) -> str:
    return f"+models.{model_key(model)}."


def _target_of(typed: ModelOverrides, models: Models, saved: RouterFile) -> str | None:
    """The router's model that `model=` and `model.*` describe. Without them, `provider=` is for every one."""
    if not (typed.preset or typed.settings):
        return None
    if (name := models.name_in(typed)) in saved.models:
        return name
    if len(saved.models) == 1:
        return saved.models[0]
    raise UserError(
        f"This router asks {' and '.join(saved.models)}, so say which of them the model's overrides are for: "
        f"model.name={saved.models[0]}, or {_prefix(saved.models[0])}SETTING=VALUE."
    )


def _listed_overrides(models: Models, saved: RouterFile) -> dict[str, ModelOverrides]:
    """What `+models.NAME.*` says, by model."""
    names = {model_key(model): model for model in (saved.route(route).model for route in saved.routes)}
    listed = {}
    for key, given in checked(
        dict[str, dict[str, Any]], plain(models.invocation.cfg.models), "models"
    ).items():
        if key not in names:
            raise UserError(f"+models.{key} names no model of this router. {suggest(key, names)}")
        listed[names[key]] = _parse_listed(names[key], given, models)
    return listed


def _parse_listed(name: str, given: dict[str, Any], models: Models) -> ModelOverrides:
    """Sort one model's entries into those of the model and those of its provider."""
    presets, prefix, given = models.invocation.presets, _prefix(name), dict(given)
    preset, provider = given.pop("model", None), given.pop("provider", None)
    if isinstance(provider, dict):
        given |= provider
        provider = given.pop("name", None)
    if provider is None and "base_url" in given:  # A new URL never gets the key of a named provider.
        provider = "custom"
    known_presets = {
        "model": {*presets.names("model"), *models.remembered},
        "provider": presets.names("provider"),
    }
    for group, choice in (("model", preset), ("provider", provider)):
        if choice is not None and choice not in known_presets[group]:
            raise UserError(
                f"There is no {prefix}{group}={choice}. {suggest(str(choice), known_presets[group])}"
            )
    known = {*Provider.model_fields, *Endpoint.model_fields}
    for key in given.keys() - known:
        raise UserError(f"There is no setting {prefix}{key}. {suggest(key, {*known, 'model'})}")
    settings = {key: value for key, value in given.items() if key in Endpoint.model_fields}
    return ModelOverrides(
        preset,
        settings | ({"name": name} if preset else {}),
        provider and presets.read("provider", provider),
        {key: value for key, value in given.items() if key not in settings},
    )


def _served_model(
    name: str, overrides: ModelOverrides, models: Models, saved: RouterFile, is_target: bool
) -> Model:
    """The model that answers for one of the router's. It has no provider if none is known."""
    recorded_settings(name, {})  # The name comes from the router's file too.
    stand_in = str(overrides.settings.get("name", name))
    if overrides.preset not in (None, name) or stand_in != name:  # The command describes the model itself.
        return models.asked(overrides) if is_target else models.described(name, overrides)
    if overrides.preset is None and models.named(name).is_local:
        overrides = replace(overrides, preset="custom", settings={"name": name} | overrides.settings)
    model = models.described(name, overrides.with_defaults(_trained_settings(name, overrides, models, saved)))
    is_preset = overrides.preset != "custom" and name in models.invocation.presets.names("model")
    return model.with_default_provider() if is_preset else model


def _trained_settings(
    name: str, overrides: ModelOverrides, models: Models, saved: RouterFile
) -> dict[str, Any]:
    """The id and sampling to serve a model with, so that it answers as it did for the router's training."""
    routes, known = _routes_of(saved, name), models.named(name)
    recorded = next(filter(None, map(saved.settings, routes)), None)
    trained = recorded_settings(name, recorded or {})
    if recorded is None:  # The responses were imported. An application's log names a model by its id.
        is_logged = all(isinstance(saved.strategies.get(route), AsIs) for route in routes)
        return {"id": name} if is_logged and known.id is None else {}
    sampling = _OFF | {key: value for key, value in trained.items() if key != "id"}
    if known.is_local or known.has_id(trained.get("id")) or "id" in overrides.settings:
        return sampling
    if name in models.remembered:
        raise UserError(
            f"This router learned from {trained.get('id')}, but the project remembers {name} as "
            f"{known.describe()}. Say which to ask: {_prefix(name)}id=ID."
        )
    return _OFF | trained


def _price(model: Model, overrides: ModelOverrides, name: str, saved: RouterFile) -> Price:
    """A served model's price. What it cost in training is nearer the truth than a list price."""
    routes = [saved.route(route) for route in _routes_of(saved, name)]
    route = next((each for each in routes if saved.token_prices.get(each.name, Price()).is_known), None)
    if route is None:
        return model.price
    own = {name: model.set_price}
    return Prices({}, own, saved.token_prices).for_route(route).updated(price_in(overrides.settings))


def _listed_endpoint(name: str, model: Model) -> Endpoint:
    """The endpoint. A message about it names the overrides of `+models.NAME`."""
    prefix = _prefix(name)
    unset = [
        key for group in (model.settings, model.provider or {}) for key in group if group[key] == MISSING
    ]
    if unset:
        overrides = " ".join(f"{prefix}{key}=VALUE" for key in unset)
        raise UserError(f"The model '{name}' is not fully configured. Add {overrides} to the command.")
    try:
        return _endpoint(model)
    except UserError as error:
        raise UserError(re.sub(r"\b(?:model|provider)\.(?=\w)", prefix, str(error))) from None


def _no_provider(saved: RouterFile, absent: list[str]) -> UserError:
    overrides = " ".join(f"{_prefix(model)}provider=PROVIDER" for model in absent)
    return UserError(
        f"This router asks {' and '.join(saved.models)}, and no provider is set for {' or '.join(absent)}. "
        f"Add {overrides}, or a URL: {_prefix(absent[0])}base_url=URL. Without model=, a plain provider= "
        "serves them all."
    )
