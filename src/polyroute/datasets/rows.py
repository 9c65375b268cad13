"""A table's lines as rows: which column holds which field, and whether any is missing."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from polyroute.base.errors import UserError
from polyroute.datasets.cells import column_key
from polyroute.datasets.fields import Row, has_column
from polyroute.datasets.layout import FIELDS, Layout
from polyroute.datasets.naming import language_of_file
from polyroute.datasets.tables import Line, read_table
from polyroute.languages import language_code, language_name

log = logging.getLogger(__name__)
# So many rows show what a table is like.
PREVIEW_ROWS = 200
_OTHER_NAMES = {"options": "choices", "answer": "answers"}
_OPTION_COLUMN = re.compile(r"option_?(?:[a-z]|\d+)")


def _per_language(lines: Iterable[Line], layout: Layout) -> Iterator[Line]:
    """A line for each language of one whose question is an object by language, as MKQA's are."""
    question = next(iter(layout.keys("question")), "")
    for line in lines:
        versions = line.cells.get(question)
        if not isinstance(versions, dict) or not all(re.fullmatch(r"\w{2,3}([_-]\w+)?", v) for v in versions):
            yield line
            continue
        chosen = layout.values.get("language")
        for code in versions:
            if chosen is None or language_code(str(chosen)) == language_code(code):
                own = {name: cell.get(code) for name, cell in line.cells.items() if isinstance(cell, dict)}
                yield line._replace(cells={**line.cells, **own, "language": code})


def _keys(layout: Layout, columns: Collection[str]) -> dict[str, list[str]]:
    """The columns of each field."""
    keys = {field: layout.keys(field) for field in FIELDS}
    for field, other_name in _OTHER_NAMES.items():
        if field not in layout.columns and field not in columns and other_name in columns:
            keys[field] = [other_name]
    if "options" not in layout.columns and "options" not in columns:
        spread = sorted(filter(_OPTION_COLUMN.fullmatch, columns), key=lambda key: (len(key), key))
        keys["options"] = spread or keys["options"]
    return keys


def _missing(line: Line, field: str, key: str, layout: Layout) -> UserError:
    found = ", ".join(line.cells)[:300]
    return UserError(f"{line.place}: no column '{key}' among {found}. {layout.how_to_supply(field)}")


def rows_of(lines: Iterable[Line], layout: Layout, also_required: Sequence[str] = ()) -> Iterator[Row]:
    """One table's lines. Each must have the required columns, and some the others that `layout` names."""
    lines = _per_language(lines, layout)
    preview = list(islice(lines, PREVIEW_ROWS))
    keys = _keys(layout, {name for line in preview for name in line.cells})
    for field in layout.columns.keys() - layout.values.keys() if preview else ():
        for key in keys[field]:
            if not any(has_column(line, key) for line in preview):
                raise _missing(preview[0], field, key, layout)
    required = [field for field in ("question", "language", *also_required) if field not in layout.values]
    for line in chain(preview, lines):
        row = Row(line, layout, keys)
        for field in required:
            if not row.has(field):
                raise _missing(line, field, next(iter(keys[field]), field), layout)
        yield row


def table_lines(path: Path, layout: Layout) -> tuple[Line, Iterator[Line]]:
    """A file's first line, and all of its lines."""
    names = {key.partition(".")[0] for field in FIELDS for key in layout.keys(field)}
    lines = read_table(path, {*names, *map(column_key, _OTHER_NAMES.values())})
    if (first := next(lines, None)) is None:
        raise UserError(f"{path} has no rows.")
    return first, chain([first], lines)


def with_language_of_file(layout: Layout, path: Path, first: Line) -> Layout:
    """The layout with the language in the file's name, if neither it nor the rows give one."""
    is_given = "language" in layout.values or any(has_column(first, key) for key in layout.keys("language"))
    is_multilingual = any(isinstance(first.cells.get(key), dict) for key in layout.keys("question"))
    if is_given or is_multilingual or "language" in layout.columns or not (code := language_of_file(path)):
        return layout
    log.info("%s has no column 'language', so its name decides: %s.", path.name, language_name(code))
    return layout.replace(values={**layout.values, "language": code})


def read_rows(path: Path, layout: Layout, also_required: Sequence[str] = ()) -> Iterator[Row]:
    first, lines = table_lines(path, layout)
    return rows_of(lines, with_language_of_file(layout, path, first), also_required)
