"""A tensor as values and indices: those that a sparse one stores, or a dense one's nonzeros."""

import dataclasses
from typing import Any

from fedcount._core.tensor import Tensor
from fedcount._frameworks import nests

# The attributes in which the sparse arrays of SciPy, JAX and TensorFlow keep their values, and
# then their indices. The first row that an array has all of describes it.
_LAYOUTS = (
    ("data", "indices", "indptr"),
    ("data", "coords"),
    ("data", "row", "col"),
    ("data", "offsets"),
    ("data", "indices"),
    ("values", "indices"),
)


def as_stored(tensor: Tensor, array: Any) -> list[Tensor]:
    """Returns what a sparse `array` stores, or `tensor` itself where that isn't known."""
    for values, *indices in _LAYOUTS:
        parts = {"values": getattr(array, values, None)}
        for name in indices:
            found = getattr(array, name, None)
            axes = enumerate(found) if isinstance(found, tuple) else None
            parts |= {f"{name}/{at}": axis for at, axis in axes} if axes else {name: found}
        if all(map(nests.is_array, parts.values())):
            leaves = {name: nests.leaf_of(part) for name, part in parts.items()}
            return [_part(tensor, name, leaf.shape, leaf.dtype) for name, leaf in leaves.items()]
    return [tensor]


def as_nonzeros(tensor: Tensor, array: Any) -> list[Tensor]:
    """Returns the nonzero values and an int32 index for each, or an unknown number of them."""
    shape = (_count_nonzero(array, tensor.elements),)
    return [_part(tensor, "values", shape, tensor.dtype), _part(tensor, "indices", shape, "int32")]


def _part(whole: Tensor, name: str, shape: Any, dtype: str) -> Tensor:
    path = f"{whole.path}/{name}"
    if name == "values":
        return dataclasses.replace(whole, path=path, shape=shape, dtype=dtype, bits=None)
    return Tensor(path, shape, dtype, role="state")


def _count_nonzero(array: Any, elements: int | None) -> int | None:
    """Returns `None` for what has no values, such as a type or a tensor on the meta device."""
    import numpy as np

    try:
        # PyTorch's tensors count where they are, which may be a device that NumPy can't read.
        if hasattr(array, "count_nonzero"):
            nonzero = array != 0
            size, count = nonzero.numel(), int(nonzero.count_nonzero())
        else:
            values = np.asarray(array)
            if values.dtype == object:
                return None
            size, count = values.size, int(np.count_nonzero(values))
    except (RuntimeError, TypeError, ValueError):
        return None
    # Where weights are packed, several share each stored element.
    return count if size == elements else None
