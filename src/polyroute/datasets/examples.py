"""From the rows of one table to checked examples."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from polyroute.base.errors import UserError
from polyroute.datasets.base import are_few
from polyroute.datasets.checks import TableChecks, likely_task
from polyroute.datasets.reader import PREVIEW_ROWS
from polyroute.logs.inference import infer_missing
from polyroute.logs.rows import LoggedRow, holds_log, numbered
from polyroute.records import Example
from polyroute.rows.detection import fill_languages
from polyroute.rows.fields import OddLanguage
from polyroute.rows.row import Row

log = logging.getLogger(__name__)
_NAMED_ROWS = 10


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


def _completed(preview: Sequence[Row], rest: Iterator[Row]) -> Iterable[Row]:
    """All rows, with the languages and tasks that they leave out. Only that needs them all in memory."""
    if not (holds_log(preview) or any(row.detects_language for row in preview)):
        return chain(preview, rest)
    rows = [*preview, *rest]
    fill_languages(rows)
    infer_missing([row for row in rows if isinstance(row, LoggedRow)])
    return rows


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
    for row in every_row:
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
    checks.warn()
