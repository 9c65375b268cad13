"""A command's own settings, validated before any work, and the router that they name."""

import os
from typing import TYPE_CHECKING, TypeVar, get_type_hints

from omegaconf import DictConfig

from polyroute.base.folders import Paths, is_uri, resolve_router
from polyroute.project.config import setting

if TYPE_CHECKING:
    from polyroute.routing.router import Router

_Settings = TypeVar("_Settings")


def settings_of(cfg: DictConfig, kind: type[_Settings]) -> _Settings:
    """A command's settings as a dataclass. Each field is a top-level key, validated by its annotation."""
    types = get_type_hints(kind, include_extras=True)
    return kind(**{key: setting(cfg, key, each) for key, each in types.items()})


def load_router(cfg: DictConfig, paths: Paths) -> "Router":
    """The router that `router=` names. An MLflow URI is looked up where this project tracks its runs."""
    from polyroute.routing.router import Router

    source = resolve_router(str(cfg.router), paths.root)
    if is_uri(source):
        from polyroute.runs.tracking import tracking_uri

        os.environ["MLFLOW_TRACKING_URI"] = tracking_uri(paths)
    return Router.load(source, cfg.models_dir)
