"""Runs in MLflow, which takes seconds to import and so is imported where it is called."""

import logging
import math
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import orjson
from omegaconf import DictConfig, OmegaConf

import polyroute
from polyroute.base.errors import UserError
from polyroute.base.files import locked
from polyroute.base.nesting import flatten
from polyroute.base.secrets import without_secrets
from polyroute.runs.database import (
    MlflowExperiment,
    add_finished_run,
    deleted_runs,
    keep_as_empty,
    prepare_database,
    start_from_empty,
)
from polyroute.runs.folders import ARTIFACTS, Paths, RunFolder, find_runs

if TYPE_CHECKING:
    from mlflow import MlflowClient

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


def _source_tags(command: str) -> dict[str, str]:
    tags = {"mlflow.source.name": f"polyroute {command}", "version": distribution("polyroute").version}
    return tags | ({"mlflow.source.git.commit": commit} if (commit := _commit()) else {})


def _as_params(tree: Any) -> dict[str, str]:
    return {_key(key): without_secrets(str(value))[:6000] for key, value in flatten(tree)}


def _settings(cfg: DictConfig) -> dict[str, Any]:
    settings: Any = OmegaConf.to_container(cfg, resolve=True)
    settings.get("model", {}).pop("provider", None)
    return settings


@dataclass(frozen=True)
class TrackedRun:
    """A run in MLflow, while it is open."""

    client: "MlflowClient"
    experiment: str
    id: str

    def params(self, tree: Any) -> None:
        from mlflow.entities import Param

        self.client.log_batch(self.id, params=[Param(*pair) for pair in _as_params(tree).items()])

    def metrics(self, tree: Mapping[str, Any]) -> None:
        """Every number in a nested mapping. A list of numbers is a curve."""
        from mlflow.entities import Metric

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
        run = TrackedRun(self.client, self.experiment, created.info.run_id)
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
    if file := _sqlite_file(uri):
        prepare_database(file, paths.root)
    return uri


def _sqlite_file(uri: str) -> Path | None:
    return Path(uri.removeprefix(_SQLITE)).resolve() if uri.startswith(_SQLITE) else None


def experiment_name(command: str) -> str:
    return f"polyroute {command}"


def _experiment(paths: Paths, command: str) -> MlflowExperiment:
    artifacts = (paths.root / ARTIFACTS / command).as_uri()
    return MlflowExperiment(
        experiment_name(command), artifacts, {"mlflow.experimentKind": "custom_model_development"}
    )


def _fix(paths: Paths, error: Exception) -> str:
    if "out-of-date database schema" in str(error) or "locate revision" in str(error):
        return (
            "Another version of MLflow made this database. If that one was newer, run `pip install --upgrade "
            f"mlflow`; if older, `mlflow db upgrade {_SQLITE}{paths.root / 'mlflow.db'}`."
        )
    return "Check MLFLOW_TRACKING_URI, or unset it."


def connect(paths: Paths, command: str) -> tuple["MlflowClient", str]:
    """The client, and the command's experiment id. A new database survives one migration at a time."""
    import mlflow

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    name, artifacts, tags = _experiment(paths, command)
    try:
        with locked(paths.root / "mlflow.db"):
            uri = tracking_uri(paths)
            if file := _sqlite_file(uri):
                start_from_empty(file, paths.root)
            is_new = file is not None and not file.exists()
            client = mlflow.MlflowClient(uri)
            if file and is_new:
                keep_as_empty(file)
            if (experiment := client.get_experiment_by_name(name)) is None:
                return client, client.create_experiment(
                    name, artifacts if uri.startswith("sqlite") else None, tags
                )
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            return client, experiment.experiment_id
    except mlflow.MlflowException as error:
        raise UserError(f"MLflow cannot be used ({_in_brief(error)}). {_fix(paths, error)}") from None


@contextmanager
def tracked(cfg: DictConfig, paths: Paths, command: str, name: str) -> Iterator[TrackedRun]:
    """A run with the resolved config as its params, and the output folder as its artifacts."""
    import mlflow

    client, experiment = connect(paths, command)
    created = client.create_run(experiment, tags=_source_tags(command), run_name=name)
    run = TrackedRun(client, experiment, created.info.run_id)
    try:
        run.params(_settings(cfg))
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


def record_finished(
    cfg: DictConfig, paths: Paths, command: str, name: str, tags: dict[str, str], metrics: dict[str, float]
) -> None:
    """Record work that took less time than MLflow takes to import, straight into its SQLite file if any."""
    with locked(paths.root / "mlflow.db"):
        if file := _sqlite_file(tracking_uri(paths)):
            start_from_empty(file, paths.root)
        is_recorded = file and add_finished_run(
            file,
            _experiment(paths, command),
            {"mlflow.runName": name, **_source_tags(command), **tags},
            _as_params(_settings(cfg)),
            {_key(name): value for name, value in metrics.items() if not math.isnan(value)},
            paths.output,
        )
    if not is_recorded:
        with tracked(cfg, paths, command, name) as run:
            run.tags(**tags)
            run.metrics(metrics)


def _search(client: "MlflowClient", experiment: str, query: str) -> Iterator[Any]:
    import mlflow

    token = None
    while True:
        try:
            page = client.search_runs([experiment], query, page_token=token)
        except mlflow.MlflowException as error:
            raise UserError(f"MLflow refuses runs.filter: {error.message}") from None
        yield from (run.info for run in page)
        if not (token := page.token):
            return


def listed_runs(paths: Paths, command: str, query: str = "") -> list[RunFolder]:
    """`find_runs`, less those that were deleted in MLflow or that its search `query` leaves out.

    The files of runs that only a tracking server has are fetched first.
    """
    if (file := _sqlite_file(tracking_uri(paths))) and not query:
        deleted = deleted_runs(file)
        return [run for run in find_runs(paths.root, command) if run.id not in deleted]
    client, experiment = connect(paths, command)
    finished = "attributes.status = 'FINISHED' and tags.configuration LIKE '%'"
    matching = list(_search(client, experiment, f"{finished} and {query}" if query else finished))
    for info in matching:
        copy = paths.root / ARTIFACTS / command / info.run_id / "artifacts"
        if not info.artifact_uri.startswith(("file:", "/")) and not copy.exists():
            with TemporaryDirectory(dir=paths.root) as scratch:
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(client.download_artifacts(info.run_id, "", f"{scratch}/artifacts"), copy)
    ids = {info.run_id for info in matching}
    return [run for run in find_runs(paths.root, command) if run.id in ids]
