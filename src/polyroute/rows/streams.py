"""Text and JSON from a file that may be gzipped, within limits that are checked while it is read."""

import gzip
import io
import json
import logging
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from polyroute.base.errors import UserError

log = logging.getLogger(__name__)
MAX_ROW_BYTES = 32_000_000
MAX_DOCUMENT_BYTES = 100_000_000
# Far more than any schema has, and little enough for all the code that walks a value recursively.
MAX_NESTING = 100
# What a file holds if a program appends to it as requests come, so that a crash may tear a row.
_APPENDED = re.compile(r'"(?:messages|request|audited)":|"dataset":\s*"traffic')
_LOG_OPENING_BYTES = 100_000
_ROW_OPENING = re.compile(r'\{"(?:id|model|time\w*|request|messages)":')
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever is wrong with a file's bytes into one message."""
    try:
        yield
    except UserError:
        raise
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: 'CSV UTF-8').") from None
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise UserError(
            f"{path} cannot be read ({error}). Check that it is whole and its suffix right."
        ) from None


def layout_fault(error: Exception) -> str:
    """What an error says about JSON that lacks the layout which was expected of it."""
    return (
        f"it has no field {error}" if isinstance(error, KeyError) else "a field is empty or of another kind"
    )


def _open(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def opening(path: Path, size: int = 4096) -> str:
    """The first text of a file, by which to tell what it holds."""
    with reading(path), _open(path) as file:
        return file.read(size).decode("utf-8-sig", errors="ignore").lstrip()


class RowLimit(io.RawIOBase):
    """A file's bytes. It refuses to go more than `MAX_ROW_BYTES` past the last call of `begin_row`."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, _open(path)
        self.begin_row(1)

    def begin_row(self, line: int) -> None:
        self.line, self._left = line, MAX_ROW_BYTES

    def text(self, errors: str = "strict") -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BufferedReader(self, 1 << 16), "utf-8-sig", errors, newline="")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._left < 0:
            raise UserError(
                f"{self._path}, line {self.line}: the row is longer than the limit of "
                f"{MAX_ROW_BYTES // 1_000_000} MB. Shorten it, or check the file's quotes and line ends."
            )
        size = self._file.readinto(buffer)
        self._left -= size
        return size

    def close(self) -> None:
        super().close()
        if hasattr(self, "_file"):
            self._file.close()


def well_formed(text: str) -> str:
    """The text with `?` for each half of a character, which a cut in the middle of an emoji leaves."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def too_deep(place: object) -> UserError:
    return UserError(
        f"{place}: a value is nested too deeply, in over {MAX_NESTING} lists or objects. Remove it."
    )


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        holders = [each for each in level if isinstance(each, list | dict)]
        if not holders:
            return False
        level = [part for each in holders for part in (each.values() if isinstance(each, dict) else each)]
    return True


def parse_json(text: str) -> Any:
    """The value that a text spells. Raises RecursionError if it is nested more than `MAX_NESTING` deep."""
    value = json.loads(text)
    if text.count("[") + text.count("{") > MAX_NESTING and is_too_deep(value):
        raise RecursionError
    if _SURROGATE_ESCAPE.search(text):
        return json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
    return value


def _require_utf8(text: str) -> None:
    """Lines are decoded leniently, since a torn one may end inside a character. Others must not."""
    if not text.isascii():
        text.encode(errors="surrogateescape").decode()


def _after_torn_row(text: str) -> Any:
    """The whole row that was appended to a torn one without a new line, if there is any."""
    for match in islice(_ROW_OPENING.finditer(text, 1), 20):
        with suppress(ValueError, RecursionError):
            if len(value := parse_json(text[match.start() :])) > 2:
                return value
    return None


def json_lines(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each line's place, for messages, and its object. In a log, a row that a crash tore is skipped."""
    limit, torn, rows = RowLimit(path), list[str](), 0
    with limit.text(errors="surrogateescape") as file:
        for number, text in enumerate(file, start=1):
            limit.begin_row(number + 1)
            if text.isspace():
                continue
            place = f"{path}, line {number}"
            try:
                value = parse_json(text)
            except RecursionError:
                raise too_deep(place) from None
            except ValueError as error:
                if not (text.startswith(("{", "\0")) and _APPENDED.search(opening(path, _LOG_OPENING_BYTES))):
                    _require_utf8(text)
                    raise UserError(
                        f"{place}: not valid JSON ({error}). Each line must be one object."
                    ) from None
                torn.append(str(number))
                if (value := _after_torn_row(text)) is None:
                    continue
            else:
                _require_utf8(text)
            if not isinstance(value, dict):
                raise UserError(f"{place}: each line must be one JSON object. Name a JSON array FILE.json.")
            rows += 1
            yield place, value
    if len(torn) > rows:
        raise UserError(f"{path}, line {torn[0]}: not valid JSON. Each line must be one object.")
    if torn:
        log.warning(
            "%s: skipped what is no whole row, as a crash leaves it, in line %s.", path, ", ".join(torn[:10])
        )


def json_document(path: Path, smaller: str) -> Any:
    """A file's one JSON value. `smaller` says what to do about a file that is too large."""
    with _open(path) as file:
        content = file.read(MAX_DOCUMENT_BYTES + 1)
    if len(content) > MAX_DOCUMENT_BYTES:
        raise UserError(
            f"{path} is larger than the limit of {MAX_DOCUMENT_BYTES // 1_000_000} MB for a .json file. "
            f"{smaller}"
        )
    try:
        return parse_json(content.decode("utf-8-sig"))
    except RecursionError:
        raise too_deep(path) from None
