"""Reads a tensor's values out of its storage. Only `hist` imports this."""

import math
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from fedcount._core.errors import damaged
from fedcount._formats.binary import arrays
from fedcount._formats.pytorch.tensors import View, span


def chunks(file: IO[bytes], view: View, dtype: str, big_endian: bool) -> Iterator[NDArray[Any]]:
    """Yields the values in no set order. The storage starts where `file` stands.

    A view may skip or repeat elements, so it is halved until each part fits in a chunk.
    """
    start, width = file.tell(), arrays.numpy_dtype(dtype).itemsize
    most = arrays.CHUNK_BYTES // width
    # Nothing bounds the stride of an axis of one element, and NumPy allows few axes.
    axes = [
        (size, stride) for size, stride in zip(view.sizes, view.strides, strict=True) if size != 1
    ]
    strides = tuple(stride for _, stride in axes)
    parts = [(view.offset, tuple(size for size, _ in axes))] if all(view.sizes) else []
    while parts:
        offset, sizes = parts.pop()
        reach = span(sizes, strides)
        if max(reach, math.prod(sizes)) > most:
            axis = max(range(len(sizes)), key=lambda at: ((sizes[at] - 1) * strides[at], sizes[at]))
            half = sizes[axis] // 2
            for skipped, size in ((half, sizes[axis] - half), (0, half)):
                part = (*sizes[:axis], size, *sizes[axis + 1 :])
                parts.append((offset + skipped * strides[axis], part))
            continue
        file.seek(start + offset * width)
        block = file.read(reach * width)
        if len(block) < reach * width:
            raise damaged("the values end early")
        values = next(arrays.decode([block], dtype, big_endian))
        steps = [stride * width for stride in strides]
        yield np.ndarray(sizes, values.dtype, values, strides=steps).ravel()
