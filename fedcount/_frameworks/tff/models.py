"""The weights of TFF's three kinds of model."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from fedcount._core.errors import type_name
from fedcount._core.inventory import Inventory, with_origin
from fedcount._core.loaded import is_a
from fedcount._core.sources import Holder
from fedcount._core.tensor import changed
from fedcount._frameworks import keras, nests
from fedcount._signatures import libraries, walk


def claim(model: object) -> Holder | None:
    for name, reader in _READERS.items():
        if is_a(model, libraries.TFF, f"learning.models.{name}"):
            return Holder(functools.partial(reader, model), type_name(model))
    return None


def _variables(model: Any, prefix: str = "") -> Inventory:
    inner = getattr(model, "_keras_model", None)
    warnings = keras.check_built(inner) if keras.is_keras(inner) else []
    flatten = sys.modules["tensorflow"].nest.flatten
    weights = [(v, True) for v in flatten(getattr(model, f"{prefix}trainable_variables"))]
    weights += [(v, False) for v in flatten(getattr(model, f"{prefix}non_trainable_variables"))]
    return keras.of_variables(weights, warnings)


def _functional_model(model: Any) -> Inventory:
    weights = nests.Nest().inventory(dict(zip(walk.FLAGS, model.initial_weights, strict=True)))
    flagged = (changed(t, trainable=t.path.startswith("trainable")) for t in weights)
    return with_origin(Inventory(flagged, warnings=weights.warnings), "model")


_READERS: dict[str, Callable[[Any], Inventory]] = {
    "VariableModel": _variables,
    "ReconstructionModel": functools.partial(_variables, prefix="global_"),
    "FunctionalModel": _functional_model,
}
