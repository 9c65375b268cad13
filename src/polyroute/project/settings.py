"""A command's own settings, validated before any work, and the router that they name."""

import os
from typing import TYPE_CHECKING, TypeVar, get_type_hints

from omegaconf import DictConfig

from polyroute.base.folders import Paths, is_uri, resolve_router
from polyroute.project.config import names, setting

if TYPE_CHECKING:
    from polyroute.routing.router import Router

_Settings = TypeVar("_Settings")
# A list of names, for which `key=a` and `key=[a]` mean the same.
Names = tuple[str, ...]


def settings_of(cfg: DictConfig, kind: type[_Settings]) -> _Settings:
    """A command's settings as a dataclass. Each field is a top-level key, validated by its annotation."""
    values = {}
    for key, annotation in get_type_hints(kind, include_extras=True).items():
        values[key] = names(cfg, key) if annotation == Names else setting(cfg, key, annotation)
    return kind(**values)


def load_router(cfg: DictConfig, paths: Paths) -> "Router":
    """The router that `router=` names. An MLflow URI is looked up where this project tracks its runs."""
    from polyroute.routing.router import Router

    source = resolve_router(str(cfg.router), paths.root)
    if is_uri(source):
        from polyroute.project.tracking import tracking_uri

        os.environ["MLFLOW_TRACKING_URI"] = tracking_uri(paths)
    return Router.load(source, cfg.models_dir)
