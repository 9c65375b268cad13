"""One append-only JSON Lines file. docs/formats.md describes its lines."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import orjson

from polyroute.components import digest
from polyroute.errors import UserError
from polyroute.files import locked, replacing
from polyroute.records import Example, Question, Reference, Response

FORMAT = 1
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Header:
    """`settings` are the model id and sampling, `prompt` the strategy's spec. Imports have neither."""

    model: str
    dataset: str
    strategy: str
    language: str
    settings: dict[str, Any] | None = None
    prompt: dict[str, Any] | None = None


class Contents(NamedTuple):
    """The newest response per question id, and the ids whose request failed and has no response yet."""

    rows: dict[str, tuple[Example, Response]]
    failed: set[str]


def _record(kind: type, fields: dict[str, Any]) -> Any:
    return kind(**{name: tuple(value) if type(value) is list else value for name, value in fields.items()})


def _row(line: dict[str, Any]) -> tuple[Example, Response]:
    example = Example(line["id"], _record(Question, line["question"]), _record(Reference, line["reference"]))
    return example, _record(Response, line["response"])


def _lines(file: BinaryIO, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """(offset, line) after the header. A torn last line is normal after a kill; other damage is reported."""
    offset = len(file.readline())
    for number, raw in enumerate(file, start=2):
        try:
            yield offset, orjson.loads(raw)
        except orjson.JSONDecodeError:
            if raw.endswith(b"\n") and raw.strip():
                log.warning("%s, line %d is damaged; its question counts as not yet asked.", path, number)
        offset += len(raw)


@dataclass(frozen=True)
class Shard:
    path: Path
    header: Header
    setup: str

    @staticmethod
    def read_header(path: Path) -> Header:
        with path.open("rb") as file:
            try:
                fields = orjson.loads(file.readline())
                version = fields.pop("format")
            except (orjson.JSONDecodeError, KeyError):
                raise UserError(
                    f"{path} does not begin with a store header. Move it out of the store."
                ) from None
        if version > FORMAT:
            raise UserError(f"{path} has format {version}, from a newer polyroute. Upgrade to read it.")
        return Header(**fields)

    @property
    def last_used(self) -> float:
        """When `generate` or `import` last ran with these settings. A file time would not survive a copy."""
        marker = self.path.with_suffix(".used")
        return float(marker.read_text()) if marker.exists() else 0.0

    def mark_used(self) -> None:
        with replacing(self.path.with_suffix(".used")) as scratch:
            scratch.write_text(str(time.time()))

    def read(self) -> Contents:
        rows, failed = {}, set()
        if self.path.exists():
            with self.path.open("rb") as file:
                for _, line in _lines(file, self.path):
                    if "response" in line:
                        rows[line["id"]] = _row(line)
                    elif "error" in line:
                        failed.add(line["id"])
        return Contents(rows, failed - rows.keys())

    def index(self) -> "ShardIndex":
        return ShardIndex(self.path)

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
    """Which questions have a response. It holds keys and offsets, never the responses."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offsets: dict[str, int] = {}
        self._newest: dict[str, str] = {}
        self.failed: set[str] = set()
        self.steps: dict[str, dict[str, Response]] = {}
        if path.exists():
            with path.open("rb") as file:
                for offset, line in _lines(file, path):
                    if "response" in line:
                        self._note(_row(line)[0], offset)
                    elif "error" in line:
                        self.failed.add(line["id"])
                    elif "step" in line:
                        self.steps.setdefault(line["id"], {})[line["prompt"]] = _record(
                            Response, line["step"]
                        )

    def _note(self, example: Example, offset: int) -> None:
        self._offsets[self._asked(example)] = offset
        self._newest[example.id] = digest(example)
        self.steps.pop(example.id, None)

    @staticmethod
    def _asked(example: Example) -> str:
        return digest([example.id, *example.question.asked])

    def is_current(self, example: Example) -> bool:
        return self._newest.get(example.id) == digest(example)

    def has_id(self, example: Example) -> bool:
        return example.id in self._newest

    def response_to(self, example: Example) -> Response | None:
        offset = self._offsets.get(self._asked(example))
        if offset is None:
            return None
        with self.path.open("rb") as file:
            file.seek(offset)
            return _row(orjson.loads(file.readline()))[1]


class ShardWriter(ShardIndex):
    """Appends whole lines and flushes each, so that a kill costs at most the line being written."""

    def __init__(self, shard: Shard) -> None:
        if shard.path.exists():
            Shard.read_header(shard.path)
        super().__init__(shard.path)
        self._header = shard.header
        self._file: BinaryIO | None = None

    def add(self, example: Example, response: Response) -> None:
        fields = {"id": example.id, "question": example.question, "reference": example.reference}
        self._note(example, self._append({**fields, "response": response}))

    def add_step(self, example: Example, prompt: str, response: Response) -> None:
        """An early call of a strategy that makes several, so that a rerun need not pay for it again."""
        self._append({"id": example.id, "prompt": digest(prompt), "step": response})

    def add_failure(self, example: Example, error: str) -> None:
        self._append({"id": example.id, "error": error})

    def close(self) -> None:
        if self._file:
            os.fsync(self._file.fileno())
            self._file.close()
            self._file = None

    def _append(self, line: dict[str, Any]) -> int:
        self._file = self._file or self._open()
        offset = self._file.tell()
        self._file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
        self._file.flush()
        return offset

    def _open(self) -> BinaryIO:
        if not self.path.exists():
            with replacing(self.path) as scratch:
                scratch.write_bytes(orjson.dumps({"format": FORMAT, **vars(self._header)}) + b"\n")
        file = self.path.open("r+b")
        last = b""
        for last in file:  # noqa: B007
            pass
        if not last.endswith(b"\n"):
            try:
                orjson.loads(last)
                file.write(b"\n")
            except orjson.JSONDecodeError:
                file.seek(-len(last), os.SEEK_END)
                file.truncate()
        return file
