"""Reading a config group's file by its name, outside the command's own defaults."""

import re
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from polyroute.generation.strategies import Strategy
from polyroute.project.config import build


def _files(group: str) -> list[Path]:
    """The group's files, in the order of Hydra's search path."""
    sources = HydraConfig.get().runtime.config_sources
    folders = [Path(source.path) for source in sources if source.schema == "file"]
    return [path for folder in folders for path in (folder / group).glob("*.yaml")]


def model_key(model: str) -> str:
    """A model's name as an override can spell it: a dot or a slash there would start another key."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", model)


def preset_names(group: str) -> set[str]:
    return {path.stem for path in _files(group)}


def read_preset(group: str, name: str) -> DictConfig | None:
    """The group's file of that name, over the files that its `defaults` list.

    Hydra's own compose cannot be used: in a launcher's worker it has lost the search path.
    """
    if (path := next((path for path in _files(group) if path.stem == name), None)) is None:
        return None
    own = DictConfig(OmegaConf.load(path))
    parents = [
        read_preset(group, parent) or DictConfig({})
        for parent in own.pop("defaults", [])
        if parent != "_self_"
    ]
    return DictConfig(OmegaConf.merge({}, *parents, own))


def configured_strategy(name: str) -> Strategy | None:
    """The strategy of a route whose responses were imported, and so came without their prompts."""
    settings = read_preset("strategy", name)
    return None if settings is None else build(DictConfig({"strategy": settings}), "strategy")
