"""What `train` and `evaluate` leave: the files that docs/formats.md describes, and their record in MLflow."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson
import pandas as pd

from polyroute.project.invocation import Result
from polyroute.project.mlflow_model import describe_model
from polyroute.routing.router import Router
from polyroute.runs.folders import RunFolder, write_json
from polyroute.runs.tracking import TrackedRun
from polyroute.training.experiment import Evaluation, Experiment
from polyroute.training.loading import StoredDataset

# MLflow charts the metrics under a prefix as one section, and sorts both sections and metrics by name.
_LEADING = "At a glance"


@dataclass(frozen=True, repr=False)
class RouterRun(Result, RunFolder):
    """A router's test: its `metrics` by dataset, its `predictions`, the `router`, and their `folder`."""

    text: Sequence[str] = ()

    @cached_property
    def router(self) -> Router:
        return Router.load(self.about.get("router") or self.folder / "router")

    def lines(self) -> Iterable[str]:
        return self.text


def write_results(
    folder: Path,
    about: dict[str, Any],
    metrics: dict[str, Any],
    tested: Experiment | Evaluation,
    datasets: Sequence[StoredDataset],
) -> None:
    tested.predictions.to_parquet(folder / "predictions.parquet", index=False)
    if (curve := tested.curve) is not None:
        curve.to_parquet(folder / "curve.parquet", index=False)
    used = pd.concat(each.used_responses() for each in datasets)
    used.to_parquet(folder / "responses.parquet", index=False)
    write_json(folder / "metrics.json", metrics)
    write_json(folder / "run.json", about)


def _leading(result: dict[str, Any]) -> dict[str, float | None]:
    """Without gold, a score is agreement, and so does not lead under the name of accuracy."""
    cost = result["cost_per_question"]
    spent = {
        "cost per 1000 questions": None if cost is None else 1000 * cost,
        "calls per question": result["calls_per_question"],
        "saving": result["saving"],
    }
    if disagreement := result.get("disagreement"):
        return {"disagreement": disagreement["rate"], "disagreement bound": disagreement["bound"], **spent}
    scores = {"accuracy": result["accuracy"]["router"], "gain": result["gain"]["mean"]}
    return {**scores, "learned": result["learned"], "fell back": result["fallback_share"], **spent}


def record_results(tracking: TrackedRun, about: dict[str, Any], metrics: dict[str, Any]) -> None:
    """`about` and `metrics` are run.json and metrics.json."""
    from mlflow.entities import Dataset, DatasetInput, InputTag

    tracking.tags(
        data_fingerprint=about["fingerprint"],
        configuration=about["configuration"],
        datasets="\n".join(metrics),
        models="\n".join(about["models"]),
    )
    leading = _leading(metrics[about["dataset"]])
    tracking.metrics({f"{_LEADING}/{name}": value for name, value in leading.items()} | metrics)
    trained_on = () if "evaluated" in about else (about["dataset"], *about["train_datasets"])
    inputs = []
    for name in dict.fromkeys([*metrics, *trained_on]):
        source = orjson.dumps({"models": about["models"], "dataset": name}).decode()
        context = InputTag("mlflow.data.context", "training" if name in trained_on else "evaluation")
        inputs.append(DatasetInput(Dataset(name, about["fingerprint"], "polyroute store", source), [context]))
    tracking.client.log_inputs(tracking.id, inputs)


def record_model(tracking: TrackedRun, run_name: str, about: dict[str, Any], router: Path) -> None:
    """The router as the run's model. MLflow allows few characters in a model's name."""
    from mlflow.entities import LoggedModelOutput

    describe_model(router)
    client, name = tracking.client, run_name.translate(str.maketrans("/:.%\"'", "-_____"))[:250]
    model = client.create_logged_model(tracking.experiment, name, tracking.id, model_type=about["policy"])
    client.log_model_artifacts(model.model_id, str(router))
    client.finalize_logged_model(model.model_id, "READY")
    client.log_outputs(tracking.id, [LoggedModelOutput(model.model_id, 0)])
