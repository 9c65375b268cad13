"""Computed values on disk, keyed by their input.

Each batch becomes one new file, put in place by a rename. So a kill loses one batch at most, and parallel
jobs need no lock. A file is named by the checksum of its bytes, so any damage shows.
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

from polyroute.base.containers import chunks
from polyroute.base.files import replacing

Source = TypeVar("Source")
log = logging.getLogger(__name__)
# The endings of a file with a batch of keys and values, and of one with a single large value.
_BATCH, _SINGLE = ".xxh3.parquet", ".xxh3.zst"


def _key(source: Any) -> int:
    return xxhash.xxh3_64_intdigest(orjson.dumps(source)) >> 1


def _write(folder: Path, content: bytes, suffix: str) -> None:
    with replacing(folder / (xxhash.xxh3_128_hexdigest(content) + suffix)) as scratch:
        scratch.write_bytes(content)


def _whole_content(path: Path) -> bytes | None:
    """The file's bytes. If they are damaged, it is removed and there are none."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:  # Another process found it damaged.
        return None
    if path.name.partition(".")[0] == xxhash.xxh3_128_hexdigest(content):
        return content
    log.warning("The cache file %s is damaged; its values are computed again.", path)
    path.unlink(missing_ok=True)
    return None


def _with_progress(batches: Sequence[Source], title: str) -> Iterable[Source]:
    """The batches, with a bar if they take long. A live question has one batch, and no time for a bar."""
    if len(batches) <= 1:
        return batches
    return tqdm(batches, title, unit=" batches", delay=10, mininterval=5, leave=False, disable=None)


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
        values = self._look_up(name, keys)
        missing = {key: source for key, source in zip(keys, sources, strict=True) if key not in values}
        for part in _with_progress(chunks(list(missing), batch), name.partition("-")[0]):
            fresh = dict(zip(part, compute([missing[key] for key in part]), strict=True))
            self._add(name, fresh)
            values.update(fresh)
        return [values[key] for key in keys]

    def get(self, name: str) -> bytes | None:
        """The one value that was `put` under this name, if it is still whole."""
        from backports import zstd

        files = (self.folder / name).glob(f"*{_SINGLE}") if self.folder else ()
        return next(map(zstd.decompress, filter(None, map(_whole_content, files))), None)

    def put(self, name: str, value: bytes) -> None:
        """Keep one value on disk, in place of any other of this name."""
        from backports import zstd

        if self.folder:
            for earlier in (self.folder / name).glob(f"*{_SINGLE}"):
                earlier.unlink(missing_ok=True)
            _write(self.folder / name, zstd.compress(value, level=1), _SINGLE)

    def _look_up(self, name: str, keys: list[int]) -> dict[int, bytes]:
        if self.folder is None:
            return self._memory.setdefault(name, {})
        import pyarrow as pa
        import pyarrow.compute as pc
        import pyarrow.parquet as pq

        values: dict[int, bytes] = {}
        wanted = pa.array(keys, pa.int64())
        for content in filter(None, map(_whole_content, (self.folder / name).glob(f"*{_BATCH}"))):
            file = pq.ParquetFile(pa.BufferReader(content))
            is_wanted = pc.is_in(file.read(["key"], use_threads=False)["key"], wanted)
            if pc.any(is_wanted).as_py():
                table = file.read(use_threads=False).filter(is_wanted)
                values.update(zip(table["key"].to_pylist(), table["value"].to_pylist(), strict=True))
        return values

    def _add(self, name: str, values: dict[int, bytes]) -> None:
        if self.folder is None:
            return
        import pyarrow as pa
        import pyarrow.parquet as pq

        buffer, table = io.BytesIO(), pa.table({"key": list(values), "value": list(values.values())})
        pq.write_table(table, buffer, use_dictionary=False, write_statistics=False)
        _write(self.folder / name, buffer.getvalue(), _BATCH)
