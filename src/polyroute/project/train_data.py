"""The stored responses that `train` is configured to read."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from omegaconf import DictConfig, OmegaConf
from pydantic import PositiveInt

from polyroute.base.errors import UserError
from polyroute.datasets.base import Languages
from polyroute.features import Cache
from polyroute.languages import selects
from polyroute.project.advice import how_to_supply, store_listing
from polyroute.project.config import Paths, build, build_features, job_count, names, open_store, setting
from polyroute.project.presets import configured_strategy
from polyroute.project.pricing import check_price_names, configured_prices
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


def build_loader(cfg: DictConfig, paths: Paths) -> Loader:
    routes = names(cfg, "routes")
    if len(routes) < 2:
        raise UserError("A router needs two routes or more, such as routes=[native,translate].")
    model = str(cfg.model.name)
    file = cfg.dataset.get("_target_", "").endswith(".FileDataset") and not OmegaConf.is_missing(
        cfg.dataset, "path"
    )
    configured = {name: configured_strategy(Route.parse(name, model).strategy) for name in routes}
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
        jobs=job_count(cfg),
    )
    prices = configured_prices(cfg, loader.models)
    check_price_names(prices, loader.parsed_routes)
    return replace(loader, prices=prices)


def _load(cfg: DictConfig, loader: Loader, dataset: str) -> StoredDataset:
    languages = setting(cfg, "dataset.languages", Languages)
    try:
        stored = loader.load(dataset, languages, setting(cfg, "dataset.limit", PositiveInt | None))
    except MissingResponses as missing:
        raise UserError(f"{how_to_supply(missing, cfg)}{store_listing(loader.store)}") from None
    if stored.gaps:
        log.warning("%s", how_to_supply(stored.gaps, cfg))
    return stored


def _load_further(cfg: DictConfig, loader: Loader, datasets: list[str]) -> list[StoredDataset]:
    """Those of the datasets that have any of `dataset.languages`."""
    selectors, found = setting(cfg, "dataset.languages", Languages), []
    for dataset in datasets:
        stored = {
            shard.header.language for model in loader.models for shard in loader.store.shards(model, dataset)
        }
        if selectors and stored and not any(selects(each, code) for each in selectors for code in stored):
            log.warning("%s has none of dataset.languages: skipped.", dataset)
        else:
            found.append(_load(cfg, loader, dataset))
    return found


def load_datasets(cfg: DictConfig, loader: Loader) -> Datasets:
    main = str(cfg.dataset.name)
    pooled, others = (
        [name for name in names(cfg, key) if name != main] for key in ("train_datasets", "eval_datasets")
    )
    if both := [name for name in pooled if name in others]:
        raise UserError(f"{both[0]} is in train_datasets and eval_datasets. Take it out of one of them.")
    return Datasets(
        _load(cfg, loader, main), _load_further(cfg, loader, pooled), _load_further(cfg, loader, others)
    )
