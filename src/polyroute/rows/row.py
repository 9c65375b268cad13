"""A table's lines as rows: which column holds which field, and what its cell means."""

import logging
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice, takewhile
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from polyroute.base.errors import UserError
from polyroute.datasets.chats import UnreadableChat, request_in
from polyroute.languages import language_code, language_name
from polyroute.logs.application import AS_IS, REPLY_COLUMNS, REQUEST_COLUMNS, read_logged
from polyroute.reading.numerals import DIGITS, parse_digits
from polyroute.reading.text import plain
from polyroute.rows.cells import (
    NO_NUMBER,
    cell_text,
    exact_text,
    is_exported,
    items,
    look_up,
    parse_structure,
    restored,
)
from polyroute.rows.layout import FIELDS, Layout
from polyroute.rows.names import language_of_file
from polyroute.rows.tables import FRAME_NAME, Line, Source, UnknownHeader, frame_lines, read_table

log = logging.getLogger(__name__)
# So many rows show what a table is like.
PREVIEW_ROWS = 200
_OTHER_NAMES = {
    "options": ("choices",),
    "answer": ("answers",),
    "context": ("passage", "paragraph", "story"),
    "response": ("completion",),
}
_WHOLE_FLOAT = re.compile(r"^(0|-?[1-9]\d*)\.0$")
_OPTION_COLUMN = re.compile(r"option_?(?:[a-z]|\d+)")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_AMOUNT = re.compile(rf"([-+]?)[$€£]? ?({DIGITS}|[.,]\d+)(?:[eE]([-+]?\d{{1,2}})|/([1-9]\d*))? ?[$€£]?")


def has_column(line: Line, key: str) -> bool:
    try:
        look_up(line.cells, key)
    except LookupError:
        return False
    return True


class OddLanguage(UserError):
    """A row's language is blank, or is no language."""


def without_float_mark(text: str) -> str:
    """`1` for `1.0`, as pandas writes a whole number in a column that has a gap."""
    return _WHOLE_FLOAT.sub(r"\1", text) if text.endswith(".0") else text


class Row:
    """One line, read by field. Every complaint names the file and the line.

    The texts of a row that `export` wrote are `exact`: nothing in them is trimmed or tidied. One that
    `is_logged` is a request of an application. `chat` is that request, or `fault` why it cannot be read.
    """

    def __init__(self, line: Line, layout: Layout, keys: dict[str, list[str]]) -> None:
        self.place, self.layout, self._keys = line.place, layout, keys
        self.exact, self.line = is_exported(line.cells), line
        self._line = Line(line.place, restored(line.cells)) if self.exact else line
        self._fields = self._look_up_fields()
        # The proxy's rows name their route. Another table's column `audited` means something else.
        self.is_traffic = not self.exact and self._line.cells.keys() >= {"audited", "dataset", "strategy"}
        # Other tables may have polyroute's further columns with another meaning.
        self.is_polyroutes = self.exact or self.is_traffic
        self._filled: tuple[str, ...] = ()
        self.chat: dict[str, Any] = {}
        self.fault: str | None = None
        try:
            self._read_chat()
        except UnreadableChat as error:
            self.fault = str(error)
        is_replayed = cell_text(self.cell("strategy")).strip().lower() == AS_IS
        self.is_logged = not self.exact and bool(self.chat or self.fault or is_replayed or self.is_traffic)
        language = cell_text(self.cell("language")).strip().lower()
        self.detects_language = language == "auto" or (self.is_logged and language in ("", "unknown", "und"))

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

    def _read_chat(self) -> None:
        if self.is_polyroutes:
            self.chat = request_in(self.cell("request")) or {}
        elif logged := read_logged(self._line.cells, self._fields, self.layout):
            self.chat = logged.request
            self._fields |= logged.fields
            for field, cell in logged.defaults:
                self.fill(field, cell)

    @property
    def messages(self) -> list[dict[str, Any]]:
        return self.chat.get("messages", [])

    @property
    def has_id(self) -> bool:
        """A logged request whose id is blank gets one, as if it had no such column."""
        return self.has("id") and not (self.is_logged and self.cell("id") in (None, ""))

    def fill(self, field: str, cell: Any) -> bool:
        """Give a field a value, unless it has one or the layout leaves it out. Returns whether it did."""
        is_blank = cell is not None and self._keys[field] and self._fields.get(field) in (None, "")
        if is_blank:
            self._fields[field] = cell
            self._filled += (field,)
        return bool(is_blank)

    def states(self, field: str) -> bool:
        """Whether a column of its own or the layout gives a field, and it was not filled in."""
        return self._fields.get(field) not in (None, "") and field not in self._filled

    def set_language(self, code: str) -> None:
        self._fields["language"] = code

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.place}: {problem}.")

    def under(self, layout: Layout) -> "Row":
        """The same line, with the fields that another layout names taken from its columns."""
        return Row(self.line, layout, self._keys | {field: layout.keys(field) for field in layout.columns})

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
        if isinstance(cell, str):
            return exact_text(cell) if self.exact else cell_text(cell)
        if isinstance(cell, list) and (len(self._keys[field]) > 1 or field in ("context", "context_en")):
            return between.join(filter(None, map(self._trimmed, items(cell))))
        if isinstance(cell, list | dict):
            raise self.error(
                f"'{field}' must be a text, not a {type(cell).__name__}. Name a part of it by its path, as "
                f"in {self.layout.prefix}columns.{field}=NAME.PART"
            )
        return exact_text(cell)

    def _trimmed(self, cell: Any) -> str:
        return exact_text(cell) if self.exact else cell_text(cell).strip()

    def text(self, field: str) -> str:
        if field not in self._fields:
            return ""
        return self.raw(field) if self.exact else self.raw(field).strip()

    def required(self, field: str) -> str:
        if not (text := self.text(field)):
            raise self.error(f"'{field}' is empty. Fill it in, or remove the row")
        return text

    def name(self, field: str) -> str:
        """Names that look the same are the same."""
        if not (name := self.raw(field, between="/")).strip():
            self.required(field)
        if field == "id" and ".0" in name and not self.exact:
            name = "/".join(map(without_float_mark, name.strip().split("/")))
        # A generated response is stored under names as the user typed them.
        is_as_stored = (self.exact and field == "id") or (
            self.is_polyroutes and self.column("model_settings")
        )
        return name if is_as_stored else unicodedata.normalize("NFKC", name.strip())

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


def _per_language(lines: Iterable[Line], layout: Layout) -> Iterator[Line]:
    """A line for each language of one whose question is an object by language, as MKQA's are."""
    question = next(iter(layout.keys("question")), "")
    for line in lines:
        versions = line.cells.get(question)
        if not (versions and isinstance(versions, dict)) or not all(
            re.fullmatch(r"\w{2,3}([_-]\w+)?", v) for v in versions
        ):
            yield line
            continue
        chosen = layout.values.get("language")
        for code in versions:
            if chosen in (None, "auto") or language_code(str(chosen)) == language_code(code):
                own = {name: cell.get(code) for name, cell in line.cells.items() if isinstance(cell, dict)}
                yield line._replace(cells={**line.cells, **own, "language": code})


def _keys(layout: Layout, columns: Collection[str]) -> dict[str, list[str]]:
    """The columns of each field."""
    keys = {field: layout.keys(field) for field in FIELDS}
    for field, other_names in _OTHER_NAMES.items():
        if field not in layout.columns and field not in columns:
            keys[field] = [name for name in other_names if name in columns][:1] or keys[field]
    if "answer" not in layout.columns and keys["answer"] == keys["response"]:
        keys["answer"] = []  # A reply is not its own gold.
    if "options" not in layout.columns and "options" not in columns:
        spread = sorted(filter(_OPTION_COLUMN.fullmatch, columns), key=lambda key: (len(key), key))
        lettered = list(takewhile(columns.__contains__, ascii_lowercase))
        if spread or (len(lettered) > 2 and "choices" not in columns):
            keys["options"] = spread or lettered
    return keys


def _missing(line: Line, field: str, key: str, layout: Layout) -> UserError:
    found = ", ".join(line.cells)[:300]
    return UserError(f"{line.place}: no column '{key}' among {found}. {layout.how_to_supply(field)}")


def rows_of(lines: Iterable[Line], layout: Layout, also_required: Sequence[str] = ()) -> Iterator[Row]:
    """One table's lines. Each must have the required columns, and some the others that `layout` names.

    In a log, it is enough that some have them, since its failed requests and other calls do not.
    """
    lines = _per_language(lines, layout)
    preview = list(islice(lines, PREVIEW_ROWS))
    keys = _keys(layout, {name for line in preview for name in line.cells})
    for field in layout.columns.keys() - layout.values.keys() if preview else ():
        for key in keys[field]:
            if not any(has_column(line, key) for line in preview):
                raise _missing(preview[0], field, key, layout)
    required = [field for field in ("question", "language", *also_required) if field not in layout.values]
    first_rows = [Row(line, layout, keys) for line in preview]
    if logged := [row for row in first_rows if row.is_logged]:
        supplied = {"language", "dataset", *(field for field in required for row in logged if row.has(field))}
        required = [field for field in required if field not in supplied]
    for row in chain(first_rows, (Row(line, layout, keys) for line in lines)):
        for field in required:
            if not (row.has(field) or row.fault):
                raise _missing(row.line, field, next(iter(keys[field]), field), layout)
        yield row


def table_lines(table: Source, layout: Layout) -> tuple[Line, Iterator[Line]]:
    """A table's first line, and all of its lines."""
    names = {key.partition(".")[0] for field in FIELDS for key in layout.keys(field)}
    names |= {"request.messages", *chain(*_OTHER_NAMES.values()), *REQUEST_COLUMNS, *REPLY_COLUMNS}
    if isinstance(table, Path):
        name, lines = str(table), read_table(table, names)
    else:
        name, lines = f"The {FRAME_NAME}", frame_lines(table)
    try:
        first = next(lines, None)
    except UnknownHeader as error:
        raise UserError(f"{error} If that is the header: {layout.how_to_supply('question')}") from None
    if first is None:
        raise UserError(f"{name} has no rows.")
    return first, chain([first], lines)


def with_language_of_file(layout: Layout, path: Source, first: Line) -> Layout:
    """The layout with the language in the file's name, if nothing else gives one and it is no log."""
    is_given = "language" in layout.values or any(has_column(first, key) for key in layout.keys("language"))
    is_multilingual = any(isinstance(first.cells.get(key), dict) for key in layout.keys("question"))
    if is_given or is_multilingual or "language" in layout.columns or not isinstance(path, Path):
        return layout
    if Row(first, layout, _keys(layout, first.cells)).is_logged or not (code := language_of_file(path)):
        return layout
    log.info("%s has no column 'language', so its name decides: %s.", path.name, language_name(code))
    return layout.replace(values={**layout.values, "language": code})


def read_rows(path: Source, layout: Layout, also_required: Sequence[str] = ()) -> Iterator[Row]:
    first, lines = table_lines(path, layout)
    return rows_of(lines, with_language_of_file(layout, path, first), also_required)
