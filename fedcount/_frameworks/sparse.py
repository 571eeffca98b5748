"""The values and indices that a sparse array stores."""

from typing import Any

from fedcount._core.tensor import Shape, Tensor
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
_OF_THE_WHOLE = ("secure", "placement", "role", "trainable", "label")


def stored_parts(tensor: Tensor, array: Any) -> list[tuple[Tensor, Any]]:
    """Returns the values and then the indices, each with its array; none for an unknown layout."""
    for values, *indices in _LAYOUTS:
        arrays = {"values": getattr(array, values, None)}
        for name in indices:
            found = getattr(array, name, None)
            axes = enumerate(found) if isinstance(found, tuple) else None
            arrays |= {f"{name}/{at}": axis for at, axis in axes} if axes else {name: found}
        if all(map(nests.is_array, arrays.values())):
            leaves = {name: nests.leaf_of(one) for name, one in arrays.items()}
            return [
                (part(tensor, name, leaf.shape, leaf.dtype), arrays[name])
                for name, leaf in leaves.items()
            ]
    return []


def part(whole: Tensor, name: str, shape: Shape, dtype: str) -> Tensor:
    """Returns a part of `whole`. Its "values" keep its role, and indices are no parameters."""
    path = f"{whole.path}/{name}"
    if name == "values":
        kept: dict[str, Any] = {field: getattr(whole, field) for field in _OF_THE_WHOLE}
        return Tensor(path, shape, dtype, **kept)
    return Tensor(path, shape, dtype, role="state")
