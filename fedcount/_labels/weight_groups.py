"""Finds the tensors of a round that may be a model's weights, or be laid out like them."""

import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from fedcount._core.payload import DIRECTIONS, Direction, Payload
from fedcount._core.tensor import Shape, Tensor
from fedcount._labels.weight_order import Weight, parts_of

_COPY = re.compile(r"(.*?)(#\d+)?", re.DOTALL)
# Weights lie no deeper than this, and a path of thousands of parts is no thousands of groups.
_MOST_PARTS = 32


@dataclasses.dataclass
class Group:
    """The tensors under `prefix`. `copy` is the `#2` of a second group of the same name."""

    direction: Direction
    prefix: tuple[str, ...]
    copy: str
    tensors: list[Tensor] = dataclasses.field(default_factory=list)
    below: list[tuple[str, ...]] = dataclasses.field(default_factory=list)

    @property
    def name(self) -> str:
        return self.prefix[-1]

    @property
    def shapes(self) -> list[Shape]:
        return [tensor.shape for tensor in self.tensors]

    @property
    def keys(self) -> list[tuple[Direction, str]]:
        return [(self.direction, tensor.path) for tensor in self.tensors]

    @functools.cached_property
    def is_list(self) -> bool:
        """Whether its tensors are known by positions alone, and come in their order."""
        if not all(part.isdecimal() for parts in self.below for part in parts):
            return False
        positions = [[(len(part), part) for part in parts] for parts in self.below]
        return positions == sorted(positions)

    @functools.cached_property
    def items(self) -> list[list[Tensor]]:
        """The tensors under `0`, `1` and so on. Fields with names are left aside."""
        items: dict[str, list[Tensor]] = {}
        for tensor, parts in zip(self.tensors, self.below, strict=True):
            if parts and parts[0].isdecimal():
                items.setdefault(parts[0], []).append(tensor)
        is_numbered = all(key == str(at) for at, key in enumerate(items))
        return list(items.values()) if is_numbered else []


def groups_of(payload: Payload) -> Iterable[Group]:
    groups: dict[object, Group] = {}
    for direction in DIRECTIONS:
        remaining = iter(getattr(payload, direction))
        for transfer in (one for one in payload.transfers if one.direction == direction):
            tensors = list(itertools.islice(remaining, len(transfer.tensors)))
            # A select's slices have the path of the table, but neither its shape nor its values.
            for tensor in [] if transfer.intrinsic.endswith("_select") else tensors:
                path, copy = _split(tensor.path)
                parts = tuple(path.split("/"))
                # A tensor with a name of its own may be the only weight of a model.
                for depth in range(1, min(len(parts) - parts[-1].isdecimal(), _MOST_PARTS) + 1):
                    key = (direction, parts[:depth], copy)
                    if key not in groups:
                        groups[key] = Group(*key)
                    groups[key].tensors.append(tensor)
                    groups[key].below.append(parts[depth:])
    return groups.values()


def _split(path: str) -> tuple[str, str]:
    match = _COPY.fullmatch(path)
    assert match
    return match[1], match[2] or ""


def follows(group: Group, shapes: Sequence[Shape]) -> list[tuple[Tensor, int]]:
    """If `group` has an item for each of `shapes`, returns each tensor with its item's position.

    An item has the weight's shape, or is the weight flattened, or is several tensors that
    encode it. One flattened or encoded item alone could be anything.
    """
    items = group.items
    if len(items) != len(shapes) or not any(shapes):
        return []
    if [tensor.shape for item in items for tensor in item] != list(shapes):
        is_flattened = all(
            len(item) == 1 and _is_flattened(item[0].shape, shape)
            for item, shape in zip(items, shapes, strict=True)
        )
        if len(items) == 1 or not (is_flattened or _is_encoded(items, shapes)):
            return []
    return [(tensor, at) for at, item in enumerate(items) for tensor in item]


def _elements(shape: Shape) -> int | None:
    return None if shape is None or None in shape else math.prod(size or 0 for size in shape)


def _is_flattened(sent: Shape, weight: Shape) -> bool:
    """Whether the sizes are the weights', padded to an even length or a power of two."""
    if (size := _elements(weight)) is None:
        return False
    return sent in ((size,), (size + size % 2,), (1 << (size - 1).bit_length(),))


def _is_encoded(items: list[list[Tensor]], shapes: Sequence[Shape]) -> bool:
    """Whether each weight is left as it is, or has an encoding that grows with its size."""
    kept, sizes = 0, []
    for item, shape in zip(items, shapes, strict=True):
        if any(tensor.shape == shape for tensor in item) and (shape or len(item) == 1):
            kept += bool(shape)
            continue
        elements, lengths = _elements(shape), [tensor.elements for tensor in item]
        if len(item) == 1 or elements is None or None in lengths:
            return False
        sizes.append((elements, max(length or 0 for length in lengths)))
    encoded = [length for _, length in sorted(sizes)]
    is_regular = encoded == sorted(encoded) and len(set(sizes)) == len(dict(sizes))
    return is_regular and (kept > 0 or len(set(encoded)) > 1)


def named_in(
    tensors: Iterable[Tensor], lists: Sequence[Sequence[Weight]]
) -> Iterator[tuple[Tensor, Weight]]:
    """Yields the tensors whose paths hold the names of one of `lists`, all under one prefix."""
    names = {
        weight.parts: weight
        for weights in lists
        for weight in weights
        if not all(part.isdecimal() for part in weight.parts)
    }
    lengths = sorted({len(name) for name in names}, reverse=True)
    under: dict[object, list[tuple[Tensor, Weight]]] = {}
    for tensor in tensors:
        path, copy = _split(tensor.path)
        parts = parts_of(path)
        for length, start in itertools.product(lengths, range(min(len(parts), _MOST_PARTS))):
            name = parts[start : start + length]
            if len(name) == length and (weight := names.get(name)):
                shape, is_encoded = weight.tensor.shape, start + length < len(parts)
                if is_encoded or tensor.shape == shape or _is_flattened(tensor.shape, shape):
                    under.setdefault((parts[:start], copy), []).append((tensor, weight))
                break
    for pairs in under.values():
        present = {weight.tensor.path for _, weight in pairs}
        if any(weights and all(w.tensor.path in present for w in weights) for weights in lists):
            yield from pairs
