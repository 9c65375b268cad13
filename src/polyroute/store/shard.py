"""The responses of one model, dataset, strategy and language, under one setup and wording."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from polyroute.base.files import locked, replacing
from polyroute.calls import Reply
from polyroute.money import Usage
from polyroute.records import Example, Response
from polyroute.store.bills import bills
from polyroute.store.grades import grades_path, with_grades
from polyroute.store.header import Header, open_file
from polyroute.store.index import ShardIndex, ShardWriter
from polyroute.store.lines import CallLine, FailureLine, ResponseLine, question_key, read_lines

log = logging.getLogger(__name__)


class Contents(NamedTuple):
    """The newest response per question id, and the ids whose request failed and has no response yet."""

    rows: dict[str, tuple[Example, Response]]
    failed: set[str]


def last_used(path: Path) -> float:
    """When `generate` or `import` last ran with a file. A file time would not survive a copy."""
    marker = path.with_suffix(".used")
    try:
        return float(marker.read_text()) if marker.exists() else 0.0
    except ValueError:
        log.warning("%s holds no time, so its responses count as the oldest. It is safe to delete.", marker)
        return 0.0


@dataclass(frozen=True)
class Shard:
    """An append-only file, read on top of the `earlier` files that it continues, such as one of format 1.

    `retired` holds the keys of questions that the user's file no longer has.
    """

    path: Path
    header: Header
    setup: str
    earlier: tuple[Path, ...] = field(default=(), compare=False)
    retired: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    @staticmethod
    def read_header(path: Path) -> Header:
        return open_file(path).header

    @property
    def files(self) -> list[Path]:
        return [path for path in (*self.earlier, self.path) if path.exists()]

    @property
    def last_used(self) -> float:
        return max(map(last_used, (*self.earlier, self.path)))

    def mark_used(self) -> None:
        with replacing(self.path.with_suffix(".used")) as scratch:
            scratch.write_text(str(time.time()))

    def read(self) -> Contents:
        rows, failed = {}, set()
        for path in self.files:
            replies: dict[str, Reply] = {}
            for _, line in read_lines(path):
                if isinstance(line, CallLine):
                    replies[line.key] = line.reply
                elif isinstance(line, FailureLine) and line.question not in self.retired:
                    failed.add(line.id)
                elif isinstance(line, ResponseLine) and all(key in replies for key in line.calls):
                    if self.retired and question_key(line.example) in self.retired:
                        failed.discard(line.example.id)
                    else:
                        rows[line.example.id] = (
                            line.example,
                            line.response([replies[key] for key in line.calls]),
                        )
        return Contents(with_grades(rows, grades_path(self.path, self.header.language)), failed - rows.keys())

    def paid(self) -> Iterator[Usage]:
        """All that was bought or imported into this shard, once each, though it failed or was replaced."""
        return bills(line for path in self.files for _, line in read_lines(path, warn=False))

    def index(self) -> ShardIndex:
        return ShardIndex(self)

    @contextmanager
    def writer(self) -> Iterator[ShardWriter]:
        """The only writer, across processes, until the block ends."""
        with locked(self.path):
            writer = ShardWriter(self)
            try:
                yield writer
            finally:
                writer.close()
