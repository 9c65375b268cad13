"""How a training run shows in MLflow: its name, its leading metrics, its datasets and its model."""

from pathlib import Path
from typing import Any

import orjson
from hydra.core.hydra_config import HydraConfig
from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelOutput
from omegaconf import OmegaConf

from polyroute.analysis.wording import method_name
from polyroute.runs.tracking import TrackedRun

# MLflow charts the metrics under a prefix as one section, and sorts both sections and metrics by name.
_LEADING = "At a glance"


def _swept_keys() -> set[str]:
    """The keys whose values differ among the jobs of this multirun."""
    if not HydraConfig.initialized():
        return set()
    hydra = HydraConfig.get()
    file = Path(hydra.runtime.output_dir).parent / "multirun.yaml"
    given = OmegaConf.load(file).hydra.overrides.task if file.exists() else []
    return {each.lstrip("+~").partition("=")[0] for each in given if each not in hydra.overrides.task}


def run_name(about: dict[str, Any]) -> str:
    """MLflow's lists cut a name short, so whatever a multirun varies comes first."""
    dropped = " and ".join(about["dropped"])
    parts = [
        (("policy", "classifier"), method_name(about)),
        (("features.drop",), f"without {dropped}" if dropped else ""),
        (("model", "dataset"), f"{about['model']} on {about['dataset']}"),
        (("seed",), f"seed {about['seed']}"),
        (("routes",), "" if list(about["routes"]) == ["native", "translate"] else "+".join(about["routes"])),
        (("features.name",), f"{about['features']} features"),
        (("split",), f"{about['split']} split"),
    ]
    swept = {"features.name" if key == "features" else key for key in _swept_keys()}
    swept |= {key.partition(".")[0] for key in swept}
    parts.sort(key=lambda part: swept.isdisjoint(part[0]))
    return ", ".join(text for _, text in parts if text)


def _leading(result: dict[str, Any]) -> dict[str, float | None]:
    cost = result["cost_per_question"]
    return {
        "accuracy": result["accuracy"]["router"],
        "gain": result["gain"]["mean"],
        "cost per 1000 questions": None if cost is None else 1000 * cost,
        "calls per question": result["calls_per_question"],
    }


def _dataset_input(name: str, about: dict[str, Any]) -> DatasetInput:
    source = orjson.dumps({"models": about["models"], "dataset": name}).decode()
    is_trained_on = name in (about["dataset"], *about.get("train_datasets", ()))
    return DatasetInput(
        Dataset(name, about["fingerprint"], "polyroute store", source),
        [InputTag("mlflow.data.context", "training" if is_trained_on else "evaluation")],
    )


def record_results(run: TrackedRun, about: dict[str, Any], metrics: dict[str, Any], router: Path) -> None:
    """`about` and `metrics` are run.json and metrics.json, and `router` is the saved router's folder."""
    leading = _leading(metrics[about["dataset"]])
    run.metrics({f"{_LEADING}/{name}": value for name, value in leading.items()} | metrics)
    datasets = dict.fromkeys([*metrics, *about.get("train_datasets", ())])
    run.client.log_inputs(run.id, [_dataset_input(name, about) for name in datasets])
    model = run.client.create_logged_model(run.experiment, "router", run.id, model_type=about["policy"])
    run.client.log_model_artifacts(model.model_id, str(router))
    run.client.finalize_logged_model(model.model_id, "READY")
    run.client.log_outputs(run.id, [LoggedModelOutput(model.model_id, 0)])
