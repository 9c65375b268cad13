"""From a table's lines to rows of the right kind, and from those to checked examples."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from polyroute.base.containers import drained
from polyroute.base.errors import UserError
from polyroute.datasets.base import are_few
from polyroute.datasets.checks import TableChecks, likely_task
from polyroute.languages import language_code, language_name
from polyroute.logs.application import REPLY_COLUMNS, REQUEST_COLUMNS
from polyroute.logs.inference import infer_missing
from polyroute.logs.rows import ChatRow, LoggedRow, holds_log, numbered, row_of
from polyroute.logs.traces import SPAN_COLUMNS, model_calls
from polyroute.records import Example
from polyroute.rows.detection import fill_languages
from polyroute.rows.fields import OddLanguage
from polyroute.rows.layout import FIELDS, OTHER_NAMES, Columns, Layout
from polyroute.rows.names import language_of_file
from polyroute.rows.row import Row
from polyroute.rows.tables import FRAME_NAME, Line, Source, UnknownHeader, frame_lines, read_table

log = logging.getLogger(__name__)
# This many rows at the start of a table show which columns it has, and what kind of table it is.
PREVIEW_ROWS = 200
_NAMED_ROWS = 10


def _per_language(lines: Iterable[Line], layout: Layout) -> Iterator[Line]:
    """The lines, with one per language in place of a line whose question is an object by language (MKQA)."""
    question = next(iter(layout.keys("question")), "")
    for line in lines:
        versions = line.cells.get(question)
        if not (versions and isinstance(versions, dict)) or not all(
            re.fullmatch(r"\w{2,3}([_-]\w+)?", v) for v in versions
        ):
            yield line
            continue
        chosen = layout.values.get("language")
        for code in versions:
            if chosen in (None, "auto") or language_code(str(chosen)) == language_code(code):
                own = {name: cell.get(code) for name, cell in line.cells.items() if isinstance(cell, dict)}
                yield line._replace(cells={**line.cells, **own, "language": code})


def rows_of(lines: Iterable[Line], layout: Layout, also_required: Sequence[str] = ()) -> Iterator[Row]:
    """One table's rows. Each must have the required columns, and some row each column that `layout` names.

    In a log, it is enough that some have the required ones, since its failed requests and other calls do not.
    """
    lines = _per_language(lines, layout)
    if not (preview := list(islice(lines, PREVIEW_ROWS))):
        return
    columns = Columns.among({name for line in preview for name in line.cells}, layout)
    for field in layout.columns.keys() - layout.values.keys():
        for key in columns.keys[field]:
            if not any(line.has(key) for line in preview):
                raise columns.missing(preview[0], field, key)
    required = [field for field in ("question", "language", *also_required) if field not in layout.values]
    first_rows = [row_of(line, columns) for line in preview]
    if logged := [row for row in first_rows if isinstance(row, LoggedRow)]:
        supplied = {"language", "dataset", *(field for field in required for row in logged if row.has(field))}
        required = [field for field in required if field not in supplied]
    for row in chain(first_rows, (row_of(line, columns) for line in lines)):
        for field in required:
            if not (row.has(field) or row.fault):
                raise columns.missing(row.line, field)
        yield row


def table_lines(table: Source, layout: Layout) -> tuple[Line, Iterator[Line]]:
    """A table's first line, and all of its lines."""
    names = {key.partition(".")[0] for field in FIELDS for key in layout.keys(field)}
    names |= {
        "request.messages",
        *chain(*OTHER_NAMES.values()),
        *REQUEST_COLUMNS,
        *REPLY_COLUMNS,
        *SPAN_COLUMNS,
    }
    if isinstance(table, Path):
        name, lines = str(table), read_table(table, names)
    else:
        name, lines = f"The {FRAME_NAME}", frame_lines(table)
    if "question" not in layout.columns:
        lines = model_calls(lines, name)
    try:
        first = next(lines, None)
    except UnknownHeader as error:
        raise UserError(f"{error} If that is the header: {layout.how_to_supply('question')}") from None
    if first is None:
        raise UserError(f"{name} has no rows.")
    return first, chain([first], lines)


def with_language_of_file(layout: Layout, path: Source, first: Line) -> Layout:
    """The layout with the language in the file's name, if nothing else gives one and it is no log."""
    is_given = "language" in layout.values or any(map(first.has, layout.keys("language")))
    is_multilingual = any(isinstance(first.cells.get(key), dict) for key in layout.keys("question"))
    if is_given or is_multilingual or "language" in layout.columns or not isinstance(path, Path):
        return layout
    is_log = isinstance(row_of(first, Columns.among(first.cells, layout)), LoggedRow)
    if is_log or not (code := language_of_file(path)):
        return layout
    log.info("%s has no column 'language', so its name decides: %s.", path.name, language_name(code))
    return layout.replace(values={**layout.values, "language": code})


def read_rows(path: Source, layout: Layout, also_required: Sequence[str] = ()) -> Iterator[Row]:
    first, lines = table_lines(path, layout)
    return rows_of(lines, with_language_of_file(layout, path, first), also_required)


def _report_odd_rows(odd: Sequence[tuple[Row, UserError]], total: int) -> None:
    """Warn of a few unreadable rows by name. More of them point to a wrong setting, and are refused."""
    if not are_few(len(odd), total):
        others = f" Of the {total:,} rows, {len(odd):,} cannot be read." if len(odd) > 1 else ""
        raise UserError(f"{odd[0][1]}{others}")
    named = [
        row.place.rpartition(", ")[2]
        + (f" ('{row.text('language')[:20]}')" if isinstance(error, OddLanguage) else "")
        for row, error in odd[:_NAMED_ROWS]
    ]
    log.warning("Left out %d of %d rows: %s. The first is %s", len(odd), total, ", ".join(named), odd[0][1])


def _replayable(rows: list[Row]) -> list[Row]:
    """The rows without the logged calls that a replay cannot repeat, which are counted by their reason."""
    kept: list[Row] = []
    left_out: dict[str | None, list[Row]] = {}
    for row in rows:
        if isinstance(row, LoggedRow) and not row.is_replayable:
            left_out.setdefault(row.fault, []).append(row)
        else:
            kept.append(row)
    if not kept:
        raise rows[0].error(f"{rows[0].fault}. No row of the log can be replayed as it was asked")
    for reason, same in left_out.items():
        log.warning(
            "Left out %d of %d rows, which cannot be replayed as they were asked. The first is %s: %s.",
            *(len(same), len(rows), same[0].place, reason),
        )
    return kept


def _completed(preview: Sequence[Row], rest: Iterator[Row]) -> Iterable[Row]:
    """All rows, with the languages and tasks that they leave out. Only that needs them all in memory."""
    if not (holds_log(preview) or any(row.detects_language for row in preview)):
        return chain(preview, rest)
    rows = _replayable([*preview, *rest])
    fill_languages(rows)
    infer_missing([row for row in rows if isinstance(row, LoggedRow)])
    return drained(rows)


def with_examples(
    rows: Iterator[Row], dataset: str | None = None, on_error: Callable[[Row, UserError], None] | None = None
) -> Iterator[tuple[Row, Example]]:
    """Each row of one table with its example. Without `dataset`, the rows name theirs.

    With `on_error`, a faulty row goes to that function and is left out. Without it, only a few rows with an
    odd language are, or a few of a log. A log's repeats of a request get its id with `-2`, `-3` and so on.
    """
    preview = list(islice(rows, PREVIEW_ROWS))
    every_row, is_log = _completed(preview, rows), holds_log(preview)
    checks = TableChecks(preview)
    task = likely_task(preview)
    read = 0
    odd: list[tuple[Row, UserError]] = []
    copies: Counter[tuple[str, ...]] = Counter()
    dropped: set[str] = set()
    for row in every_row:
        if isinstance(row, ChatRow):
            dropped.update(row.dropped)
        try:
            example = row.example(dataset or row.name("dataset"), task)
            checks.check(row, example)
        except UserError as error:
            if on_error:
                on_error(row, error)
            elif is_log or isinstance(error, OddLanguage):
                odd.append((row, error))
            else:
                raise
            continue
        if isinstance(row, LoggedRow) and not row.has_id:
            request = example.id, row.text("model"), row.text("strategy")
            copies[request] += 1
            example = replace(example, id=numbered(example.id, copies[request]))
        read += 1
        yield row, example
    if odd:
        _report_odd_rows(odd, read + len(odd))
    if dropped:
        log.warning(
            "Dropped these fields of the requests, which may hold secrets. A replay lacks them: %.1000s.",
            ", ".join(sorted(dropped)),
        )
    checks.warn()
