"""The weights of live models: TFF's three kinds, and Keras 2 and 3."""

import dataclasses
import inspect
import sys
from collections import OrderedDict
from collections.abc import Callable, Collection
from typing import Any

from fedcount._core import dtypes
from fedcount._core.errors import FedcountError, WrongKindError, kind_of, some
from fedcount._core.inventory import Inventory
from fedcount._core.tensor import Tensor
from fedcount._signatures import libraries, nests, walk
from fedcount._signatures.counting import counts

_KERAS_MODULES = ("keras", "tf_keras")
# What Keras 3 and Keras 2 set on a model that has seen an input.
_SIGNS_OF_A_CALL = (
    "_called",
    "_functional",
    "_nodes_by_depth",
    "_inbound_nodes",
    "_saved_model_inputs_spec",
)
_KINDS = (
    "a VariableModel, a FunctionalModel, a ReconstructionModel, a Keras model, or a"
    " function of no arguments that returns one"
)


def parameter_count_from_model(model: Any) -> OrderedDict[str, int]:
    """Counts a model's trainable weights. A tied weight counts once.

        >>> parameter_count_from_model(keras.Sequential([Input([784]), Dense(10)]))
        OrderedDict(num_tensors=2, parameters=7850, num_unspecified_tensors=0)

    Args:
      model: A `VariableModel`, a `FunctionalModel`, a `ReconstructionModel` (its
        global weights), a Keras 2 or Keras 3 model, or a function of no arguments that
        returns one. The function leaves no variables behind.

    Returns:
      The same keys as `count_tensors_in_type`.

    Raises:
      FedcountError: If the model isn't built yet.
    """
    trainable = inventory(model).where(trainable=True)
    return counts(len(trainable), trainable.elements, trainable.unspecified_tensors)


def is_model(value: object) -> bool:
    return _reader(value) is not None


def is_function(value: Any) -> bool:
    """Computations and models are callable too, and must never be called."""
    return (
        callable(value)
        and not is_model(value)
        and not nests.is_array(value)
        and libraries.computation_of(value) is None
    )


def check_takes_no_arguments(function: Callable[..., Any]) -> None:
    try:
        inspect.signature(function).bind()
    except TypeError as error:
        name = getattr(function, "__name__", kind_of(function))
        raise WrongKindError(f"{name} must take no arguments: {error}") from None
    except ValueError:  # A built-in has no signature to check.
        pass


def inventory(model: Any) -> Inventory:
    if is_function(model):
        model = _build(model)
    reader = _reader(model)
    if reader is None:
        raise WrongKindError(f"expected {_KINDS}, not {kind_of(model)}")
    return reader(model)


def _build(function: Callable[[], Any]) -> Any:
    check_takes_no_arguments(function)
    tf = sys.modules.get("tensorflow")
    keras_3 = hasattr(sys.modules.get("keras"), "ops")
    # Eager variables go with their model, and Keras 3 is made for eager mode.
    if tf is None or (keras_3 and tf.executing_eagerly()):
        return function()
    try:
        # In a graph of its own, a variable has no values and joins no collection.
        with tf.Graph().as_default():
            return function()
    except Exception:
        if not tf.executing_eagerly():
            raise
    # It needs values, to load weights or to make a FunctionalModel.
    return function()


def _reader(model: object) -> Callable[[Any], Inventory] | None:
    for name, reader in _TFF_READERS.items():
        if libraries.is_a(model, libraries.TFF, f"learning.models.{name}"):
            return reader
    return _keras_model if _is_keras(model) else None


def _is_keras(model: object) -> bool:
    return any(libraries.is_a(model, name, "layers.Layer") for name in _KERAS_MODULES)


def _keras_model(model: Any) -> Inventory:
    warnings = _check_built(model)
    metrics = {id(v) for metric in model.metrics for v in metric.variables}
    flags = {id(variable): True for variable in model.trainable_weights}
    weights = [(variable, flags.get(id(variable), False)) for variable in model.weights]
    return _variables(weights, warnings, state=metrics)


def _check_built(model: Any) -> list[str]:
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


def _tff_variables(model: Any, trainable: str, non_trainable: str) -> Inventory:
    inner = getattr(model, "_keras_model", None)
    warnings = _check_built(inner) if _is_keras(inner) else []
    flatten = sys.modules["tensorflow"].nest.flatten
    weights = [(variable, True) for variable in flatten(getattr(model, trainable))]
    weights += [(variable, False) for variable in flatten(getattr(model, non_trainable))]
    return _variables(weights, warnings)


def _functional_model(model: Any) -> Inventory:
    weights = nests.inventory(dict(zip(walk.FLAGS, model.initial_weights, strict=True)))
    flagged = (dataclasses.replace(t, trainable=t.path.startswith("trainable")) for t in weights)
    return Inventory(flagged, warnings=weights.warnings)


_TFF_READERS: dict[str, Callable[[Any], Inventory]] = {
    "VariableModel": lambda model: _tff_variables(
        model, "trainable_variables", "non_trainable_variables"
    ),
    "ReconstructionModel": lambda model: _tff_variables(
        model, "global_trainable_variables", "global_non_trainable_variables"
    ),
    "FunctionalModel": _functional_model,
}


def _variables(
    weights: list[tuple[Any, bool]], warnings: list[str], state: Collection[int] = ()
) -> Inventory:
    tensors: dict[int, Tensor] = {}
    for variable, trainable in weights:
        # Keras 2 lists a lookup table among the weights, with no dtype and no elements.
        if id(variable) not in tensors and hasattr(variable, "dtype"):
            tensors[id(variable)] = Tensor(
                (getattr(variable, "path", None) or variable.name).removesuffix(":0"),
                nests.shape_of(variable.shape),
                dtypes.name_of(variable.dtype),
                role="state" if id(variable) in state else "model",
                trainable=trainable,
            )
    return Inventory(tensors.values(), warnings=warnings if tensors else [walk.NO_TENSORS])
