"""The models and variables of Keras 2 and Keras 3."""

from collections.abc import Collection
from typing import Any

from fedcount._core import dtypes
from fedcount._core.errors import FedcountError, some, type_name
from fedcount._core.inventory import Inventory, with_origin
from fedcount._core.loaded import is_a
from fedcount._core.shapes import shape_of
from fedcount._core.sources import Holder
from fedcount._core.tensor import Tensor, with_a_byte_each
from fedcount._frameworks import nests
from fedcount._frameworks.adapter import Adapter
from fedcount._roles import keras as rules
from fedcount._signatures import walk

_KERAS_MODULES = ("keras", "tf_keras")
# What Keras 3 and Keras 2 set on a model that has seen an input.
_SIGNS_OF_A_CALL = (
    "_called",
    "_functional",
    "_nodes_by_depth",
    "_inbound_nodes",
    "_saved_model_inputs_spec",
)


def _claim(value: object) -> Holder | None:
    return Holder(lambda: _weights(value), type_name(value)) if is_keras(value) else None


def _expand(value: Any, nest: nests.Nest) -> walk.Leaf | None:
    if not is_a(value, "keras", "Variable"):
        return None
    return nest.once(nests.leaf_of(value)._replace(trainable=value.trainable), value)


def _sent(value: Any, nest: nests.Nest) -> walk.Branch | None:
    """A model is sent as its weights, without its metrics."""
    if not is_keras(value):
        return None
    held = _weights(value)
    nest.warnings += held.warnings
    variables = {id(v): v for v in value.weights if hasattr(v, "dtype")}.values()
    pairs = zip(held, variables, strict=True)
    return walk.Branch((tensor.path, v) for tensor, v in pairs if tensor.role != "state")


def is_keras(model: object) -> bool:
    return any(is_a(model, name, "layers.Layer") for name in _KERAS_MODULES)


def _weights(model: Any) -> Inventory:
    warnings = check_built(model) + rules.packing_warnings(_quantized(model))
    metrics = {id(v) for metric in model.metrics for v in metric.variables}
    flags = {id(variable): True for variable in model.trainable_weights}
    weights = [(variable, flags.get(id(variable), False)) for variable in model.weights]
    return of_variables(weights, warnings, state=metrics)


def _quantized(model: Any) -> dict[str, str | None]:
    layers = (layer for layer in model._flatten_layers() if getattr(layer, "_is_quantized", False))
    return {layer.name: layer.quantization_mode for layer in layers if layer.quantization_mode}


def check_built(model: Any) -> list[str]:
    waiting = [
        layer.name
        for layer in model._flatten_layers(include_self=False)
        if not layer.built and not layer.weights and _makes_weights(layer)
    ]
    # Keras calls a subclass built after `build(shape)` even if that reached no layer.
    # Only once it has been called is a layer that still waits known to be unused.
    has_run = any(getattr(model, sign, None) for sign in _SIGNS_OF_A_CALL)
    if not model.built or (waiting and not (has_run and model.weights)):
        raise FedcountError(
            f"the model {model.name!r} is not built yet, so its weights can't be counted;"
            " give it an Input, or call it on a batch"
        )
    if waiting:
        return [f"these layers were never called, and have no weights: {some(waiting)}"]
    return []


def _makes_weights(layer: Any) -> bool:
    """A layer with no `build` of its own makes none later."""
    owner = next(cls for cls in type(layer).__mro__ if "build" in vars(cls))
    return owner.__name__ not in ("Layer", "Model") and not hasattr(layer, "update_state")


def of_variables(
    weights: list[tuple[Any, bool]], warnings: list[str], state: Collection[int] = ()
) -> Inventory:
    tensors: dict[int, Tensor] = {}
    for variable, trainable in weights:
        # Keras 2 lists a lookup table among the weights, with no dtype and no elements.
        if id(variable) not in tensors and hasattr(variable, "dtype"):
            tensors[id(variable)] = Tensor(
                (getattr(variable, "path", None) or variable.name).removesuffix(":0"),
                shape_of(variable.shape),
                dtypes.name_of(variable.dtype),
                role="state" if id(variable) in state else "model",
                trainable=trainable,
            )
    inventory = Inventory(
        map(with_a_byte_each, tensors.values()), warnings=warnings if tensors else [walk.NO_TENSORS]
    )
    return with_origin(inventory, "model")


ADAPTER = Adapter(claim=_claim, expand=_expand, sent=_sent)
