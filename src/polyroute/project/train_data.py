"""The stored responses that `train` and `evaluate` are configured to read."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from omegaconf import OmegaConf
from pydantic import PositiveInt

from polyroute.base.errors import UserError
from polyroute.datasets.base import Languages
from polyroute.features import Cache, FeatureSet
from polyroute.project.config import build, names, open_store, setting
from polyroute.project.invocation import Invocation
from polyroute.project.next_commands import how_to_supply
from polyroute.project.stored import configured_prices, store_listing
from polyroute.routes import Route
from polyroute.store import Store
from polyroute.table import stored_routes
from polyroute.table.columns import servable_routes
from polyroute.tasks import SpanMetric
from polyroute.training.courses import StudentKind
from polyroute.training.left_out import MissingResponses
from polyroute.training.loading import Loader, PriceCheck, StoredDataset

log = logging.getLogger(__name__)
ALL_ROUTES = ("all",)


class Datasets(NamedTuple):
    """The dataset that is split, further ones to train on, and further ones to test on."""

    main: StoredDataset
    pooled: list[StoredDataset]
    others: list[StoredDataset]

    @property
    def every(self) -> list[StoredDataset]:
        return [self.main, *self.pooled, *self.others]


def _only(kind: str, stored: set[str], default: str, whose: str) -> str:
    """Return the default if the store has it, and otherwise the only name that the store has."""
    if default in stored or not stored:
        return default
    if len(stored) > 1:
        choices = sorted(stored)
        raise UserError(f"The store has {', '.join(choices)}{whose}. Pick one, as in {kind}={choices[0]}.")
    [name] = stored
    log.info("Taking %s=%s, the only one stored%s.", kind, name, whose)
    return name


def settle_names(invocation: Invocation) -> None:
    """Fill in the routes, the dataset and the model from the store, where the command leaves them open."""
    cfg, routes = invocation.cfg, names(invocation.cfg, "routes")
    if cfg.reference and not invocation.sets("routes") and routes == ("native", "translate"):
        cfg.routes, routes = "all", ALL_ROUTES
    pairs = {(shard.header.model, shard.header.dataset) for shard in Store(invocation.paths.store).shards()}
    has_bare_routes = routes != ALL_ROUTES and any("/" not in name for name in routes)
    is_model_open = has_bare_routes and not invocation.sets("model", "model.name")
    if not invocation.sets("dataset", "dataset.name"):
        models = {Route.parse(name, str(cfg.model.name)).model for name in routes}
        is_any_model = is_model_open or routes == ALL_ROUTES
        datasets = {dataset for model, dataset in pairs if is_any_model or model in models}
        whose = "" if is_any_model else f" for {' and '.join(sorted(models))}"
        cfg.dataset.name = _only("dataset", datasets, str(cfg.dataset.name), whose)
    if is_model_open:
        models = {model for model, dataset in pairs if dataset == str(cfg.dataset.name)}
        cfg.model.name = _only("model", models, str(cfg.model.name), f" on {cfg.dataset.name}")


def loader_for(
    invocation: Invocation, routes: Sequence[Route | str], features: FeatureSet, **more: Any
) -> Loader:
    """Return a loader of these routes, without prices. A route that names no model is of `model=`."""
    cfg = invocation.cfg
    is_file = cfg.dataset.get("_target_", "").endswith(".FileDataset")
    has_file = (
        is_file
        and not OmegaConf.is_missing(cfg.dataset, "path")
        and Path(cfg.dataset.path).expanduser().exists()
    )
    loader = Loader(
        store=open_store(invocation.paths, build(cfg, "dataset") if has_file else None),
        model=str(cfg.model.name),
        routes=tuple(each if isinstance(each, str) else each.name for each in routes),
        features=features,
        cache=Cache(invocation.paths.cache),
        span_metric=setting(cfg, "span_metric", SpanMetric),
        setups=names(cfg, "setups"),
        jobs=invocation.jobs,
        known_routes={each.name: each for each in routes if isinstance(each, Route)},
        **more,
    )
    presets = {name: invocation.presets.strategy(name) for name in {r.strategy for r in loader.parsed_routes}}
    assumed = {route.name: found for route in loader.parsed_routes if (found := presets[route.strategy])}
    return replace(loader, assumed=assumed)


def _servable_routes(invocation: Invocation, features: FeatureSet) -> list[Route]:
    """Return what `routes=all` stands for: every stored route that can answer a live request."""
    store, dataset = Store(invocation.paths.store), str(invocation.cfg.dataset.name)
    if not (routes := stored_routes(store, dataset)):
        raise UserError(f"The store has no responses on {dataset}.{store_listing(store)}")
    kept = servable_routes(loader_for(invocation, routes, features).columns(dataset))
    if skipped := [route.name for route in routes if route not in kept]:
        log.info(
            "Skipping %s: it needs an English version of each question, which live requests lack, or reads "
            "a route that cannot be asked.", ", ".join(skipped),
        )  # fmt: skip
    return kept


def build_loader(invocation: Invocation, features: FeatureSet, student: StudentKind | None = None) -> Loader:
    cfg = invocation.cfg
    routes: list[Route | str] = list(names(cfg, "routes"))
    reference = setting(cfg, "reference", str | None)
    if tuple(routes) == ALL_ROUTES:
        routes = list(_servable_routes(invocation, features))
    if len(routes) < 2 and not (reference and student):
        fix = (
            "Generate another model's responses"
            if reference
            else "Name more, such as 'routes=[native,translate]'"
        )
        raise UserError(f"A router needs two routes or more. {fix}.")
    loader = loader_for(
        invocation,
        routes,
        features,
        reference=reference,
        student=student,
        ignored_fields=names(cfg, "ignored_fields"),
    )
    return replace(loader, prices=configured_prices(invocation, loader.parsed_routes))


def load(
    invocation: Invocation, loader: Loader, datasets: Sequence[str], check_prices: PriceCheck | None = None
) -> list[StoredDataset]:
    """Return the datasets. Where responses are missing, the user is told the command that supplies them."""
    languages = setting(invocation.cfg, "dataset.languages", Languages)
    limit = setting(invocation.cfg, "dataset.limit", PositiveInt | None)
    try:
        loaded = loader.load_all(datasets, languages, limit, check_prices)
    except MissingResponses as missing:
        raise UserError(how_to_supply(missing, invocation, loader) + store_listing(loader.store)) from None
    for dataset in loaded:
        if dataset.gaps:
            log.warning("%s", how_to_supply(dataset.gaps, invocation, loader))
    return loaded


def _further(invocation: Invocation, loader: Loader, key: str) -> list[str]:
    """Return the datasets that a setting lists, less the main one and any without `dataset.languages`."""
    cfg, found = invocation.cfg, []
    for dataset in names(cfg, key):
        if dataset == str(cfg.dataset.name):
            continue
        if loader.lacks_languages(dataset, setting(cfg, "dataset.languages", Languages)):
            log.warning("%s has none of dataset.languages: skipped.", dataset)
        else:
            found.append(dataset)
    return found


def load_datasets(invocation: Invocation, loader: Loader, check_prices: PriceCheck | None = None) -> Datasets:
    pooled, others = (_further(invocation, loader, key) for key in ("train_datasets", "eval_datasets"))
    if both := [name for name in pooled if name in others]:
        raise UserError(f"{both[0]} is in train_datasets and eval_datasets. Take it out of one of them.")
    main, *further = load(
        invocation, loader, [str(invocation.cfg.dataset.name), *pooled, *others], check_prices
    )
    return Datasets(main, further[: len(pooled)], further[len(pooled) :])
