"""The record that `train` and `evaluate` leave in MLflow."""

import re
from collections.abc import Sequence
from typing import Any

import orjson
from omegaconf import DictConfig, OmegaConf

from polyroute.base.containers import flatten
from polyroute.project.config import plain
from polyroute.project.mlflow_model import describe_model
from polyroute.project.tracking import TrackedRun
from polyroute.results.run import Run
from polyroute.results.scorecard import Scorecard
from polyroute.training.fitting import Fit
from polyroute.training.loading import StoredDataset
from polyroute.training.splits import Split

# MLflow charts the metrics under a prefix as one section, and sorts both sections and metrics by name.
_LEADING = "At a glance"


def _origins(datasets: Sequence[StoredDataset]) -> dict[str, Any]:
    """By route, the model settings that its responses were generated with, and the hosts that served them."""
    origins = {}
    for column in datasets[0].columns:
        hosts = sorted({host for each in datasets for host in each.hosts.get(column.route.name, ())})
        source = "imported" if column.settings is None else "generated"
        origins[column.route.name] = {**(column.settings or {}), "source": source, "hosts": hosts or None}
    return origins


def _used_features(features: DictConfig, dropped: Sequence[str]) -> dict[str, Any]:
    """The settings of `features` that a group in use refers to, and those that a group has to itself."""
    groups = {name: own for name, own in plain(features.groups).items() if name not in dropped}
    shared = [key for key in features if key in ("name", "drop") or f"${{features.{key!s}}}" in str(groups)]
    own = {key: value for key, value in flatten(groups, "groups") if not str(value).startswith("${")}
    resolved: Any = OmegaConf.to_container(features, resolve=True)
    return {str(key): resolved[key] for key in shared} | own


def _says_something(key: str, value: Any) -> bool:
    is_shipped_class = key.endswith("_target_") and str(value).startswith("polyroute.")
    return value is not None and not is_shipped_class and not key.endswith("_partial_")


def used_params(
    cfg: DictConfig, run: Run, datasets: Sequence[StoredDataset], split: Split | None = None
) -> dict[str, Any]:
    """The settings that shape a run, by dotted key. Those of the classifier follow once it is fitted.

    `model`, `provider` and `dataset` say how to generate, so the store's own record takes their place.
    """
    settings: Any = OmegaConf.to_container(cfg, resolve=True)
    for key in ("provider", "remember", "features_only", "verbose"):
        settings.pop(key, None)
    settings |= {"model": {"name": run.model}, "routes": run.route_names, "responses": _origins(datasets)}
    settings["dataset"] = {key: settings["dataset"][key] for key in ("name", "languages", "limit")}
    if split:
        settings["split"] = split.model_dump()
        settings["features"] = _used_features(cfg.features, run.dropped)
        settings["tune"] = settings["tune"] if run.trials else {"trials": 0}
        settings["classifier"] = {"name": run.classifier}
    return {key: value for key, value in flatten(settings) if _says_something(key, value)}


def _as_agreement(metrics: dict[str, Any]) -> dict[str, Any]:
    """metrics.json has one set of keys, but a column in MLflow must not mix agreement with accuracy."""
    return {re.sub(r"\.accuracy(?=\.|_by_|$)", ".agreement", key): value for key, value in flatten(metrics)}


def _leading(card: Scorecard) -> dict[str, float | None]:
    """The figures to see first. Without gold, a score is agreement, and so is not called accuracy."""
    comparison, entry = card.against_best, card.entry
    router = comparison.own
    spent = {
        "cost per 1000 questions": None if router.cost is None else 1000 * router.cost,
        "calls per question": router.calls,
        "saving": entry["saving"],
    }
    if disagreement := entry.get("disagreement"):
        return {"disagreement": disagreement["rate"], "disagreement bound": disagreement["bound"], **spent}
    over_rule, (_, worst) = card.against_best_rule, card.worst_language
    scores = {
        "accuracy": router.score,
        "gain": comparison.gain.mean,
        "gain over best untrained rule": over_rule.gain.mean if over_rule else None,
        "gain in worst language": worst.gain.mean,
    }
    return {**scores, "learned": entry["learned"], "fell back": entry["fallback_share"], **spent}


def record_results(tracking: TrackedRun, run: Run) -> None:
    """Log the run's metrics, and the datasets that it was trained and tested on."""
    from mlflow.entities import Dataset, DatasetInput, InputTag

    tracking.tags(
        data_fingerprint=run.fingerprint,
        configuration=run.configuration,
        datasets="\n".join(run.metrics),
        models="\n".join(run.models),
    )
    leading = _leading(Scorecard.of(run, run.dataset))
    leading["validation objective"] = run.validation_objective
    metrics = _as_agreement(run.metrics) if run.reference else run.metrics
    leading = {f"{_LEADING}/{name}": value for name, value in leading.items()}
    tracking.metrics(leading | metrics)
    tracking.save_view(f"{_LEADING}, without gold" if run.reference else _LEADING, leading)
    trained_on = () if run.evaluated else (run.dataset, *run.train_datasets)
    inputs = []
    for name in dict.fromkeys([*run.metrics, *trained_on]):
        source = orjson.dumps({"models": run.models, "dataset": name}).decode()
        context = InputTag("mlflow.data.context", "training" if name in trained_on else "evaluation")
        inputs.append(DatasetInput(Dataset(name, run.fingerprint, "polyroute store", source), [context]))
    tracking.client.log_inputs(tracking.id, inputs)


def record_fit(tracking: TrackedRun, fit: Fit, run: Run) -> None:
    """Log the classifier's fitted settings and learning curves, and each trial of tuning as a child run."""
    tracking.params({"classifier": run.hyperparameters})
    tracking.tags(constant_classifier=run.is_constant)
    tracking.metrics({"training_labels": run.training_labels, **fit.model.curves()})
    for number, trial in enumerate(fit.trials):
        name = f"trial {number} (pruned)" if trial.pruned else f"trial {number}"
        tracking.child(name, trial.settings, {"validation_objective": trial.objective})


def record_model(tracking: TrackedRun, run_name: str, run: Run) -> None:
    """The router as the run's model. MLflow allows few characters in a model's name."""
    from mlflow.entities import LoggedModelOutput

    router = run.folder / "router"
    describe_model(router, run.route_names)
    client, name = tracking.client, run_name.translate(str.maketrans("/:.%\"'", "-_____"))[:250]
    model = client.create_logged_model(tracking.experiment, name, tracking.id, model_type=run.policy)
    client.log_model_artifacts(model.model_id, str(router))
    client.finalize_logged_model(model.model_id, "READY")
    client.log_outputs(tracking.id, [LoggedModelOutput(model.model_id, 0)])
