"""What a live tensor is, found without touching its values."""

import functools
import sys
from collections.abc import Hashable
from typing import Any

from fedcount._core import dtypes
from fedcount._core.shapes import shape_of
from fedcount._core.tensor import Shape
from fedcount._roles import pytorch as rules

dtype_name = functools.cache(dtypes.name_of)


def is_lazy(tensor: Any) -> bool:
    return isinstance(tensor, sys.modules["torch"].nn.parameter.UninitializedTensorMixin)


def is_subclass(tensor: Any) -> bool:
    """Says whether other tensors hold its values, as in a DTensor or a weight of torchao."""
    return hasattr(type(tensor), "__tensor_flatten__") and not tensor.is_nested


def measured(tensor: Any) -> tuple[str, Shape, Hashable]:
    """Returns its dtype, its shape, and a key that only the tensors tied to it share.

    The key holds as long as the tensor lives.
    """
    dtype = dtype_name(tensor.dtype)
    if is_lazy(tensor) or tensor.is_nested or "sparse" in str(tensor.layout):
        return dtype, None, id(tensor)
    sizes = tuple(tensor.shape)
    if not all(type(size) is int for size in sizes):
        return dtype, shape_of(sizes), id(tensor)
    return *rules.unpacked(dtype, sizes), tie(tensor)


def tie(tensor: Any) -> Hashable:
    try:
        # On the meta device every address is 0, but a storage is still itself.
        storage = tensor.untyped_storage()._cdata
        return storage, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
    except RuntimeError:  # Not every layout and device has a storage.
        return id(tensor)
