"""The rows of a CSV, TSV, JSON Lines, Parquet or xlsx file, with their line numbers and no guessed types."""

import csv
import gzip
import json
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from polyroute.errors import UserError

MAX_CELL_CHARS = 10_000_000
_HEADER_SEARCH_ROWS = 30


class Line(NamedTuple):
    """`doubtful_marks` are those that, in this kind of file, may be a decimal mark or group thousands."""

    place: str
    cells: dict[str, Any]
    doubtful_marks: str = ""


def column_key(name: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(name).strip("\ufeff \t\xa0").lower())


def _open(path: Path) -> TextIO:
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig", newline="")


def _matches(row: Sequence[Any], columns: Collection[str]) -> int:
    return len({column_key(cell) for cell in row} & set(columns))


def _is_blank(cells: Iterable[Any]) -> bool:
    return all(cell is None or not str(cell).strip() for cell in cells)


def _grid(where: str, rows: Iterator[tuple[int, Sequence[Any]]], columns: Collection[str]) -> Iterator[Line]:
    """The header is the early row that names the most known columns; titles above it are skipped."""
    top = list(islice(((n, row) for n, row in rows if not _is_blank(row)), _HEADER_SEARCH_ROWS))
    if not top:
        return
    start = max(range(len(top)), key=lambda index: _matches(top[index][1], columns))
    header = [column_key(cell) for cell in top[start][1]]
    if twice := sorted({name for name in header if name in columns and header.count(name) > 1}):
        raise UserError(f"{where} {top[start][0]}: the column '{twice[0]}' appears twice. Rename one.")
    for source in (top[start + 1 :], rows):
        for number, row in source:
            if _is_blank(row) or [column_key(cell) for cell in row] == header:
                continue
            if not _is_blank(row[len(header) :]):
                raise UserError(
                    f"{where} {number}: {len(row)} cells under {len(header)} column names. "
                    "Put quotes around a text that contains the separator."
                )
            padded = [*row, *[None] * (len(header) - len(row))]
            yield Line(f"{where} {number}", dict(zip(header, padded, strict=False)))


def _delimited(path: Path, columns: Collection[str]) -> Iterator[Line]:
    csv.field_size_limit(MAX_CELL_CHARS)
    with _open(path) as file:
        top = list(islice((line for line in file if line.strip()), _HEADER_SEARCH_ROWS))
        separator = max(
            ",;\t|",
            key=lambda mark: max(
                (_matches(line.replace('"', "").strip().split(mark), columns) for line in top), default=0
            ),
        )
        file.seek(0)
        reader = csv.reader(file, delimiter=separator, strict=True, skipinitialspace=separator != "\t")

        def numbered() -> Iterator[tuple[int, Sequence[Any]]]:
            start = 1
            try:
                for row in reader:
                    yield start, row
                    start = reader.line_num + 1
            except csv.Error as error:
                raise UserError(
                    f"{path}, line {start}: {error}. Check the quotes: a quote inside a quoted text is "
                    f'written twice (""). A cell may hold {MAX_CELL_CHARS:,} characters.'
                ) from None

        for line in _grid(f"{path}, line", numbered(), columns):
            yield line._replace(doubtful_marks={",": "", ";": ".,"}.get(separator, "."))


def _json_lines(path: Path, columns: Collection[str]) -> Iterator[Line]:
    with _open(path) as file:
        for number, text in enumerate(file, start=1):
            if not text.strip():
                continue
            place = f"{path}, line {number}"
            try:
                cells = json.loads(text)
            except (ValueError, RecursionError) as error:
                raise UserError(f"{place}: not valid JSON ({error}). Each line must be one object.") from None
            if not isinstance(cells, dict):
                raise UserError(f"{place}: each line must be one JSON object.")
            yield Line(place, {column_key(name): value for name, value in cells.items()})


def _parquet(path: Path, columns: Collection[str]) -> Iterator[Line]:
    import pyarrow.parquet

    for number, cells in enumerate(pyarrow.parquet.read_table(path).to_pylist(), start=1):
        if not _is_blank(cells.values()):
            yield Line(f"{path}, row {number}", {column_key(name): value for name, value in cells.items()})


def _workbook(path: Path, columns: Collection[str]) -> Iterator[Line]:
    """Every sheet that has the columns, since people keep a sheet per language and a sheet of notes."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names
        }
    except CalamineError as error:
        raise ValueError(error) from None
    tables = [name for name, rows in sheets.items() if any(_matches(row, columns) > 1 for row in rows[:100])]
    for name in tables or list(sheets)[:1]:
        for line in _grid(f"{path}, sheet {name}, row", enumerate(sheets[name], start=1), columns):
            yield line._replace(doubtful_marks=".")


_TEXT_READERS = {".csv": _delimited, ".tsv": _delimited, ".jsonl": _json_lines}
_READERS = {
    **_TEXT_READERS,
    **{f"{suffix}.gz": reader for suffix, reader in _TEXT_READERS.items()},
    ".parquet": _parquet,
    ".xlsx": _workbook,
}
SUFFIXES = tuple(_READERS)


def table_files(path: Path) -> list[Path]:
    """The file itself, or the tables in a folder, less hidden files and Excel's lock files."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        return [path]
    tables = (file for file in path.iterdir() if file.name.lower().endswith(SUFFIXES))
    return sorted(file for file in tables if not file.name.startswith((".", "~$")))


def read_table(path: Path, columns: Collection[str]) -> Iterator[Line]:
    """`columns` are the names, as `column_key` gives them, by which to recognise the header."""
    reader = next((_READERS[suffix] for suffix in SUFFIXES if path.name.lower().endswith(suffix)), None)
    if reader is None:
        raise UserError(
            f"{path} is not a kind of file that polyroute reads. Accepted: {', '.join(SUFFIXES)}."
        )
    try:
        yield from reader(path, columns)
    except UserError:
        raise
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: 'CSV UTF-8').") from None
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise UserError(
            f"{path} cannot be read ({error}). Check that it is whole and its suffix right."
        ) from None
