"""What a command says about its model, apart from the defaults that Hydra filled in around it.

Hydra composes every command over a default model and a default provider. Their values must not reach another
model, so only what the user wrote is kept: the overrides, and whatever an experiment's file changed.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from polyroute.base.containers import flatten
from polyroute.project.config import plain
from polyroute.project.invocation import Invocation, override_key

DEFAULT_MODEL, DEFAULT_PROVIDER = "deepseek", "openrouter"


@dataclass(frozen=True)
class ModelOverrides:
    """`model=` is the `preset`, which may also be a remembered model, and `model.*` are the `settings`.

    `provider` is the whole config that `provider=` chose, and `provider_settings` are `provider.*`.
    """

    preset: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    provider: dict[str, Any] | None = None
    provider_settings: dict[str, Any] = field(default_factory=dict)

    def with_defaults(self, settings: dict[str, Any]) -> "ModelOverrides":
        """These overrides, and the settings that they leave open."""
        return replace(self, settings=settings | self.settings)

    def then(self, later: "ModelOverrides") -> "ModelOverrides":
        """Both, with the later ones on top. Another provider keeps nothing of the earlier one's."""
        if later.provider is None:
            provider, provider_settings = self.provider, self.provider_settings | later.provider_settings
        else:
            provider, provider_settings = later.provider, later.provider_settings
        settings = self.settings | later.settings
        return ModelOverrides(later.preset or self.preset, settings, provider, provider_settings)


def model_overrides(invocation: Invocation) -> ModelOverrides:
    """What this command says about its model and its provider."""
    cfg, presets = invocation.cfg, invocation.presets
    typed, changes = _typed_keys(invocation), {}
    for group in ("model", "provider"):
        composed, choice = plain(cfg.get(group)), invocation.choice(group)
        if group == "model" and is_stored_name(invocation):
            preset = dict.fromkeys(composed) | {"_target_": composed["_target_"], "name": choice}
        elif choice is None:  # A run's saved config is all preset.
            preset = composed
        else:
            preset = presets.read(group, choice)
        changes[group] = _changes(composed, preset, typed, group)
    is_model_chosen = "model" in typed or invocation.choice("model") != DEFAULT_MODEL
    is_provider_chosen = "provider" in typed or invocation.choice("provider") != DEFAULT_PROVIDER
    return ModelOverrides(
        invocation.choice("model") if is_model_chosen else None,
        changes["model"],
        plain(cfg.get("provider")) if is_provider_chosen else None,
        changes["provider"],
    )


def is_stored_name(invocation: Invocation) -> bool:
    """Whether `model=` names no preset, and so a model that the project has stored or remembered."""
    target = OmegaConf.select(invocation.cfg, "model._target_", default="")
    return target.endswith(".recorded") and invocation.choice("model") not in (None, "recorded")


def _typed_keys(invocation: Invocation) -> set[str]:
    """The dotted keys that the overrides set. `model={name:nova}` sets `model.name`."""
    keys: set[str] = set()
    for override in invocation.overrides_of("model", "provider"):
        key = override_key(override)
        if override.partition("=")[2].startswith("{"):
            value = OverridesParser.create().parse_override(override).value()
            keys.update(name for name, _ in flatten(value, key))
        else:
            keys.add(key)
    return keys


def _changes(
    composed: dict[str, Any], preset: dict[str, Any], typed: set[str], prefix: str
) -> dict[str, Any]:
    """The values that differ from the preset's, and those that were typed although they do not."""
    changes: dict[str, Any] = {}
    for name in preset | composed:
        value, before, key = composed.get(name), preset.get(name), f"{prefix}.{name}"
        if isinstance(value, dict) and isinstance(before, dict):
            if inner := _changes(value, before, typed, key):
                changes[name] = inner
        elif value != before or key in typed:
            changes[name] = value
    return changes
