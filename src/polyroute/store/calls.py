"""Finding a call's reply anywhere in the store, by its key."""

from collections.abc import Iterable
from pathlib import Path

import orjson

from polyroute.chat.calls import Reply
from polyroute.store.files import StoreFile
from polyroute.store.lines import CALL_OPENING, KEY_LENGTH, CallLine, DamagedLine, line_at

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
