"""MLflow's SQLite file, where MLflow has no call or a slow one: a start, damage, a move, a record."""

import shutil
import sqlite3
import time
import uuid
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from platformdirs import user_cache_path

from polyroute.base.errors import UserError
from polyroute.base.files import replacing
from polyroute.runs.folders import ARTIFACTS

# Where MLflow keeps absolute locations, as (table, column).
_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


class MlflowExperiment(NamedTuple):
    """Where MLflow lists a command's runs. `artifacts` is the URI of their files."""

    name: str
    artifacts: str
    tags: dict[str, str]


def _path(location: str) -> Path:
    return Path(unquote(urlsplit(location).path))


def _artifact_folders(database: sqlite3.Connection) -> set[str]:
    """The URIs of the folders under which polyroute's experiments keep their files."""
    rows = database.execute(
        "SELECT artifact_location FROM experiments WHERE name LIKE ? AND artifact_location LIKE ?",
        ["polyroute %", f"file:%/{ARTIFACTS}/%"],
    )
    return {location.rpartition("/")[0] for (location,) in rows}


def _repoint(database: sqlite3.Connection, old: str, new: str) -> None:
    for table, column in _LOCATIONS:
        database.execute(
            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
            f"WHERE substr({column}, 1, length(:old)) = :old",
            {"old": f"{old}/", "new": f"{new}/"},
        )


def _follow_move(database: sqlite3.Connection, file: Path, root: Path) -> None:
    """A database inside the project belongs to it. One outside may serve other projects that still exist."""
    here = root / ARTIFACTS
    for old in _artifact_folders(database) - {here.as_uri()}:
        if file.parent == root or (here.exists() and not _path(old).exists()):
            _repoint(database, old, here.as_uri())
            _repoint(database, str(_path(old)), str(here))


def _empty_database() -> Path:
    """Where this user keeps a new database of the installed MLflow, which takes seconds to make one."""
    return user_cache_path("polyroute") / f"mlflow-{version('mlflow')}.db"


def keep_as_empty(file: Path) -> None:
    """Keep a database that MLflow has just made, for the next project."""
    with suppress(OSError), replacing(_empty_database()) as scratch:
        shutil.copyfile(file, scratch)


def start_from_empty(file: Path, root: Path) -> None:
    """Give a new project the kept database, if there is one."""
    if file.exists() or not _empty_database().exists():
        return
    with suppress(OSError, sqlite3.Error), replacing(file) as scratch:
        shutil.copyfile(_empty_database(), scratch)
        with closing(sqlite3.connect(scratch)) as database, database:
            database.execute("UPDATE experiments SET artifact_location = ?", [str(root / ARTIFACTS / "0")])


def prepare_database(file: Path, root: Path) -> None:
    """Refuse a damaged file, and point the runs of a moved or copied project at its own `mlruns/`."""
    if not file.exists():
        return
    try:
        with closing(sqlite3.connect(file, timeout=20)) as database, database:
            if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("some of its pages are broken")
            if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'logged_models'").fetchone():
                _follow_move(database, file, root)
    except sqlite3.OperationalError as error:
        raise UserError(f"Cannot use {file}: {error}. Check its permissions and the free space.") from None
    except sqlite3.DatabaseError as error:
        raise UserError(
            f"{file} is damaged ({error}), and was left as it is. It only lists the runs: the responses in "
            f"store/ and the routers in outputs/ and {ARTIFACTS}/ are whole. Restore it from a backup, or "
            "rename it and run this again; training again takes no new call."
        ) from None


def _insert(database: sqlite3.Connection, table: str, **row: Any) -> None:
    database.execute(
        f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()]
    )


def _experiment_row(
    database: sqlite3.Connection, experiment: MlflowExperiment, now: int
) -> tuple[int, str, str]:
    """The experiment's id, artifact location and lifecycle stage. It is added if it is new."""
    query = "SELECT experiment_id, artifact_location, lifecycle_stage FROM experiments WHERE name = ?"
    if found := database.execute(query, [experiment.name]).fetchone():
        return found
    state = {"lifecycle_stage": "active", "creation_time": now, "last_update_time": now}
    _insert(database, "experiments", name=experiment.name, artifact_location=experiment.artifacts, **state)
    added = database.execute(query, [experiment.name]).fetchone()
    for key, text in experiment.tags.items():
        _insert(database, "experiment_tags", experiment_id=added[0], key=key, value=text)
    return added


def add_finished_run(
    file: Path,
    experiment: MlflowExperiment,
    tags: dict[str, str],
    params: dict[str, str],
    metrics: dict[str, float],
    folder: Path,
) -> bool:
    """Add a run, with `folder` as its artifacts. False if only MLflow itself can add it."""
    if not file.exists():
        return False
    run, now = uuid.uuid4().hex, int(time.time() * 1000)
    try:
        with closing(sqlite3.connect(file, timeout=20)) as database, database:
            number, location, stage = _experiment_row(database, experiment, now)
            if stage != "active" or not location.startswith("file:"):
                return False
            artifacts = f"{location}/{run}/artifacts"
            identity = {"run_uuid": run, "name": tags["mlflow.runName"], "experiment_id": number}
            source = {"source_type": "UNKNOWN", "user_id": "unknown", "artifact_uri": artifacts}
            state = {"status": "FINISHED", "lifecycle_stage": "active", "start_time": now, "end_time": now}
            _insert(database, "runs", **identity, **source, **state)
            for table, pairs in (("tags", tags), ("params", params)):
                for key, text in pairs.items():
                    _insert(database, table, run_uuid=run, key=key, value=text)
            for table in ("metrics", "latest_metrics"):
                for key, value in metrics.items():
                    _insert(
                        database, table, run_uuid=run, key=key, value=value, timestamp=now, step=0, is_nan=0
                    )
            shutil.copytree(folder, _path(artifacts))
    except sqlite3.Error:
        return False
    return True


def deleted_runs(file: Path) -> set[str]:
    """The ids of the runs that were deleted in MLflow's UI."""
    if not file.exists():
        return set()
    with closing(sqlite3.connect(file, timeout=20)) as database:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs'").fetchone():
            return set()
        return {
            run for (run,) in database.execute("SELECT run_uuid FROM runs WHERE lifecycle_stage = 'deleted'")
        }
