"""The record that `train` and `evaluate` leave in MLflow."""

import orjson

from polyroute.project.mlflow_model import describe_model
from polyroute.project.tracking import TrackedRun
from polyroute.results.run import Run
from polyroute.results.scorecard import Scorecard
from polyroute.training.fitting import Fit

# MLflow charts the metrics under a prefix as one section, and sorts both sections and metrics by name.
_LEADING = "At a glance"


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
    scores = {"accuracy": router.score, "gain": comparison.gain.mean}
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
    tracking.metrics({f"{_LEADING}/{name}": value for name, value in leading.items()} | run.metrics)
    trained_on = () if run.evaluated else (run.dataset, *run.train_datasets)
    inputs = []
    for name in dict.fromkeys([*run.metrics, *trained_on]):
        source = orjson.dumps({"models": run.models, "dataset": name}).decode()
        context = InputTag("mlflow.data.context", "training" if name in trained_on else "evaluation")
        inputs.append(DatasetInput(Dataset(name, run.fingerprint, "polyroute store", source), [context]))
    tracking.client.log_inputs(tracking.id, inputs)


def record_fit(tracking: TrackedRun, fit: Fit) -> None:
    """Log the classifier's learning curves, and each trial of its tuning as a child run."""
    tracking.metrics(fit.model.curves())
    for number, trial in enumerate(fit.trials):
        name = f"trial {number} (pruned)" if trial.pruned else f"trial {number}"
        scores = dict.fromkeys(("validation_objective", "validation_accuracy"), trial.accuracy)
        tracking.child(name, trial.settings, scores)


def record_model(tracking: TrackedRun, run_name: str, run: Run) -> None:
    """The router as the run's model. MLflow allows few characters in a model's name."""
    from mlflow.entities import LoggedModelOutput

    router = run.folder / "router"
    describe_model(router)
    client, name = tracking.client, run_name.translate(str.maketrans("/:.%\"'", "-_____"))[:250]
    model = client.create_logged_model(tracking.experiment, name, tracking.id, model_type=run.policy)
    client.log_model_artifacts(model.model_id, str(router))
    client.finalize_logged_model(model.model_id, "READY")
    client.log_outputs(tracking.id, [LoggedModelOutput(model.model_id, 0)])
