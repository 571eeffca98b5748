"""What an aggregator aggregates, given a type, a model or an `Inventory`.

Each function returns a live type, type text or an `Inventory`, and any warnings.
"""

from typing import Any

from fedcount._core import dtypes
from fedcount._core.errors import FedcountError
from fedcount._core.inventory import Inventory, knows_trainable
from fedcount._signatures import describe, libraries


def of_object(value: Any) -> tuple[Any, list[str]]:
    inventory = describe.describe(value)
    if describe.holds_weights(value) or describe.is_graph(value):
        return of_model(inventory)
    # Flags and roles show that an Inventory is of a model. One that `where` has narrowed
    # down to something else, such as the optimizer, is meant as it is.
    is_of_a_model = any(t.trainable for t in inventory) or inventory.parameters not in (
        0,
        inventory.elements,
    )
    if value is inventory and is_of_a_model:
        weights, warnings = of_model(inventory)
        if len(weights) < len(inventory) and not warnings:
            warnings = [
                "the value type is a model's, so only its floating-point trainable weights count"
            ]
        return weights, warnings
    if not inventory:
        raise FedcountError("the value type holds no tensors")
    return value if isinstance(value, str) or libraries.of_type(value) else inventory, []


def of_model(inventory: Inventory) -> tuple[Inventory, list[str]]:
    weights = inventory.where(lambda t: dtypes.kind(t.dtype) in ("float", "complex"), role="model")
    warnings = list(inventory.warnings)
    if knows_trainable(inventory):
        weights = weights.where(lambda tensor: tensor.trainable is not False)
    else:
        warnings.append(
            "the model's file doesn't say which weights are trainable, so all of its"
            " floating-point weights count"
        )
    if not weights:
        raise FedcountError("the model has no floating-point trainable weights to aggregate")
    if unsized := [t.path for t in inventory if t.role == "model" and t.dtype not in dtypes.BITS]:
        raise FedcountError(f"the dtype of {unsized[0]} is unknown, so it may be a weight too")
    return weights, warnings
