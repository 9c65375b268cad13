"""Writing exported rows as JSON Lines, Parquet, CSV, TSV or xlsx, so that `import` reads them back whole."""

import csv
import gzip
import io
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from polyroute.base.errors import UserError
from polyroute.base.files import replacing
from polyroute.exchange.exporter import COLUMNS
from polyroute.rows.cells import MARK, XLSX_CELL_CHARS, continuation, guarded
from polyroute.rows.tables import suffix_of

Rows = Iterable[dict[str, Any]]
_XLSX_ROWS = 1_048_576
_PARQUET_BATCH = 10_000


def _flat(cell: Any) -> Any:
    """A list or a truth value as JSON, and an empty list as nothing."""
    if isinstance(cell, bool):
        return str(cell).lower()
    return (orjson.dumps(cell).decode() if cell else None) if isinstance(cell, list) else cell


def _json_lines(file: BinaryIO, rows: Rows) -> None:
    for row in rows:
        file.write(orjson.dumps({**row, MARK: "jsonl"}, option=orjson.OPT_APPEND_NEWLINE))


def _delimited(file: BinaryIO, rows: Rows, separator: str = ",") -> None:
    """With a byte order mark, without which Excel misreads UTF-8."""
    with io.TextIOWrapper(file, encoding="utf-8-sig", newline="") as text:
        writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow([*COLUMNS, MARK])
        for row in rows:
            cells = map(_flat, row.values())
            writer.writerow([*(guarded(cell) if isinstance(cell, str) else cell for cell in cells), "csv"])


def _parquet(file: BinaryIO, rows: Rows) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    types: dict[Any, Any] = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    types |= {list[str]: pa.list_(pa.string()), list[float]: pa.list_(pa.float64())}
    schema = pa.schema({name: types[kind] for name, kind in {**COLUMNS, MARK: str}.items()})
    marked = ({**row, MARK: "parquet"} for row in rows)
    with pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        while batch := list(islice(marked, _PARQUET_BATCH)):
            writer.write_table(pa.Table.from_pylist(batch, schema))


class _AllDigits(float):
    """A number that XlsxWriter, which formats with 16 digits, writes with all that it has."""

    def __format__(self, spec: str) -> str:
        return repr(self)


def _xlsx_cells(row: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Excel counts some characters as two, so a long text is cut into parts of half a cell."""
    size = XLSX_CELL_CHARS // 2
    for name, cell in zip(row, map(_flat, row.values()), strict=True):
        if isinstance(cell, str) and len(cell.encode("utf-16-le")) > 2 * XLSX_CELL_CHARS:
            yield name, cell[:size]
            for number, start in enumerate(range(size, len(cell), size), start=2):
                yield continuation(name, number), cell[start : start + size]
        elif cell is not None:
            yield name, _AllDigits(cell) if isinstance(cell, float) else cell


def _workbook(file: BinaryIO, rows: Rows) -> None:
    import xlsxwriter

    columns = {name: index for index, name in enumerate([*COLUMNS, MARK])}
    with xlsxwriter.Workbook(file, {"use_zip64": True}) as book:
        sheet = book.add_worksheet("responses")
        for number, row in enumerate(rows, start=1):
            if number == _XLSX_ROWS:
                raise UserError(f"A sheet holds {_XLSX_ROWS:,} rows. Export to a .parquet file.")
            for name, cell in _xlsx_cells({**row, MARK: "xlsx"}):
                write = sheet.write_string if isinstance(cell, str) else sheet.write_number
                write(number, columns.setdefault(name, len(columns)), cell)
        sheet.write_row(0, 0, columns)
        sheet.freeze_panes(1, 0)


_WRITERS: dict[str, Callable[[Any, Rows], None]] = {
    **dict.fromkeys((".jsonl", ".jsonl.gz"), _json_lines),
    **dict.fromkeys((".csv", ".csv.gz"), _delimited),
    **dict.fromkeys((".tsv", ".tsv.gz"), partial(_delimited, separator="\t")),
    ".parquet": _parquet,
    ".xlsx": _workbook,
}


def write_rows(path: Path, rows: Rows) -> int:
    """Write the kind of file that the suffix names, and return the number of rows."""
    if (writer := _WRITERS.get(suffix_of(path) or "")) is None:
        raise UserError(
            f"{path} is not a kind of file that export writes. End it in one of: {', '.join(_WRITERS)}."
        )
    counter = count()
    opener: Any = partial(gzip.open, compresslevel=6) if path.suffix.lower() == ".gz" else open
    with replacing(path) as scratch, opener(scratch, "wb") as file:
        writer(file, (row for row, _ in zip(rows, counter, strict=False)))
    return next(counter)
