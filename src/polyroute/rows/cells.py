"""What one cell holds: a text, a list or an object. A spreadsheet has the last two as JSON or as printed.

`export` fits any text into such cells, and reading its rows undoes that.
"""

import ast
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from polyroute.rows.streams import parse_json, well_formed

_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")""", re.DOTALL)
_NUMPY_WORDS = re.compile(r"\b(?:array|np\.\w+)(?=\()|,\s*dtype=\w*")
_GAP_BETWEEN_NUMBERS = re.compile(r"(?<=[\d.fn])\s++(?=[-\d.in])")
_PRINTED_TEXTS = re.compile(r"""(?:array\()?[\[{]\s*(?:np\.str_\(|\{)?['"].*[\]})]|\[\]""", re.DOTALL)
# An object that stands for a text has it under one of these, as the answers of SQuAD and MKQA do.
_TEXT_KEYS = ("text", "aliases")
# How R, pandas and others write a figure that is missing.
NO_NUMBER = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "None", "null")
# This column marks an exported row, and names the kind of file that it was written for.
MARK = "polyroute_export"
XLSX_CELL_CHARS = 32_767
# A spreadsheet would run these as formulas, or drop the apostrophe. A plain number is harmless.
_NEEDS_APOSTROPHE = re.compile(r"\s*[=+@'-](?!\d+(?:\.\d+)?\Z)|[\t\r']")


@lru_cache(maxsize=1024)
def _column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip("\ufeff \t\xa0").lower())


def column_key(name: object) -> str:
    """A column's name, whatever its case and spacing."""
    return _column_key(str(name)[:1000])


def exact_text(cell: Any) -> str:
    if isinstance(cell, str):
        return well_formed(cell)
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def cell_text(cell: Any) -> str:
    return exact_text(cell).replace("\r\n", "\n")


def looks_like_texts(text: str) -> bool:
    """Whether a cell is a printed list or object of texts, and not, say, the interval `[1, 2]`."""
    return bool(_PRINTED_TEXTS.fullmatch(text))


def _as_python(printed: str) -> str:
    """NumPy's print of a value as a Python literal. It leaves out commas, and names types."""
    parts = _QUOTED.split(printed)
    has_commas = any("," in part for part in parts[::2])
    for index in range(0, len(parts), 2):
        between = _NUMPY_WORDS.sub("", parts[index])
        if 0 < index < len(parts) - 1 and between.isspace():
            between = ","
        elif not has_commas:
            between = _GAP_BETWEEN_NUMBERS.sub(",", between)
        parts[index] = between.replace("inf", "1e999").replace("nan", "None")
    return "".join(parts)


def parse_structure(text: str) -> list[Any] | dict[Any, Any] | None:
    """The list or object that a text spells. None if it spells none, or if NumPy left items out."""
    for parse in (parse_json, lambda printed: ast.literal_eval(_as_python(printed))):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = parse(text)
            if isinstance(value, list | tuple) and ... not in value:
                return list(value)
            if isinstance(value, dict):
                return value
    return None


def _inside(cell: Any, name: str) -> Any:
    """An object's field, a list's item by number, or that field of each of a list's objects."""
    if isinstance(cell, str):
        cell = parse_structure(cell)
    if isinstance(cell, dict):
        return {column_key(key): value for key, value in cell.items()}[name]
    if isinstance(cell, list):
        return cell[int(name)] if name.isdecimal() else [_inside(item, name) for item in cell]
    raise KeyError(name)


def look_up(cells: Mapping[str, Any], key: str) -> Any:
    """The cell of a column, or the part of one that a dotted path names. Raises LookupError without it."""
    if key in cells or "." not in key:
        return cells[key]
    column, *path = key.split(".")
    cell = cells[column]
    for name in path:
        cell = _inside(cell, name)
    return cell


def items(cell: Any) -> list[Any]:
    """The plain values in a list or object, in order."""
    if isinstance(cell, dict):
        cell = [cell[key] for key in _TEXT_KEYS if key in cell] or list(cell.values())
    return [item for part in cell for item in items(part)] if isinstance(cell, list) else [cell]


def is_exported(cells: Mapping[str, Any]) -> bool:
    return bool(cells.get(MARK))


def guarded(text: str) -> str:
    """A CSV cell that a spreadsheet shows as text."""
    return f"'{text}" if _NEEDS_APOSTROPHE.match(text) else text


def continuation(column: str, number: int) -> str:
    """The column with the second, third or later part of a text that is too long for one xlsx cell."""
    return f"{column}+{number}"


def restored(cells: Mapping[str, Any]) -> dict[str, Any]:
    """An exported row's cells as they were before they were guarded or split."""
    is_guarded = cells[MARK] == "csv"
    whole: dict[str, Any] = {}
    for name, cell in cells.items():
        column, is_continuation, _ = name.partition("+")
        if is_continuation and column in whole:
            whole[column] = f"{whole[column]}{cell}" if cell else whole[column]
        elif is_guarded and isinstance(cell, str) and guarded(cell[1:]) == cell:
            whole[name] = cell[1:]
        else:
            whole[name] = cell
    return whole
