"""Care of MLflow's SQLite file, for what MLflow has no call: noticing damage, and following a move."""

import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote, urlsplit

from polyroute.base.errors import UserError

ARTIFACTS = "mlruns"
# Where MLflow keeps absolute locations, as (table, column).
_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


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
