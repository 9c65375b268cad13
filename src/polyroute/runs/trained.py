"""The routers that were trained under a project folder, found without MLflow."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import orjson

from polyroute.base.errors import UserError

LATEST = "latest"
_FOLDER_TIME = "%Y-%m-%d_%H-%M-%S_%f"


@dataclass(frozen=True)
class TrainedRouter:
    """A router's folder, with its run's run.json and metrics.json."""

    path: Path
    time: datetime
    about: dict[str, Any]
    metrics: dict[str, Any]


def _time(run: Path) -> datetime:
    """When a run started, by its folder's name or its sweep's, which survives a copy; else when it ended."""
    for folder in (run, run.parent):
        try:
            return datetime.strptime(folder.name, _FOLDER_TIME)
        except ValueError:
            continue
    return datetime.fromtimestamp((run / "run.json").stat().st_mtime)


def _finished(folder: Path, pattern: str) -> Iterator[TrainedRouter]:
    for file in folder.glob(f"{pattern}/router/router.json"):
        run = file.parents[1]
        try:
            about, metrics = (
                orjson.loads((run / name).read_bytes()) for name in ("run.json", "metrics.json")
            )
        except (OSError, ValueError):  # A router that was copied here, or a run that was killed.
            continue
        yield TrainedRouter(file.parent, _time(run), about, metrics)


def trained_routers(root: Path) -> list[TrainedRouter]:
    """Oldest first. MLflow's copy stands in for a run whose output folder is gone or lies elsewhere."""
    routers = list(_finished(root / "outputs" / "train", "**"))
    known = [(router.about, router.metrics) for router in routers]
    copies = _finished(root / "mlruns" / "train", "*/artifacts")
    routers += [copy for copy in copies if (copy.about, copy.metrics) not in known]
    return sorted(routers, key=lambda router: (router.time, router.path.stat().st_mtime))


def resolve_router(source: str, root: Path) -> str:
    """The folder of the newest router under `root` for `latest`. Any other source stays as it is."""
    if source != LATEST:
        return source
    if not (routers := trained_routers(root)):
        raise UserError(
            f"There is no trained router under {root}. Run `polyroute train`, or set paths.root=FOLDER."
        )
    return str(routers[-1].path)
