"""Turns stored bytes into NumPy arrays. Only reading values imports this."""

from collections.abc import Iterable, Iterator
from typing import IO, Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from fedcount._core import dtypes
from fedcount._core.errors import FedcountError, damaged

CHUNK_BYTES = 1 << 20


def numpy_dtype(name: str) -> np.dtype[Any]:
    """A dtype narrower than a byte takes a whole one, as it does in TensorFlow."""
    if dtypes.kind(name) != "opaque":
        plain = name.removeprefix("q")
        try:
            return np.dtype(getattr(ml_dtypes, plain, plain))
        except TypeError:
            pass
    raise FedcountError(f"values of dtype {name} can't be read with this NumPy and ml_dtypes")


def blocks(file: IO[bytes], size: int) -> Iterator[bytes]:
    """Reads the next `size` bytes, in blocks that hold whole elements of any dtype."""
    while size:
        block = file.read(min(size, CHUNK_BYTES))
        if len(block) < min(size, CHUNK_BYTES):
            raise damaged("the values end early")
        size -= len(block)
        yield block


def decode(data: Iterable[bytes], dtype: str, big_endian: bool = False) -> Iterator[NDArray[Any]]:
    kind = numpy_dtype(dtype)
    for block in data:
        values = np.frombuffer(block, kind)
        yield values if big_endian != np.little_endian else values.byteswap()


def portable_dtype(name: str) -> np.dtype[Any]:
    """Widens what NumPy alone can't load, such as bfloat16. No value changes."""
    dtype = numpy_dtype(name)
    if dtype.type.__module__ == "numpy":
        return dtype
    return np.dtype(np.float32 if dtypes.kind(name) == "float" else np.int8)


def split_nibbles(block: bytes) -> bytes:
    """Gives each 4-bit value a byte of its own, the low half first."""
    packed = np.frombuffer(block, np.uint8)
    return np.stack([packed & 0xF, packed >> 4], axis=1).tobytes()


def stored_dtype_name(dtype: np.dtype[Any]) -> str | None:
    """Names a dtype in an npy or HDF5 file, or returns `None` if it isn't numeric."""
    if dtype.kind in "biufc":
        return str(dtype.name)
    # A dtype of ml_dtypes is saved as bare bytes, and only bfloat16 has two.
    return (
        {1: "void8", 2: "bfloat16"}.get(dtype.itemsize)
        if dtype.kind == "V" and not dtype.names
        else None
    )
