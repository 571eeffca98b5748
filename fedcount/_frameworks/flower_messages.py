"""How the contents of a Flower message count as tensors."""

import contextlib
from collections.abc import Iterator
from typing import Any

from fedcount._core import dtypes, npy_header
from fedcount._core.errors import FedcountError
from fedcount._core.tensor import Tensor

_NUMBERS = ((bool, "bool"), (int, "int64"), (float, "float64"))

_SECAGG_RECORD = "secaggplus_configs"
_MASKED_VECTORS = "masked_params"
_MODULUS = "mod_range"


def content_tensors(message: Any, bits: int | None = None) -> Iterator[Tensor]:
    """Yields a message's tensors, named RECORD/KEY. `bits` is the width of the secure sum."""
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
    """Returns the array that npy data holds. Any other data is plain bytes, of role "state".

    The declared shape isn't used: the older API has none, and a compressed array another's.
    """
    with contextlib.suppress(FedcountError):
        values_at = npy_header.length(bytes(data[: npy_header.PREAMBLE_BYTES]))
        shape, saved, _ = npy_header.parse(bytes(data[:values_at]))
        # NumPy saves bfloat16 and its like as so many opaque bytes.
        dtype = declared_dtype if saved in ("void8", "bfloat16") else saved
        is_numeric = dtypes.kind(dtype) != "opaque" and dtypes.BITS[dtype] == dtypes.BITS[saved]
        if is_numeric and (tensor := Tensor(path, shape, dtype)).bytes == len(data) - values_at:
            return tensor
    return Tensor(path, (len(data),), "uint8", role="state")


def secure_bits(message: Any) -> int | None:
    """Returns the width of the secure sum that this message sets up, if it does."""
    modulus = message.content.get(_SECAGG_RECORD, {}).get(_MODULUS)
    return (modulus - 1).bit_length() if isinstance(modulus, int) else None


def failure_in(reply: Any) -> str | None:
    """Returns why a client sends no result: its `Error`, or the older API's status of a fit."""
    if reply.has_error():
        return str(reply.error.reason)
    status = reply.content.get("fitres.status", {})
    return str(status.get("message")) if status.get("code") else None


def is_bookkeeping(path: str) -> bool:
    """Whether TYPE/RECORD/KEY is the secure protocol's own, or the older API's status."""
    record = path.partition("/")[2].partition("/")[0]
    return record == _SECAGG_RECORD or record.endswith("res.status")


def _encoded(item: str | bytes) -> bytes:
    return item.encode(errors="surrogatepass") if isinstance(item, str) else item
