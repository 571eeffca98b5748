"""Turns stored bytes into NumPy arrays. Only reading values imports this."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from fedcount._core import dtypes
from fedcount._core.errors import FedcountError, damaged
from fedcount._core.tensor import Tensor

CHUNK_BYTES = 1 << 20


def numpy_dtype(name: str) -> np.dtype[Any]:
    """Returns NumPy's dtype of this name.

    A dtype narrower than a byte takes a whole one, as it does in TensorFlow.
    """
    if dtypes.kind(name) != "opaque":
        plain = name.removeprefix("q")
        try:
            return np.dtype(getattr(ml_dtypes, plain, plain))
        except TypeError:
            pass
    raise FedcountError(f"values of dtype {name} can't be read with this NumPy and ml_dtypes")


def blocks(file: IO[bytes], size: int, most: int = CHUNK_BYTES) -> Iterator[bytes]:
    """Reads the next `size` bytes, in blocks that hold whole elements of any dtype."""
    while size:
        block = file.read(min(size, most))
        if len(block) < min(size, most):
            raise damaged("the values end early")
        size -= len(block)
        yield block


def decode(data: Iterable[bytes], dtype: str, big_endian: bool = False) -> Iterator[NDArray[Any]]:
    kind = numpy_dtype(dtype)
    for block in data:
        values = np.frombuffer(block, kind)
        yield values if big_endian != np.little_endian else values.byteswap()


def portable_dtype(name: str) -> np.dtype[Any]:
    """Returns a dtype that NumPy alone can load, and that holds each value of `name` exactly."""
    dtype = numpy_dtype(name)
    if dtype.type.__module__ == "numpy":
        return dtype
    return np.dtype(np.float32 if dtypes.kind(name) == "float" else np.int8)


def in_file(path: Path, offset: int, tensor: Tensor) -> Iterator[NDArray[Any]]:
    with path.open("rb") as file:
        file.seek(offset)
        # Four values of 6 bits take three bytes, which must stay in one block.
        yield from unpack(blocks(file, tensor.bytes or 0, 3 * CHUNK_BYTES // 4), tensor)


def unpack(data: Iterable[bytes], tensor: Tensor) -> Iterator[NDArray[Any]]:
    """Decodes little-endian values. Those narrower than a byte are packed, the lowest first."""
    width, left = dtypes.BITS[tensor.dtype] or 8, tensor.elements or 0
    if width < 8:
        data = (_spread(block, width) for block in data)
    for values in decode(data, tensor.dtype):
        yield values[:left]  # The last byte may be padded.
        left -= values.size


def _spread(block: bytes, width: int) -> bytes:
    """Gives each value of `width` bits a byte of its own."""
    bits = np.unpackbits(np.frombuffer(block, np.uint8), bitorder="little")
    rows = bits[: bits.size - bits.size % width].reshape(-1, width)
    return np.packbits(rows, axis=1, bitorder="little").tobytes()


def stored_dtype_name(dtype: np.dtype[Any]) -> str | None:
    """Names a dtype in an HDF5 file, or returns `None` if it isn't numeric."""
    if dtype.kind in "biufc":
        return str(dtype.name)
    # A dtype of ml_dtypes is saved as bare bytes, and only bfloat16 has two.
    return (
        {1: "void8", 2: "bfloat16"}.get(dtype.itemsize)
        if dtype.kind == "V" and not dtype.names
        else None
    )
