"""The calls that the store has already paid for, found by their keys."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import orjson

from polyroute.chat.calls import Call, Reply
from polyroute.store.catalog import Store
from polyroute.store.files import StoreFile
from polyroute.store.lines import CALL_OPENING, KEY_LENGTH, CallLine, DamagedLine, line_at
from polyroute.store.migrate import unfinished_step_key
from polyroute.store.shard import ShardWriter

_KEY = slice(len(CALL_OPENING), len(CALL_OPENING) + KEY_LENGTH)


class CallIndex:
    """Where the replies made with one set of model settings are. It holds keys and offsets, never text.

    Two names with the same settings may be two models, behind servers that use one id. So a call that is
    stored under another name counts only if it went to the same endpoint.
    """

    def __init__(self, files: Iterable[StoreFile], model: str, endpoint: str | None) -> None:
        self._places: dict[str, tuple[Path, int]] = {}
        same_endpoint = b'","endpoint":' + orjson.dumps(endpoint) + b","
        for file in files:
            self._scan(file.path, b"" if file.header.model == model else same_endpoint)

    def _scan(self, path: Path, after_key: bytes) -> None:
        offset = 0
        with path.open("rb") as file:
            for raw in file:
                if (
                    raw.startswith(CALL_OPENING)
                    and raw.startswith(after_key, _KEY.stop)
                    and raw.endswith(b"\n")
                ):
                    self._places[raw[_KEY].decode(errors="replace")] = path, offset
                offset += len(raw)

    def reply(self, key: str) -> Reply | None:
        """A call's reply. None if it has none, or if its line is damaged, which reading its shard reports."""
        if key not in self._places:
            return None
        try:
            line = line_at(*self._places[key])
        except DamagedLine:
            return None
        return line.reply if isinstance(line, CallLine) else None


class PaidCalls:
    """Every reply that a model's settings have in the store, and those that a job's `writers` add to it."""

    def __init__(
        self,
        store: Store,
        model: str,
        settings: dict[str, Any],
        endpoint: str | None,
        writers: Sequence[ShardWriter],
    ) -> None:
        own = {writer.path for writer in writers}
        files = [file for file in store.files_with(settings) if file.path not in own]
        # One prompt may have been bought under several strategies. The job's own comes last, and wins.
        own_strategies = {writer.header.strategy for writer in writers}
        files.sort(key=lambda file: (not file.is_migrated, file.header.strategy in own_strategies))
        self._sources: list[ShardWriter | CallIndex] = [*writers, CallIndex(files, model, endpoint)]

    def reply(self, key: str, call: Call) -> Reply | None:
        """The stored reply that answers a call, if there is one."""
        for stored_key in filter(None, (key, unfinished_step_key(call))):
            for source in self._sources:
                if (reply := source.reply(stored_key)) and reply.answers(call):
                    return reply
        return None
