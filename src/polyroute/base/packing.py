"""Typed records with arrays as bytes, and back. Unlike a pickle, the bytes hold data and name no code."""

from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

import msgpack
import numpy as np
from pydantic import ConfigDict, TypeAdapter

# The only key of a mapping that stands for an array. No field of a record has such a name.
_ARRAY = "$array"


def _coded(array: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Each item's position in a list, and that list. A column repeats few texts, which are listed once."""
    items = array.ravel().tolist()
    if not set(map(type, items)) <= {str, type(None)}:
        return np.arange(len(items), dtype=np.int32), items
    positions = {text: position for position, text in enumerate(dict.fromkeys(items))}
    return np.fromiter(map(positions.__getitem__, items), np.int32, len(items)), list(positions)


def _plain(value: Any) -> Any:
    """What MessagePack stores in place of a value that it does not know."""
    if isinstance(value, np.ndarray):
        values, objects = _coded(value) if value.dtype == object else (value, None)
        return {_ARRAY: [values.dtype.str, value.shape, np.ascontiguousarray(values).data, objects]}
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    return value.item() if isinstance(value, np.generic) else list(value)


def _with_array(mapping: dict[str, Any]) -> Any:
    """The array that a mapping stands for, or else the mapping. An array of numbers is read-only."""
    if _ARRAY not in mapping:
        return mapping
    dtype, shape, data, objects = mapping[_ARRAY]
    values = np.frombuffer(data, dtype).reshape(shape)
    return values if objects is None else np.fromiter(objects, object, len(objects))[values]


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    """A record cannot be given a config, so it is validated inside a tuple."""
    return TypeAdapter(tuple[kind], config=ConfigDict(arbitrary_types_allowed=True))


def pack(record: Any) -> bytes:
    return msgpack.packb(record, default=_plain)


def unpack(content: bytes, kind: Any) -> Any:
    """Return the record that was packed. Raises a `ValueError` if the bytes hold no record of this kind."""
    data = msgpack.unpackb(content, object_hook=_with_array, use_list=False)
    [record] = _adapter(kind).validate_python([data])
    return record
