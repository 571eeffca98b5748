"""What crosses when a module or a sparse tensor is sent."""

import sys
from types import SimpleNamespace
from typing import Any

from fedcount._core import dtypes
from fedcount._frameworks import nests
from fedcount._frameworks.torch import modules
from fedcount._signatures.walk import Branch, Leaf

_BY_ROW, _BY_COLUMN = ("crow_indices", "col_indices"), ("ccol_indices", "row_indices")
# The methods that return the indices of each compressed layout.
_INDICES = {"csr": _BY_ROW, "bsr": _BY_ROW, "csc": _BY_COLUMN, "bsc": _BY_COLUMN}


def branch(value: Any, nest: nests.Nest) -> Branch | None:
    """Returns a module's `state_dict()`, or the values and indices that a tensor stores."""
    torch = sys.modules["torch"]
    if isinstance(value, torch.nn.Module):
        nest.state_dicts.add(nest.path)
        found = modules.members(value)
        keys = found.by_key if found.is_state_dict else value.state_dict()
        members = ((key, found.by_key[key]) for key in keys)
        return Branch(
            (key, one.value if one.role == "model" else Branch([(None, one.value)], role=one.role))
            for key, one in members
            if one.role != "state"
        )
    if not isinstance(value, torch.Tensor) or value.layout is torch.strided:
        return None
    layout = str(value.layout).removeprefix("torch.sparse_")
    if layout == "coo":  # The public methods refuse one that isn't coalesced.
        stored = SimpleNamespace(values=value._values(), indices=value._indices())
    elif layout in _INDICES:
        indices = tuple(getattr(value, method)() for method in _INDICES[layout])
        stored = SimpleNamespace(values=value.values(), indices=indices)
    else:
        return None
    stored.shape = value.shape
    return Branch([(None, Leaf(dtypes.name_of(value.dtype), None, array=stored))])


def plain_address(value: Any) -> int | None:
    """Returns where a tensor's values lie, if its shape and dtype are all that there is to it."""
    torch = sys.modules["torch"]
    if type(value) is not torch.Tensor or value.layout is not torch.strided:
        return None
    try:
        return None if value.is_nested or vars(value) else int(value.data_ptr())
    except RuntimeError:  # Inside a transform such as `vmap`, it has no storage.
        return None
