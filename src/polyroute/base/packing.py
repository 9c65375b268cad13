"""Typed records with arrays as bytes, and back. Unlike a pickle, the bytes hold data and name no code."""

import sys
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

import msgpack
import numpy as np
from pydantic import ConfigDict, TypeAdapter

_ARRAY = 1


def _plain(value: Any) -> Any:
    """What MessagePack stores in place of a value that it does not know."""
    if isinstance(value, np.ndarray):
        items = value.ravel().tolist() if value.dtype == object else value.tobytes()
        return msgpack.ExtType(_ARRAY, pack([value.dtype.str, value.shape, items]))
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    return value.item() if isinstance(value, np.generic) else list(value)


def _array(_: int, content: bytes) -> np.ndarray:
    dtype, shape, items = msgpack.unpackb(content, use_list=False)
    if isinstance(items, bytes):
        return np.frombuffer(items, dtype).reshape(shape).copy()
    # A column repeats few texts many times, and they share their memory as they did before packing.
    shared = (sys.intern(each) if isinstance(each, str) else each for each in items)
    return np.fromiter(shared, object, len(items)).reshape(shape)


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    """A record cannot be given a config, so it is validated inside a tuple."""
    return TypeAdapter(tuple[kind], config=ConfigDict(arbitrary_types_allowed=True))


def pack(record: Any) -> bytes:
    return msgpack.packb(record, default=_plain)


def unpack(content: bytes, kind: Any) -> Any:
    """Return the record that was packed. Raises a `ValueError` if the bytes hold no record of this kind."""
    [record] = _adapter(kind).validate_python([msgpack.unpackb(content, ext_hook=_array)])
    return record
