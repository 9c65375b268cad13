"""Opening a store's files: their headers, and when each was last used."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from polyroute.languages import language_code
from polyroute.store import migrate
from polyroute.store.header import FORMAT, DamagedHeader, Header, read_header

log = logging.getLogger(__name__)


class StoreFile(NamedTuple):
    """A file in today's format, with what its first line says. A migrated one is a copy, for reading only."""

    path: Path
    header: Header
    created: float
    is_migrated: bool


def open_file(path: Path, may_write: bool = True) -> StoreFile:
    """The file, or its migrated copy. Without `may_write`, nothing is put beside it."""
    format_number, header, created = read_header(path)
    if is_older := format_number < FORMAT:
        path = migrate.migrated(path, header, may_write)
        _, header, created = read_header(path)
    return StoreFile(path, _with_standard_code(header), created, is_older)


def readable(paths: Iterable[Path]) -> Iterator[StoreFile]:
    """The files that have a header, in the order of their paths."""
    for path in sorted(paths):
        with suppress(DamagedHeader):
            yield open_file(path)


def _with_standard_code(header: Header) -> Header:
    """The header with its language's code in the standard spelling."""
    code, prompt = language_code(header.language), header.prompt
    if prompt and header.language in prompt.get("pinned", {}):
        prompt = {**prompt, "pinned": {code: prompt["pinned"][header.language]}}
    return replace(header, language=code, prompt=prompt)


def last_used(path: Path) -> float:
    """When `generate` or `import` last ran with a file. A file time would not survive a copy."""
    marker = path.with_suffix(".used")
    try:
        return float(marker.read_text()) if marker.exists() else 0.0
    except ValueError:
        log.warning("%s holds no time, so its responses count as the oldest. It is safe to delete.", marker)
        return 0.0
