"""TensorFlow's variables and sparse tensors, and its way to build a model with no values."""

import sys
from collections.abc import Callable
from typing import Any

from fedcount._core import dtypes
from fedcount._core.errors import WrongKindError, type_name
from fedcount._core.loaded import is_a
from fedcount._frameworks import nests
from fedcount._frameworks.adapter import Adapter
from fedcount._signatures.walk import Leaf

# Their shape is that of the dense tensor, which they don't hold.
_SPARSE = frozenset(["SparseTensor", "SparseTensorSpec", "IndexedSlices", "IndexedSlicesSpec"])


def _claim(value: object) -> None:
    if is_a(value, "tensorflow", "Module") and not nests.is_nest(value):
        raise WrongKindError(
            f"{type_name(value)} is a tf.Module, which doesn't say whether it has made all of its"
            " variables yet; once it has, pass its `variables`"
        )


def _expand(value: Any, nest: nests.Nest) -> Leaf | None:
    if type(value).__name__ in _SPARSE:
        return Leaf(dtypes.name_of(value.dtype), None)
    # Only a variable's identity means a tie: one tensor may stand for many weights.
    if is_a(value, "tensorflow", "Variable"):
        return nest.once(nests.leaf_of(value)._replace(trainable=value.trainable), value)
    return None


def _build(function: Callable[[], Any]) -> Any:
    tf = sys.modules["tensorflow"]
    keras_3 = hasattr(sys.modules.get("keras"), "ops")
    # Eager variables go with their model, and Keras 3 is made for eager mode.
    if keras_3 and tf.executing_eagerly():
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


ADAPTER = Adapter(claim=_claim, expand=_expand, build=_build)
