"""Builds the process of an aggregator factory, for a value type."""

import sys
from collections import OrderedDict
from typing import Any

from fedcount._core import dtypes
from fedcount._core.errors import FedcountError, kind_of
from fedcount._core.inventory import Inventory
from fedcount._core.tensor import Tensor
from fedcount._signatures import libraries, walk


def create(factory: Any, value_type: Any) -> Any:
    """Takes a type of TFF, or an `Inventory`. A client's weight is one float32."""
    tff = sys.modules[libraries.TFF]
    if isinstance(value_type, Inventory):
        value_type = tff.to_type(_nested(value_type))
    elif isinstance(value_type, tff.FederatedType):
        value_type = value_type.member
    weight = [_tensor_type(Tensor("weight", (), "float32"))] * libraries.is_weighted_factory(
        factory
    )
    try:
        return factory.create(value_type, *weight)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise FedcountError(
            f"{kind_of(factory)} can't aggregate this value type: {error}"
        ) from error


def _nested(inventory: Inventory) -> Any:
    """Undoes the flattening into paths."""
    if [tensor.path for tensor in inventory] == [walk.LONE_PATH]:
        return _tensor_type(inventory[0])
    root: OrderedDict[str, Any] = OrderedDict()
    groups = []
    for tensor in inventory:
        *names, last = tensor.path.split("/")
        group = root
        for name in names:
            if name not in group:
                group[name] = OrderedDict()
                groups.append((group, name))
            group = group[name]
            if not isinstance(group, OrderedDict):
                break
        if not isinstance(group, OrderedDict) or last in group or "" in (*names, last):
            # One path lies under another, so they make no tree.
            return OrderedDict((t.path, _tensor_type(t)) for t in inventory)
        group[last] = _tensor_type(tensor)
    for parent, name in reversed(groups):
        parent[name] = _as_list_if_numbered(parent[name])
    return _as_list_if_numbered(root)


def _as_list_if_numbered(group: OrderedDict[str, Any]) -> Any:
    numbered = all(name == str(at) for at, name in enumerate(group))
    return list(group.values()) if numbered else group


def _tensor_type(tensor: Tensor) -> Any:
    import ml_dtypes
    import numpy as np

    try:
        if tensor.dtype not in dtypes.BITS:
            raise TypeError
        dtype = np.dtype(getattr(ml_dtypes, tensor.dtype, tensor.dtype)).type
        return sys.modules[libraries.TFF].TensorType(dtype, tensor.shape)
    except (TypeError, NotImplementedError):
        raise FedcountError(f"{tensor.path}: TFF has no tensors of dtype {tensor.dtype}") from None
