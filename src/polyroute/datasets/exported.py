"""How `export` fits any text into a spreadsheet's cells, and how reading such a row undoes that."""

import re
from collections.abc import Mapping
from typing import Any

# This column marks an exported row, and names the kind of file that it was written for.
MARK = "polyroute_export"
XLSX_CELL_CHARS = 32_767
# A spreadsheet would run these as formulas, or drop the apostrophe. A plain number is harmless.
_NEEDS_APOSTROPHE = re.compile(r"\s*[=+@'-](?!\d+(?:\.\d+)?\Z)|[\t\r']")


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
