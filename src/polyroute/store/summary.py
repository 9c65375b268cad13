"""How much each shard holds and cost, cached until its files change; and which are being written."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock, Timeout

from polyroute.base.components import digest
from polyroute.base.files import replacing
from polyroute.chat.calls import REFUSED
from polyroute.store.catalog import Store, worth_workers
from polyroute.store.shard import Shard

_MOST_JOBS = 8


@dataclass(frozen=True)
class Summary:
    """`cost` is that of all calls with a known one, `estimated_cost` of them at their worst case."""

    responses: int = 0
    failed: int = 0
    refused: int = 0
    truncated: int = 0
    calls: int = 0
    unpriced_calls: int = 0
    cost: float = 0.0
    estimated_cost: float = 0.0

    @classmethod
    def of(cls, shard: Shard) -> "Summary":
        (rows, failed, _), bills = shard.read(), list(shard.paid())
        return cls(
            responses=len(rows),
            failed=len(failed),
            refused=sum(response.finish_reason == REFUSED for _, response in rows.values()),
            truncated=sum(bool(response.truncated) for _, response in rows.values()),
            calls=sum(bill.calls for bill in bills),
            unpriced_calls=sum(bill.calls for bill in bills if bill.cost is None),
            cost=sum(bill.cost or 0 for bill in bills),
            estimated_cost=sum(bill.estimated_cost for bill in bills),
        )

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(**{name: value + getattr(other, name) for name, value in vars(self).items()})


def _state(shard: Shard) -> str:
    """A fingerprint that changes when a shard's files or its retired questions do."""
    stats = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in shard.files]
    return digest([list(asdict(Summary())), stats, sorted(shard.retired)])


def _count(shards: Sequence[Shard]) -> list[Summary]:
    if not worth_workers(shards):
        return [Summary.of(shard) for shard in shards]
    from joblib import cpu_count

    from polyroute.base.parallel import run_all

    return run_all(Summary.of, [(shard,) for shard in shards], min(_MOST_JOBS, cpu_count()), "Counting")


def summaries(store: Store, shards: Sequence[Shard], cache_file: Path) -> list[Summary]:
    cached: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        cached = orjson.loads(cache_file.read_bytes())
    by_name = {shard.path.relative_to(store.folder).as_posix(): shard for shard in shards}
    states = {name: _state(shard) for name, shard in by_name.items()}
    stale = [name for name, state in states.items() if cached.get(name, {}).get("state") != state]
    for name, summary in zip(stale, _count([by_name[name] for name in stale]), strict=True):
        cached[name] = {"state": states[name], "summary": asdict(summary)}
    if stale:
        with suppress(OSError), replacing(cache_file) as scratch:  # The folder may be read-only.
            scratch.write_bytes(orjson.dumps(cached))
    return [Summary(**cached[name]["summary"]) for name in by_name]


def files_being_written(store: Store) -> set[Path]:
    """The files that a running job holds, whether or not it has stored anything in them yet."""
    held = set()
    for path in store.folder.glob("*/*/*/*.jsonl.lock"):
        try:
            with FileLock(path, timeout=0):
                pass
        except Timeout:
            held.add(path.with_suffix(""))
        except OSError:
            continue
    return held
