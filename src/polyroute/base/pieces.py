"""Long texts held as pieces, so that a prompt which many of them repeat is in memory only once."""

import re
import threading
from functools import lru_cache
from typing import Any

# A piece ends at a full stop or a comma, so that the pieces after a part that varies are soon the same again.
_PIECE = re.compile(r".{1,400}[^.,]{0,400}", re.DOTALL)
_SHORTEST_SPLIT = 1000
# The text that each thread joined last. It must stay alive, since orjson gives up its reference to a record's
# field before it has written the value, and would otherwise read freed memory.
_last_joined = threading.local()


@lru_cache(maxsize=4096)
def _shared(piece: str) -> str:
    """The equal piece that was seen before, or else this one."""
    return piece


def shared_pieces(text: str) -> tuple[str, ...]:
    """The text in pieces, of which those that recent texts had too take no further memory."""
    return tuple(map(_shared, _PIECE.findall(text)))


def hold_in_pieces(record: type, field: str) -> None:
    """Make a class with slots keep that field's long texts as pieces. It still reads as the whole text."""
    slot = getattr(record, field)

    def read(self: object) -> Any:
        held = slot.__get__(self)
        if type(held) is tuple:
            held = _last_joined.text = "".join(held)
        return held

    def write(self: object, text: Any) -> None:
        is_long = type(text) is str and len(text) >= _SHORTEST_SPLIT
        slot.__set__(self, shared_pieces(text) if is_long else text)

    setattr(record, field, property(read, write))
