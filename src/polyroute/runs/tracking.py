"""Runs in MLflow."""

import logging
import os
import re
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import mlflow
import orjson
from mlflow.entities import Metric, Param
from omegaconf import DictConfig, OmegaConf

import polyroute
from polyroute.base.errors import UserError
from polyroute.base.files import locked
from polyroute.base.nesting import flatten
from polyroute.commands.messages import secrets
from polyroute.project.config import Paths
from polyroute.runs.database import ARTIFACTS, prepare_database

log = logging.getLogger(__name__)
_SQLITE = "sqlite:///"


def _key(name: str) -> str:
    """A name in the characters and length that MLflow allows."""
    return re.sub(r"[^\w/. -]|\.\.", "_", name)[:250]


def _in_brief(error: Exception) -> str:
    """An error's text on one line, without the password of any URL in it."""
    return re.sub(r"://[^/\s]*@", "://", " ".join(str(error).split()))[:300]


def _commit() -> str | None:
    """The commit of the checkout that the code runs from, or of the git URL that it was installed from."""
    checkout = Path(polyroute.__file__).parents[2]
    if (checkout / ".git").exists():
        done = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=checkout, capture_output=True, text=True, check=False
        )
        return done.stdout.strip() or None
    origin = orjson.loads(distribution("polyroute").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id")


@dataclass(frozen=True)
class Run:
    client: mlflow.MlflowClient
    experiment: str
    id: str

    def params(self, tree: Any) -> None:
        params = []
        for key, value in flatten(tree):
            text = str(value)
            for secret in secrets():
                text = text.replace(secret, "***")
            params.append(Param(_key(key), text[:6000]))
        self.client.log_batch(self.id, params=params)

    def metrics(self, tree: Mapping[str, Any]) -> None:
        """Every number in a nested mapping. A list of numbers is a curve."""
        now = int(time.time() * 1000)
        metrics = [
            Metric(_key(key), float(value), now, step)
            for key, leaf in flatten(tree)
            for step, value in enumerate(leaf if isinstance(leaf, list) else [leaf])
            if isinstance(value, int | float)
        ]
        self.client.log_batch(self.id, metrics=metrics)

    def tags(self, **tags: object) -> None:
        for name, value in tags.items():
            self.client.set_tag(self.id, name, value)

    def child(self, name: str, params: Any, metrics: Mapping[str, Any]) -> None:
        created = self.client.create_run(self.experiment, tags={"mlflow.parentRunId": self.id}, run_name=name)
        run = Run(self.client, self.experiment, created.info.run_id)
        run.params(params)
        run.metrics(metrics)
        self.client.set_terminated(run.id)

    def end(self, status: str, folder: Path) -> None:
        """Keep the folder as the run's artifacts. A run that lacks some of them has not finished."""
        outcome = "FAILED" if status == "FINISHED" else status
        try:
            self.client.log_artifacts(self.id, str(folder))
            outcome = status
        except KeyboardInterrupt:
            outcome = "KILLED"
            raise
        finally:
            self.client.set_terminated(self.id, outcome)


def tracking_uri(paths: Paths) -> str:
    """The URI of the runs. A SQLite file is first checked, and told where the project folder now is."""
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}{paths.root / 'mlflow.db'}"
    if uri.startswith(_SQLITE):
        prepare_database(Path(uri.removeprefix(_SQLITE)).resolve(), paths.root)
    return uri


def experiment_name(command: str) -> str:
    return f"polyroute {command}"


def connect(paths: Paths, command: str) -> tuple[mlflow.MlflowClient, str]:
    """The client, and the command's experiment id. A new database survives one migration at a time."""
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    name = experiment_name(command)
    try:
        with locked(paths.root / "mlflow.db"):
            uri = tracking_uri(paths)
            client = mlflow.MlflowClient(uri)
            if (experiment := client.get_experiment_by_name(name)) is None:
                artifacts = (paths.root / ARTIFACTS / command).as_uri() if uri.startswith("sqlite") else None
                return client, client.create_experiment(
                    name, artifacts, {"mlflow.experimentKind": "custom_model_development"}
                )
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            return client, experiment.experiment_id
    except mlflow.MlflowException as error:
        raise UserError(
            f"MLflow cannot be used ({_in_brief(error)}). Check MLFLOW_TRACKING_URI, or unset it."
        ) from None


@contextmanager
def tracked(cfg: DictConfig, paths: Paths, command: str, name: str) -> Iterator[Run]:
    """A run with the resolved config as its params, and the output folder as its artifacts."""
    client, experiment = connect(paths, command)
    tags = {"mlflow.source.name": f"polyroute {command}", "version": distribution("polyroute").version}
    if commit := _commit():
        tags["mlflow.source.git.commit"] = commit
    run = Run(client, experiment, client.create_run(experiment, tags=tags, run_name=name).info.run_id)
    try:
        params: Any = OmegaConf.to_container(cfg, resolve=True)
        params.get("model", {}).pop("provider", None)
        run.params(params)
        yield run
    except BaseException as error:
        try:
            run.end("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED", paths.output)
        except (OSError, mlflow.MlflowException) as second:  # The first error is the one to report.
            log.debug("The run could not be closed in MLflow: %s", second)
        raise
    try:
        run.end("FINISHED", paths.output)
    except (OSError, mlflow.MlflowException) as error:
        raise UserError(
            f"The work is done and its files are in {paths.output}, but MLflow could not record it "
            f"({_in_brief(error)}). Check the free space, or the tracking server."
        ) from None
