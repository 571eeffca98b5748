"""Builds the process of an aggregator factory, for a value type."""

import contextlib
import sys
from collections import OrderedDict
from typing import Any

from fedcount._core import dtypes
from fedcount._core.errors import FedcountError, type_name
from fedcount._core.inventory import Inventory
from fedcount._core.loaded import is_a
from fedcount._core.tensor import Shape
from fedcount._signatures import libraries, type_text, walk


def is_factory(value: object) -> bool:
    return _is_weighted(value) or is_a(
        value, libraries.TFF, "aggregators.UnweightedAggregationFactory"
    )


def _is_weighted(value: object) -> bool:
    return is_a(value, libraries.TFF, "aggregators.WeightedAggregationFactory")


def create(factory: Any, value_type: Any) -> Any:
    """Takes a type of TFF, type text or an `Inventory`. A client's weight is one float32."""
    tff = sys.modules[libraries.TFF]
    weight = [_tensor_type("float32", ())] if _is_weighted(factory) else []
    try:
        if isinstance(value_type, Inventory):
            value_type = _nested(value_type)
        elif isinstance(value_type, str):
            value_type = _from_outline(type_text.outline(value_type))
        elif isinstance(value_type, tff.FederatedType):
            value_type = value_type.member
        return factory.create(tff.to_type(value_type), *weight)
    except FedcountError:
        raise
    except Exception as error:  # Tracing TensorFlow code can raise anything.
        reason = str(error).strip().rpartition("\n")[2].strip()[:300]
        raise FedcountError(
            f"{type_name(factory)} can't aggregate this value type: {reason}"
        ) from error


def _from_outline(node: walk.Leaf | walk.Branch) -> Any:
    """Recurses, as TFF does on the same type."""
    if isinstance(node, walk.Leaf):
        return _tensor_type(node.dtype, node.shape)
    if node.is_function:
        raise FedcountError("a value type can't be the type of a function")
    children = OrderedDict((name or "", _from_outline(child)) for name, child in node.children)
    if node.is_sequence:
        return sys.modules[libraries.TFF].SequenceType(children[""])
    return children[""] if node.placement else _as_list_if_numbered(children)


def _nested(inventory: Inventory) -> Any:
    """Undoes the flattening into paths."""
    if [tensor.path for tensor in inventory] == [walk.LONE_PATH]:
        return _tensor_type(inventory[0].dtype, inventory[0].shape)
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
            return OrderedDict((t.path, _tensor_type(t.dtype, t.shape)) for t in inventory)
        group[last] = _tensor_type(tensor.dtype, tensor.shape)
    for parent, name in reversed(groups):
        parent[name] = _as_list_if_numbered(parent[name])
    return _as_list_if_numbered(root)


def _as_list_if_numbered(group: OrderedDict[str, Any]) -> Any:
    numbered = all(name == str(at) for at, name in enumerate(group))
    return list(group.values()) if numbered else group


def _tensor_type(dtype: str, shape: Shape) -> Any:
    import ml_dtypes
    import numpy as np

    if dtype in dtypes.BITS:
        with contextlib.suppress(TypeError, NotImplementedError):
            scalar = np.dtype(getattr(ml_dtypes, dtype, dtype)).type
            return sys.modules[libraries.TFF].TensorType(scalar, shape)
    raise FedcountError(f"TFF has no tensors of dtype {dtype}")
