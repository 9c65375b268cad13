"""The stored responses that `train` is configured to read."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from omegaconf import OmegaConf
from pydantic import PositiveInt

from polyroute.base.errors import UserError
from polyroute.datasets.base import Languages
from polyroute.features import Cache
from polyroute.languages import selects
from polyroute.project.advice import how_to_supply
from polyroute.project.config import build, build_features, names, open_store, setting
from polyroute.project.invocation import Invocation
from polyroute.project.stored import configured_prices, store_listing
from polyroute.routes import Route
from polyroute.tasks import SpanMetric
from polyroute.training.loading import Loader, MissingResponses, StoredDataset

log = logging.getLogger(__name__)


class Datasets(NamedTuple):
    """The dataset that is split, further ones to train on, and further ones to test on."""

    main: StoredDataset
    pooled: list[StoredDataset]
    others: list[StoredDataset]

    @property
    def every(self) -> list[StoredDataset]:
        return [self.main, *self.pooled, *self.others]


def build_loader(invocation: Invocation) -> Loader:
    cfg, paths = invocation.cfg, invocation.paths
    routes = names(cfg, "routes")
    if len(routes) < 2:
        raise UserError("A router needs two routes or more, such as routes=[native,translate].")
    model = str(cfg.model.name)
    file = cfg.dataset.get("_target_", "").endswith(".FileDataset") and not OmegaConf.is_missing(
        cfg.dataset, "path"
    )
    configured = {name: invocation.presets.strategy(Route.parse(name, model).strategy) for name in routes}
    loader = Loader(
        store=open_store(
            paths, build(cfg, "dataset") if file and Path(cfg.dataset.path).expanduser().exists() else None
        ),
        model=model,
        routes=routes,
        features=build_features(cfg),
        cache=Cache(paths.cache),
        span_metric=setting(cfg, "span_metric", SpanMetric),
        setups=names(cfg, "setups"),
        assumed={name: strategy for name, strategy in configured.items() if strategy},
        jobs=invocation.jobs,
    )
    return replace(loader, prices=configured_prices(invocation, loader.parsed_routes))


def _load(invocation: Invocation, loader: Loader, dataset: str) -> StoredDataset:
    cfg = invocation.cfg
    languages = setting(cfg, "dataset.languages", Languages)
    try:
        stored = loader.load(dataset, languages, setting(cfg, "dataset.limit", PositiveInt | None))
    except MissingResponses as missing:
        raise UserError(f"{how_to_supply(missing, invocation)}{store_listing(loader.store)}") from None
    if stored.gaps:
        log.warning("%s", how_to_supply(stored.gaps, invocation))
    return stored


def _load_further(invocation: Invocation, loader: Loader, datasets: list[str]) -> list[StoredDataset]:
    """Those of the datasets that have any of `dataset.languages`."""
    selectors, found = setting(invocation.cfg, "dataset.languages", Languages), []
    for dataset in datasets:
        stored = {
            shard.header.language for model in loader.models for shard in loader.store.shards(model, dataset)
        }
        if selectors and stored and not any(selects(each, code) for each in selectors for code in stored):
            log.warning("%s has none of dataset.languages: skipped.", dataset)
        else:
            found.append(_load(invocation, loader, dataset))
    return found


def load_datasets(invocation: Invocation, loader: Loader) -> Datasets:
    cfg = invocation.cfg
    main = str(cfg.dataset.name)
    pooled, others = (
        [name for name in names(cfg, key) if name != main] for key in ("train_datasets", "eval_datasets")
    )
    if both := [name for name in pooled if name in others]:
        raise UserError(f"{both[0]} is in train_datasets and eval_datasets. Take it out of one of them.")
    return Datasets(
        _load(invocation, loader, main),
        _load_further(invocation, loader, pooled),
        _load_further(invocation, loader, others),
    )
