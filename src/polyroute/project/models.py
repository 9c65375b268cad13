"""What a model's name means: the model that the project remembers, a preset, or the command's own words."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from omegaconf import MISSING, DictConfig, OmegaConf, open_dict

from polyroute.base.containers import flatten
from polyroute.base.errors import UserError, suggest
from polyroute.money import Dollars, ListPrice, Price, list_price
from polyroute.project.config import build_model, checked, plain, setting
from polyroute.project.invocation import (
    BUYING_COMMANDS,
    PARTIAL_PRESETS,
    Invocation,
    Presets,
    override_key,
    override_value,
)
from polyroute.project.model_overrides import (
    DEFAULT_MODEL,
    DEFAULT_PROVIDER,
    ModelOverrides,
    is_stored_name,
    model_overrides,
)
from polyroute.store import Store
from polyroute.store.models import FILE, Entry, KnownModels, has_responses, stored_settings

log = logging.getLogger(__name__)

# A model's settings that are prices, and the part of a `Price` that each one is.
PRICE_SETTINGS = {f"{part}_price": part for part in ("input", "output", "call", "cache_read", "cache_write")}
# The presets that are a kind of model, which `model.name` and `model.id` then fill in.
_BLANK_PRESETS = ("custom", "endpoint", "local")
# What a store or a router records of a model. It never says where the model is.
_RECORDED_SETTINGS = (
    "id",
    "max_tokens",
    "temperature",
    "logprobs",
    "thinking",
    "top_p",
    "seed",
    "extra_body",
)
# These say how one command runs, and not what the model is.
_NOT_REMEMBERED = ("batch", "device", "batch_size")
_SHIPPED = Presets()


def _merged(*parts: dict[str, Any]) -> dict[str, Any]:
    return plain(DictConfig(OmegaConf.merge(*parts)))


def _shipped_provider(name: Any) -> dict[str, Any]:
    return _SHIPPED.read("provider", str(name)) or _SHIPPED.read("provider", "base")


def price_in(settings: dict[str, Any], key: str = "model") -> Price:
    """The prices among a model's settings. `key` names the model in a message."""
    parts = {
        part: checked(Dollars | None, settings[name], f"{key}.{name}")
        for name, part in PRICE_SETTINGS.items()
        if settings.get(name) is not None
    }
    return Price(**parts)


def recorded_settings(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """The id and sampling that a store or a router records. Either may be someone else's."""
    known = {key: value for key, value in settings.items() if key in _RECORDED_SETTINGS}
    if any(mark in repr([name, known]) for mark in ("${", "_target_")):
        raise UserError(
            f"The recorded settings of the model {name!r} hold text that a config would run, so they are not "
            "used. Describe the model yourself: model=custom model.name=NAME model.id=ID provider=PROVIDER."
        )
    return known


@dataclass(frozen=True)
class Model:
    """A model as data: its `settings`, with its name, id and prices, and those of its `provider`.

    Both are as a config has them. There is no provider for a local model, or where none is known.
    """

    settings: dict[str, Any]
    provider: dict[str, Any] | None = None

    @classmethod
    def from_entry(cls, name: str, entry: Entry) -> "Model":
        """A remembered model. What its entry leaves out is that of its `preset`, or else the default."""
        settings = {**entry, "name": name}
        if "provider" not in entry:
            return cls(settings)
        provider = _shipped_provider(entry["provider"].get("name")) | entry["provider"]
        defaults = _SHIPPED.read("model", settings.pop("preset", "custom"))
        return cls(defaults | settings | {"provider": "${provider}"}, provider)

    def entry(self) -> Entry:
        """What the project remembers. Of the provider, that is what differs from its preset."""
        entry = {
            name: value for name, value in self.settings.items() if name not in ("name", *_NOT_REMEMBERED)
        }
        if self.provider is not None:
            preset = _shipped_provider(self.provider["name"])
            entry["provider"] = {
                name: value
                for name, value in self.provider.items()
                if name == "name" or (value != preset.get(name) and name not in _NOT_REMEMBERED)
            }
        return entry

    @cached_property
    def config(self) -> DictConfig:
        """The config that `build_model` takes. Where no provider is known, it has the default one."""
        provider = self.provider or _shipped_provider(DEFAULT_PROVIDER)
        return DictConfig({"model": self.settings, "provider": provider})

    def _value(self, key: str) -> Any:
        """A setting with its interpolations filled in, or None if it has no value here."""
        return OmegaConf.select(self.config, key, throw_on_resolution_failure=False)

    @property
    def name(self) -> str:
        return str(self.config.model.name)

    @property
    def id(self) -> str | None:
        return None if (value := self._value("model.id")) is None else str(value)

    @property
    def is_local(self) -> bool:
        return "provider" not in self.settings

    def has_id(self, model_id: Any) -> bool:
        """Whether this is the model of that id, at its own provider or at another that its preset lists."""
        ids = self.settings.get("ids", {}).values()
        return str(model_id) == self.id or (model_id in ids and self.id in ids)

    @property
    def set_price(self) -> Price:
        """The price that the user or a preset's file set for it."""
        return price_in({name: self._value(f"model.{name}") for name in PRICE_SETTINGS})

    @property
    def list_price(self) -> ListPrice | None:
        """Its published price, unless its own is set. A log names a model by its id."""
        if self.is_local or self.set_price.is_known:
            return None
        listed = None
        if self.provider is None:
            listed = list_price(self.id or self.name)
        elif self.id and self.provider["name"] != "ollama":  # Its tags only look like hosted models' ids.
            listed = list_price(self.id, self.provider["name"], self._value("provider.base_url"))
        at_openrouter = self.settings.get("ids", {}).get("openrouter")
        if listed is None and at_openrouter and self.has_id(at_openrouter):
            listed = list_price(at_openrouter, "openrouter")
        return listed

    @property
    def price(self) -> Price:
        """Its own price: the one that is set, with its list price for any part that is not."""
        listed = self.list_price
        return listed.price.updated(self.set_price) if listed else self.set_price

    def priced(self, price: Price, overrides: ModelOverrides) -> "Model":
        """The model at this price, apart from any price that the overrides set or lift."""
        prices = {
            name: getattr(price, part)
            for name, part in PRICE_SETTINGS.items()
            if name not in overrides.settings and (name in self.settings or getattr(price, part) is not None)
        }
        return replace(self, settings=self.settings | prices)

    def with_default_provider(self) -> "Model":
        """The model at the default provider, unless it has one or needs none."""
        if self.is_local or self.provider:
            return self
        return replace(self, provider=_shipped_provider(DEFAULT_PROVIDER))

    def describe(self) -> str:
        if self.is_local:
            return f"{self.id}, run here"
        return f"{self.id} at {self._value('provider.name')} ({self._value('provider.base_url')})"


@dataclass(frozen=True)
class Models:
    """The models that a command can name."""

    invocation: Invocation

    @property
    def _file(self) -> KnownModels:
        return KnownModels(self.invocation.paths.root)

    @cached_property
    def remembered(self) -> dict[str, Model]:
        return {name: Model.from_entry(name, entry) for name, entry in self._file.read().items()}

    def has_endpoint(self, name: str) -> bool:
        """Whether the project knows where to send this model's requests."""
        return name in self.remembered and not self.remembered[name].is_local

    def named(self, name: str) -> Model:
        """What `model=NAME` means: a remembered model, or a preset, or a model of which nothing is known."""
        presets, remembered = self.invocation.presets, self.remembered.get(name)
        is_own_preset = name in presets.names("model") - _SHIPPED.names("model")
        if remembered and not is_own_preset:
            return remembered
        if is_own_preset or name in _SHIPPED.names("model") - {"custom", "endpoint", "recorded"}:
            # A file of the user's says what its model is, also after an edit. The project adds the provider.
            return Model(presets.read("model", name), remembered.provider if remembered else None)
        return Model(_SHIPPED.read("model", "custom") | {"name": name})

    def described(self, name: str, overrides: ModelOverrides) -> Model:
        """The model that the overrides describe. `name` is its name, unless they rename it."""
        base, given = self._base(name, overrides), overrides.settings
        settings = _merged(base.settings, given)
        if given.get("extra_body") == {}:  # A merge would keep what it is meant to clear.
            settings["extra_body"] = {}
        if base.id and "id" in given and not base.has_id(given["id"]) and name in self.remembered:
            # The remembered prices are those of another id.
            settings |= {key: None for key in PRICE_SETTINGS if key in settings and key not in given}
        if Model(settings).is_local:
            return Model(settings)
        provider = base.provider
        if chosen := overrides.provider:
            # `provider=custom` has no URL of its own, so it can only mean the one that is remembered.
            is_same = provider and provider["name"] == chosen["name"] and chosen["base_url"] == MISSING
            provider = provider if is_same else chosen
        if overrides.provider_settings:
            provider = _merged(provider or _shipped_provider(DEFAULT_PROVIDER), overrides.provider_settings)
        return Model(settings, provider)

    def _base(self, name: str, overrides: ModelOverrides) -> Model:
        """The model that the overrides change."""
        preset, model_id = overrides.preset, overrides.settings.get("id")
        if preset not in _BLANK_PRESETS:
            return self.named(preset or name)
        blank, remembered = (Model(self.invocation.presets.read("model", preset)), self.remembered.get(name))
        if remembered is None or remembered.is_local != blank.is_local:
            return blank
        if model_id is None:
            return remembered
        # A command that gives the id describes the model anew, and takes none of the remembered sampling.
        if not remembered.has_id(model_id):
            return blank
        prices = {key: value for key, value in remembered.settings.items() if key in PRICE_SETTINGS}
        return Model(blank.settings | prices, remembered.provider)

    def name_in(self, overrides: ModelOverrides) -> str:
        """The name of the command's own model."""
        if overrides.preset or "name" in overrides.settings:
            return str(self.invocation.cfg.model.name)
        return DEFAULT_MODEL

    def asked(self, overrides: ModelOverrides) -> Model:
        """The model that the command asks. Without a provider of its own, it is at the default one."""
        invocation = self.invocation
        if invocation.choice("model") in (None, "recorded"):  # The config is a saved one, and is complete.
            model = Model(plain(invocation.cfg.model), plain(invocation.cfg.get("provider")))
            return replace(model, provider=None) if model.is_local else model
        name = self.name_in(overrides)
        model = self.described(name, overrides)
        origin = overrides.preset or name
        if origin not in self.remembered and origin not in invocation.presets.names("model"):
            model = self._unknown(origin, overrides)
        return model.with_default_provider()

    def _unknown(self, name: str, overrides: ModelOverrides) -> Model:
        """A model that is neither remembered nor a preset. A store may know its id and its sampling."""
        stored = stored_settings(Store(self.invocation.paths.store), name)
        defaults = recorded_settings(name, stored or {})
        if "id" in overrides.settings and str(overrides.settings["id"]) != defaults.get("id"):
            defaults = {}
        model = self.described(name, overrides.with_defaults(defaults))
        if "id" in overrides.settings or (model.id and model.provider) or not is_stored_name(self.invocation):
            return model
        if stored is not None:
            missing = "provider=PROVIDER" if model.id else "model.id=ID provider=PROVIDER"
            raise UserError(f"The store has responses of {name}, but not where to ask it. Add {missing}.")
        known = {*self.remembered, *self.invocation.presets.names("model")} - PARTIAL_PRESETS
        raise UserError(
            f"There is no model={name}. {suggest(name, known)} To use a new model, add model.id=ID "
            "provider=PROVIDER."
        )

    def remember(self, model: Model) -> bool:
        """Remember a model at its first use, or anew with `remember=true`. Returns whether it was saved."""
        overwrite = setting(self.invocation.cfg, "remember", bool)
        if self._file.add(model.name, model.entry(), overwrite):
            log.info("The project remembers %s as %s, in %s.", model.name, model.describe(), FILE)
            return True
        return False

    def forget(self, model: Model) -> None:
        self._file.forget(model.name)

    def report(self, model: Model) -> None:
        """Say which model a remembered name stands for, and what this command changes about it."""
        if model.name not in self.remembered or setting(self.invocation.cfg, "remember", bool):
            return
        if changed := _differences(model, self.named(model.name)):
            log.info(
                "This command changes %s of %s, for itself only. To keep that, add remember=true.",
                ", ".join(changed),
                model.name,
            )
        else:
            log.info("%s is %s, as the project remembers it.", model.name, model.describe())


def _differences(model: Model, other: Model) -> list[str]:
    """The names of the settings in which two models differ. Another provider counts as one."""
    own, others = (dict(flatten(each.entry())) for each in (model, other))
    changed = [name for name in own | others if own.get(name) != others.get(name)]
    if "provider.name" in changed:
        return [*(name for name in changed if not name.startswith("provider.")), "provider"]
    return changed


def report_list_price(model: Model, overrides: ModelOverrides) -> None:
    """Print the list price, if any of it applies."""
    if (listed := model.list_price) and not {"input_price", "output_price"} <= overrides.settings.keys():
        log.info("%s: %s.", model.name, listed)


@contextmanager
def asking_model(invocation: Invocation) -> Iterator[None]:
    """In this block, the command's config holds the model that its words mean, with its prices.

    A first use is remembered at once, so that other commands can name the model while this one runs. If the
    block fails before the model has ever answered, perhaps for a mistyped URL, it is forgotten again.
    """
    cfg, models, overrides = invocation.cfg, Models(invocation), model_overrides(invocation)
    model = models.asked(overrides)
    priced = model.priced(model.price, overrides)
    with open_dict(cfg):
        cfg.model = priced.settings
        if priced.provider:
            cfg.provider = priced.provider
    invocation.save_config()
    settings = build_model(cfg).settings()
    models.report(model)
    report_list_price(model, overrides)
    if cfg.get("dry_run") and not cfg.remember:
        yield
        return
    is_first_use = models.remember(model) and not cfg.remember
    try:
        yield
    except BaseException:
        if is_first_use and not has_responses(Store(invocation.paths.store), model.name, settings):
            models.forget(model)
        raise
    if not cfg.remember:
        models.remember(model)  # Another job of the multirun may have failed, and forgotten it.


def shortest_overrides(invocation: Invocation) -> list[str]:
    """The overrides that name this command's model again: just `model=NAME`, if that now means the same."""
    typed = invocation.overrides_of("model", "provider")
    if not typed or invocation.command not in BUYING_COMMANDS or "model" not in invocation.cfg:
        return typed
    models, cfg = Models(invocation), invocation.cfg
    name = str(cfg.model.name)
    if name not in models.remembered or name in ("custom", "recorded"):
        return typed
    known = models.named(name)
    asked = Model(plain(cfg.model), None if known.is_local else plain(cfg.provider))
    if _differences(asked, known.priced(known.price, ModelOverrides())):
        return typed
    per_command = [each for each in typed if override_key(each).rpartition(".")[2] in _NOT_REMEMBERED]
    return [f"model={override_value(name)}", *per_command]
