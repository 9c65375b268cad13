"""The responses of one model, dataset, strategy, language and setup: reading them, and adding to them."""

import logging
import os
import shutil
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import orjson

from polyroute.base.components import digest
from polyroute.base.files import locked, replacing
from polyroute.chat.calls import CUT_SHORT, REFUSED, Call, Reply
from polyroute.money import Usage
from polyroute.records import Example, Response
from polyroute.store import lines
from polyroute.store.files import last_used, readable
from polyroute.store.grades import grades_path, with_grades
from polyroute.store.header import DamagedHeader, Header, header_line, read_header
from polyroute.store.lines import CallLine, FailureLine, ResponseLine, line_at, question_key, read_lines

log = logging.getLogger(__name__)


class Contents(NamedTuple):
    """The newest response per question id, and the ids whose request failed and has no response yet."""

    rows: dict[str, tuple[Example, Response]]
    failed: set[str]
    has_damage: bool


@dataclass(frozen=True)
class Shard:
    """An append-only file, read on top of the `earlier` files that it continues.

    `retired` holds the keys of questions that the user's file no longer has.
    """

    path: Path
    header: Header
    setup: str
    earlier: tuple[Path, ...] = field(default=(), compare=False)
    retired: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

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
        rows, failed, damaged = {}, set(), list[int]()
        for path in self.files:
            replies: dict[str, Reply] = {}
            for _, line in read_lines(path, damaged=damaged):
                if isinstance(line, CallLine):
                    replies[line.key] = line.reply
                elif isinstance(line, FailureLine) and line.question not in self.retired:
                    failed.add(line.id)
                elif isinstance(line, ResponseLine) and all(key in replies for key in line.calls):
                    if self.retired and question_key(line.example) in self.retired:
                        failed.discard(line.example.id)
                    else:
                        response = line.response([replies[key] for key in line.calls])
                        rows[line.example.id] = line.example, response
        graded = with_grades(rows, grades_path(self.path, self.header.language))
        return Contents(graded, failed - rows.keys(), bool(damaged))

    def has_requests(self) -> bool:
        """Whether any question came with its application's own request. It parses hardly a line."""
        found = (line for path in self.files for _, line in read_lines(path, False, lines.A_REQUEST))
        return any(isinstance(line, ResponseLine) and line.example.question.request for line in found)

    def paid(self) -> Iterator[Usage]:
        """All that was bought or imported into this shard, once each, though it failed or was replaced."""
        return lines.bills(line for path in self.files for _, line in read_lines(path, warn=False))

    def index(self) -> "ShardIndex":
        return ShardIndex(self)

    @contextmanager
    def writer(self) -> Iterator["ShardWriter"]:
        """The only writer, across processes, until the block ends."""
        with locked(self.path):
            writer = ShardWriter(self)
            try:
                yield writer
            finally:
                writer.close()


class ShardIndex:
    """Which questions have a response, and which calls a reply. It holds keys and offsets, never text."""

    def __init__(self, shard: Shard) -> None:
        self.path, self.header = shard.path, shard.header
        self.failed: set[str] = set()
        self._calls: dict[Path, dict[str, int]] = {shard.path: {}}
        self._responses: dict[str, tuple[Path, int]] = {}
        self._newest: dict[str, str] = {}
        # The finish reasons of the calls and responses that were refused or cut short.
        self._interrupted: dict[str, str | None] = {}
        for path in shard.files:
            calls = self._calls.setdefault(path, {})
            for offset, line in read_lines(path):
                if isinstance(line, CallLine):
                    calls[line.key] = offset
                    self._note_finish(line.key, line.reply.finish_reason)
                elif isinstance(line, FailureLine):
                    self.failed.add(line.id)
                elif isinstance(line, ResponseLine) and all(key in calls for key in line.calls):
                    of_last_call = self._interrupted.get(line.calls[-1]) if line.calls else None
                    reason = line.changes.get("finish_reason", of_last_call)
                    self._note(line.example, line.changes.get("saw"), reason, (path, offset))

    def _note(
        self, example: Example, saw: str | None, finish_reason: str | None, place: tuple[Path, int]
    ) -> None:
        key = question_key(example)
        self._responses[key] = place
        self._newest[example.id] = digest([example, saw])
        self._note_finish(key, finish_reason)

    def _note_finish(self, key: str, reason: str | None) -> None:
        if reason == REFUSED or reason in CUT_SHORT:
            self._interrupted[key] = reason
        else:
            self._interrupted.pop(key, None)

    def interruption(self, example: Example) -> str | None:
        """The finish reason of the response to this question, if it was refused or cut short."""
        return self._interrupted.get(question_key(example)) if self._interrupted else None

    def is_current(self, example: Example, saw: str | None = None) -> bool:
        """Whether the newest response under this id is to this very example."""
        return self._newest.get(example.id) == digest([example, saw])

    def has_id(self, example: Example) -> bool:
        return example.id in self._newest

    def response_to(self, example: Example) -> Response | None:
        """The response to the same question under the same id, whatever its gold and metadata were.

        A generated response that came without its calls, as from an export, counts under any id.
        """
        found = self._look_up(example)
        return None if found is None else found[1].response(found[2])

    def reply(self, key: str) -> Reply | None:
        """The reply to a call in the shard's own file."""
        return self._reply(self.path, key) if key in self._calls[self.path] else None

    def _reply(self, path: Path, key: str) -> Reply:
        line = line_at(path, self._calls[path][key])
        assert isinstance(line, CallLine)
        return line.reply

    @cached_property
    def _without_calls(self) -> dict[str, tuple[Path, int]]:
        """The route's generated responses that no call's key would find, in any dataset, by what they ask."""
        header, places = self.header, {}
        pattern = f"*/{self.path.parent.name}/{header.language}.{header.setup}.*jsonl"
        for file in readable(self.path.parents[2].glob(pattern)) if header.settings else ():
            if file.header.wording == header.wording:
                for offset, line in read_lines(file.path, warn=False, holding=lines.NO_CALLS):
                    if isinstance(line, ResponseLine) and line.changes.get("finish_reason") not in CUT_SHORT:
                        places[digest(line.example.question.asked)] = file.path, offset
        return places

    def _look_up(self, example: Example) -> tuple[Path, ResponseLine, list[Reply]] | None:
        place = self._responses.get(question_key(example))
        if place is None and self._without_calls:
            place = self._without_calls.get(digest(example.question.asked))
        if place is None:
            return None
        line = line_at(*place)
        assert isinstance(line, ResponseLine)
        return place[0], line, [self._reply(place[0], key) for key in line.calls]


def _restore_header(shard: Shard) -> None:
    """A file's name follows from its header, so the job that is to write to it knows what was lost."""
    with replacing(shard.path) as scratch, scratch.open("wb") as copy, shard.path.open("rb") as file:
        copy.write(header_line(shard.header, time.time()))
        with suppress(lines.DamagedLine):
            lines.parse_line(first_line := file.readline())
            copy.write(first_line)
        shutil.copyfileobj(file, copy)
    log.warning("The header of %s was damaged, and has been written again.", shard.path)


class ShardWriter(ShardIndex):
    """Appends each line at once, so that a kill costs at most the line being written."""

    def __init__(self, shard: Shard) -> None:
        try:
            if shard.path.exists():
                read_header(shard.path)
        except DamagedHeader:
            _restore_header(shard)
        super().__init__(shard)
        self._file: BinaryIO | None = None

    def add(
        self,
        example: Example,
        response: Response,
        calls: Sequence[tuple[str, Reply]] = (),
        reused: bool = False,
    ) -> None:
        """Store a response. `calls` are its keys and replies in order, each already given to `add_call`."""
        offset = self._append(
            lines.response_data(example, response, calls) | ({"reused": True} if reused else {})
        )
        self._note(example, response.saw, response.finish_reason, (self.path, offset))

    def add_sent(self, key: str, worst_cost: float | None) -> None:
        """Note a request before it leaves, so that it is counted even if this process is killed."""
        self._append({"sent": key, "worst_cost": worst_cost})

    def add_unusable(self, key: str, paid: Reply | None) -> None:
        """Note that a request did not answer its call. `paid` is its reply, if that was billed."""
        self._append({"unusable": key, **(lines.reply_data(paid) if paid else {})})

    def add_call(self, key: str, call: Call, reply: Reply, reused: bool = False) -> None:
        """Store a reply as soon as it arrives. A reused one that the file has is not copied again."""
        if not (reused and self.reply(key) == reply):
            self._calls[self.path][key] = self._append(lines.call_data(key, call, reply, reused))

    def add_failure(self, example: Example, error: str) -> None:
        self._append({"id": example.id, "error": error, "question": question_key(example)})

    def restate(self, example: Example) -> None:
        """Store the response to this question again, with the example's new id, gold or metadata."""
        found = self._look_up(example)
        assert found is not None
        earlier, line, replies = found
        for key in line.calls:
            if key not in self._calls[self.path]:  # Without its calls, it would count as paid again.
                with earlier.open("rb") as file:
                    file.seek(self._calls[earlier][key])
                    copy = {**orjson.loads(file.readline()), "reused": True}
                self._calls[self.path][key] = self._append(copy)
        self.add(example, line.response(replies), list(zip(line.calls, replies, strict=True)), not replies)

    def create(self) -> None:
        """Write the header, if the file does not exist yet."""
        if not self.path.exists():
            with replacing(self.path) as scratch:
                scratch.write_bytes(header_line(self.header, time.time()))

    def close(self) -> None:
        if self._file:
            os.fsync(self._file.fileno())
            self._file.close()
            self._file = None

    def _append(self, line: dict[str, Any]) -> int:
        """Write a line and return its offset. If the disk is full, no part of the line stays."""
        file = self._file = self._file or self._open()
        offset, unwritten = file.tell(), orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)
        try:
            while unwritten:
                unwritten = unwritten[file.write(unwritten) :]
        except OSError as error:
            file.truncate(file.seek(offset))
            raise OSError(error.errno, error.strerror, str(self.path)) from None
        return offset

    def _open(self) -> BinaryIO:
        """The file, unbuffered, and positioned after its last whole line."""
        self.create()
        with self.path.open("r+b") as file:
            [last] = deque(file, maxlen=1)
            if not last.endswith(b"\n"):
                try:
                    orjson.loads(last)
                    file.write(b"\n")
                except orjson.JSONDecodeError:
                    file.truncate(file.seek(-len(last), os.SEEK_END))
        return self.path.open("ab", buffering=0)
