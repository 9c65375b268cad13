"""Responses recorded elsewhere, into the store: from tables, other tools' logs, or another store."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.base.groups import grouped
from polyroute.datasets.examples import warn_of_unshared_ids, with_examples
from polyroute.datasets.layout import Layout
from polyroute.datasets.rows import Row, read_rows, rows_of
from polyroute.datasets.tables import FRAME_NAME, SUFFIXES, Table, table_files
from polyroute.exchange.changes import ImportResult, ShardChanges
from polyroute.exchange.entries import read_entry
from polyroute.exchange.harness_logs import harness_lines, is_samples_file, samples_of_results
from polyroute.exchange.inspect_logs import inspect_lines, is_inspect_log
from polyroute.exchange.stores import is_store_file, merge_store, store_folder
from polyroute.languages import warn_of_missing_cues
from polyroute.store.catalog import Store

_REQUIRED = ("model", "dataset", "strategy", "response")
# How the tools name their logs, by which they are found in nested folders.
_LOG_NAMES = ("samples_*.jsonl*", "*.eval", "????-??-??T*.json")


def _is_log(path: Path) -> bool:
    return is_samples_file(path) or is_inspect_log(path)


def _source_files(path: Path) -> Sequence[Table]:
    """The file itself, or a folder's tables and the logs anywhere below it."""
    if path.is_file():
        if path.name.endswith(".jsonl") and is_store_file(path):
            raise UserError(f"{path} is one file of a store. Give the store's whole folder as path=FOLDER.")
        return (None if is_inspect_log(path) else samples_of_results(path)) or [path]
    tables = [file for file in table_files(path) if not samples_of_results(file)]
    logs = [file for name in _LOG_NAMES for file in path.rglob(name) if file.is_file() and _is_log(file)]
    if logs:  # Beside logs, a .json file is a tool's own listing.
        tables = [file for file in tables if file.suffix != ".json" or _is_log(file)]
    if not (tables or logs):
        raise UserError(
            f"{path} holds nothing to import. Accepted: {', '.join(SUFFIXES)}; the logs of Inspect, and of "
            "lm-evaluation-harness with --log_samples; and another polyroute store."
        )
    return sorted({*tables, *logs})


def _source_rows(file: Table, layout: Layout) -> Iterator[Row]:
    if not (isinstance(file, Path) and _is_log(file)):
        return read_rows(file, layout, _REQUIRED)
    if "strategy" not in layout.values:
        raise UserError(
            f"{file} does not say which strategy its prompts stand for. Add values.strategy=native, or "
            "another name for them."
        )
    lines = harness_lines(file, layout) if is_samples_file(file) else inspect_lines(file, layout)
    # The lines name the strategy with their own sample number.
    values = {field: value for field, value in layout.values.items() if field != "strategy"}
    return rows_of(lines, layout.replace(values=values), _REQUIRED)


def _read(path: Table, store: Store, layout: Layout) -> list[ShardChanges]:
    """In the order of their first rows, which an export gives by when they were last used."""
    found: dict[tuple[str | None, ...], ShardChanges] = {}
    for file in _source_files(path) if isinstance(path, Path) else [path]:
        pairs = with_examples(_source_rows(file, layout))
        for row, example in tqdm(
            pairs,
            desc=file.name if isinstance(file, Path) else FRAME_NAME,
            unit=" rows",
            disable=None,
            delay=1,
        ):
            header, example, response, error = read_entry(row, example)
            if (changes := found.get(header.identity)) is None:
                changes = found[header.identity] = ShardChanges(store.shard(header), row.exact)
            if response is None:
                changes.failures.append((example, error or ""))
                continue
            first = changes.places.setdefault(example.id, row.place)
            if changes.responses.setdefault(example.id, (example, response)) != (example, response):
                same = "id" if row.has("id") else "question"
                raise row.error(
                    f"it has the model, dataset, strategy, language and {same} of {first}, but other text. "
                    f"A second sample goes under the strategy {header.strategy}@2, and another "
                    "question needs its own id"
                )
    if not found:
        raise UserError(f"{path} has no rows.")
    return list(found.values())


def _warn_of_ids(dataset: str, parts: Sequence[ShardChanges], store: Store) -> None:
    """Languages that come in one import each are compared with a language that is stored."""
    examples = [example for part in parts for example, _ in part.responses.values()]
    languages = {part.shard.header.language for part in parts}
    if len(languages) == 1:
        others = [shard for shard in store.shards(None, dataset) if shard.header.language not in languages]
        examples += [example for shard in others[:1] for example, _ in shard.read().rows.values()]
    warn_of_unshared_ids(dataset, examples)


def _write(parts: Sequence[ShardChanges], update: bool) -> ImportResult:
    with ExitStack() as stack:
        # Locks are taken in one order, so that two imports cannot deadlock.
        in_order = sorted(parts, key=lambda part: part.shard.path)
        writers = {part: stack.enter_context(part.shard.writer()) for part in in_order}
        for part in parts:
            part.plan(writers[part], update)
        for part in parts:
            part.apply(writers[part])
    result, fingerprints = ImportResult(), []
    for part in sorted(parts, key=lambda part: part.shard.header.identity[:4]):
        header = part.shard.header
        result.added.append((header, len(part.new) + len(part.restated)))
        result.rows += len(part.responses)
        result.failed += len(part.failures)
        result.fuller += part.fuller
        fingerprints += [digest([header.identity[:4], pair]) for pair in part.responses.values()]
    result.fingerprint = digest(sorted(fingerprints))
    return result


def import_responses(path: Table, store: Store, layout: Layout, update: bool = False) -> ImportResult:
    """Check every row of every file, then write. Rows that are already stored change nothing.

    With `update`, responses that an earlier release imported get the fields that it left out.
    """
    if isinstance(path, Path) and (folder := store_folder(path)):
        result = merge_store(Store(folder), store, layout)
    else:
        parts = _read(path, store, layout)
        for dataset, own in grouped(parts, lambda part: part.shard.header.dataset).items():
            _warn_of_ids(dataset, own, store)
        result = _write(parts, update)
    warn_of_missing_cues(header.language for header, _ in result.added)
    return result
