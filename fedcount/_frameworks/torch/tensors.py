"""What a live tensor is, found without touching its values."""

import functools
import sys
from collections.abc import Hashable
from typing import Any

from fedcount._core import dtypes
from fedcount._core.loaded import is_a
from fedcount._core.shapes import shape_of
from fedcount._core.tensor import Tensor
from fedcount._frameworks.torch import fsdp
from fedcount._roles import pytorch as rules
from fedcount._roles.packing.weights import Original
from fedcount._signatures.walk import Leaf

dtype_name = functools.cache(dtypes.name_of)


def is_lazy(tensor: Any) -> bool:
    return isinstance(tensor, sys.modules["torch"].nn.parameter.UninitializedTensorMixin)


def is_subclass(tensor: Any) -> bool:
    """Says whether other tensors hold its values, as in a DTensor or a weight of torchao."""
    return hasattr(type(tensor), "__tensor_flatten__") and not tensor.is_nested


def leaf(tensor: Any) -> Leaf:
    """Returns the whole weight that a tensor stands for. Its `tie` holds as long as it lives."""
    dtype = dtype_name(tensor.dtype)
    if is_a(tensor, "torch.distributed._shard.sharded_tensor", "ShardedTensor"):
        return Leaf(dtype, tuple(tensor.size()), tie=id(tensor))
    if is_lazy(tensor) or tensor.is_nested or "sparse" in str(tensor.layout):
        return Leaf(dtype, None, tie=id(tensor))
    attributes, sizes = vars(tensor), tuple(tensor.shape)
    if "ds_shape" in attributes:  # DeepSpeed's ZeRO-3 empties a parameter.
        return Leaf(dtype, tuple(tensor.ds_shape), tie=id(tensor))
    if "_fsdp_flattened" in attributes and len(sizes) == 1:
        whole = None if fsdp.is_a_share(tensor) else (sum(tensor._numels),)
        return Leaf(dtype, whole, tie=id(tensor))
    if not all(type(size) is int for size in sizes):
        return Leaf(dtype, shape_of(sizes), tie=id(tensor))
    if before := getattr(attributes.get("quant_state"), "shape", None):  # Of bitsandbytes.
        if not Original(tuple(before), "uint4").fits(Tensor("", sizes, dtype)):
            return Leaf(dtype, None, tie=tie(tensor), size=tensor.nbytes)
        return Leaf("uint4", tuple(before), tie=tie(tensor), size=tensor.nbytes)
    dtype, shape, size = rules.stored_as(dtype, sizes)
    return Leaf(dtype, shape, tie=tie(tensor), array=tensor, size=size)


def inner_leaves(tensor: Any) -> dict[str, Leaf]:
    """Returns the tensors that hold a subclass's values. A DTensor has only a share of them."""
    found, pending = {}, [("", tensor)]
    for prefix, outer in pending:
        if is_a(outer, "torch.distributed.tensor", "DTensor"):
            return {}
        for name in outer.__tensor_flatten__()[0]:
            inner = getattr(outer, name)
            if is_subclass(inner):
                pending.append((f"{prefix}{name}.", inner))
            elif isinstance(inner, sys.modules["torch"].Tensor):
                found[prefix + name] = leaf(inner)
    return found


def tie(tensor: Any) -> Hashable:
    try:
        # On the meta device every address is 0, but a storage is still itself.
        storage = tensor.untyped_storage()._cdata
        return storage, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
    except RuntimeError:  # Not every layout and device has a storage.
        return id(tensor)
