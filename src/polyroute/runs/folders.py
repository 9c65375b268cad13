"""A project's folders, and the runs in them. Every command finds a run this way, without MLflow."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson
import yaml

from polyroute.base.errors import UserError
from polyroute.base.folders import Paths as Paths

if TYPE_CHECKING:
    import pandas as pd

LATEST = "latest"
ARTIFACTS = "mlruns"
_FOLDER_TIME = "%Y-%m-%d_%H-%M-%S_%f"
# The file that a run of each command has once it has a result.
_RESULTS = {
    "generate": "generation.json",
    "train": "router/router.json",
    "evaluate": "run.json",
    "review": "review.json",
}


@dataclass(frozen=True)
class RunFolder:
    """One run's files. docs/formats.md describes them. `copy_id` is the id under which MLflow has a copy."""

    folder: Path
    copy_id: str | None = None

    def json(self, name: str) -> dict[str, Any]:
        return orjson.loads((self.folder / name).read_bytes())

    def _hydra_file(self, name: str) -> bytes:
        """Empty if Hydra was told not to save its own files."""
        file = self.folder / ".hydra" / name
        return file.read_bytes() if file.exists() else b""

    @cached_property
    def about(self) -> dict[str, Any]:
        return self.json("run.json")

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """metrics.json, which has an entry for each dataset that was tested on."""
        return self.json("metrics.json")

    @cached_property
    def predictions(self) -> "pd.DataFrame":
        """A row per test question."""
        import pandas as pd

        return pd.read_parquet(self.folder / "predictions.parquet")

    @cached_property
    def config(self) -> dict[str, Any]:
        return yaml.load(self._hydra_file("config.yaml"), yaml.CSafeLoader) or {}

    @cached_property
    def started(self) -> dict[str, Any]:
        """Hydra's record of how and where the run was started."""
        return (yaml.load(self._hydra_file("hydra.yaml"), yaml.CSafeLoader) or {}).get("hydra", {})

    @property
    def id(self) -> str:
        """MLflow's id of a training run, or else its folder's name."""
        return self.copy_id or self.about.get("id") or self.folder.name

    @property
    def models(self) -> list[str]:
        return self.about.get("models") or [self.about["model"]]

    @cached_property
    def time(self) -> datetime:
        """When it started, by its folder's name or its sweep's, which survives a copy; else when it ended."""
        own = Path(self.started.get("runtime", {}).get("output_dir", "")) if self._is_copy else self.folder
        for folder in (own, own.parent):
            try:
                return datetime.strptime(folder.name, _FOLDER_TIME)
            except ValueError:
                continue
        return datetime.fromtimestamp(self.folder.stat().st_mtime)

    @property
    def _is_copy(self) -> bool:
        return self.folder.parent.name == self.copy_id


def _is_whole(run: RunFolder) -> bool:
    """A training run that was killed, or a router that was copied here, lacks some files."""
    try:
        return bool(run.about and run.metrics)
    except (OSError, ValueError):
        return False


def runs_under(folder: Path, command: str, pattern: str = "**") -> list[RunFolder]:
    result = Path(_RESULTS[command])
    runs = [RunFolder(file.parents[len(result.parts) - 1]) for file in folder.glob(f"{pattern}/{result}")]
    return [run for run in runs if command not in ("train", "evaluate") or _is_whole(run)]


def find_runs(root: Path, command: str) -> list[RunFolder]:
    """A command's runs, oldest first. MLflow's copy stands in for a folder that is gone or lies elsewhere."""

    def content(run: RunFolder) -> tuple[bytes, ...]:
        return run._hydra_file("hydra.yaml"), *map(Path.read_bytes, sorted(run.folder.glob("*.json")))

    own = {content(run): run for run in runs_under(root / "outputs" / command, command)}
    copies = runs_under(root / ARTIFACTS / command, command, "*/artifacts")
    runs = [replace(own.pop(content(copy), copy), copy_id=copy.folder.parent.name) for copy in copies]
    runs += own.values()
    return sorted(runs, key=lambda run: (run.time, (run.folder / _RESULTS[command]).stat().st_mtime))


def latest_run(root: Path) -> RunFolder:
    if not (runs := find_runs(root, "train")):
        raise UserError(
            f"There is no trained router under {root}. Run `polyroute train`, or set paths.root=FOLDER."
        )
    return runs[-1]


def resolve_router(source: str, root: Path) -> str:
    """The router's folder, for `latest` or for the folder of its run. Any other source stays as it is."""
    if source == LATEST:
        return str(latest_run(root).folder / "router")
    return str(Path(source, "router")) if Path(source, _RESULTS["train"]).exists() else source
