"""JAX's objects."""

from typing import Any

from fedcount._frameworks import nests
from fedcount._frameworks.adapter import Adapter
from fedcount._signatures.walk import Leaf


def _expand(value: Any, nest: nests.Nest) -> Leaf | None:
    is_sparse = nests.is_array(value) and hasattr(value, "nse")
    return nests.leaf_of(value)._replace(shape=None) if is_sparse else None


ADAPTER = Adapter(expand=_expand)
