"""What is worked out from a whole table, kept in the cache so that the next run parses no shard."""

import hashlib
import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import xxhash

from polyroute.base.components import digest
from polyroute.base.packing import pack, unpack
from polyroute.features import Cache
from polyroute.features.responses import class_version, reading_version, task_version
from polyroute.generation.agreement import agreements_path
from polyroute.store import Shard
from polyroute.store.grades import grades_path
from polyroute.table.cells import oldest_first
from polyroute.table.columns import Column
from polyroute.tasks import known_tasks

Record = TypeVar("Record")
log = logging.getLogger(__name__)


def _checksum(path: Path) -> str | None:
    """A digest of a file's bytes. Its size and time would miss an edit, and would not survive a copy."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
    return None


@cache
def _code_version() -> str:
    """A digest of all of polyroute's code, so that no list of the modules that matter can be incomplete."""
    return digest([_checksum(path) for path in sorted(Path(__file__).parents[1].rglob("*.py"))])


def _stored(shard: Shard) -> list[Any]:
    files = [*shard.files, grades_path(shard.path, shard.header.language), agreements_path(shard)]
    return [list(map(_checksum, files)), sorted(shard.retired)]


def _described(column: Column) -> list[Any]:
    strategy = column.strategy and [column.strategy.spec(), class_version(type(column.strategy))]
    return [column.route.name, column.route.place, strategy, column.price.spec()]


class CachedTable:
    """The place in the cache of one record, which follows from a language's table and from `settings`.

    Its folder is named by the shards, then by their contents and the code, and then by the settings. So a
    stale record is never found, and all those of older contents can be removed together.
    """

    def __init__(self, cache: Cache, columns: Sequence[Column], language: str, settings: Any) -> None:
        self._columns, self._language = columns, language
        self._shards = [column.shards[language] for column in columns if language in column.shards]
        names = [shard.path.parts[-4:] for shard in self._shards]
        self._cache = cache.within(language).within(f"table-{digest(names)}")
        self._contents = self._current_contents()
        tasks = {name: task_version(name) for name in known_tasks()}
        described = digest([list(map(_described, columns)), reading_version(), tasks, settings])
        self._name = f"{self._contents}/{described}"

    def _current_contents(self) -> str:
        order = oldest_first(self._columns, self._language)
        return digest([_code_version(), list(map(_stored, self._shards)), order])

    def read(self, kind: type[Record]) -> Record | None:
        """Return the record, or None if it has to be worked out."""
        if (content := self._cache.get(self._name)) is None:
            return None
        try:
            return unpack(content, kind)
        except ValueError as error:
            log.debug("A cached table could not be read, and is built again: %s", error)
            return None

    def write(self, record: Any) -> None:
        """Keep the record, unless a job has added to the shards since this place was named."""
        if self._cache.folder is None or self._current_contents() != self._contents:
            return
        for folder in self._cache.folder.glob("*"):
            if folder.name != self._contents:
                shutil.rmtree(folder, ignore_errors=True)
        with suppress(FileNotFoundError):  # A run on newer contents has just removed this folder.
            self._cache.put(self._name, pack(record))
