"""The rows of a CSV, TSV, JSON, Parquet or xlsx file, with their line numbers and no guessed types."""

import csv
import json
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from polyroute.base.containers import flatten
from polyroute.base.errors import UserError
from polyroute.rows.cells import cell_text, column_key, look_up
from polyroute.rows.streams import (
    RowLimit,
    is_too_deep,
    json_document,
    json_lines,
    opening,
    reading,
    too_deep,
    well_formed,
)

if TYPE_CHECKING:
    import pandas as pd

# What holds a table.
Source: TypeAlias = "Path | pd.DataFrame"
FRAME_NAME = "DataFrame"
MAX_CELL_CHARS = 10_000_000
_ROWS_KEYS = ("results", "data", "rows", "items", "examples", "samples", "observations")
_HEADER_SEARCH_ROWS = 30
_HEADER_SEARCH_BYTES = 200_000

# A row's place, for messages, and its cells under their names as the file spells them.
Record = tuple[str, dict[str, Any]]


class Line(NamedTuple):
    """`doubtful_marks` are those that, in this kind of file, may be a decimal mark or group thousands."""

    place: str
    cells: dict[str, Any]
    doubtful_marks: str = ""

    @classmethod
    def of(cls, place: str, cells: Mapping[str, Any]) -> "Line":
        return cls(place, {column_key(name): value for name, value in cells.items()})

    def has(self, key: str) -> bool:
        """Whether the line has a column, or the part of one that a dotted path names."""
        try:
            look_up(self.cells, key)
        except LookupError:
            return False
        return True

    def get(self, key: str) -> Any:
        """The cell of a column or of a dotted path, or None."""
        try:
            return look_up(self.cells, key)
        except LookupError:
            return None


class UnknownHeader(UserError):
    """No early row of a table names a column that was asked for."""


def _matches(row: Sequence[Any], columns: Collection[str]) -> int:
    return len({column_key(cell) for cell in row} & set(columns))


def _is_blank(cells: Iterable[Any]) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in cells)


def _repeats(row: Sequence[Any], header: list[str]) -> bool:
    return len(row) == len(header) and all(
        len(str(cell)) < 1000 and column_key(cell) == name for cell, name in zip(row, header, strict=True)
    )


def _grid(where: str, rows: Iterator[tuple[int, Sequence[Any]]], columns: Collection[str]) -> Iterator[Line]:
    """The header is the early row that names the most known columns; titles above it are skipped."""
    top = list(islice(((n, row) for n, row in rows if not _is_blank(row)), _HEADER_SEARCH_ROWS))
    if not top:
        return
    start = max(range(len(top)), key=lambda index: _matches(top[index][1], columns))
    header = [column_key(cell) for cell in top[start][1]]
    if not _matches(header, columns):
        begins = ",".join(map(cell_text, top[0][1]))[:60]
        raise UnknownHeader(
            f"{where} {top[0][0]} ('{begins}') names no known column, so the header seems to be missing. Add "
            "a first row such as question,option_a,option_b,answer."
        )
    if twice := sorted({name for name in header if name in columns and header.count(name) > 1}):
        raise UserError(f"{where} {top[start][0]}: the column '{twice[0]}' appears twice. Rename one.")
    # A column without a name gets the one that pandas and `datasets` give it.
    names = [name or f"unnamed:_{index}" for index, name in enumerate(header)]
    for source in (top[start + 1 :], rows):
        for number, row in source:
            if _is_blank(row) or _repeats(row, header):
                continue
            if not _is_blank(row[len(header) :]):
                raise UserError(
                    f"{where} {number}: {len(row)} cells under {len(header)} column names. "
                    "Put quotes around a text that contains the separator."
                )
            padded = [*row, *[None] * (len(header) - len(row))]
            yield Line(f"{where} {number}", dict(zip(names, padded, strict=False)))


def _separator(path: Path, columns: Collection[str]) -> str:
    """The one that splits some early line into the most known column names."""
    lines = (line for line in opening(path, _HEADER_SEARCH_BYTES).splitlines() if line.strip())
    top = [line.replace('"', "").strip() for line in islice(lines, _HEADER_SEARCH_ROWS)]
    return max(
        ",;\t|", key=lambda mark: max((_matches(line.split(mark), columns) for line in top), default=0)
    )


def _delimited(path: Path, columns: Collection[str], errors: str) -> Iterator[Line]:
    csv.field_size_limit(MAX_CELL_CHARS)
    separator, limit = _separator(path, columns), RowLimit(path)
    with limit.text(errors) as file:
        reader = csv.reader(file, delimiter=separator, strict=True, skipinitialspace=separator != "\t")

        def numbered() -> Iterator[tuple[int, Sequence[Any]]]:
            try:
                for row in reader:
                    yield limit.line, row
                    limit.begin_row(reader.line_num + 1)
            except csv.Error as error:
                raise UserError(
                    f"{path}, line {limit.line}: {error}. Check the quotes: a quote inside a quoted text is "
                    f'written twice (""). A cell may hold {MAX_CELL_CHARS:,} characters.'
                ) from None

        for line in _grid(f"{path}, line", numbered(), columns):
            yield line._replace(doubtful_marks={",": "", ";": ".,"}.get(separator, "."))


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


def _rows_in(document: dict[str, Any]) -> list[Any] | None:
    """An object's one array of objects, or the one under a usual name, at any depth."""
    arrays = {
        name: value
        for name, value in flatten(document)
        if value and isinstance(value, list) and isinstance(value[0], dict)
    }
    named = [value for name, value in arrays.items() if name.rpartition(".")[2] in _ROWS_KEYS]
    likely = named or list(arrays.values())
    return likely[0] if len(likely) == 1 else None


def _json(path: Path) -> Iterator[Record]:
    """An array of objects, alone or within an object; or JSON Lines under this suffix."""
    try:
        content = json_document(path, "Save it as JSON Lines, in FILE.jsonl.")
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise UserError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
        yield from json_lines(path)
        return
    if isinstance(content, dict):
        is_row = any(column_key(name) in ("question", "messages") for name in content)
        content = (None if is_row else _rows_in(content)) or [content]
    if not isinstance(content, list) or not all(isinstance(item, dict) for item in content):
        raise UserError(f"{path} must hold an array with one object per row.")
    yield from ((f"{path}, item {number}", item) for number, item in enumerate(content, start=1))


def _parquet(path: Path) -> Iterator[Record]:
    import pyarrow.parquet

    batches = pyarrow.parquet.ParquetFile(path).iter_batches(batch_size=2000)
    for number, cells in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
        yield f"{path}, row {number}", cells


_RECORD_READERS: dict[str, Callable[[Path], Iterator[Record]]] = {
    **dict.fromkeys((".jsonl", ".jsonl.gz"), json_lines),
    **dict.fromkeys((".json", ".json.gz"), _json),
    ".parquet": _parquet,
}
RECORD_SUFFIXES = tuple(_RECORD_READERS)
SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", *RECORD_SUFFIXES)


def suffix_of(path: Path) -> str | None:
    """Which of `SUFFIXES` the file has."""
    return next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), None)


def table_files(path: Path, nested: bool = False) -> list[Path]:
    """The file itself, or the tables in a folder and, if `nested`, in its folders.

    Hidden files and Excel's lock files are left out. So is a .json file beside other tables, unless it holds
    an array, since it is then more likely to hold settings.
    """
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        return [path]
    files = sorted(
        file
        for file in path.glob("**/*" if nested else "*")
        if suffix_of(file)
        and file.is_file()
        and not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
    )
    tables = [f for f in files if suffix_of(f) not in (".json", ".json.gz") or opening(f).startswith("[")]
    return tables or files


def read_records(path: Path) -> Iterator[Record]:
    """The rows of a file that has one of `RECORD_SUFFIXES`."""
    with reading(path):
        for place, cells in _RECORD_READERS[suffix_of(path) or ""](path):
            if not _is_blank(cells.values()):
                yield place, cells


def _plain(cell: Any) -> Any:
    """A cell of a DataFrame without NumPy's types, at any depth, and with None for NaN."""
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    elif hasattr(cell, "model_dump"):  # A reply of the openai client.
        cell = cell.model_dump()
    if isinstance(cell, dict):
        return {str(name): _plain(part) for name, part in cell.items()}
    if isinstance(cell, list | tuple):
        return list(map(_plain, cell))
    if isinstance(cell, str):
        return well_formed(cell)
    return None if isinstance(cell, float) and math.isnan(cell) else cell


def frame_lines(frame: "pd.DataFrame") -> Iterator[Line]:
    """An index that has a name counts as a column. Rows are counted from 0, as by `iloc`."""
    if not hasattr(frame, "itertuples"):
        raise UserError(f"Give a pandas DataFrame, not a {type(frame).__name__}: pd.DataFrame(rows).")
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    names = list(map(column_key, frame.columns))
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise UserError(f"{FRAME_NAME}: the column '{twice[0]}' appears twice. Rename one.")
    for number, row in enumerate(frame.astype(object).where(frame.notna(), None).to_numpy()):
        if is_too_deep(list(row)):
            raise too_deep(f"{FRAME_NAME}, row {number}")
        if not _is_blank(cells := list(map(_plain, row))):
            yield Line(f"{FRAME_NAME}, row {number}", dict(zip(names, cells, strict=True)))


def read_table(path: Path, columns: Collection[str], errors: str = "strict") -> Iterator[Line]:
    """`columns` are the names, as `column_key` gives them, by which to recognise the header.

    `errors` is as for `open`, and says what becomes of bytes in a CSV or TSV file that are not UTF-8.
    """
    suffix = suffix_of(path)
    if suffix is None:
        raise UserError(
            f"{path} is not a kind of file that polyroute reads. Accepted: {', '.join(SUFFIXES)}."
        )
    if suffix in RECORD_SUFFIXES:
        yield from (Line.of(*record) for record in read_records(path))
    else:
        with reading(path):
            yield from _workbook(path, columns) if suffix == ".xlsx" else _delimited(path, columns, errors)
