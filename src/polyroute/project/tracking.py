"""Runs in MLflow, which takes seconds to import and so is imported where it is called."""

import logging
import math
import os
import re
import shutil
import sqlite3
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import orjson
from omegaconf import DictConfig, OmegaConf

import polyroute
from polyroute.base.components import digest
from polyroute.base.containers import flatten
from polyroute.base.errors import UserError
from polyroute.base.files import locked
from polyroute.base.folders import ARTIFACTS, Paths, find_runs
from polyroute.base.secrets import without_secrets
from polyroute.project.invocation import BUYING_COMMANDS
from polyroute.results.run import Run, read_runs

if TYPE_CHECKING:
    from mlflow import MlflowClient

log = logging.getLogger(__name__)
DATABASE = "mlflow.db"
_SQLITE = "sqlite:///"
_PIXELS_PER_CHARACTER = 8


def _key(name: str) -> str:
    """A name in the characters and length that MLflow allows."""
    return re.sub(r"[^\w/. -]|\.\.", "_", name)[:250]


def _safe(value: object) -> str:
    """A value as text, without keys or the password of any URL."""
    return re.sub(r"://[^/\s]*@", "://", without_secrets(str(value)))


def _in_brief(error: Exception) -> str:
    return " ".join(_safe(error).split())[:300]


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
    return {_key(key): _safe(value)[:6000] for key, value in flatten(tree)}


def _settings(cfg: DictConfig, command: str) -> dict[str, Any]:
    """The resolved config. A command that only reads responses uses no more of a model than its name."""
    settings: Any = OmegaConf.to_container(cfg, resolve=True)
    model = settings.get("model", {})
    model.pop("ids", None)
    if not (model.pop("provider", None) and command in BUYING_COMMANDS):
        settings.pop("provider", None)
    if model and command not in BUYING_COMMANDS:
        settings["model"] = {"name": model["name"]}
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
            self.client.set_tag(self.id, name, _safe(value))

    def save_view(self, title: str, metrics: Iterable[str]) -> None:
        """Give the experiment a saved view of these metrics, since MLflow's list of runs shows none.

        The view groups runs by their multirun, and hides the trials of tuning. A user's changes to it stay.
        """
        key = f"mlflow.sharedViewState.{digest(title)}"
        if key in self.client.get_experiment(self.experiment).tags:
            return
        widths = {f"metrics.`{name}`": _PIXELS_PER_CHARACTER * len(name) for name in metrics}
        by_multirun = {"mode": "tag", "groupByData": "multirun"}
        state = {
            "selectedColumns": list(widths),
            "columnOrder": list(widths),
            "columnWidths": widths,
            "searchFilter": "tags.configuration LIKE '%'",
            "groupBy": {"aggregateFunction": "average", "groupByKeys": [by_multirun]},
        }
        view = {"name": title, "createdAt": int(time.time() * 1000), "state": orjson.dumps(state).decode()}
        self.client.set_experiment_tag(self.experiment, key, orjson.dumps(view).decode())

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
    """Where MLflow lists the runs: MLFLOW_TRACKING_URI, or else a SQLite file in the project."""
    return os.environ.get("MLFLOW_TRACKING_URI") or _own_uri(paths)


def _own_uri(paths: Paths) -> str:
    return f"{_SQLITE}{paths.root / DATABASE}"


def experiment_name(command: str, cfg: DictConfig | None = None) -> str:
    """The user's name is that of the training runs' experiment, and the start of the other commands'."""
    if name := (cfg and cfg.get("experiment_name")) or os.environ.get("MLFLOW_EXPERIMENT_NAME"):
        return str(name) if command == "train" else f"{name} {command}"
    return f"polyroute {command}"


def _unusable(uri: str, error: Exception) -> UserError:
    """The message for a database or a tracking server that MLflow could not open."""
    cause = getattr(error, "orig", error)
    if type(cause) is sqlite3.DatabaseError:
        return UserError(
            f"{uri.removeprefix(_SQLITE)} is damaged ({cause}), and was left as it is. It only lists the "
            f"runs: the responses in store/ and the routers in outputs/ and {ARTIFACTS}/ are whole. Restore "
            "it from a backup, or rename it and run this again; training again takes no new call."
        )
    if "out-of-date database schema" in str(error) or "locate revision" in str(error):
        fix = (
            "Another version of MLflow made this database. If that one was newer, run `pip install --upgrade "
            f"mlflow`; if older, `mlflow db upgrade {_safe(uri)}`."
        )
    elif uri.startswith(_SQLITE):
        fix = f"Check the permissions of {uri.removeprefix(_SQLITE)}, and the free space."
    else:
        fix = "Check MLFLOW_TRACKING_URI, or unset it."
    return UserError(f"MLflow cannot be used ({_in_brief(cause)}). {fix}")


def _experiment_id(client: "MlflowClient", paths: Paths, command: str, name: str) -> str:
    """The id of the command's experiment, which is created or restored if need be."""
    uri = tracking_uri(paths)
    artifacts = (paths.root / ARTIFACTS / command).as_uri() if uri.startswith("sqlite") else None
    if experiment := client.get_experiment_by_name(name):
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        is_ours = uri == _own_uri(paths) and experiment.artifact_location.endswith(f"/{ARTIFACTS}/{command}")
        has_moved = is_ours and experiment.artifact_location != artifacts
        if not has_moved:
            return experiment.experiment_id
        # MLflow cannot change where an experiment keeps its files, and would write into the old folder.
        client.rename_experiment(experiment.experiment_id, f"{name} (before move {experiment.experiment_id})")
    return client.create_experiment(name, artifacts, {"mlflow.experimentKind": "custom_model_development"})


def connect(paths: Paths, command: str, cfg: DictConfig | None = None) -> tuple["MlflowClient", str]:
    """MLflow's client, and the id of the command's experiment."""
    import mlflow
    from sqlalchemy.exc import DBAPIError

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    logging.getLogger("mlflow.store.db.utils").setLevel(
        logging.CRITICAL
    )  # It logs each error that it raises.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    uri = tracking_uri(paths)
    try:
        # Two processes that set up a new database at the same time crash in its migration.
        with locked(paths.root / DATABASE):
            client = mlflow.MlflowClient(uri)
            return client, _experiment_id(client, paths, command, experiment_name(command, cfg))
    except (mlflow.MlflowException, DBAPIError) as error:
        raise _unusable(uri, error) from None


@contextmanager
def tracked(
    cfg: DictConfig, paths: Paths, command: str, name: str, params: Mapping[str, Any] | None = None
) -> Iterator[TrackedRun]:
    """A run with the output folder as its artifacts. Its `params` are by default the resolved config."""
    import mlflow

    client, experiment = connect(paths, command, cfg)
    created = client.create_run(experiment, tags=_source_tags(command), run_name=name)
    run = TrackedRun(client, experiment, created.info.run_id)
    try:
        run.params(_settings(cfg, command) if params is None else params)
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
    """Record work that is already done, so that a fault of MLflow's cannot hold the work up."""
    with tracked(cfg, paths, command, name) as run:
        run.tags(**tags)
        run.metrics({name: value for name, value in metrics.items() if not math.isnan(value)})


def _search(
    client: "MlflowClient", name: str | None, query: str = "", deleted: bool = False
) -> Iterator[Any]:
    """The `RunInfo` of each run that matches, in the experiment of that name or else in all."""
    import mlflow
    from mlflow.entities import ViewType

    found = [client.get_experiment_by_name(name)] if name else client.search_experiments()
    ids = [experiment.experiment_id for experiment in found if experiment]
    view, token = ViewType.DELETED_ONLY if deleted else ViewType.ACTIVE_ONLY, None
    while True:
        try:
            page = client.search_runs(ids, query, view, page_token=token)
        except mlflow.MlflowException as error:
            raise UserError(f"MLflow refuses runs.filter: {error.message}") from None
        yield from (run.info for run in page)
        if not (token := page.token):
            return


def _fetch_files(client: "MlflowClient", info: Any, paths: Paths, command: str) -> None:
    """Download the files of a run that only a tracking server has."""
    copy = paths.root / ARTIFACTS / command / info.run_id / "artifacts"
    if info.artifact_uri.startswith(("file:", "/")) or copy.exists():
        return
    copy.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=paths.root) as scratch:
        shutil.move(client.download_artifacts(info.run_id, "", f"{scratch}/artifacts"), copy)


def listed_runs(paths: Paths, command: str, query: str = "", cfg: DictConfig | None = None) -> list[Run]:
    """The runs of `train` or `evaluate`, less those that were deleted in MLflow or that its `query` omits."""
    client, _ = connect(paths, command, cfg)
    # A SQLite file is searched whole. On a server, the experiment tells this project's runs from others'.
    name = None if tracking_uri(paths).startswith(_SQLITE) else experiment_name(command, cfg)
    if not (name or query):
        # A run's folder counts even if the database has been replaced, and no longer lists it.
        deleted = {info.run_id for info in _search(client, name, deleted=True)}
        return [run for run in read_runs(find_runs(paths.root, command)) if run.id not in deleted]
    finished = "attributes.status = 'FINISHED' and tags.configuration LIKE '%'"
    matching = list(_search(client, name, f"{finished} and {query}" if query else finished))
    for info in matching:
        _fetch_files(client, info, paths, command)
    ids = {info.run_id for info in matching}
    return [run for run in read_runs(find_runs(paths.root, command)) if run.id in ids]
