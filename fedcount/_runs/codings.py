"""Sizes a message as the user says that it is coded: sparse, at a width, or at its entropy."""

import dataclasses
import math
from typing import Any, Literal

from fedcount._core import assumptions, dtypes, widths
from fedcount._core.errors import FedcountError, WrongKindError, excerpt, some
from fedcount._core.inventory import Inventory
from fedcount._core.shapes import shape_of
from fedcount._core.tensor import Shape, Tensor, as_width, changed, whole_bytes, with_recorded_size
from fedcount._frameworks import sparse
from fedcount._frameworks.messages import Live
from fedcount._runs import plain_messages

Bits = float | Literal["entropy"] | None
Sparse = bool | Literal["bitmask", "packed"]

# What reading the values of an array that has none raises, such as one on the meta device.
_NO_VALUES = (RuntimeError, TypeError, ValueError)
# No sparse value has more indices than this, and a quantizer's scale serves more codes.
_MOST_INDICES = 8
# Where a value's entropy is within this many bits of the most that there can be, most are unique.
_NEARLY_UNIQUE = 1
_FEWEST_TO_TELL = 64


def tensors_of(message: object, name: str, bits: Any, coding: Any) -> Inventory:
    """Lists a message as it is sent. Values are read only for `coding`, or for "entropy".

    Args:
      message: What a `Meter` was given.
      name: Its kind, for a warning.
      bits: The `bits` that the user gave.
      coding: The `sparse` that the user gave.
    """
    bits = _checked_bits(bits)
    _check_coding(coding)
    listed, warnings = plain_messages.listed(message)
    parts = [part for live in listed for part in _parts(live, coding)]
    if bits == "entropy":
        tensors = list(map(_at_its_entropy, parts))
        if unique := [f"{name}/{t.path}" for t in tensors if _is_nearly_unique(t)]:
            warnings.append(
                f"most values of {some(unique, 3)} come only once, so a code's table would be as"
                " large as they are, and their entropy leaves it out; quantize them first"
            )
    else:
        tensors = _at_width([part.tensor for part in parts], bits)
    if unknown := [changed(t, path=f"{name}/{t.path}") for t in tensors if t.bytes is None]:
        warnings += assumptions.unknown_sizes(unknown)
    return Inventory(tensors, warnings=warnings)


def _checked_bits(bits: Any) -> Bits:
    if bits is None or (isinstance(bits, str) and bits == "entropy"):
        return bits  # type: ignore[return-value]
    if isinstance(bits, str):
        raise WrongKindError(f'bits must be a number or "entropy", not {excerpt(bits)}')
    if not (width := as_width("bits", bits)):
        raise FedcountError("bits must be more than 0")
    return width


def _check_coding(coding: object) -> None:
    if not isinstance(coding, bool | str) or coding not in (False, True, "bitmask", "packed"):
        raise WrongKindError(
            f'sparse must be True, False, "bitmask" or "packed", not {excerpt(coding)}'
        )


@dataclasses.dataclass(slots=True)
class _Part:
    """A tensor that is sent, with the array that has its values, or only its nonzero ones."""

    tensor: Tensor
    array: Any = None
    is_nonzeros: bool = False


def _parts(live: Live, coding: Sparse) -> list[_Part]:
    """Returns a tensor as it is, or as its values and their places."""
    whole, array = live.tensor, live.array
    if whole.shape is None and (stored := sparse.stored_parts(whole, array)):
        values, *indices = (_Part(*part) for part in stored)
        if isinstance(coding, str):
            indices = [_Part(_places(whole, shape_of(array.shape), values.tensor.elements, coding))]
        return [values, *indices]
    if not coding or live.is_plain or whole.shape is None:
        return [_Part(whole, array)]
    count = _count_nonzero(array, whole.elements)
    values = _Part(sparse.part(whole, "values", (count,), whole.dtype), array, is_nonzeros=True)
    return [values, _Part(_places(whole, whole.shape, count, coding))]


def _places(whole: Tensor, dense: Shape, count: int | None, coding: Sparse) -> Tensor:
    """Returns the tensor that says where `count` values lie in the shape `dense`."""
    if coding == "bitmask":
        return sparse.part(whole, "mask", dense, "uint1")
    if coding is True:
        return sparse.part(whole, "indices", (count,), "int32")
    if dense is None or None in dense:
        return sparse.part(whole, "indices", (count,), "unknown")
    bits = max(math.prod(filter(None, dense)) - 1, 0).bit_length()
    if count is None:  # `assume` can size it only by a dtype that exists.
        return widths.with_declared_width(sparse.part(whole, "indices", (None,), "int32"), bits)
    indices = sparse.part(whole, "indices", (count,), f"uint{bits}")
    return with_recorded_size(indices, whole_bytes(count, bits), bits)


def _at_width(tensors: list[Tensor], bits: float | None) -> list[Tensor]:
    """Gives `bits` to the tensors that hold the values. Metrics and the like keep their width."""
    if bits is None:
        return tensors
    kinds = [None if t.role == "state" else dtypes.kind(t.dtype) for t in tensors]
    floats = [t for t, kind in zip(tensors, kinds, strict=True) if kind == "float"]
    integers = [t for t, kind in zip(tensors, kinds, strict=True) if kind == "int"]
    narrowed: tuple[str, ...] = ("float",)
    if not floats:
        narrowed = ("int", "bool")
    elif _are_quantized(integers, floats, bits):
        narrowed = ("int",)
    return [
        widths.with_declared_width(tensor, bits) if kind in narrowed else tensor
        for tensor, kind in zip(tensors, kinds, strict=True)
    ]


def _are_quantized(integers: list[Tensor], floats: list[Tensor], bits: float) -> bool:
    """Whether the integers are a quantizer's codes beside its scales, and not indices."""
    codes = sum(t.elements or 0 for t in integers if (t.bits or 0) >= bits)
    return codes > _MOST_INDICES * sum(t.elements or 0 for t in floats) > 0


def _at_its_entropy(part: _Part) -> Tensor:
    """Gives a tensor the Shannon entropy of its values as its width, or else an unknown size."""
    import numpy as np

    tensor = part.tensor
    if tensor.role == "state" or tensor.elements == 0:
        return tensor
    try:
        values = _as_numpy(part.array)
        values = values[values != 0] if part.is_nonzeros else values
        counts = np.unique(values, return_counts=True)[1]
    except _NO_VALUES:
        return with_recorded_size(tensor, None, None)
    if values.dtype == object or tensor.elements is None:
        return with_recorded_size(tensor, None, None)
    # Where weights are packed, there are more elements than stored values.
    total_bits = float(np.sum(counts * np.log2(values.size / counts)))
    return widths.with_declared_width(tensor, total_bits / tensor.elements)


def _is_nearly_unique(tensor: Tensor) -> bool:
    """Whether a tensor's entropy, which is its width, shows that few of its values repeat."""
    if tensor.role == "state" or (tensor.elements or 0) < _FEWEST_TO_TELL:
        return False
    return (tensor.bits or 0) > math.log2(tensor.elements or 1) - _NEARLY_UNIQUE


def _as_numpy(array: Any) -> Any:
    import numpy as np

    if hasattr(array, "detach"):  # PyTorch's may be on a device, or in a dtype that NumPy lacks.
        array = array.detach().cpu()
        if array.is_floating_point() and array.element_size() < 4:
            array = array.float()
        return array.numpy()
    return np.asarray(array)


def _count_nonzero(array: Any, elements: int | None) -> int | None:
    """Counts the nonzero values. A type or a tensor on the meta device gives `None`."""
    import numpy as np

    try:
        # PyTorch's tensors count where they are, which may be a device that NumPy can't read.
        if hasattr(array, "count_nonzero"):
            nonzero = array != 0
            size, count = nonzero.numel(), int(nonzero.count_nonzero())
        else:
            values = np.asarray(array)
            if values.dtype == object:
                return None
            size, count = values.size, int(np.count_nonzero(values))
    except _NO_VALUES:
        return None
    # Where weights are packed, several share each stored element.
    return count if size == elements else None
