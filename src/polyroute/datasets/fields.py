"""One line of a table, read by field."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import Any

from polyroute.base.errors import UserError
from polyroute.datasets import exported
from polyroute.datasets.cells import cell_text, exact_text, items, look_up, parse_structure
from polyroute.datasets.layout import Layout
from polyroute.datasets.tables import Line
from polyroute.languages import language_code
from polyroute.reading.numerals import DIGITS, parse_digits
from polyroute.reading.text import plain

# How R, pandas and others write a figure that is missing.
_NO_NUMBER = ("", "NA", "N/A", "NaN", "nan", "<NA>", "None", "null")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_AMOUNT = re.compile(rf"([-+]?)[$€£]? ?({DIGITS}|[.,]\d+)(?:[eE]([-+]?\d{{1,2}})|/([1-9]\d*))? ?[$€£]?")


def has_column(line: Line, key: str) -> bool:
    try:
        look_up(line.cells, key)
    except LookupError:
        return False
    return True


class Row:
    """One line, read by field. Every complaint names the file and the line.

    The texts of a row that `export` wrote are `exact`: nothing in them is trimmed or tidied.
    """

    def __init__(self, line: Line, layout: Layout, keys: dict[str, list[str]]) -> None:
        self.place, self.layout, self._keys = line.place, layout, keys
        self.exact, self._original = exported.is_exported(line.cells), line
        self._line = Line(line.place, exported.restored(line.cells)) if self.exact else line
        self._fields = self._look_up_fields()

    def _look_up_fields(self) -> dict[str, Any]:
        """The cell of each field that the row has. That of a field with several columns is their list."""
        cells, fields = self._line.cells, {}
        for field, keys in self._keys.items():
            if len(keys) == 1 and "." not in keys[0]:
                if keys[0] in cells:
                    fields[field] = cells[keys[0]]
            elif any(has_column(self._line, key) for key in keys):
                fields[field] = [self.column(key) for key in keys] if len(keys) > 1 else self.column(keys[0])
        return fields | self.layout.values

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.place}: {problem}.")

    def under(self, layout: Layout) -> "Row":
        """The same line, with the fields that another layout names taken from its columns."""
        return Row(
            self._original, layout, self._keys | {field: layout.keys(field) for field in layout.columns}
        )

    def column(self, name: str) -> Any:
        """The cell of any column, or None."""
        try:
            return look_up(self._line.cells, name)
        except LookupError:
            return None

    def columns(self, field: str) -> list[str]:
        return self._keys[field]

    def unused_columns(self) -> list[str]:
        used = {key.partition(".")[0] for keys in self._keys.values() for key in keys}
        return [name for name in self._line.cells if name not in used]

    def has(self, field: str) -> bool:
        return field in self._fields

    def cell(self, field: str) -> Any:
        return self._fields.get(field)

    def raw(self, field: str, between: str = "\n") -> str:
        """A field's text, untrimmed. That of several columns, or of a passage in parts, is joined."""
        if (cell := self._fields.get(field)) is None:
            return ""
        if isinstance(cell, list) and (len(self._keys[field]) > 1 or field in ("context", "context_en")):
            return between.join(filter(None, map(self._trimmed, items(cell))))
        if isinstance(cell, list | dict):
            raise self.error(
                f"'{field}' must be a text, not a {type(cell).__name__}. Name a part of it by its path, as "
                f"in {self.layout.prefix}columns.{field}=NAME.PART"
            )
        return exact_text(cell) if self.exact else cell_text(cell)

    def _trimmed(self, cell: Any) -> str:
        return exact_text(cell) if self.exact else cell_text(cell).strip()

    def text(self, field: str) -> str:
        return self.raw(field) if self.exact else self.raw(field).strip()

    def required(self, field: str) -> str:
        if not (text := self.text(field)):
            raise self.error(f"'{field}' is empty. Fill it in, or remove the row")
        return text

    def name(self, field: str) -> str:
        """Names that look the same are the same."""
        if not (name := self.raw(field, between="/")).strip():
            self.required(field)
        # A generated response is stored under names as the user typed them.
        is_as_stored = self.exact and (field == "id" or self.column("model_settings"))
        return name if is_as_stored else unicodedata.normalize("NFKC", name.strip())

    def language(self) -> str:
        code = self.required("language")
        try:
            return language_code(code)
        except UserError as error:
            raise self.error(str(error).rstrip(".")) from None

    def count(self, field: str) -> int | None:
        value = self.number(field)
        if value is not None and (value < 0 or not value.is_integer()):
            raise self.error(f"'{field}' must be a whole number, not {self.text(field)}")
        return None if value is None else int(value)

    def number(self, field: str) -> float | None:
        if self.text(field) in _NO_NUMBER:
            return None
        return float(self.amount(field, self.cell(field)))

    def numbers(self, field: str) -> tuple[float, ...]:
        try:
            return tuple(float(item) for item in self.texts(field))
        except ValueError:
            raise self.error(f"'{field}' must be a list of numbers") from None

    def amount(self, field: str, cell: Any) -> Decimal:
        """One of a field's values as a number, by the file's decimal mark."""
        if isinstance(cell, int | float) and math.isfinite(cell):
            return Decimal(str(float(cell) if isinstance(cell, bool) else cell))
        text = plain(cell_text(cell).strip())
        if not (match := _AMOUNT.fullmatch(text)):
            other_task = f". For answers in words, set {self.layout.prefix}values.task=short"
            raise self.error(
                f"'{field}' must be a number, not '{text[:40]}'{other_task * (field == 'answer')}"
            )
        sign, digits, exponent, denominator = match.groups()
        mark = self.layout.decimal
        if mark is None and _GROUPED.fullmatch(digits) and digits[-4] in self._line.doubtful_marks:
            raise self.error(
                f"'{text}' may be a decimal or a thousand and more. Set {self.layout.prefix}decimal=. or "
                f"\"{self.layout.prefix}decimal=','\""
            )
        if mark == ",":
            digits = digits.translate(str.maketrans(".,", ",."))
        return parse_digits(digits, ".").scaleb(int(exponent or 0)) / int(denominator or 1) * int(f"{sign}1")

    def texts(self, field: str) -> tuple[str, ...]:
        """A list in one cell, as JSON or as pandas writes it, or one column per item."""
        return self.texts_in(field, self._fields[field]) if field in self._fields else ()

    def texts_in(self, field: str, cell: Any) -> tuple[str, ...]:
        if not isinstance(cell, list | dict):
            text = cell_text(cell).strip()
            cell = parse_structure(text) if text else []
        if cell is None:
            raise self.error(
                f'\'{field}\' must be a whole list such as ["one", "two"]. For one column per item, set '
                f"{self.layout.prefix}columns.{field}=[a,b]"
            )
        texts = [self._trimmed(item) for item in items(cell)]
        while texts and not texts[-1] and not self.exact:
            texts.pop()
        return tuple(texts)
