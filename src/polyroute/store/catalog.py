"""The store's folder: finding shards and calls in it."""

import logging
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from polyroute.base.components import digest, tag_of
from polyroute.base.containers import grouped
from polyroute.base.files import locked
from polyroute.records import Example
from polyroute.store import listing
from polyroute.store.files import StoreFile, last_used, open_file
from polyroute.store.header import IMPORTED, DamagedHeader, Header, read_header, setup_id
from polyroute.store.listing import Listing
from polyroute.store.setups import SetupChooser
from polyroute.store.shard import Shard

log = logging.getLogger(__name__)
_SUFFIX = ".v2.jsonl"
_named_damage: ContextVar[set[Path]] = ContextVar("named_damage")


@contextmanager
def naming_damage_once() -> Iterator[None]:
    """In this block, a damaged file gets one warning, however often the store is opened."""
    token = _named_damage.set(set())
    try:
        yield
    finally:
        _named_damage.reset(token)


def _folder_name(name: str) -> str:
    """A name that is safe and distinct on every file system, case-blind ones included."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,79}", name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:60]}~{digest(name)[:8]}"


def _class_name(header: Header) -> str:
    """The name of the strategy's class, which outlives a move to another module."""
    return tag_of((header.prompt or {}).get("_target_", "")).rpartition(".")[2]


def _oldest_first(files: Iterable[StoreFile]) -> list[StoreFile]:
    return sorted(files, key=lambda file: (not file.is_migrated, last_used(file.path)))


def sample_ids(ids: Iterable[str], limit: int | None) -> list[str]:
    """At most `limit` of them, sorted, and the same ones in every language."""
    return sorted(ids if limit is None else sorted(ids, key=digest)[:limit])


def worth_workers(shards: Sequence[Shard]) -> bool:
    """Whether reading these takes longer than starting processes to share the work."""
    return sum(path.stat().st_size for shard in shards for path in shard.files) > 4_000_000


@dataclass(frozen=True)
class Store:
    """A folder of shards.

    `current` gives, by dataset, a user's file and its questions as they are now, even if never asked.
    Reading a store that `is_foreign`, such as a co-author's, puts no file into it.
    """

    folder: Path
    current: dict[str, tuple[Path, Sequence[Example]]] = field(
        default_factory=dict, compare=False, repr=False
    )
    is_foreign: bool = False
    _warned_of: set[Path] = field(
        default_factory=lambda: _named_damage.get(set()), init=False, compare=False, repr=False
    )

    def shard(self, header: Header) -> Shard:
        """The shard to write to. It continues the files that the same strategy wrote with this setup."""
        path = self._path_for(header)
        siblings = self._files(other for other in path.parent.glob("*.jsonl") if other != path)
        earlier = _oldest_first(
            file
            for file in siblings
            if file.header.identity == header.identity and _class_name(file.header) == _class_name(header)
        )
        return Shard(path, header, header.setup, tuple(file.path for file in earlier))

    def shards(self, model: str | None = None, dataset: str | None = None) -> list[Shard]:
        listings: dict[tuple[str, str], Listing] = {}
        shards = []
        for files in self._file_groups(model, dataset):
            newest = files[-1]
            header, retired = newest.header, frozenset[str]()
            if header.setup != IMPORTED:
                place = header.model, header.dataset
                listings[place] = listings.get(place) or self._listing(*place)
                retired = listings[place].retired_keys(header.language)
            path = self._path_for(header) if newest.is_migrated else newest.path
            earlier = tuple(file.path for file in files if file.path != path)
            shards.append(Shard(path, header, header.setup, earlier, retired))
        return shards

    def select(
        self,
        model: str,
        dataset: str,
        setups: Sequence[str] = (),
        strategies: Collection[str] | None = None,
        quiet: bool = False,
    ) -> dict[tuple[str, str], Shard]:
        """One shard per (strategy, language), as `SetupChooser` picks them.

        Unless `quiet`, a warning names the setups that are left out.
        """
        shards = self.shards(model, dataset)
        return SetupChooser(shards, setups).choose(strategies, quiet) if shards else {}

    def files_with(self, settings: dict[str, Any]) -> list[StoreFile]:
        """Every file, of any model name and dataset, whose calls were made with these settings."""
        return self._files(self.folder.glob(f"*/*/*/*.{setup_id(settings)}.*jsonl"))

    def list_questions(self, model: str, dataset: str) -> int:
        """Record what the dataset's file in `current` holds. Returns how many questions that retires."""
        folder = self._dataset_folder(model, dataset)
        with locked(folder / listing.FILE):
            before, after = Listing.read(folder), self._listing(model, dataset)
            if after != before:
                after.write(folder)
        return len(after.retired - before.retired)

    def damaged_files(self) -> list[Path]:
        """The files that are left out, since their header is damaged."""
        damaged = []
        for path in sorted(self.folder.glob("*/*/*/*.jsonl")):
            try:
                read_header(path)
            except DamagedHeader:
                damaged.append(path)
        return damaged

    def _files(self, paths: Iterable[Path]) -> list[StoreFile]:
        """The files at these paths, less those with a damaged header, each of which is named once."""
        files = []
        for path in sorted(paths):
            try:
                files.append(open_file(path, may_write=not self.is_foreign))
            except DamagedHeader:
                self._warn_of_damage(path)
        return files

    def _warn_of_damage(self, path: Path) -> None:
        if path in self._warned_of:
            return
        self._warned_of.add(path)
        # Only a file that a job writes to has a name from which that job can tell its header.
        fix = "Restore its first line from a copy"
        if path.name.endswith(_SUFFIX):
            fix = "Run the generate or import that wrote it again, which mends it"
        log.warning(
            "%s has a damaged header, so its responses are left out. %s, or move it out of the store.",
            path,
            fix,
        )

    def _path_for(self, header: Header) -> Path:
        folder = self.folder.joinpath(*map(_folder_name, (header.model, header.dataset, header.strategy)))
        prompt = "" if header.prompt is None else f".p{digest([header.prompt, header.wording])[:10]}"
        return folder / f"{header.language}.{header.setup}{prompt}{_SUFFIX}"

    def _dataset_folder(self, model: str, dataset: str) -> Path:
        return self.folder / _folder_name(model) / _folder_name(dataset)

    def _file_groups(self, model: str | None, dataset: str | None) -> list[list[StoreFile]]:
        """The files of each shard, oldest first."""
        pattern = "/".join("*" if name is None else _folder_name(name) for name in (model, dataset))
        found = self._files(self.folder.glob(f"{pattern}/*/*.jsonl"))
        groups = grouped(found, lambda file: file.header.identity)
        return [_oldest_first(files) if len(files) > 1 else files for files in groups.values()]

    def _listing(self, model: str, dataset: str) -> Listing:
        recorded = Listing.read(self._dataset_folder(model, dataset))
        if dataset not in self.current:
            return recorded

        def generated() -> Iterator[Example]:
            for files in self._file_groups(model, dataset):
                for file in files if files[0].header.setup != IMPORTED else ():
                    rows = Shard(file.path, file.header, file.header.setup).read().rows
                    yield from (example for example, _ in rows.values())

        path, examples = self.current[dataset]
        # Relative to the store, so that a project folder can move.
        return recorded.updated(os.path.relpath(path.resolve(), self.folder.resolve()), examples, generated)
