"""How many bits a tensor's elements take, where that isn't simply their dtype's width.

A width has one of three sources beside the dtype. A secure sum states one. The user declares one,
with `bits` or to a `Meter`. And a dtype in doubt, such as "float32+", gives the least one.
"""

from fedcount._core import dtypes
from fedcount._core.tensor import Tensor, resized, whole_bytes, with_recorded_size

# Ends the name of a dtype in doubt: "float32+" is float32, or something wider.
_OR_WIDER = "+"
_LEAST_BITS = {name + _OR_WIDER: bits for name, bits in dtypes.BITS.items() if bits}
# A fractional width counts to nine decimals, so that 100 elements of 1.58 bits are just 158.
_PARTS_OF_A_BIT = 10**9


def with_dtype_in_doubt(tensor: Tensor, narrowest: str = "int8") -> Tensor:
    """Returns `tensor` with unknown `bytes`, which totals count at the dtype `narrowest`."""
    name = narrowest.removesuffix(_OR_WIDER) + _OR_WIDER
    return resized(tensor, tensor.shape, name if name in _LEAST_BITS else "unknown", None)


def is_unknown_dtype(name: str) -> bool:
    return name == "unknown" or name in _LEAST_BITS


def narrowest_dtype(name: str) -> str | None:
    """Returns "float32" for "float32+", and `None` for a dtype that isn't in doubt in that way."""
    return name.removesuffix(_OR_WIDER) if name in _LEAST_BITS else None


def least_bytes(tensor: Tensor) -> int:
    """Returns `bytes`, or a lower bound where that is unknown."""
    if tensor.bytes is not None:
        return tensor.bytes
    return whole_bytes(tensor.elements, _LEAST_BITS.get(tensor.dtype)) or 0


def with_declared_width(tensor: Tensor, bits: float) -> Tensor:
    """Returns `tensor` as sent at `bits` an element. Its `bytes` stay."""
    return with_recorded_size(tensor, tensor.bytes, int(bits) if bits == int(bits) else bits)


def has_declared_width(tensor: Tensor) -> bool:
    """Whether `bits` is the user's word, and neither the dtype's width nor a secure sum's."""
    if tensor.assumed is not None and tensor.assumed.bits is not None:
        return True
    if tensor.secure or tensor.bits is None:
        return False
    if is_unknown_dtype(tensor.dtype):  # It has no width of its own.
        return True
    return tensor.bits != dtypes.BITS.get(tensor.dtype, tensor.bits)


def packed_bits(tensor: Tensor) -> int | None:
    """Returns `elements` × `bits`, rounded up. With either unknown, it gives the stored size."""
    if tensor.elements is None or tensor.bits is None:
        return None if tensor.bytes is None else 8 * tensor.bytes
    if isinstance(tensor.bits, int):
        return tensor.elements * tensor.bits
    parts = tensor.elements * round(tensor.bits * _PARTS_OF_A_BIT)
    return -(-parts // _PARTS_OF_A_BIT)


def least_packed_bits(tensor: Tensor) -> int:
    """Returns `packed_bits`, or a lower bound where that is unknown."""
    bits = packed_bits(tensor)
    return 8 * least_bytes(tensor) if bits is None else bits
