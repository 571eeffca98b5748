"""Finds which of a model's weights is at each position of a list of shapes.

A live model gives the order of its weights. A file may give only the order of its layers, or
no order at all. Then a position gets a name only if no other weight could be there.
"""

import collections
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from fedcount._core.iterables import grouped
from fedcount._core.tensor import Shape, Tensor

Rank = tuple[int, ...]

# Keras makes the weights of one layer in this order, which their shapes often can't show.
_IN_A_LAYER = ("kernel", "recurrent_kernel", "gamma", "beta", "moving_mean", "moving_variance")


class Weight(NamedTuple):
    """One of a model's tensors, with its place in the model's order.

    Weights lie in the order of their `rank`. Among those of one rank, the order is unknown.
    """

    tensor: Tensor
    rank: Rank = ()

    @property
    def parts(self) -> tuple[str, ...]:
        return parts_of(self.tensor.path)


class Misfit(NamedTuple):
    """The first position that doesn't fit, and the weight that has no place, if there is one."""

    at: int
    weight: Weight | None


def parts_of(path: str) -> tuple[str, ...]:
    """Splits a path at "/", and at the "." with which PyTorch joins names."""
    return tuple(re.split(r"[/.]", path))


def arranged(shapes: Sequence[Shape], weights: Sequence[Weight]) -> list[Weight | None] | Misfit:
    """Returns the weight at each position, or `None` where several could be."""
    placed: list[Weight | None] = []
    in_order = sorted(weights, key=lambda weight: weight.rank)
    for _, tied in itertools.groupby(in_order, lambda weight: weight.rank):
        block, start = list(tied), len(placed)
        stretch = shapes[start : start + len(block)]
        if misfit := _misfit(stretch, block):
            return misfit._replace(at=start + misfit.at)
        placed += block if len(block) == 1 else _by_layer(stretch, block)
    return placed if len(placed) == len(shapes) else Misfit(len(placed), None)


def by_shape(shapes: Sequence[Shape], weights: Sequence[Weight]) -> list[Weight | None] | Misfit:
    """Returns the weight at each position, judging by shape alone, in any order."""
    return _misfit(shapes, weights) or _by_shape(shapes, weights)


def _misfit(shapes: Sequence[Shape], weights: Sequence[Weight]) -> Misfit | None:
    spare = collections.Counter(weight.tensor.shape for weight in weights)
    first = len(shapes)
    for at, shape in enumerate(shapes):
        spare[shape] -= 1
        if spare[shape] < 0:
            first = min(first, at)
    left = next((weight for weight in weights if spare[weight.tensor.shape] > 0), None)
    return Misfit(first, left) if left or first < len(shapes) else None


def _by_shape(shapes: Sequence[Shape], weights: Sequence[Weight]) -> list[Weight | None]:
    alike = grouped(weights, lambda weight: weight.tensor.shape)
    return [alike[shape][0] if len(alike[shape]) == 1 else None for shape in shapes]


def _by_layer(shapes: Sequence[Shape], weights: Sequence[Weight]) -> list[Weight | None]:
    """Returns the weight at each position, placing each layer's weights together.

    A layer's weights lie side by side, so a kernel of a shape of its own places its bias.
    """
    certain = _by_shape(shapes, weights)
    layers = grouped(weights, lambda weight: weight.parts[:-1]).values()
    # Layers that have the same shapes can be told from the others, but not from each other.
    kinds = grouped(layers, lambda layer: _kind([weight.tensor.shape for weight in layer]))
    lengths = {len(layer) for layer in layers}
    placed: list[Weight | None] = []
    used: collections.Counter[object] = collections.Counter()
    while (start := len(placed)) < len(shapes):
        fitting = [
            (kind, length)
            for length in lengths
            if start + length <= len(shapes)
            and (kind := _kind(shapes[start : start + length])) in kinds
            and used[kind] < len(kinds[kind])
        ]
        if not fitting:  # The layers are not kept together after all.
            return certain
        if len(fitting) > 1:
            return placed + certain[start:]
        kind, length = fitting[0]
        used[kind] += 1
        stretch = slice(start, start + length)
        is_alone = len(kinds[kind]) == 1
        placed += _in_layer(shapes[stretch], kinds[kind][0]) if is_alone else certain[stretch]
    return placed


def _kind(shapes: Sequence[Shape]) -> frozenset[tuple[Shape, int]]:
    return frozenset(collections.Counter(shapes).items())


def _in_layer(shapes: Sequence[Shape], layer: list[Weight]) -> list[Weight | None]:
    alike = grouped(layer, lambda weight: weight.tensor.shape)
    queues = {shape: iter(_in_order(weights)) for shape, weights in alike.items()}
    return [next(queues[shape], None) for shape in shapes]


def _in_order(alike: list[Weight]) -> list[Weight]:
    """Orders one layer's weights of one shape, or returns none if their names don't say how."""
    names = [weight.parts[-1] for weight in alike]
    if all(name.isdecimal() for name in names):
        return sorted(alike, key=lambda weight: (len(weight.parts[-1]), weight.parts[-1]))
    if set(names) <= set(_IN_A_LAYER):
        return sorted(alike, key=lambda weight: _IN_A_LAYER.index(weight.parts[-1]))
    return alike if len(alike) == 1 else []
