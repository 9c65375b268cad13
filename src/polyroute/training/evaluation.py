"""Testing a saved router on stored responses, and knowing which of them it was trained on."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.base.folders import OutputFolder
from polyroute.results.run import Origin, Run, read_runs
from polyroute.routes import Route
from polyroute.routing.saved import RouterFile
from polyroute.table.batch import LabelledBatch
from polyroute.training.experiment import Evaluation, evaluate
from polyroute.training.loading import Loader, StoredDataset
from polyroute.training.record import limits_of, scoring_of, trained_rows

log = logging.getLogger(__name__)


def routes_of(saved: RouterFile, model: str | None) -> list[Route]:
    """The router's routes under their own names, asked of another model if one is given."""
    routes = [saved.route(name) for name in saved.routes]
    if model is None:
        return routes
    if (count := len({route.model for route in routes})) > 1:
        raise UserError(
            f"This router asks {count} models, and model={model} can stand in only for a router's one "
            "model. Leave it out."
        )
    return [replace(route, model=model) for route in routes]


def evaluate_saved(saved: RouterFile, data: LabelledBatch, training: Path, skip_trained: bool) -> Evaluation:
    """The router's results, with a count of the questions that its run in `training` learned from."""
    is_trained = trained_rows(data, training)
    if is_trained is None:
        is_trained = np.zeros(len(data), bool)
        if data.dataset == saved.dataset:
            log.warning("The router was trained on %s, so its result there may be too good.", saved.dataset)
    if skip_trained and is_trained.all():
        raise UserError(
            f"The router was trained on every question of {data.dataset}, and `train` gave its held-out "
            "results. Test it on other questions with dataset=NAME, or on these with skip_trained=false."
        )
    if is_trained.any() and not skip_trained:
        log.warning(
            "The router was trained on %d of these %d questions, so this result may be too good. "
            "skip_trained=true leaves them out.",
            is_trained.sum(),
            len(is_trained),
        )
    evaluation = evaluate(saved, data.take(~is_trained) if skip_trained else data)
    shared = len(set(data.groups[is_trained]))
    overlap = {"shared_questions": shared, "left_out": shared if skip_trained else 0}
    evaluation.metrics[data.dataset]["overlap"] = overlap
    return evaluation


def evaluation_run(
    folder: Path, saved: RouterFile, training: Path, loader: Loader, stored: StoredDataset
) -> Run:
    """The record of an evaluation. What only the training knew comes from its run, if that is at hand."""
    trained_models = dict.fromkeys(route.model for route in routes_of(saved, None))
    tested: dict[str, Any] = {
        "folder": folder,
        "dataset": stored.data.dataset,
        "routes": list(loader.parsed_routes),
        "reference": loader.reference_name,
        "prices": {route.name: loader.prices.for_route(route) for route in loader.parsed_routes},
        "train_datasets": [],
        "policy": saved.policy.name,
        "features": saved.features.name,
        "fallback": saved.fallback,
        "evaluated": Origin("+".join(trained_models), saved.dataset, list(saved.trained_on["languages"])),
        "fingerprint": digest([stored.fingerprint]),
        "scoring": scoring_of(loader, stored),
    }
    known = read_runs([OutputFolder(training)]) if (training / "run.json").exists() else []
    if known:
        return replace(known[0], **tested)
    return Run(**tested, limits=limits_of(saved.policy, saved.promise is not None))
