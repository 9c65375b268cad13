"""`polyroute evaluate`."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.project.config import names, setting
from polyroute.project.invocation import Invocation
from polyroute.project.router_runs import RouterRun, record_results, write_results
from polyroute.project.stored import configured_prices
from polyroute.project.summary import summary_lines
from polyroute.project.train_data import load, loader_for
from polyroute.routes import Route
from polyroute.routing.router import Router
from polyroute.routing.saved import RouterFile, is_uri
from polyroute.runs.folders import RunFolder, resolve_router
from polyroute.runs.tracking import tracking_uri
from polyroute.store import Store
from polyroute.table import stored_routes
from polyroute.table.batch import Flags, LabelledBatch
from polyroute.training.experiment import evaluate
from polyroute.training.loading import Loader

log = logging.getLogger(__name__)


def _source(invocation: Invocation) -> str:
    source = resolve_router(str(invocation.cfg.router), invocation.paths.root)
    if not is_uri(source):
        return str(Path(source).expanduser().resolve())
    os.environ["MLFLOW_TRACKING_URI"] = tracking_uri(invocation.paths)
    return source


def _routes(saved: RouterFile, model: str | None) -> list[Route]:
    """The router's routes under their own names, of another model if one is given."""
    routes = [saved.route(name) for name in saved.routes]
    models = {route.model for route in routes}
    if model is None:
        return routes
    if len(models) > 1:
        raise UserError(
            f"This router asks {len(models)} models, and model={model} can stand in only for a router's one "
            "model. Leave it out."
        )
    return [replace(route, model=model) for route in routes]


def _as_stored(invocation: Invocation, saved: RouterFile, dataset: str) -> RouterFile:
    """The router, less the routes outside its team if the store lacks any of its routes."""
    stored = {route.place for route in stored_routes(Store(invocation.paths.store), dataset)}
    routes = _routes(saved, setting(invocation.cfg, "model.name", str | None))
    return saved if all(route.place in stored for route in routes) else saved.narrowed()


def _loader(invocation: Invocation, saved: RouterFile) -> Loader:
    """It labels and prices as the router's training did, unless the command says otherwise."""
    cfg = invocation.cfg
    routes = _routes(saved, setting(cfg, "model.name", str | None))
    reference = saved.promise.reference if saved.promise and not setting(cfg, "gold", bool) else None
    ignored = tuple(saved.trained_on.get("ignored_fields", ()))
    loader = loader_for(invocation, routes, saved.features, reference=reference, ignored_fields=ignored)
    is_as_trained = all(route == saved.route(route.name) for route in routes)
    prices = configured_prices(invocation, routes, saved.token_prices if is_as_trained else None)
    return replace(loader, prices=prices)


def _trained_rows(data: LabelledBatch, saved: RouterFile, training: Path) -> Flags:
    """The questions that the router learned from, in any language, as far as its run's folder tells."""
    if not (file := training / "trained_on.parquet").exists():
        if data.dataset == saved.dataset:
            log.warning("The router was trained on %s, so its result there may be too good.", saved.dataset)
        return np.zeros(len(data), bool)
    is_known = pd.DataFrame(data.wordings).isin(set(pd.read_parquet(file)["wording"])).any(axis=1).to_numpy()
    return pd.Index(data.groups).isin(data.groups[is_known])


def _about(saved: RouterFile, source: str, loader: Loader, training: Path) -> dict[str, Any]:
    """run.json: the training run's, where it lies beside the router, with what the router is tested on."""
    known = RunFolder(training).about if (training / "run.json").exists() else {}
    unknown = {"classifier": "saved", "split": "saved", "seed": 0, "trials": 0, "budget": None, "dropped": []}
    return {
        **unknown,
        **known,
        "policy": saved.policy.name,
        "features": saved.features.name,
        "fallback": saved.fallback,
        "model": "+".join(loader.models),
        "models": loader.models,
        "routes": loader.routes,
        "reference": loader.reference_name,
        "train_datasets": [],
        "prices": {route.name: loader.prices.for_route(route).model_dump() for route in loader.parsed_routes},
        "router": source,
        "evaluated": {
            "model": "+".join(dict.fromkeys(saved.route(name).model for name in saved.routes)),
            "dataset": saved.dataset,
            "languages": saved.trained_on["languages"],
        },
    }


def run(invocation: Invocation) -> RouterRun:
    cfg, folder, source = invocation.cfg, invocation.paths.output, _source(invocation)
    whole = Router.load(source, cfg.models_dir).saved
    cfg.dataset.name = dataset = setting(cfg, "dataset.name", str | None) or whole.dataset
    saved = _as_stored(invocation, whole, dataset)
    loader, training = _loader(invocation, saved), Path(source.removesuffix("/router.json")).parent
    [stored] = load(invocation, loader, [dataset])

    is_trained, skips_trained = (
        _trained_rows(stored.data, saved, training),
        setting(cfg, "skip_trained", bool),
    )
    if skips_trained and is_trained.all():
        raise UserError(f"The router was trained on every question of {dataset}. Leave out skip_trained.")
    if is_trained.any() and not skips_trained:
        log.warning(
            "The router was trained on %d of these %d questions, so this result may be too good. "
            "skip_trained=true leaves them out.", is_trained.sum(), len(is_trained),
        )  # fmt: skip
    tested = evaluate(saved, stored.data.take(~is_trained) if skips_trained else stored.data)
    shared = len(set(stored.data.groups[is_trained]))
    tested.metrics[dataset]["overlap"] = {
        "shared_questions": shared,
        "left_out": shared if skips_trained else 0,
    }

    about = _about(saved, source, loader, training)
    if saved is not whole:  # The saved untrained rules ask other routes than those that were tested.
        about["rules"] = {}
    scoring = [loader.span_metric, stored.settings, *filter(None, [loader.reference_name])]
    chosen = [whole.id, loader.models, dataset, names(cfg, "dataset.languages"), cfg.dataset.limit]
    about |= {"dataset": dataset, "fingerprint": digest([stored.fingerprint]), "scoring": digest(scoring)}
    about["family"] = about["configuration"] = digest([*chosen, scoring, skips_trained, about["prices"]])
    name = f"{about['model']} on {dataset}, by router {whole.id[:6]} ({saved.policy.name} on {saved.dataset})"
    with invocation.tracked(name) as tracking:
        write_results(folder, about | {"id": tracking.id}, tested.metrics, tested, [stored])
        record_results(tracking, about, tested.metrics)
    return RouterRun(folder, text=[name, *summary_lines(tested.metrics), f"Results: {folder}"])
