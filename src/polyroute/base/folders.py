"""A project's folders, and the one way to find a run or a router in them. It needs no MLflow."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson
import yaml

from polyroute.base.errors import UserError

LATEST = "latest"
ARTIFACTS = "mlruns"
_UNFINISHED = "unfinished"
_FOLDER_TIME = "%Y-%m-%d_%H-%M-%S_%f"
# The files that a run of each command has once it is finished.
_RESULT_FILES = {
    "generate": ("generation.json",),
    "train": ("router/router.json", "run.json", "metrics.json"),
    "evaluate": ("run.json", "metrics.json"),
    "review": ("review.json",),
}


@dataclass(frozen=True)
class Paths:
    """The project's folder, and the one for this run's files."""

    root: Path
    output: Path

    @property
    def store(self) -> Path:
        return self.root / "store"

    @property
    def cache(self) -> Path:
        return self.root / "cache"


def write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_bytes(orjson.dumps(content, option=orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY))


@dataclass(frozen=True)
class OutputFolder:
    """The folder that one run of any command wrote. `copy_id` is the id under which MLflow has a copy."""

    folder: Path
    copy_id: str | None = None

    def json(self, name: str) -> dict[str, Any]:
        return orjson.loads((self.folder / name).read_bytes())

    def _hydra_file(self, name: str) -> bytes:
        """The content of one of Hydra's own files. It is empty if Hydra was told not to save them."""
        file = self.folder / ".hydra" / name
        return file.read_bytes() if file.exists() else b""

    @cached_property
    def config(self) -> dict[str, Any]:
        return yaml.load(self._hydra_file("config.yaml"), yaml.CSafeLoader) or {}

    @cached_property
    def started(self) -> dict[str, Any]:
        """Hydra's record of how and where the run was started."""
        return (yaml.load(self._hydra_file("hydra.yaml"), yaml.CSafeLoader) or {}).get("hydra", {})

    @cached_property
    def time(self) -> datetime:
        """When it started, by its folder's name or its sweep's, which survives a copy; else when it ended."""
        is_copy = self.folder.parent.name == self.copy_id
        own = Path(self.started.get("runtime", {}).get("output_dir", "")) if is_copy else self.folder
        for folder in (own, own.parent):
            try:
                return datetime.strptime(folder.name, _FOLDER_TIME)
            except ValueError:
                continue
        return datetime.fromtimestamp(self.folder.stat().st_mtime)

    @property
    def content(self) -> tuple[bytes, ...]:
        """What a folder shares with its copy in MLflow, and with no other run."""
        return self._hydra_file("hydra.yaml"), *map(Path.read_bytes, sorted(self.folder.glob("*.json")))


@contextmanager
def unfinished(folder: Path) -> Iterator[None]:
    """Marks a run's folder until the block has succeeded, so that a killed run is never `latest`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _UNFINISHED).touch()
    yield
    (folder / _UNFINISHED).unlink()


def _is_finished(folder: Path, command: str) -> bool:
    """A run that was killed is marked, or lacks some files, as a router does that was copied here."""
    if (folder / _UNFINISHED).exists():
        return False
    files = (folder / name for name in _RESULT_FILES[command])
    return all(file.exists() and file.stat().st_size for file in files)


def runs_under(folder: Path, command: str, pattern: str = "**") -> list[OutputFolder]:
    """A command's finished runs in the subfolders that match the pattern."""
    result = Path(_RESULT_FILES[command][0])
    folders = (file.parents[len(result.parts) - 1] for file in folder.glob(f"{pattern}/{result}"))
    return [OutputFolder(each) for each in folders if _is_finished(each, command)]


def _is_part_of(copy: OutputFolder, contents: Iterable[tuple[bytes, ...]]) -> bool:
    """Whether a run's own files name the id of a copy that differs from them, as a kill leaves one."""
    run_id = f'"{copy.folder.parent.name}"'.encode()
    return any(run_id in file for content in contents for file in content)


def find_runs(root: Path, command: str) -> list[OutputFolder]:
    """A command's runs, oldest first. MLflow's copy stands in for a folder that is gone or lies elsewhere."""
    own = {run.content: run for run in runs_under(root / "outputs" / command, command)}
    copies = runs_under(root / ARTIFACTS / command, command, "*/artifacts")
    copies = [copy for copy in copies if copy.content in own or not _is_part_of(copy, own)]
    runs = [replace(own.pop(copy.content, copy), copy_id=copy.folder.parent.name) for copy in copies]
    runs += own.values()
    result = _RESULT_FILES[command][0]
    return sorted(runs, key=lambda run: (run.time, (run.folder / result).stat().st_mtime))


def is_uri(source: str | Path) -> bool:
    """Whether a router is named by an MLflow URI."""
    return re.match(r"[a-z][a-z0-9+-]+:/", str(source)) is not None


def resolve_router(source: str | Path, root: Path) -> str:
    """The folder of a router that is named by `latest`, by its run's folder, by its own, or by its file.

    An MLflow URI stays as it is.
    """
    if is_uri(source):
        return str(source)
    if source == LATEST:
        if not (runs := find_runs(root, "train")):
            raise UserError(
                f"There is no trained router under {root}. Run `polyroute train`, or set paths.root=FOLDER."
            )
        return str(runs[-1].folder / "router")
    path = Path(source).expanduser().resolve()
    if path.name == "router.json":
        return str(path.parent)
    return str(path / "router" if (path / "router" / "router.json").exists() else path)


def run_folder(source: str | Path, root: Path) -> Path:
    """The folder of the run that is named as for `resolve_router`, or by the folder that `evaluate` wrote."""
    found = Path(resolve_router(source, root))
    return found.parent if (found / "router.json").exists() else found
