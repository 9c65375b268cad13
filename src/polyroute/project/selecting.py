"""The settings by which `status` and `export` narrow the store."""

from omegaconf import DictConfig

from polyroute.project.config import names
from polyroute.store.selection import Selection


def configured_selection(cfg: DictConfig) -> Selection:
    return Selection(
        *(names(cfg, key) for key in ("model.name", "dataset.name", "routes", "dataset.languages"))
    )
