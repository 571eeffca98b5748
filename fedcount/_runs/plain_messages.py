"""Lists a message in a fraction of the time, where it differs from an earlier one only in sizes.

A long run sends one nest of arrays again and again. The full walk, which knows every framework,
lists the first. If that shows each array to count just as it is, the later ones take their paths
and roles from that listing, and their sizes from their own arrays.
"""

import collections
import functools
import sys
from collections.abc import Callable
from typing import Any

from fedcount._core.tensor import Tensor
from fedcount._frameworks import messages, table
from fedcount._frameworks.messages import Live

_DICTS, _LISTS = (dict, collections.OrderedDict), (list, tuple)
_DEEPEST = 4
_MOST_OUTLINES = 256
_INT64 = range(-(1 << 63), 1 << 63)

# By a message's outline: each of its tensors, and whether that is a number or bytes.
_listings: dict[tuple[object, ...], list[tuple[Tensor, bool]]] = {}


def listed(message: object) -> tuple[list[Live], list[str]]:
    """Returns what `messages.listed` does."""
    outline = _Outline()
    if not outline.add(message, 0) or len(set(outline.addresses)) < len(outline.addresses):
        return messages.listed(message)
    key = tuple(outline.parts)
    if (listing := _listings.get(key)) is not None:
        return [
            Live(_with_shape(tensor, shape), leaf, is_plain)
            for (tensor, is_plain), (leaf, shape) in zip(listing, outline.leaves, strict=True)
        ], []
    found, warnings = messages.listed(message)
    if not warnings and _count_as_they_are(found, outline):
        if len(_listings) >= _MOST_OUTLINES:
            _listings.clear()
        _listings[key] = [(live.tensor, live.is_plain) for live in found]
    return found, warnings


class _Outline:
    """A message of plain containers, arrays, numbers and bytes, apart from its sizes.

    Attributes:
      parts: Its containers, keys, dtypes and ranks, and which dimensions are 0 or 1.
      leaves: Each array, number or bytes, with its shape.
      addresses: What tells each array from the others, as tied ones have a role of their own.
    """

    def __init__(self) -> None:
        self.parts: list[object] = []
        self.leaves: list[tuple[Any, tuple[int, ...]]] = []
        self.addresses: list[int] = []
        self._ndarray = getattr(sys.modules.get("numpy"), "ndarray", None)

    def add(self, value: Any, depth: int) -> bool:
        """Adds `value`, and returns whether all of it is plain."""
        kind = type(value)
        if kind is self._ndarray:
            return not value.dtype.hasobject and self._add_array(value, value.shape, id(value))
        if kind in _DICTS or kind in _LISTS:
            return depth < _DEEPEST and self._add_container(value, depth)
        if kind in (float, bytes) or (kind is int and value in _INT64):
            self.parts.append(kind)
            self.leaves.append((value, (len(value),) if kind is bytes else ()))
            return True
        for address_of in self._frameworks:
            if (address := address_of(value)) is not None:
                return self._add_array(value, tuple(value.shape), address)
        return False

    @functools.cached_property
    def _frameworks(self) -> list[Callable[[Any], int | None]]:
        return [adapter.plain_address for adapter in table.loaded() if adapter.plain_address]

    def _add_array(self, array: Any, shape: tuple[int, ...], address: int) -> bool:
        # An empty array may be a share of a weight, and a column may be a packed one.
        is_narrow = 0 in shape or 1 in shape
        form = tuple(min(size, 2) for size in shape) if is_narrow else len(shape)
        self.parts.append((type(array), array.dtype, form))
        self.leaves.append((array, shape))
        self.addresses.append(address)
        return True

    def _add_container(self, container: Any, depth: int) -> bool:
        kind, items = type(container), container
        if kind in _DICTS:
            if set(map(type, container)) - {str}:
                return False
            # A `state_dict` is known by an attribute.
            self.parts.append((kind, tuple(getattr(container, "__dict__", ())), *container))
            items = container.values()
        elif container and type(container[0]) in (int, float):
            return False  # A list of numbers is one tensor, and may be long.
        else:
            self.parts.append((kind, len(container)))
        return all(self.add(item, depth + 1) for item in items)


def _count_as_they_are(found: list[Live], outline: _Outline) -> bool:
    """Whether each leaf is one tensor, whose bytes are its elements times its dtype's size."""
    return len(found) == len(outline.leaves) and all(
        live.array is leaf
        and live.tensor == _anew(live.tensor, shape)
        and (live.tensor.bits or 0) >= 8
        for live, (leaf, shape) in zip(found, outline.leaves, strict=True)
    )


def _with_shape(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    return tensor if tensor.shape == shape else _anew(tensor, shape)


def _anew(like: Tensor, shape: tuple[int, ...]) -> Tensor:
    return Tensor(
        like.path, shape, like.dtype, role=like.role, trainable=like.trainable, label=like.label
    )
