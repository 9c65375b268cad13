"""Another store's calls and responses, into this one.

What a shard lacks goes into a new file beside its others, line for line. So every
call stays paid for, and no file that is already here changes.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import orjson
import xxhash
from tqdm import tqdm

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.base.files import locked, replacing
from polyroute.exchange.changes import ImportResult
from polyroute.rows.layout import Layout
from polyroute.rows.streams import opening
from polyroute.store.catalog import Store
from polyroute.store.files import last_used
from polyroute.store.grades import JUDGES_FOLDER, grades_path, read_grades, save_grades
from polyroute.store.lines import (
    CallLine,
    DamagedLine,
    FailureLine,
    Line,
    ResponseLine,
    parse_line,
    question_key,
)
from polyroute.store.shard import Shard

log = logging.getLogger(__name__)


def is_store_file(path: Path) -> bool:
    first_line = opening(path).partition("\n")[0]
    return first_line.startswith('{"format":') and '"settings":' in first_line


def store_folder(path: Path) -> Path | None:
    """The store that a path is, or that it holds as a project folder does."""
    for folder in (path / "store", path):
        if any(map(is_store_file, folder.glob("*/*/*/*.jsonl"))):
            return folder
    return None


def _raw_lines(path: Path) -> Iterator[bytes]:
    """The lines after the header, each with its line end."""
    with path.open("rb") as file:
        file.readline()
        yield from (raw.rstrip(b"\r\n") + b"\n" for raw in file)


def _records(path: Path) -> Iterator[tuple[bytes, Line]]:
    """Less the damaged ones, which reading the shard reports."""
    for raw in _raw_lines(path):
        try:
            yield raw, parse_line(raw)
        except DamagedLine:
            continue


def _missing_lines(path: Path, source: Shard, known: set[int], answered: set[str]) -> list[bytes]:
    """The lines of a file that are not `known` here, less the responses to `answered` and retired questions.

    A response's calls must be in its own file, so a known one that a new response needs is added as reused.
    """

    def is_wanted(raw: bytes, line: Line) -> bool:
        if isinstance(line, ResponseLine):
            return line.example.id not in answered and question_key(line.example) not in source.retired
        is_copy = isinstance(line, CallLine) and line.reused
        is_retired = isinstance(line, FailureLine) and line.question in source.retired
        return not (is_copy or is_retired or xxhash.xxh3_128_intdigest(raw) in known)

    records = [(raw, line, is_wanted(raw, line)) for raw, line in _records(path)]
    needed = {
        key for _, line, wanted in records if wanted and isinstance(line, ResponseLine) for key in line.calls
    }
    return [
        raw
        if wanted
        else orjson.dumps({**orjson.loads(raw), "reused": True}, option=orjson.OPT_APPEND_NEWLINE)
        for raw, line, wanted in records
        if wanted or (isinstance(line, CallLine) and line.key in needed)
    ]


def _write_beside(target: Shard, original: Path, lines: list[bytes]) -> None:
    with original.open("rb") as file:
        first_line = {**orjson.loads(file.readline()), "model": target.header.model}
    content = orjson.dumps(first_line, option=orjson.OPT_APPEND_NEWLINE) + b"".join(lines)
    # The language and the settings stay at the start of the name, where the search for calls looks.
    stem = original.name.removesuffix(".jsonl").partition(".from-")[0]
    path = target.path.with_name(f"{stem}.from-{xxhash.xxh3_64_hexdigest(content)[:10]}.jsonl")
    with replacing(path.with_suffix(".used")) as scratch:
        scratch.write_text(str(last_used(original)))
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def _merge_grades(source: Shard, target: Shard) -> None:
    """The source's grades fill the gaps in those here, unless another grader gave them."""
    their_path, our_path = (grades_path(shard.path, shard.header.language) for shard in (source, target))
    (their_grader, theirs), (our_grader, ours) = read_grades(their_path), read_grades(our_path)
    if their_grader and our_grader in (None, their_grader) and theirs.keys() - ours.keys():
        save_grades(our_path, their_grader, theirs | ours)


def _merge(source: Shard, store: Store, model: str, result: ImportResult) -> None:
    """Merge one shard, and add its counts to `result`."""
    header = replace(source.header, model=model)
    theirs, failed, _ = source.read()
    with locked(store.shard(header).path):
        target = store.shard(header)
        ours = target.read().rows
        known = {xxhash.xxh3_128_intdigest(raw) for path in target.files for raw in _raw_lines(path)}
        for path in source.files:
            if lines := _missing_lines(path, source, known, set(ours)):
                _write_beside(target, path, lines)
    _merge_grades(source, target)
    now = store.shard(header).read().rows if ours else theirs
    result.added.append((header, len(theirs.keys() - ours.keys())))
    result.rows += len(theirs)
    result.failed += len(failed)
    result.differing += sum(key in ours and now[key] != row for key, row in theirs.items())
    result.fingerprint = digest([result.fingerprint, theirs])


def merge_store(source: Store, store: Store, layout: Layout) -> ImportResult:
    """Of `layout`, only `values.model` applies. It renames the source's one model."""
    if ignored := sorted(layout.values.keys() - {"model"}):
        log.warning("A store's files say what they hold, so values.%s has no effect.", ignored[0])
    source = replace(source, is_foreign=True)
    shards, new_name = source.shards(), layout.values.get("model")
    if new_name and len(models := sorted({shard.header.model for shard in shards})) > 1:
        raise UserError(
            f"values.model={new_name} would make one model of {', '.join(models)}. Leave it out, or import a "
            "copy of the store that holds one model's folder."
        )
    for judged in Store(source.folder / JUDGES_FOLDER, is_foreign=True).shards():
        _merge(judged, Store(store.folder / JUDGES_FOLDER), judged.header.model, ImportResult())
    result = ImportResult()
    for shard in tqdm(shards, desc=source.folder.name, unit=" files", disable=None, delay=1):
        _merge(shard, store, str(new_name or shard.header.model), result)
    return result
