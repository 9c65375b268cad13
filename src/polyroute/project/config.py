"""From Hydra's config to plain objects."""

import threading
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from polyroute.base.errors import UserError
from polyroute.base.folders import Paths

if TYPE_CHECKING:
    from pydantic import ValidationError

CONFIG_FOLDER = Path(str(files("polyroute.conf")))
_COMPOSING = threading.Lock()


def composed(command: str, overrides: Sequence[str]) -> DictConfig:
    """A command's config with Hydra's own. A program that runs under Hydra itself keeps its state."""
    with _COMPOSING:
        outer = GlobalHydra.instance().hydra
        GlobalHydra.instance().clear()
        try:
            with initialize_config_dir(str(CONFIG_FOLDER), version_base="1.3"):
                return compose(command, list(overrides), return_hydra_config=True)
        finally:
            GlobalHydra.instance().hydra = outer


def groups_of(command: str) -> list[str]:
    """The config groups from which a command takes a preset."""
    defaults = plain(DictConfig(OmegaConf.load(CONFIG_FOLDER / f"{command}.yaml")))["defaults"]
    return [group for entry in defaults if isinstance(entry, dict) for group in entry]


def plain(config: DictConfig | None) -> dict[str, Any]:
    """A config as a dict. Interpolations stay as written, so no environment variable's value is copied."""
    content: Any = {} if config is None else OmegaConf.to_container(config)
    return content


def _invalid(error: "ValidationError", key: str) -> UserError:
    first = error.errors()[0]
    if isinstance(cause := first.get("ctx", {}).get("error"), UserError):
        return cause
    name = ".".join([key, *map(str, first["loc"][:1])]).strip(".")
    if first["type"] == "extra_forbidden":
        return UserError(f"There is no setting {name}. `--cfg job` lists the settings.")
    return UserError(f"{name}={first['input']} is not valid: {first['msg'][0].lower()}{first['msg'][1:]}.")


def build(cfg: DictConfig, key: str) -> Any:
    """The object that `_target_` names."""
    from pydantic import ValidationError

    settings = OmegaConf.to_container(OmegaConf.select(cfg, key), resolve=True, throw_on_missing=True)
    try:
        return instantiate(settings, _convert_="all")
    except InstantiationException as error:
        cause = error.__cause__
        if isinstance(cause, ValidationError):
            raise _invalid(cause, key) from None
        if isinstance(cause, UserError):
            raise cause from None
        if isinstance(cause, ImportError):
            raise UserError(f"{key}: {str(cause).splitlines()[0]} Check _target_ and PYTHONPATH.") from None
        raise


def build_model(cfg: DictConfig) -> Any:
    if "provider" in cfg.model:
        build(cfg, "provider")  # On its own first, so that a message names the override as it is typed.
    return build(cfg, "model")


def open_store(paths: Paths, dataset: Any = None) -> Any:
    """The store. If `dataset` is a user's file, the store hides the questions that it no longer holds."""
    from polyroute.datasets.local import FileDataset
    from polyroute.store import Store

    if not isinstance(dataset, FileDataset):
        return Store(paths.store)
    examples = [example for rows in dataset.everything.values() for example in rows.values()]
    source = dataset.path.expanduser()
    if language := dataset.values.get("language"):  # A file with a column per language is read once for each.
        source /= str(language)
    return Store(paths.store, {dataset.name: (source, examples)})


def build_features(cfg: DictConfig) -> Any:
    from polyroute.features import FeatureSet

    groups, drop = build(cfg, "features.groups"), names(cfg, "features.drop")
    for name in drop:
        if name not in groups and name in _shipped_groups():
            raise UserError(
                f"features={cfg.features.name} has no group '{name}', so there is nothing to drop. To "
                "measure what it adds, use features=all, which has every group."
            )
    return checked(FeatureSet, {"name": cfg.features.name, "drop": drop, "groups": groups}, "features")


def _shipped_groups() -> set[str]:
    sets: list[Any] = [OmegaConf.load(path) for path in (CONFIG_FOLDER / "features").glob("*.yaml")]
    return {name for each in sets for name in each.get("groups", ())}


def checked(kind: Any, value: Any, key: str) -> Any:
    """A value, validated as `kind`. `key` names it in the message."""
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise _invalid(error, key) from None


def setting(cfg: DictConfig, key: str, kind: Any) -> Any:
    value = OmegaConf.select(cfg, key, throw_on_missing=True)
    return checked(
        kind, OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value, key
    )


def names(cfg: DictConfig, key: str) -> tuple[str, ...]:
    """A list of names. `key=a` and `key=[a]` mean the same."""
    value = OmegaConf.select(cfg, key)
    return tuple(
        dict.fromkeys(map(str, value if OmegaConf.is_list(value) else [] if value is None else [value]))
    )
