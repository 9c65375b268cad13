"""Computed values on disk, keyed by their input.

Each batch becomes one new Parquet file, put in place by a rename. So a kill loses one batch at most, and
parallel jobs need no lock. A file is named by the checksum of its bytes, so any damage shows.
"""

import io
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import orjson
import xxhash
from tqdm import tqdm

from polyroute.base.files import replacing

Source = TypeVar("Source")
log = logging.getLogger(__name__)
_SUFFIX = ".xxh3.parquet"
_ONLY_KEY = 0


def _file_name(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content) + _SUFFIX


def _key(source: Any) -> int:
    return xxhash.xxh3_64_intdigest(orjson.dumps(source)) >> 1


@dataclass(frozen=True)
class Cache:
    """Without a folder, values are kept in memory for as long as this object lives."""

    folder: Path | None = None
    _memory: dict[str, dict[int, bytes]] = field(default_factory=dict)

    def within(self, name: str) -> "Cache":
        return Cache(self.folder and self.folder / name)

    def fetch(
        self,
        name: str,
        sources: Sequence[Source],
        compute: Callable[[list[Source]], Sequence[bytes]],
        batch: int = 4000,
    ) -> list[bytes]:
        """A value per source. `name` must change whenever `compute` would give other values."""
        keys = [_key(source) for source in sources]
        values = self._read(name, keys)
        missing = list(
            {key: source for key, source in zip(keys, sources, strict=True) if key not in values}.items()
        )
        starts: Iterable[int] = range(0, len(missing), batch)
        if len(missing) > batch:
            starts = tqdm(
                starts,
                name.partition("-")[0],
                unit=" batches",
                delay=10,
                mininterval=5,
                leave=False,
                disable=None,
            )
        for start in starts:
            part = dict(missing[start : start + batch])
            fresh = dict(zip(part, compute(list(part.values())), strict=True))
            self._write(name, fresh)
            values.update(fresh)
        return [values[key] for key in keys]

    def get(self, name: str) -> bytes | None:
        """The one value that was `put` under this name, if it is still whole."""
        return self._read(name, [_ONLY_KEY]).get(_ONLY_KEY)

    def put(self, name: str, value: bytes) -> None:
        self._write(name, {_ONLY_KEY: value})

    def _read(self, name: str, keys: list[int]) -> dict[int, bytes]:
        if self.folder is None:
            return self._memory.setdefault(name, {})
        import pyarrow as pa
        import pyarrow.compute as pc
        import pyarrow.parquet as pq

        values: dict[int, bytes] = {}
        wanted = pa.array(keys, pa.int64())
        for path in (self.folder / name).glob(f"*{_SUFFIX}"):
            try:
                content = path.read_bytes()
            except FileNotFoundError:  # Another process found it damaged.
                continue
            if path.name != _file_name(content):
                log.warning("The cache file %s is damaged; its values are computed again.", path)
                path.unlink(missing_ok=True)
                continue
            table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
            table = table.filter(pc.is_in(table["key"], wanted))
            values.update(zip(table["key"].to_pylist(), table["value"].to_pylist(), strict=True))
        return values

    def _write(self, name: str, values: dict[int, bytes]) -> None:
        if self.folder is None:
            return
        import pyarrow as pa
        import pyarrow.parquet as pq

        buffer = io.BytesIO()
        pq.write_table(pa.table({"key": list(values), "value": list(values.values())}), buffer)
        with replacing(self.folder / name / _file_name(buffer.getvalue())) as scratch:
            scratch.write_bytes(buffer.getvalue())
