"""The models and variables of Keras 2 and Keras 3."""

from typing import Any

from fedcount._core import dtypes
from fedcount._core.errors import FedcountError, some, type_name
from fedcount._core.inventory import Inventory, with_origin
from fedcount._core.loaded import is_a
from fedcount._core.sources import Holder
from fedcount._core.tensor import Tensor, with_a_byte_each
from fedcount._frameworks import nests, standalone
from fedcount._frameworks.adapter import Adapter
from fedcount._roles import keras as rules
from fedcount._signatures import walk


def _claim(value: object) -> Holder | None:
    if not standalone.is_keras(value):
        return None
    return Holder(lambda: of_listing(standalone.model_listing(value)), type_name(value))


def _expand(value: Any, nest: nests.Nest) -> walk.Leaf | None:
    if not is_a(value, "keras", "Variable"):
        return None
    return nest.once(nests.leaf_of(value)._replace(trainable=value.trainable), value)


def _sent(value: Any, nest: nests.Nest) -> walk.Branch | None:
    """Returns what is sent of a model: its weights, without its metrics."""
    if not standalone.is_keras(value):
        return None
    held = of_listing(standalone.model_listing(value))
    nest.warnings += held.warnings
    variables = {id(v): v for v in value.weights if hasattr(v, "dtype")}.values()
    pairs = zip(held, variables, strict=True)
    return walk.Branch((tensor.path, v) for tensor, v in pairs if tensor.role != "state")


def of_listing(listing: dict[str, Any]) -> Inventory:
    """Returns the weights of a model, from what `standalone.model_listing` says of it."""
    warnings = _check_built(*listing["building"]) if listing["building"] else []
    warnings += rules.packing_warnings(listing["quantized"])
    tensors = [
        Tensor(
            name.removesuffix(":0"),
            shape,
            dtypes.name_of(dtype),
            role="state" if is_metric else "model",
            trainable=is_trainable,
        )
        for name, dtype, shape, is_trainable, is_metric in listing["variables"]
    ]
    inventory = Inventory(
        map(with_a_byte_each, tensors), warnings=warnings if tensors else [walk.NO_TENSORS]
    )
    return with_origin(inventory, "model")


def _check_built(name: str, is_built: bool, waiting: list[str]) -> list[str]:
    """Refuses a model that isn't built, and returns a warning of any layers that it never calls."""
    if not is_built:
        raise FedcountError(
            f"the model {name!r} is not built yet, so its weights can't be counted;"
            " give it an Input, or call it on a batch"
        )
    if waiting:
        return [f"these layers were never called, and have no weights: {some(waiting)}"]
    return []


ADAPTER = Adapter(claim=_claim, expand=_expand, sent=_sent)
