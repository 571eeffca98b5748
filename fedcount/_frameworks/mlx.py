"""The modules and arrays of MLX. A module is a dict of its arrays and its layers."""

from collections.abc import Iterator
from typing import Any

from fedcount._core.loaded import is_a
from fedcount._core.tensor import Tensor
from fedcount._frameworks import nests
from fedcount._frameworks.adapter import Adapter
from fedcount._signatures.walk import Branch, Leaf


def _expand(value: Any, nest: nests.Nest) -> Leaf | Branch | None:
    if not is_a(value, "mlx.nn", "Module"):
        return nests.leaf_of(value) if is_a(value, "mlx.core", "array") else None
    nest.is_model = True
    if hasattr(value, "bits"):
        nest.quantizers[nest.path] = {
            key: getattr(value, key, None) for key in ("bits", "group_size")
        }
    return nest.branch(value, _fields(value))


def _fields(module: Any) -> Iterator[tuple[str, Any]]:
    for key, value in module.items():
        if key.startswith("_"):  # `parameters()` leaves it out.
            yield key, Branch([(None, value)], role="state")
        elif is_a(value, "mlx.core", "array"):
            yield key, nests.leaf_of(value)._replace(trainable=key not in module._no_grad)
        else:
            yield key, value


def _revise(tensors: list[Tensor], nest: nests.Nest) -> list[Tensor]:
    return nest.unpacked(tensors)


ADAPTER = Adapter(expand=_expand, revise=_revise)
