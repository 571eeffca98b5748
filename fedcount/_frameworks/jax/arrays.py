"""JAX's arrays, abstract or not, and its random keys."""

from typing import Any

from fedcount._frameworks import nests
from fedcount._signatures.walk import Leaf


def leaf(array: Any) -> Leaf:
    found = nests.leaf_of(array)
    if hasattr(array, "nse"):  # A sparse array's shape is the dense one's.
        return found._replace(shape=None, size=None)
    # `jax.random.PRNGKey` still makes a key as a bare pair of words.
    is_key = found.dtype.startswith("key<") or (found.dtype, found.shape) == ("uint32", (2,))
    return found._replace(role="state") if is_key else found
