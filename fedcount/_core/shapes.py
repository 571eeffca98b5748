"""Reads the shape of any library's array."""

import operator
from typing import Any

from fedcount._core.tensor import Shape


def shape_of(shape: Any) -> Shape:
    if shape is None or getattr(shape, "rank", 0) is None:
        return None
    sizes = shape.as_list() if hasattr(shape, "as_list") else shape
    return tuple(map(_dimension, sizes))


def _dimension(size: Any) -> int | None:
    try:
        number = operator.index(size)
    except (TypeError, ValueError):  # None, or a symbolic dimension.
        return None
    return number if number >= 0 else None
