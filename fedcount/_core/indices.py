"""Tells the indices of a sparse update from its values."""

import dataclasses
import re
from collections.abc import Container

from fedcount._core import dtypes
from fedcount._core.inventory import Inventory, part_of
from fedcount._core.payload import Payload
from fedcount._core.tensor import Tensor

# In the label of a tensor that its computation shows to be indices, as top-k's are.
LABEL = "sparse indices"

_NAMED = re.compile(r"(?<![a-z])(?:indices|indexes|index|idx)(?![a-z])", re.IGNORECASE)
_SUMS = ("federated_sum", "federated_mean", "federated_weighted_mean", "federated_secure_")
_DRJAX_SUMS = ("sum_from_", "mean_from_")
# Integers that are narrower than this are taken for quantized values.
_NARROWEST_INDEX = 16
# An index has a coordinate for each dimension of the dense tensor.
_MOST_COORDINATES = 8


def without_indices(tensors: Inventory, summed: Container[str] = ()) -> Inventory:
    """Returns `tensors` less their indices. One that only may be indices gets an unknown shape.

    Indices are known by their label. A list of integers beside a list of values of its length,
    such as `int32[k]` beside `float32[k]`, is indices if its name says so, and else may be.

    Args:
      tensors: What goes in one direction.
      summed: The paths that are added up over the clients, and so are values whatever their shape.
    """
    lengths = {t.shape[0] for t in tensors if t.shape and not _is_wide_int(t)}
    kept = []
    for tensor in tensors:
        if LABEL in (tensor.label or ""):
            continue
        if not (tensor.shape and _is_list_of_integers(tensor) and tensor.shape[0] in lengths):
            kept.append(tensor)
        elif not _NAMED.search(tensor.path):
            is_values = tensor.secure or tensor.path in summed
            kept.append(tensor if is_values else dataclasses.replace(tensor, shape=None))
    return part_of(tensors, kept)


def summed_paths(payload: Payload) -> set[str]:
    """Returns the paths of the uploads that the server only adds up."""
    sums = (one for one in payload.transfers if one.intrinsic.startswith(_SUMS + _DRJAX_SUMS))
    return {tensor.path for transfer in sums for tensor in transfer.tensors}


def _is_wide_int(tensor: Tensor) -> bool:
    width = dtypes.BITS.get(tensor.dtype) or 0
    return dtypes.kind(tensor.dtype) == "int" and width >= _NARROWEST_INDEX


def _is_list_of_integers(tensor: Tensor) -> bool:
    """Whether it is a list of wide integers, or of short rows of them."""
    coordinates = (tensor.shape or ())[1:]
    is_list = len(coordinates) <= 1 and all((n or 0) <= _MOST_COORDINATES for n in coordinates)
    return is_list and _is_wide_int(tensor)
