"""Responses recorded elsewhere, into the store: from tables, other tools' logs, or another store."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path

from tqdm import tqdm

from polyroute.base.collector import rare_collections
from polyroute.base.components import digest
from polyroute.base.containers import drained, grouped
from polyroute.base.errors import UserError
from polyroute.datasets.catalog import find_benchmark
from polyroute.datasets.checks import warn_of_unshared_ids
from polyroute.datasets.examples import PREVIEW_ROWS, read_rows, rows_of, with_examples
from polyroute.exchange.changes import ImportResult, LoggedDataset, LoggedUse, ShardChanges
from polyroute.exchange.entries import Entry, read_entry
from polyroute.exchange.stored_logs import StoredLog
from polyroute.exchange.stores import is_store_file, merge_store, store_folder
from polyroute.languages import warn_of_missing_cues
from polyroute.logs.harness import harness_lines, is_samples_file, samples_of_results
from polyroute.logs.inspect import inspect_lines, is_inspect_log
from polyroute.logs.promptfoo import is_promptfoo_log, promptfoo_lines
from polyroute.logs.rows import LoggedRow, TrafficRow, holds_log
from polyroute.logs.uses import use_names
from polyroute.records import Example
from polyroute.rows.layout import Layout
from polyroute.rows.row import Row
from polyroute.rows.tables import FRAME_NAME, SUFFIXES, Line, Source, table_files
from polyroute.store.catalog import Store

_REQUIRED = ("model", "dataset", "strategy", "response")
# How the tools name their logs, by which they are found in nested folders.
_LOG_NAMES = ("samples_*.jsonl*", "*.eval", "????-??-??T*.json")
_LogReader = Callable[[Path, Layout], Iterator[Line]]


def _log_reader(path: Path) -> _LogReader | None:
    """The reader of the tool that wrote a file, if any did."""
    readers: dict[Callable[[Path], bool], _LogReader] = {
        is_samples_file: partial(harness_lines, find_benchmark=find_benchmark),
        is_inspect_log: inspect_lines,
        is_promptfoo_log: promptfoo_lines,
    }
    return next((reader for is_own, reader in readers.items() if is_own(path)), None)


def _source_files(path: Path) -> Sequence[Source]:
    """The file itself, or a folder's tables and the logs anywhere below it."""
    if path.is_file():
        if path.name.endswith(".jsonl") and is_store_file(path):
            raise UserError(f"{path} is one file of a store. Give the store's whole folder as path=FOLDER.")
        return (None if is_inspect_log(path) else samples_of_results(path)) or [path]
    tables = [file for file in table_files(path) if not samples_of_results(file)]
    logs = [file for name in _LOG_NAMES for file in path.rglob(name) if file.is_file() and _log_reader(file)]
    if logs:  # Beside logs, a .json file is a tool's own listing.
        tables = [file for file in tables if file.suffix != ".json" or _log_reader(file)]
    if not (tables or logs):
        raise UserError(
            f"{path} holds nothing to import. Accepted: {', '.join(SUFFIXES)}; the logs of Inspect, and of "
            "lm-evaluation-harness with --log_samples; and another polyroute store."
        )
    return sorted({*tables, *logs})


def _source_rows(file: Source, layout: Layout) -> Iterator[Row]:
    if not (isinstance(file, Path) and (reader := _log_reader(file))):
        return read_rows(file, layout, _REQUIRED)
    if "strategy" not in layout.values:
        raise UserError(
            f"{file} does not say which strategy its prompts stand for. Add values.strategy=native, or "
            "another name for them."
        )
    # The lines name the strategy with their own sample number.
    values = {field: value for field, value in layout.values.items() if field != "strategy"}
    return rows_of(reader(file, layout), layout.replace(values=values), _REQUIRED)


def _log_name(source: Source) -> str:
    """The dataset of a log that names none: its file or folder, spelled as an override can hold it."""
    name = source.resolve().name.partition(".")[0] if isinstance(source, Path) else ""
    return re.sub(r"[^\w-]+", "_", name).strip("_") or "log"


def _entries(rows: Iterator[Row], name: str) -> Iterator[tuple[Row, Entry]]:
    for row, example in with_examples(iter(tqdm(rows, desc=name, unit=" rows", disable=None, delay=1))):
        yield row, read_entry(row, example)


def _read(source: Source, store: Store, layout: Layout) -> Iterator[tuple[Row, Entry]]:
    """Each table's entries. A folder's logs are read as one, so that they get one task and set of labels."""
    logged: list[Row] = []
    for table in _source_files(source) if isinstance(source, Path) else [source]:
        rows, name = _source_rows(table, layout), table.name if isinstance(table, Path) else FRAME_NAME
        preview = list(islice(rows, PREVIEW_ROWS))
        if holds_log(preview):
            for row in tqdm(chain(preview, rows), desc=name, unit=" rows", disable=None, delay=1):
                if isinstance(row, LoggedRow):
                    row.drop_raw_cells()
                logged.append(row)
        else:
            yield from _entries(chain(preview, rows), name)
    name, stored_log = _log_name(source), cache(partial(StoredLog, store))
    for row in logged:
        row.fill("dataset", name)
    for row, entry in _entries(drained(logged), name):
        # The proxy gave its rows their ids, languages and tasks. Those of other logs were only inferred.
        is_inferred = isinstance(row, LoggedRow) and not isinstance(row, TrafficRow)
        yield row, stored_log(entry.header.dataset).placed(row, entry) if is_inferred else entry


def _is_of_a_log(row: Row, example: Example) -> bool:
    """`Project.responses` gives the proxy's columns too, but no row of it says whether it was audited."""
    if isinstance(row, TrafficRow):
        return example.reference.audited is not None
    return isinstance(row, LoggedRow)


def _repeated(row: Row, entry: Entry, first_place: str) -> UserError:
    same = "id" if row.has_id else "question"
    fix = f"A second sample goes under {entry.header.strategy}@2, and another question needs its own id"
    if isinstance(row, LoggedRow):
        fix = "If that column does not tell requests apart, leave it out with columns.id=[]"
    return row.error(
        f"it has the model, dataset, strategy, language and {same} of {first_place}, but other text. {fix}"
    )


def _by_shard(entries: Iterable[tuple[Row, Entry]], store: Store) -> list[ShardChanges]:
    """The entries of each shard. Shards stay in the order of their first rows: in an export, of last use."""
    found: dict[tuple[str | None, ...], ShardChanges] = {}
    for row, entry in entries:
        header, example, response, error = entry
        if (changes := found.get(header.identity)) is None:
            changes = found[header.identity] = ShardChanges(store.shard(header))
        changes.is_logged |= _is_of_a_log(row, example)
        changes.has_detected_language |= row.detects_language
        if response is None:
            changes.failures.append((example, error or ""))
            continue
        first = changes.places.setdefault(example.id, row.place)
        if changes.responses.setdefault(example.id, (example, response)) != (example, response):
            raise _repeated(row, entry, first)
    return list(found.values())


def _logged_uses(parts: Sequence[ShardChanges]) -> list[LoggedUse]:
    """The uses, with the dearest first."""
    questions, costs = {}, defaultdict(list)
    for part in parts:
        for key, (example, response) in part.responses.items():
            questions[key] = example.question
            costs[key].append(response.cost)
    names = dict(zip(questions, use_names(list(questions.values())), strict=True))
    uses = []
    for name, keys in grouped(questions, names.__getitem__).items():
        paid = [cost for key in keys for cost in costs[key]]
        total = None if None in paid else sum(filter(None, paid))
        uses.append(LoggedUse(name, [questions[key] for key in keys], total))
    return sorted(uses, key=lambda use: (-(use.cost or 0), -len(use.questions)))


def _logged_dataset(name: str, parts: Sequence[ShardChanges]) -> LoggedDataset:
    asked = {
        (part.shard.header.language, key): example.question.task
        for part in parts
        for key, (example, _) in part.responses.items()
    }
    languages, is_detected = Counter(code for code, _ in asked), any(p.has_detected_language for p in parts)
    is_traffic = any(e.reference.audited is not None for part in parts for e, _ in part.responses.values())
    return LoggedDataset(
        name, languages, Counter(asked.values()), is_detected, is_traffic, _logged_uses(parts)
    )


def _warn_of_ids(dataset: str, parts: Sequence[ShardChanges], store: Store) -> None:
    """Languages that come in one import each are compared with a language that is stored."""
    examples = [example for part in parts for example, _ in part.responses.values()]
    languages = {part.shard.header.language for part in parts}
    if len(languages) == 1:
        others = [shard for shard in store.shards(None, dataset) if shard.header.language not in languages]
        examples += [example for shard in others[:1] for example, _ in shard.read().rows.values()]
    warn_of_unshared_ids(dataset, examples)


def _write(parts: Sequence[ShardChanges]) -> ImportResult:
    with ExitStack() as stack:
        # Locks are taken in one order, so that two imports cannot deadlock.
        in_order = sorted(parts, key=lambda part: part.shard.path)
        writers = {part: stack.enter_context(part.shard.writer()) for part in in_order}
        for part in parts:
            part.plan(writers[part])
        for part in parts:
            part.apply(writers[part])
    result, fingerprints = ImportResult(), []
    for part in sorted(parts, key=lambda part: part.shard.header.identity[:4]):
        header = part.shard.header
        # A log's row that was only read anew is not a further response.
        result.added.append((header, len(part.new) if part.is_logged else part.size))
        result.rows += len(part.responses)
        result.failed += len(part.failures)
        fingerprints += [digest([header.identity[:4], pair]) for pair in part.responses.values()]
    result.fingerprint = digest(sorted(fingerprints))
    return result


@rare_collections()
def import_responses(path: Source, store: Store, layout: Layout) -> ImportResult:
    """Check every row of every file, then write. Rows that are already stored change nothing."""
    if isinstance(path, Path) and (folder := store_folder(path)):
        result = merge_store(Store(folder), store, layout)
        warn_of_missing_cues(header.language for header, _ in result.added)
        return result
    if not (parts := _by_shard(_read(path, store, layout), store)):
        raise UserError(f"{path} has no rows.")
    logs = []
    for dataset, own in grouped(parts, lambda part: part.shard.header.dataset).items():
        if any(part.is_logged for part in own):
            logs.append(_logged_dataset(dataset, own))
        else:
            _warn_of_ids(dataset, own, store)
            warn_of_missing_cues(part.shard.header.language for part in own)
    return replace(_write(parts), logs=logs)
