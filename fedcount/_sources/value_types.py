"""What an aggregator aggregates: all the tensors of a type or a nest, or a model's weights."""

import contextlib
from typing import Any

from fedcount._core import dtypes
from fedcount._core.errors import FedcountError, naming, some
from fedcount._core.inventory import Inventory, knows_trainable, origin_of
from fedcount._core.sources import Holder, Round, Source, not_a_factory
from fedcount._core.tensor import MODEL_ROLES, Tensor
from fedcount._sources import resolve


def applied(source: Source, value_type: object) -> Source:
    """Returns a factory's round. Any other source takes no value type."""
    if value_type is None:
        return source
    if not source.needs_value_type:
        raise not_a_factory()
    holder = resolve.holding(value_type).as_value_type()
    with naming(holder.name) if holder.name else contextlib.nullcontext():
        aggregated, warnings = _aggregated(holder)
    return source.aggregating(aggregated, tuple(warnings))


def round_of(source: object, value_type: object, arguments: object = None) -> Round:
    return applied(resolve.sending(source, arguments), value_type).as_round()


def _aggregated(holder: Holder) -> tuple[Any, list[str]]:
    """Returns a live type, type text or an `Inventory`, and any warnings."""
    inventory = holder.inventory()
    if origin_of(inventory) == "model":
        return _weights(inventory)
    if not inventory:
        raise FedcountError("the value type holds no tensors")
    if not holder.is_list:
        return inventory if holder.type is None else holder.type, []
    # An Inventory that isn't known for a whole model's has only its flags and roles to go by.
    # One that `where` has narrowed to something else, such as the optimizer, is meant as it is.
    # A plain nest counts whole, even where some of its arrays have the names of buffers.
    roles = MODEL_ROLES if origin_of(inventory) == "values" else ("model",)
    has_other_roles = any(t.elements and t.role not in roles for t in inventory)
    if any(t.trainable for t in inventory) or (inventory.parameters and has_other_roles):
        weights, warnings = _weights(inventory)
        if len(weights) < len(inventory):
            warnings.append(
                "the value type is a model's, so only its floating-point trainable weights count"
            )
        return weights, warnings
    others = [t.path for t in inventory.where(role="model") if not _is_floating(t)]
    if origin_of(inventory) is None and 0 < len(others) < len(inventory):
        return inventory, [
            f"the value type doesn't say whether it is a whole model, so all of it counts; of a"
            f" model, only the floating-point weights would, and not {some(others)}"
        ]
    return inventory, []


def _is_floating(tensor: Tensor) -> bool:
    return dtypes.kind(tensor.dtype) in ("float", "complex")


def _weights(inventory: Inventory) -> tuple[Inventory, list[str]]:
    weights = inventory.where(_is_floating, role="model")
    warnings = list(inventory.warnings)
    if knows_trainable(inventory):
        weights = weights.where(lambda tensor: tensor.trainable is not False)
    else:
        warnings.append(
            "the model doesn't say which weights are trainable, so all of its"
            " floating-point weights count"
        )
    if not weights:
        raise FedcountError("the model has no floating-point trainable weights to aggregate")
    if unsized := [t.path for t in inventory if t.role == "model" and t.dtype not in dtypes.BITS]:
        raise FedcountError(f"the dtype of {unsized[0]} is unknown, so it may be a weight too")
    return weights, warnings
