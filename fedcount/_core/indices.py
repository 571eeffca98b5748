"""Tells the indices of a sparse update from its values, where the source doesn't mark them."""

import collections

from fedcount._core import dtypes
from fedcount._core.inventory import Inventory, part_of
from fedcount._core.tensor import Tensor

# Integers that are narrower than this are taken for quantized values.
_NARROWEST_INDEX = 16
# An index has a coordinate for each dimension of the dense tensor.
_MOST_COORDINATES = 8


def without_indices(tensors: Inventory) -> Inventory:
    """Leaves out each list of integers that has a list of values of its length beside it.

    Top-k sends `int32[k]` or `int64[k,rank]` with `float32[k]`, and some rows of an embedding
    go as `int64[k,1]` with `float32[k,width]`.
    """
    unpaired = collections.Counter(t.shape[0] for t in tensors if t.shape and not _is_wide_int(t))
    kept = []
    for tensor in tensors:
        if tensor.shape and _may_be_indices(tensor) and unpaired[tensor.shape[0]]:
            unpaired[tensor.shape[0]] -= 1
        else:
            kept.append(tensor)
    return part_of(tensors, kept)


def _is_wide_int(tensor: Tensor) -> bool:
    width = dtypes.BITS.get(tensor.dtype) or 0
    return dtypes.kind(tensor.dtype) == "int" and width >= _NARROWEST_INDEX


def _may_be_indices(tensor: Tensor) -> bool:
    """Whether it is a list of wide integers or of coordinates, and in no secure sum."""
    coordinates = (tensor.shape or ())[1:]
    is_list = len(coordinates) <= 1 and all((n or 0) <= _MOST_COORDINATES for n in coordinates)
    return is_list and _is_wide_int(tensor) and not tensor.secure
