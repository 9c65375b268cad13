"""From the bytes that a server sent to JSON that the store can hold."""

import json
import math
from typing import Any

from polyroute.backends.masking import KeyMask
from polyroute.calls import LEAST_LOGPROB

MAX_DEPTH = 100
_LARGEST_INTEGER = 2**63 - 1


class Unreadable(ValueError):
    """A body that is not JSON."""


class OverLimit(Unreadable):
    """A body that is too large or too deeply nested. Asking again would buy the same."""


def _too_deep() -> OverLimit:
    return OverLimit(f"the reply's JSON is nested deeper than the limit of {MAX_DEPTH} levels")


def _storable(value: Any, mask: KeyMask, depth: int) -> Any:
    if isinstance(value, str):
        # Half of a surrogate pair becomes "?", since no file could hold it.
        return mask(value if value.isascii() else value.encode(errors="replace").decode())
    if isinstance(value, float) and not math.isfinite(value):
        return LEAST_LOGPROB if value < 0 else None
    if isinstance(value, int) and abs(value) > _LARGEST_INTEGER:
        return str(value)
    if not isinstance(value, list | dict):
        return value
    if depth >= MAX_DEPTH:
        raise _too_deep()
    if isinstance(value, list):
        return [_storable(item, mask, depth + 1) for item in value]
    return {_storable(name, mask, depth): _storable(item, mask, depth + 1) for name, item in value.items()}


def parse_body(content: bytes, mask: KeyMask) -> Any:
    """A body's JSON, changed only where it holds the key, a broken character or a number that JSON lacks."""
    try:
        parsed = json.loads(content.decode("utf-8-sig", errors="replace"), strict=False)
    except RecursionError:
        raise _too_deep() from None
    except ValueError:
        raise Unreadable("the reply is not JSON") from None
    return _storable(parsed, mask, 0)
