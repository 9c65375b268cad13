"""What the jobs of one `generate` multirun share on disk: the ledger of its cap, and their totals."""

import shutil
import uuid
from pathlib import Path
from typing import Any

import orjson
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from polyroute.base.errors import UserError
from polyroute.base.files import replacing
from polyroute.generation.ledger import SharedCap
from polyroute.money import Usage
from polyroute.project.invocation import Invocation

_FOLDER = ".costs"


def _shared_folder(invocation: Invocation) -> Path | None:
    """In a job: the folder that `SweepTotal` made, if this is a multirun and the job can see it."""
    sweep = invocation.sweep_folder
    return sweep / _FOLDER if sweep and (sweep / _FOLDER).is_dir() else None


def shared_cap(max_total_cost: float | None, invocation: Invocation) -> SharedCap | None:
    """A job's share in the cap of its multirun. A single run has the cap to itself."""
    if max_total_cost is None:
        return None
    folder = _shared_folder(invocation) if invocation.sweep_folder else invocation.paths.output / _FOLDER
    if folder is None:
        raise UserError(
            "max_total_cost needs one folder that every job can write to, and this job cannot see the "
            "multirun's. Give a single paths.root, on a disk that all machines share."
        )
    return SharedCap(folder, max_total_cost)


def add_to_total(parts: dict[str, Usage], invocation: Invocation, is_estimate: bool) -> None:
    """Leave a job's usage for the total. A part that another job leaves under the same name counts once."""
    if folder := _shared_folder(invocation):
        kind = "estimate" if is_estimate else "bill"
        with replacing(folder / f"{uuid.uuid4().hex}.{kind}") as scratch:
            scratch.write_bytes(orjson.dumps(parts))


class SweepTotal(Callback):
    """Runs where the multirun was started, on any launcher: makes the shared folder, and prints the total."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        self._folder = Path(config.hydra.sweep.dir, _FOLDER).resolve()
        shutil.rmtree(self._folder, ignore_errors=True)  # A hydra.sweep.dir may be used again.
        self._folder.mkdir(parents=True)

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        for kind, label in (("bill", "Spent"), ("estimate", "Still to ask, estimated")):
            if paths := sorted(self._folder.glob(f"*.{kind}")):
                parts = {
                    name: part for path in paths for name, part in orjson.loads(path.read_bytes()).items()
                }
                total = Usage.of(Usage(**part) for part in parts.values())
                print(f"Total of {len(paths)} jobs. {label}: {total}")
        shutil.rmtree(self._folder, ignore_errors=True)
