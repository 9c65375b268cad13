"""The configured strategy of a route whose responses were imported, and so came without their prompts."""

from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from polyroute.commands.config import build
from polyroute.generation.strategies import Strategy


def _read(name: str) -> DictConfig | None:
    """The group's file of that name, over the files that its `defaults` list.

    Hydra's own compose cannot be used: in a launcher's worker it has lost the search path.
    """
    sources = HydraConfig.get().runtime.config_sources
    folders = [Path(source.path) for source in sources if source.schema == "file"]
    found = (path for folder in folders for path in (folder / "strategy").glob("*.yaml") if path.stem == name)
    if (path := next(found, None)) is None:
        return None
    own = DictConfig(OmegaConf.load(path))
    parents = [_read(parent) or DictConfig({}) for parent in own.pop("defaults", []) if parent != "_self_"]
    return DictConfig(OmegaConf.merge({}, *parents, own))


def configured_strategy(route: str) -> Strategy | None:
    settings = _read(route)
    return None if settings is None else build(DictConfig({"strategy": settings}), "strategy")
