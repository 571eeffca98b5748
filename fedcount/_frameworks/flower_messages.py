"""How the contents of a Flower message count as tensors."""

import functools
import io
import math
import tokenize
import warnings
from collections.abc import Iterator
from typing import Any

from fedcount._core import dtypes
from fedcount._core.tensor import Tensor

_NPY_MAGIC = b"\x93NUMPY"
_MOST_HEADER_BYTES = 1 << 16
_NUMBERS = ((bool, "bool"), (int, "int64"), (float, "float64"))

_SECAGG_RECORD = "secaggplus_configs"
_MASKED_VECTORS = "masked_params"
_MODULUS = "mod_range"


def content_tensors(message: Any, bits: int | None = None) -> Iterator[Tensor]:
    """Names them RECORD/KEY. `bits` is the width of the secure sum, from an earlier message."""
    if message.has_content():
        yield from records_tensors(message.content, bits)


def records_tensors(records: Any, bits: int | None = None) -> Iterator[Tensor]:
    for name, record in records.items():
        for key, value in record.items():
            yield from entry_tensors(f"{name}/{key}", value, bits)


def entry_tensors(path: str, value: Any, bits: int | None = None) -> Iterator[Tensor]:
    """Counts the value at RECORD/KEY, or at KEY in a record by itself."""
    if hasattr(value, "stype"):
        yield array_tensor(path, value.data, value.dtype)
        return
    record, _, key = path.partition("/")
    items = value if isinstance(value, list) else [value]
    if record == _SECAGG_RECORD and key == _MASKED_VECTORS:
        for index, data in enumerate(items):
            vector = array_tensor(f"{path}/{index}", data)
            width = bits if vector.role == "model" else None
            yield Tensor(
                vector.path, vector.shape, vector.dtype, bits=width, secure=True, role=vector.role
            )
    elif items and isinstance(items[0], str | bytes):
        size = sum(len(_encoded(item)) for item in items)
        # All of the protocol's bytes are keys or shares.
        secure = record == _SECAGG_RECORD and isinstance(items[0], bytes)
        yield Tensor(path, (size,), "uint8", secure=secure, role="state")
    else:
        kinds = (name for kind, name in _NUMBERS if items and isinstance(items[0], kind))
        shape = (len(value),) if isinstance(value, list) else ()
        yield Tensor(path, shape, next(kinds, "float64"), role="state")


def array_tensor(path: str, data: bytes, declared_dtype: str = "") -> Tensor:
    """Goes by the data. The older API declares no shape, and a compressed array another's."""
    if data[:6] == _NPY_MAGIC:
        start = 10 if data[6:7] == b"\1" else 12
        end = start + int.from_bytes(data[8:start], "little")
        header = _npy_header(bytes(data[:end])) if end <= _MOST_HEADER_BYTES else None
        if header is not None:
            shape, dtype, item_bytes = header
            # NumPy saves bfloat16 and its like as so many opaque bytes.
            dtype = declared_dtype if dtype.startswith("void") else dtype
            is_numeric = dtypes.kind(dtype) != "opaque" and dtypes.BITS[dtype] == 8 * item_bytes
            if is_numeric and end + math.prod(shape) * item_bytes == len(data):
                return Tensor(path, shape, dtype)
    return Tensor(path, (len(data),), "uint8", role="state")


def secure_bits(message: Any) -> int | None:
    """Returns the width of the secure sum that this message sets up, if it does."""
    modulus = message.content.get(_SECAGG_RECORD, {}).get(_MODULUS)
    return (modulus - 1).bit_length() if isinstance(modulus, int) else None


def is_bookkeeping(path: str) -> bool:
    """Whether TYPE/RECORD/KEY is the secure protocol's own, or the older API's status."""
    record = path.split("/")[1]
    return record == _SECAGG_RECORD or record.endswith("res.status")


def _encoded(item: str | bytes) -> bytes:
    return item.encode(errors="surrogatepass") if isinstance(item, str) else item


@functools.lru_cache(maxsize=4096)
def _npy_header(header: bytes) -> tuple[tuple[int, ...], str, int] | None:
    """Returns the shape, the dtype's name and its size."""
    from numpy.lib import format as npy

    stream = io.BytesIO(header)
    try:
        major, _ = npy.read_magic(stream)
        parse = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            shape, _, dtype = parse(stream)
    except (ValueError, TypeError, SyntaxError, LookupError, RecursionError, tokenize.TokenError):
        return None
    if any(size < 0 for size in shape):
        return None
    return tuple(map(int, shape)), dtype.name, dtype.itemsize
