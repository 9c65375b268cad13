"""Readers for JSON that someone else wrote, where any value may be missing or have the wrong type."""

import math
from typing import Any

# No call has this many tokens or dollars, so such a figure is a placeholder.
_IMPLAUSIBLE = 1e9


def number(value: Any) -> float:
    """A JSON number, or a string that holds one. NaN for anything else."""
    try:
        return math.nan if value is None or isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def mapping(value: Any) -> dict[str, Any]:
    """A JSON object. Anything else counts as an empty one."""
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    """A JSON array. Anything else counts as an empty one."""
    return value if isinstance(value, list) else []


def first_mapping(value: Any) -> dict[str, Any]:
    """The object that opens a JSON array, or an empty one."""
    return mapping(value[0]) if isinstance(value, list) and value else {}


def texts_in(value: Any) -> list[str]:
    """The strings at any depth of a JSON value, without the keys of its objects."""
    if isinstance(value, str):
        return [value]
    parts = value.values() if isinstance(value, dict) else listed(value)
    return [text for part in parts for text in texts_in(part)]


def amount(value: Any) -> float | None:
    """A count or a cost, or None if the value cannot be one."""
    figure = number(value)
    return figure if 0 <= figure < _IMPLAUSIBLE else None
