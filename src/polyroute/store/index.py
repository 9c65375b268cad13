"""Looking responses and calls up in one shard without holding their text, and appending to it."""

import os
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import orjson

from polyroute.base.components import digest
from polyroute.base.files import replacing
from polyroute.calls import CUT_SHORT, REFUSED, Call, Reply
from polyroute.records import Example, Response
from polyroute.store import lines
from polyroute.store.header import FORMAT, open_file
from polyroute.store.lines import CallLine, FailureLine, ResponseLine, line_at, question_key, read_lines

if TYPE_CHECKING:
    from polyroute.store.shard import Shard


class ShardIndex:
    """Which questions have a response, and which calls a reply. It holds keys and offsets, never text."""

    def __init__(self, shard: "Shard") -> None:
        self.path = shard.path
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
        """The response to the same question under the same id, whatever its gold and metadata were."""
        found = self._look_up(example)
        return None if found is None else found[0].response(found[1])

    def reply(self, key: str) -> Reply | None:
        """The reply to a call in the shard's own file."""
        return self._reply(self.path, key) if key in self._calls[self.path] else None

    def _reply(self, path: Path, key: str) -> Reply:
        line = line_at(path, self._calls[path][key])
        assert isinstance(line, CallLine)
        return line.reply

    def _look_up(self, example: Example) -> tuple[ResponseLine, list[Reply]] | None:
        if (place := self._responses.get(question_key(example))) is None:
            return None
        line = line_at(*place)
        assert isinstance(line, ResponseLine)
        return line, [self._reply(place[0], key) for key in line.calls]


class ShardWriter(ShardIndex):
    """Appends each line at once, so that a kill costs at most the line being written."""

    def __init__(self, shard: "Shard") -> None:
        if shard.path.exists():
            open_file(shard.path)
        super().__init__(shard)
        self._header = shard.header
        self._file: BinaryIO | None = None

    def add(self, example: Example, response: Response, calls: Sequence[tuple[str, Reply]] = ()) -> None:
        """Store a response. `calls` are its keys and replies in order, each already given to `add_call`."""
        offset = self._append(lines.response_data(example, response, calls))
        self._note(example, response.saw, response.finish_reason, (self.path, offset))

    def add_sent(self, key: str, worst_cost: float | None) -> None:
        """Note a request before it leaves, so that it is counted even if this process is killed."""
        self._append(lines.sent_data(key, worst_cost))

    def add_unusable(self, key: str, paid: Reply | None) -> None:
        """Note that a request did not answer its call. `paid` is its reply, if that was billed."""
        self._append(lines.unusable_data(key, paid))

    def add_call(self, key: str, call: Call, reply: Reply, reused: bool = False) -> None:
        """Store a reply as soon as it arrives. A reused one that the file has is not copied again."""
        if not (reused and self.reply(key) == reply):
            self._calls[self.path][key] = self._append(lines.call_data(key, call, reply, reused))

    def add_step(self, example: Example, prompt: str, response: Response) -> None:
        """Store the reply to a plain prompt, so that no later run pays for it again."""
        call = Call.of(prompt)
        self.add_call(call.key(self._header.settings or {}), call, Reply(response=response))

    def add_failure(self, example: Example, error: str) -> None:
        self._append(lines.failure_data(example, error))

    def restate(self, example: Example) -> None:
        """Store the response to this question again, with the example's new gold or metadata."""
        found = self._look_up(example)
        assert found is not None
        line, replies = found
        earlier, _ = self._responses[question_key(example)]
        for key in line.calls:
            if key not in self._calls[self.path]:  # Without its calls, it would count as paid again.
                with earlier.open("rb") as file:
                    file.seek(self._calls[earlier][key])
                    copy = {**orjson.loads(file.readline()), "reused": True}
                self._calls[self.path][key] = self._append(copy)
        self.add(example, line.response(replies), list(zip(line.calls, replies, strict=True)))

    def create(self) -> None:
        """Write the header, if the file does not exist yet."""
        if not self.path.exists():
            with replacing(self.path) as scratch:
                first_line = {"format": FORMAT, **vars(self._header), "created": time.time()}
                scratch.write_bytes(orjson.dumps(first_line, option=orjson.OPT_APPEND_NEWLINE))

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
