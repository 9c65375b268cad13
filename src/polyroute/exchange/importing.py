"""Responses recorded elsewhere, into the store."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.datasets.examples import warn_of_unshared_ids, with_examples
from polyroute.datasets.layout import Layout
from polyroute.exchange.changes import Batch, apply_changes, changes_for
from polyroute.exchange.entries import read_entry
from polyroute.exchange.merging import merge_store
from polyroute.exchange.sources import source_files, source_rows, store_folder
from polyroute.languages import warn_of_missing_cues
from polyroute.store.catalog import Store
from polyroute.store.header import Header


@dataclass(frozen=True)
class ImportResult:
    """`added` counts new rows per shard; `fingerprint` covers every row read.

    `fuller` rows have fields that their stored response, from format 1, lacks. `differing` responses of
    another store were left out, since this one has its own.
    """

    added: list[tuple[Header, int]]
    rows: int
    failed: int
    fingerprint: str
    fuller: int = 0
    differing: int = 0


def _read(path: Path, layout: Layout) -> list[Batch]:
    """In the order of their first rows, which an export gives by when they were last used."""
    batches: dict[tuple[str | None, ...], Batch] = {}
    for file in source_files(path):
        pairs = with_examples(source_rows(file, layout))
        for row, example in tqdm(pairs, desc=file.name, unit=" rows", disable=None, delay=1):
            entry = read_entry(row, example)
            batch = batches.setdefault(entry.header.identity, Batch(entry.header, is_exported=row.exact))
            if entry.response is None:
                batch.failures.append(entry)
                continue
            pair, first = (entry.example, entry.response), batch.places.setdefault(example.id, row.place)
            if batch.responses.setdefault(example.id, pair) != pair:
                same = "id" if row.has("id") else "question"
                raise row.error(
                    f"it has the model, dataset, strategy, language and {same} of {first}, but other text. "
                    f"A second sample goes under the strategy {entry.header.strategy}@2, and another "
                    "question needs its own id"
                )
    if not batches:
        raise UserError(f"{path} has no rows.")
    return list(batches.values())


def _warn_of_ids(dataset: str, batches: Sequence[Batch], store: Store) -> None:
    """Languages that come in one import each are compared with a language that is stored."""
    examples = [example for batch in batches for example, _ in batch.responses.values()]
    languages = {batch.header.language for batch in batches}
    if len(languages) == 1:
        others = [shard for shard in store.shards(None, dataset) if shard.header.language not in languages]
        examples += [example for shard in others[:1] for example, _ in shard.read().rows.values()]
    warn_of_unshared_ids(dataset, examples)


def _import_store(folder: Path, store: Store, layout: Layout) -> ImportResult:
    merged = merge_store(Store(folder), store, layout)
    warn_of_missing_cues(part.header.language for part in merged)
    return ImportResult(
        added=[(part.header, part.added) for part in merged],
        rows=sum(part.rows for part in merged),
        failed=sum(part.failed for part in merged),
        fingerprint=digest([part.fingerprint for part in merged]),
        differing=sum(part.differing for part in merged),
    )


def import_responses(path: Path, store: Store, layout: Layout, update: bool = False) -> ImportResult:
    """Check every row of every file, then write. Rows that are already stored change nothing.

    With `update`, responses that format 1 imported get the fields that it left out.
    """
    if folder := store_folder(path):
        return _import_store(folder, store, layout)
    batches = _read(path, layout)
    warn_of_missing_cues(batch.header.language for batch in batches)
    for dataset in dict.fromkeys(batch.header.dataset for batch in batches):
        _warn_of_ids(dataset, [batch for batch in batches if batch.header.dataset == dataset], store)
    shards = [store.shard(batch.header) for batch in batches]
    with ExitStack() as stack:
        # Locks are taken in one order, so that two imports cannot deadlock.
        writers = {
            shard.path: stack.enter_context(shard.writer()) for shard in sorted(shards, key=lambda s: s.path)
        }
        plans = [
            changes_for(batch, shard, writers[shard.path], update)
            for batch, shard in zip(batches, shards, strict=True)
        ]
        for batch, plan, shard in zip(batches, plans, shards, strict=True):
            apply_changes(batch, plan, shard, writers[shard.path])
    added = [(batch.header, plan.size) for batch, plan in zip(batches, plans, strict=True)]
    return ImportResult(
        added=sorted(added, key=lambda each: each[0].identity[:4]),
        rows=sum(len(batch.responses) for batch in batches),
        failed=sum(len(batch.failures) for batch in batches),
        fingerprint=digest(
            sorted(
                digest([batch.header.identity[:4], pair])
                for batch in batches
                for pair in batch.responses.values()
            )
        ),
        fuller=sum(plan.fuller for plan in plans),
    )
