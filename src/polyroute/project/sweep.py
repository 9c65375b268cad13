"""What the jobs of one multirun share on disk: its cap, their totals, and who still waits for a batch."""

import shutil
import sys
import uuid
from collections.abc import Collection
from contextlib import chdir
from pathlib import Path
from typing import Any

import orjson
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from polyroute.backends.batches import batch_api
from polyroute.base.errors import UserError
from polyroute.base.files import replacing
from polyroute.budget import IN_MEMORY, SharedLimit, sqlite_url
from polyroute.generation.batch_files import end_shared_cap, pending_batches
from polyroute.generation.batching import wait_for_any
from polyroute.generation.runner import Job
from polyroute.money import Usage, estimate_text
from polyroute.project import perform
from polyroute.project.config import build_model
from polyroute.project.invocation import Invocation
from polyroute.project.messages import explained
from polyroute.store import Store

_FOLDER = ".costs"


def _shared_folder(invocation: Invocation) -> Path | None:
    """In a job: the folder that `SweepTotal` made, if this is a multirun and the job can see it."""
    sweep = invocation.sweep_folder
    return sweep / _FOLDER if sweep and (sweep / _FOLDER).is_dir() else None


def _leave(invocation: Invocation, name: str, content: Any) -> None:
    """Leave a file for the end of the multirun, under the job's number."""
    if folder := _shared_folder(invocation):
        with replacing(folder / f"{invocation.hydra.job.num:06}.{name}") as scratch:
            scratch.write_bytes(orjson.dumps(content))


def shared_cap(max_total_cost: float | None, invocation: Invocation) -> SharedLimit | None:
    """The cap that a job shares with the rest of its multirun. A single run has the cap to itself."""
    if max_total_cost is None:
        return None
    if not invocation.sweep_folder:
        return SharedLimit(max_total_cost, IN_MEMORY)
    folder = _shared_folder(invocation)
    if folder is None:
        raise UserError(
            "max_total_cost needs one folder that every job can write to, and this job cannot see the "
            "multirun's. Give a single paths.root, on a disk that all machines share."
        )
    return SharedLimit(max_total_cost, sqlite_url(folder / "spending.db"))


def add_to_total(kind: str, parts: dict[str, Usage], invocation: Invocation) -> None:
    """Leave a job's `bill`, `estimate` or `batch_estimate`. Parts of one name count once in the total."""
    _leave(invocation, f"{uuid.uuid4().hex}.{kind}", parts)


def waits_for_jobs(invocation: Invocation) -> bool:
    """Whether this is a job of a multirun, whose end waits for all jobs' batches together."""
    return _shared_folder(invocation) is not None


def hand_over(job: Job, invocation: Invocation, wait: bool, has_own_cap: bool) -> bool:
    """Leave a job that has run to the end of its multirun. Returns whether that will wait for its batches."""
    if not waits_for_jobs(invocation):
        end_shared_cap(job.store)
        return False
    outcome = job.outcome
    _leave(invocation, "store", str(job.store.folder))
    batches = [batch.name for _, batch in job.watched()]
    # Other jobs' batches may give it the responses that it reads, or give back what they reserved.
    may_go_on = outcome.total("unavailable") or (outcome.capped and not has_own_cap)
    if not (wait and (batches or (job.is_batched and may_go_on))):
        return False
    hydra, cfg = invocation.hydra, OmegaConf.to_container(invocation.cfg)
    facts = {name: OmegaConf.to_container(hydra[name]) for name in ("runtime", "overrides")}
    facts |= {"sweep": {"dir": hydra.sweep.dir}, "job": {"num": hydra.job.num}}
    _leave(invocation, "waits", {"command": invocation.command, "cfg": cfg, "hydra": facts, "for": batches})
    return bool(batches)


class SweepTotal(Callback):
    """Runs where the multirun was started, on any launcher: waits for its batches, and prints the total."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        self._folder = Path(config.hydra.sweep.dir, _FOLDER).resolve()
        shutil.rmtree(self._folder, ignore_errors=True)  # A hydra.sweep.dir may be used again.
        self._folder.mkdir(parents=True)

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        self._has_failed = False
        try:
            while self._finish_a_round():
                pass
        except UserError as error:
            self._report(error)
        for folder in {orjson.loads(path.read_bytes()) for path in self._folder.glob("*.store")}:
            end_shared_cap(Store(Path(folder)))
        jobs, bill = self._total("bill")
        if jobs:
            print(f"Total of {jobs} jobs. Spent: {bill}")
        jobs, estimate = self._total("estimate")
        if jobs:
            text = estimate_text(estimate, self._total("batch_estimate")[1].cost)
            print(f"Total of {jobs} jobs. Still to ask, estimated: {text}")
        shutil.rmtree(self._folder, ignore_errors=True)
        if self._has_failed:
            sys.exit(1)  # Hydra would turn any other error of a callback into a warning.

    def _total(self, kind: str) -> tuple[int, Usage]:
        """The number of jobs that left usage of a kind, and its sum."""
        paths = sorted(self._folder.glob(f"*.{kind}"))
        parts = {name: part for path in paths for name, part in orjson.loads(path.read_bytes()).items()}
        jobs = {path.name.partition(".")[0] for path in paths}
        return len(jobs), Usage.of(Usage(**part) for part in parts.values())

    def _finish_a_round(self) -> bool:
        """Wait until a batch has ended, and run again the jobs that can go on. False if none waits."""
        waiting = {path: _waiting_job(path) for path in sorted(self._folder.glob("*.waits"))}
        if not any(names for _, names in waiting.values()):
            return False
        watched = []
        for invocation, names in waiting.values():
            batches = [each for each in pending_batches(Store(invocation.paths.store)) if each.name in names]
            api = batch_api(build_model(invocation.cfg))
            watched += [(api, batch) for batch in batches]
        running = {batch.name for _, batch in watched}
        if all(running.issuperset(names) for _, names in waiting.values()):  # Else another job collected one.
            running -= wait_for_any(watched)
        for path, (invocation, names) in waiting.items():
            if not (names and running.issuperset(names)):
                path.unlink()
                self._run_again(invocation)
        return True

    def _run_again(self, invocation: Invocation) -> None:
        try:
            with explained(invocation.command, invocation.overrides), chdir(invocation.cwd):
                print(perform(invocation), flush=True)
        except UserError as error:
            self._report(error)

    def _report(self, error: UserError) -> None:
        self._has_failed = True
        print(f"Error: {error}", file=sys.stderr)


def _waiting_job(path: Path) -> tuple[Invocation, Collection[str]]:
    """A job as `hand_over` left it, and the names of the batches that it waits for."""
    left = orjson.loads(path.read_bytes())
    hydra = OmegaConf.create({**left["hydra"], "mode": RunMode.MULTIRUN})
    return Invocation(left["command"], DictConfig(left["cfg"]), hydra), left["for"]
