"""Which of a table's columns holds which field."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile
from string import ascii_lowercase
from typing import Any, Self

from polyroute.base.errors import UserError
from polyroute.rows.layout import FIELDS, Layout
from polyroute.rows.tables import Line

OTHER_NAMES = {
    "options": ("choices",),
    "answer": ("answers",),
    "context": ("passage", "paragraph", "story"),
    "response": ("completion",),
}
_OPTION_COLUMN = re.compile(r"option_?(?:[a-z]|\d+)")


def _option_columns(present: Collection[str]) -> list[str]:
    """The columns that hold one option each: `option_a`, `option_b`, or else `a`, `b`, `c`."""
    if named := sorted(filter(_OPTION_COLUMN.fullmatch, present), key=lambda key: (len(key), key)):
        return named
    lettered = list(takewhile(present.__contains__, ascii_lowercase))
    return lettered if len(lettered) > 2 and "choices" not in present else []


@dataclass(frozen=True)
class Columns:
    """A layout, applied to one table. `keys` lists each field's columns, and is empty for one left out."""

    layout: Layout
    keys: dict[str, list[str]]

    @classmethod
    def among(cls, present: Collection[str], layout: Layout) -> Self:
        """The columns that the layout names, or else those of the table that have a field's usual name."""
        keys = {field: layout.keys(field) for field in FIELDS}
        for field, other_names in OTHER_NAMES.items():
            if field not in layout.columns and field not in present:
                keys[field] = [name for name in other_names if name in present][:1] or keys[field]
        if "answer" not in layout.columns and keys["answer"] == keys["response"]:
            keys["answer"] = []  # A reply is not its own gold.
        if "options" not in layout.columns and "options" not in present:
            keys["options"] = _option_columns(present) or keys["options"]
        return cls(layout, keys)

    def fields_of(self, line: Line) -> dict[str, Any]:
        """The cell of each field that a line has. A field with several columns gets the list of them."""
        cells, fields = line.cells, {}
        for field, keys in self.keys.items():
            if len(keys) == 1 and "." not in keys[0]:
                if keys[0] in cells:
                    fields[field] = cells[keys[0]]
            elif any(map(line.has, keys)):
                fields[field] = list(map(line.get, keys)) if len(keys) > 1 else line.get(keys[0])
        return fields | self.layout.values

    def missing(self, line: Line, field: str, key: str | None = None) -> UserError:
        """The error for a line that lacks a field's column `key`, by default its first."""
        key = key or next(iter(self.keys[field]), field)
        found = ", ".join(line.cells)[:300]
        return UserError(f"{line.place}: no column '{key}' among {found}. {self.layout.how_to_supply(field)}")
