"""What the store notes about batches, so that any later command can pick them up. It calls no provider."""

import os
import time
from collections.abc import Callable, Container
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from polyroute.backends.batches import ProviderBatch
from polyroute.base.errors import UserError
from polyroute.base.files import locked, replacing
from polyroute.chat.calls import Call
from polyroute.money import dollars
from polyroute.store import Header, Store
from polyroute.store.grades import JUDGES_FOLDER

FOLDER = "_batches"
# The lines of a batch's calls, and of its requests, open with a call's key.
_KEY = slice(len(b'{"custom_id":"'), len(b'{"custom_id":"') + 32)
# By a call's key: None if it was answered, or else the fields of its `Rejection`.
Endings = dict[str, list[Any] | None]


class BatchedCall(NamedTuple):
    """A call in a batch, with the position of the header of the shard that pays for it."""

    key: str
    call: Call
    shard: int
    worst_cost: float | None

    def line(self) -> bytes:
        data = {
            "custom_id": self.key,
            "shard": self.shard,
            "worst_cost": self.worst_cost,
            **self.call.content(),
        }
        return orjson.dumps(data, option=orjson.OPT_APPEND_NEWLINE)

    @classmethod
    def parse(cls, line: bytes) -> "BatchedCall":
        data = orjson.loads(line)
        key, shard, worst_cost = data.pop("custom_id"), data.pop("shard"), data.pop("worst_cost")
        return cls(key, Call(**data | {"messages": tuple(data["messages"])}), shard, worst_cost)


@dataclass(kw_only=True)
class BatchRecord(ProviderBatch):
    """The record of one batch. It is saved before the provider is asked to start it, and gets its `id` then.

    `reserved` is the worst case of the calls that it still owes, and `cost` that of those it has delivered.
    Once it `is_collected`, it is kept until its job has none pending, since it counts against the job's cap.
    """

    title: str
    model: str
    setup: str
    endpoint: str
    api: str
    headers: list[dict[str, Any]]
    # Whether it was bought under `max_total_cost`.
    is_shared: bool
    created: float = field(default_factory=time.time)
    reserved: float = 0.0
    cost: float = 0.0
    status: str = "unconfirmed"
    done: int = 0
    is_collected: bool = False

    @property
    def calls_path(self) -> Path:
        return self.folder / f"{self.name}.calls.jsonl"

    @property
    def _endings_path(self) -> Path:
        return self.folder / f"{self.name}.endings.json"

    @property
    def shard_headers(self) -> list[Header]:
        return [Header(**header) for header in self.headers]

    def __str__(self) -> str:
        reserved = f", {dollars(self.reserved)} reserved" if self.reserved else ""
        state = f"{self.status}, {self.done:,} of {self.size:,} requests done{reserved}"
        return f"Batch {self.id or self.name} of {self.title}: {state}"

    def save(self) -> None:
        record = {name: value for name, value in vars(self).items() if name != "folder"}
        with replacing(self.folder / f"{self.name}.batch.json") as scratch, scratch.open("wb") as file:
            file.write(orjson.dumps(record))
            file.flush()
            os.fsync(file.fileno())

    def offsets(self) -> dict[str, int]:
        """By key, in order, where each call that it owes is in `calls_path`."""
        found, offset = {}, 0
        with suppress(FileNotFoundError), self.calls_path.open("rb") as file:  # It was just collected.
            for line in file:
                found[line[_KEY].decode()] = offset
                offset += len(line)
        return found

    def drop_calls(self, keys: Container[str]) -> None:
        """Take calls out, so that a file that is run again does not repeat them."""
        for path in (self.calls_path, self.requests_path):
            with replacing(path) as scratch, path.open("rb") as old, scratch.open("wb") as new:
                new.writelines(line for line in old if line[_KEY].decode() not in keys)

    def mark_collected(self, endings: Endings) -> None:
        with replacing(self._endings_path) as scratch:
            scratch.write_bytes(orjson.dumps(endings))
        self.is_collected, self.reserved = True, 0.0
        self.save()
        for path in (self.calls_path, self.requests_path, self.results_path):
            path.unlink(missing_ok=True)

    def endings(self) -> Endings:
        try:
            return orjson.loads(self._endings_path.read_bytes())
        except FileNotFoundError:
            return {}

    def delete(self) -> None:
        (self.folder / f"{self.name}.batch.json").unlink(missing_ok=True)
        for path in self.folder.glob(f"{self.name}.*"):
            path.unlink()


class BatchFolder:
    """A store's batches. Whoever changes them, or plans new ones, holds the lock, and takes it first."""

    def __init__(self, store: Store) -> None:
        self.path = store.folder / FOLDER

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.path / "batches")

    def batches(self) -> list[BatchRecord]:
        """Oldest first."""
        found = []
        for path in self.path.glob("*.batch.json"):
            try:
                found.append(BatchRecord(folder=self.path, **orjson.loads(path.read_bytes())))
            except FileNotFoundError:
                continue
            except (ValueError, TypeError):
                raise UserError(
                    f"{path} is damaged. Delete it, which gives up that batch: its calls are bought again."
                ) from None
        return sorted(found, key=lambda batch: batch.created)

    def delete_strays(self) -> None:
        """Delete the files of batches that were being written when a command was stopped."""
        names = {"batches", *(batch.name for batch in self.batches())}
        for path in self.path.iterdir():
            if path.name.partition(".")[0] not in names:
                path.unlink()


class BatchWriter(ExitStack):
    """Writes calls to the files of new batches, each within the provider's limits. No record is saved."""

    def __init__(self, new_batch: Callable[[], BatchRecord], most_requests: int, most_bytes: float) -> None:
        super().__init__()
        self._new_batch, self._most_requests, self._most_bytes = new_batch, most_requests, most_bytes
        self.batches: list[BatchRecord] = []

    def add(self, call: BatchedCall, request: bytes) -> BatchRecord:
        """Returns the batch that takes the call."""
        if not self.batches or self._is_full(len(request)):
            self.close()
            self.batches.append(batch := self._new_batch())
            self._calls = self.enter_context(batch.calls_path.open("wb"))
            self._requests = self.enter_context(batch.requests_path.open("wb"))
        batch = self.batches[-1]
        self._calls.write(call.line())
        self._requests.write(request)
        batch.size, batch.reserved = batch.size + 1, batch.reserved + (call.worst_cost or 0)
        return batch

    def _is_full(self, added: int) -> bool:
        return (
            self.batches[-1].size >= self._most_requests or self._requests.tell() + added > self._most_bytes
        )


def pending_batches(store: Store) -> list[BatchRecord]:
    """Those whose results are not stored yet, a judge's included, as they were last seen."""
    folders = map(BatchFolder, (store, Store(store.folder / JUDGES_FOLDER)))
    return [batch for folder in folders for batch in folder.batches() if not batch.is_collected]


def end_shared_cap(store: Store) -> None:
    """Once no batch under `max_total_cost` is pending, let the next command start with a full cap."""
    folder = BatchFolder(store)
    if folder.batches():
        with folder.lock():
            shared = [batch for batch in folder.batches() if batch.is_shared]
            for batch in shared if all(batch.is_collected for batch in shared) else ():
                batch.delete()
