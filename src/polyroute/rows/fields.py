"""One line's cells, read by field as texts, names, numbers or lists."""

import math
import re
import unicodedata
from copy import copy
from decimal import Decimal
from typing import Any, Self

from polyroute.base.errors import UserError
from polyroute.languages import language_code
from polyroute.reading.numerals import DIGITS, parse_digits
from polyroute.reading.text import plain
from polyroute.rows.cells import NO_NUMBER, cell_text, exact_text, items, parse_structure
from polyroute.rows.layout import Columns, Layout
from polyroute.rows.tables import Line

_WHOLE_FLOAT = re.compile(r"^(0|-?[1-9]\d*)\.0$")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_AMOUNT = re.compile(rf"([-+]?)[$€£]? ?({DIGITS}|[.,]\d+)(?:[eE]([-+]?\d{{1,2}})|/([1-9]\d*))? ?[$€£]?")


class OddLanguage(UserError):
    """A row's language is blank, or is no language."""


def without_float_mark(text: str) -> str:
    """`1` for `1.0`, as pandas writes a whole number in a column that has a gap."""
    return _WHOLE_FLOAT.sub(r"\1", text) if text.endswith(".0") else text


class Fields:
    """A line's cells by field, with their texts tidied. Every error names the file and the line."""

    def __init__(self, line: Line, columns: Columns) -> None:
        self.line, self.columns = line, columns
        self.cells = columns.fields_of(line)
        self._filled: tuple[str, ...] = ()

    @property
    def place(self) -> str:
        return self.line.place

    @property
    def layout(self) -> Layout:
        return self.columns.layout

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.place}: {problem}.")

    def under(self, layout: Layout) -> Self:
        """The same line, with the fields that another layout names taken from its columns."""
        other = copy(self)
        keys = {field: layout.keys(field) for field in layout.columns}
        other.columns = Columns(layout, self.columns.keys | keys)
        other.cells = other.columns.fields_of(self.line)
        return other

    def unused_columns(self) -> list[str]:
        used = {key.partition(".")[0] for keys in self.columns.keys.values() for key in keys}
        return [name for name in self.line.cells if name not in used]

    def has(self, field: str) -> bool:
        return field in self.cells

    def cell(self, field: str) -> Any:
        return self.cells.get(field)

    def fill(self, field: str, cell: Any) -> bool:
        """Give a field a value, unless it has one or the layout leaves it out. Returns whether it did."""
        if cell is None or not self.columns.keys[field] or self.cells.get(field) not in (None, ""):
            return False
        self.cells[field] = cell
        self._filled += (field,)
        return True

    def states(self, field: str) -> bool:
        """Whether the file or the layout gives a field, as opposed to `fill`."""
        return self.cells.get(field) not in (None, "") and field not in self._filled

    def _untrimmed(self, cell: Any) -> str:
        return cell_text(cell)

    def _trim(self, text: str) -> str:
        return text.strip()

    def _item_texts(self, cell: Any) -> list[str]:
        return [self._trim(self._untrimmed(item)) for item in items(cell)]

    def raw(self, field: str, between: str = "\n") -> str:
        """A field's text, untrimmed. That of several columns, or of a passage in parts, is joined."""
        if (cell := self.cells.get(field)) is None:
            return ""
        if isinstance(cell, str):
            return self._untrimmed(cell)
        if isinstance(cell, list) and (
            len(self.columns.keys[field]) > 1 or field in ("context", "context_en")
        ):
            return between.join(filter(None, self._item_texts(cell)))
        if isinstance(cell, list | dict):
            raise self.error(
                f"'{field}' must be a text, not a {type(cell).__name__}. Name a part of it by its path, as "
                f"in {self.layout.prefix}columns.{field}=NAME.PART"
            )
        return exact_text(cell)

    def text(self, field: str) -> str:
        return self._trim(self.raw(field)) if field in self.cells else ""

    def required(self, field: str) -> str:
        if not (text := self.text(field)):
            raise self.error(f"'{field}' is empty. Fill it in, or remove the row")
        return text

    def written_name(self, field: str) -> str:
        """A name or an id, which must not be blank. Several columns are joined by slashes."""
        if not (name := self.raw(field, between="/")).strip():
            self.required(field)
        if field == "id" and ".0" in name:
            return "/".join(map(without_float_mark, name.strip().split("/")))
        return name

    def name(self, field: str) -> str:
        """`written_name`, normalised so that names which look the same are the same."""
        return unicodedata.normalize("NFKC", self.written_name(field).strip())

    def language(self) -> str:
        try:
            return language_code(self.text("language"))
        except UserError as error:
            problem = str(error).rstrip(".") if self.text("language") else "'language' is empty. Fill it in"
            advice = f"To detect each row's, set {self.layout.prefix}values.language=auto"
            raise OddLanguage(f"{self.place}: {problem}. {advice}.") from None

    def flag(self, field: str) -> bool | None:
        text = without_float_mark(self.text(field).lower())
        if text not in ("", "true", "false", "1", "0"):
            raise self.error(f"'{field}' must be true or false. To leave it out, set columns.{field}=[]")
        return text in ("true", "1") if text else None

    def count(self, field: str) -> int | None:
        value = self.number(field)
        if value is not None and (value < 0 or not value.is_integer()):
            raise self.error(f"'{field}' must be a whole number, not {self.text(field)}")
        return None if value is None else int(value)

    def number(self, field: str) -> float | None:
        if type(cell := self.cell(field)) is int:
            return float(cell)
        if self.text(field) in NO_NUMBER:
            return None
        return float(self.amount(field, cell))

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
            fix = f"To leave the column out, set {self.layout.prefix}columns.{field}=[]"
            if field == "answer":
                fix = f"For answers in words, set {self.layout.prefix}values.task=short"
            raise self.error(f"'{field}' must be a number, not '{text[:40]}'. {fix}")
        sign, digits, exponent, denominator = match.groups()
        mark = self.layout.decimal
        if mark is None and _GROUPED.fullmatch(digits) and digits[-4] in self.line.doubtful_marks:
            raise self.error(
                f"'{text}' may be a decimal or a thousand and more. Set {self.layout.prefix}decimal=. or "
                f"\"{self.layout.prefix}decimal=','\""
            )
        if mark == ",":
            digits = digits.translate(str.maketrans(".,", ",."))
        return parse_digits(digits, ".").scaleb(int(exponent or 0)) / int(denominator or 1) * int(f"{sign}1")

    def texts(self, field: str) -> tuple[str, ...]:
        """A list in one cell, as JSON or as pandas writes it, or one column per item."""
        return self.texts_in(field, self.cells[field]) if field in self.cells else ()

    def texts_in(self, field: str, cell: Any) -> tuple[str, ...]:
        if not isinstance(cell, list | dict):
            text = cell_text(cell).strip()
            cell = parse_structure(text) if text else []
        if cell is None:
            raise self.error(
                f'\'{field}\' must be a whole list such as ["one", "two"]. For one column per item, set '
                f"{self.layout.prefix}columns.{field}=[a,b]"
            )
        return tuple(self._without_padding(self._item_texts(cell)))

    def _without_padding(self, texts: list[str]) -> list[str]:
        """A list without the blanks at its end, which a row with fewer options than columns has."""
        while texts and not texts[-1]:
            texts.pop()
        return texts
