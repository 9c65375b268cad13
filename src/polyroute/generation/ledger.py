"""One cap for several jobs, kept in a folder that they share."""

import uuid
from pathlib import Path
from typing import NamedTuple

import orjson
from filelock import FileLock, Timeout

from polyroute.base.files import locked, replacing

# A job claims this share of what is left beyond its need, so that few requests touch the disk.
_SLACK = 0.01


class _Claim(NamedTuple):
    """The most that a job may have spent. While it `is_busy`, part of that may yet come back."""

    dollars: float
    is_busy: bool


class SharedCap:
    """One job's access to the cap. A claim is written before its money is spent, so a killed job's stays."""

    def __init__(self, folder: Path, cap: float) -> None:
        self.cap = cap
        self._folder, self._path = folder, folder / "claims.json"
        self._job = uuid.uuid4().hex
        self._own = _Claim(0.0, False)
        self._others: dict[str, _Claim] = {}
        self._alive = self._life_sign(self._job)

    def claim(self, committed: float, amount: float, has_calls_in_flight: bool) -> bool:
        """Whether the job may commit `amount` more. If not, it gives back all beyond `committed`."""
        needed = committed + amount
        if self._own.is_busy and needed <= self._own.dollars:
            return True
        if not self._alive.is_locked:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._alive.acquire()
        with locked(self._path):
            self._read()
            spare = self.cap - sum(claim.dollars for claim in self._others.values()) - needed
            self._write(
                _Claim(needed + _SLACK * spare, True)
                if spare >= 0
                else _Claim(committed, has_calls_in_flight)
            )
        return spare >= 0

    def release(self, spent: float) -> None:
        """End the job, and give back what it claimed and did not spend."""
        if self._alive.is_locked:
            try:
                with locked(self._path):
                    self._read()
                    self._write(_Claim(spent, False))
            finally:
                self._alive.release()

    def hold(self, name: str, dollars: float) -> None:
        """Set a claim that belongs to no running job, such as that of the batches at a provider."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with locked(self._path), replacing(self._path) as scratch:
            scratch.write_bytes(orjson.dumps({**self._claims(), name: _Claim(dollars, False)}, default=list))

    def others_are_busy(self) -> bool:
        """Whether, at the last refused claim, a living job held money that may come back."""
        return any(claim.is_busy and self._may_give_back(job) for job, claim in self._others.items())

    def _may_give_back(self, job: str) -> bool:
        """Whether the job lives, or has just ended and so changed its claim."""
        try:
            with self._life_sign(job).acquire(timeout=0):
                return self._claims()[job] != self._others[job]
        except Timeout:
            return True

    def _life_sign(self, job: str) -> FileLock:
        """A lock that the job holds while it runs. The system releases it if the job is killed."""
        return FileLock(self._folder / f"{job}.alive", thread_local=False)

    def _claims(self) -> dict[str, _Claim]:
        claims = orjson.loads(self._path.read_bytes()) if self._path.exists() else {}
        return {job: _Claim(*claim) for job, claim in claims.items()}

    def _read(self) -> None:
        self._others = {job: claim for job, claim in self._claims().items() if job != self._job}

    def _write(self, own: _Claim) -> None:
        if own != self._own:
            with replacing(self._path) as scratch:
                scratch.write_bytes(orjson.dumps({**self._others, self._job: own}, default=list))
            self._own = own
