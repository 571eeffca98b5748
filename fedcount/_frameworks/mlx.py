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
    """`parameters()` leaves out what has a private name."""
    for key, value in module.items():
        yield key, Branch([(None, value)], role="state") if key.startswith("_") else value


def _revise(tensors: list[Tensor], nest: nests.Nest) -> list[Tensor]:
    return nest.unpacked(tensors)


ADAPTER = Adapter(expand=_expand, revise=_revise)
