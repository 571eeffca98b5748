"""Builds the process of an aggregator factory, for a value type."""

from typing import Any

from fedcount._core import dtypes
from fedcount._core.errors import FedcountError, type_name
from fedcount._core.inventory import Inventory
from fedcount._core.tensor import Shape
from fedcount._frameworks import standalone
from fedcount._signatures import type_text, walk

Outline = tuple[Any, ...]  # As `standalone` defines it.


def create(factory: Any, value_type: Any) -> Any:
    """Returns the factory's process for a live type, or for what `outline_of` takes."""
    if not standalone.is_type(value_type):
        value_type = outline_of(value_type)
    try:
        return standalone.aggregation_process(factory, value_type)
    except Exception as error:  # Tracing TensorFlow code can raise anything.
        raise refusal(type_name(factory), str(error)) from error


def refusal(factory: str, message: str, line: str = "") -> FedcountError:
    """Returns the error for a factory whose `create` raised `message`, at the user's `line`."""
    reason = message.strip().rpartition("\n")[2].strip()[:300]
    return FedcountError(f"{factory} can't aggregate this value type{line}: {reason}")


def outline_of(value_type: Any) -> Outline:
    """Returns the outline of an `Inventory`, type text, a live type or an outline."""
    if isinstance(value_type, Inventory):
        return _of_inventory(value_type)
    if isinstance(value_type, str):
        return _of_text(type_text.outline(value_type))
    return value_type if isinstance(value_type, tuple) else standalone.outline(value_type, {})


def _of_text(node: walk.Leaf | walk.Branch) -> Outline:
    if isinstance(node, walk.Leaf):
        return _tensor(node.dtype, node.shape)
    if node.is_function:
        raise FedcountError("a value type can't be the type of a function")
    fields = [(name, _of_text(child)) for name, child in node.children]  # TFF recurses too.
    if node.is_sequence:
        return "sequence", fields[0][1]
    return fields[0][1] if node.placement else ("struct", fields)


def _of_inventory(inventory: Inventory) -> Outline:
    """Nests the tensors by the parts of their paths."""
    if [tensor.path for tensor in inventory] == [walk.LONE_PATH]:
        return _tensor(inventory[0].dtype, inventory[0].shape)
    root: dict[str, Any] = {}
    groups = []
    for tensor in inventory:
        *names, last = tensor.path.split("/")
        group = root
        for name in names:
            if name not in group:
                group[name] = {}
                groups.append((group, name))
            group = group[name]
            if not isinstance(group, dict):
                break
        if not isinstance(group, dict) or last in group or "" in (*names, last):
            # One path lies under another, so they make no tree.
            return "struct", [(t.path, _tensor(t.dtype, t.shape)) for t in inventory]
        group[last] = _tensor(tensor.dtype, tensor.shape)
    for parent, name in reversed(groups):
        parent[name] = ("struct", list(parent[name].items()))
    return "struct", list(root.items())


def _tensor(dtype: str, shape: Shape) -> Outline:
    if dtype not in dtypes.BITS:
        raise FedcountError(f"TFF has no tensors of dtype {dtype}")
    return "tensor", dtype, shape
