"""Grouping items by a key, and searching a graph."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """Returns the items of each key. Keys and items keep their order."""
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def reach(roots: Iterable[_Item], onward: Callable[[_Item], Iterable[_Item]]) -> Iterator[_Item]:
    """Yields `roots` and all that `onward` leads to from them, once each, the nearest first."""
    order = list(dict.fromkeys(roots))
    seen = set(order)
    for item in order:
        yield item
        for other in onward(item):
            if other not in seen:
                seen.add(other)
                order.append(other)
