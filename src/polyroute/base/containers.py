"""Regrouping lists and nested mappings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


def chunks(items: Sequence[_Item], size: int) -> list[Sequence[_Item]]:
    """The items in parts of this size, of which the last may be shorter."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """The items of each key, in the order in which they came."""
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def drained(items: list[_Item]) -> Iterator[_Item]:
    """The items in order. Each leaves the list as it is given, so that its memory can be freed."""
    items.reverse()
    while items:
        yield items.pop()


def flatten(tree: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf of nested mappings, with its dotted key."""
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield from flatten(value, f"{prefix}.{key}" if prefix else str(key))
    else:
        yield prefix, tree
