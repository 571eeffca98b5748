"""JAX, with Flax, Optax and DrJAX."""

import functools
from typing import Any

from fedcount._core.errors import WrongKindError
from fedcount._core.loaded import is_a
from fedcount._core.sources import Round, Source
from fedcount._frameworks import nests, table
from fedcount._frameworks.adapter import Adapter
from fedcount._frameworks.jax import nnx, programs, trees


def _claim(value: Any) -> Source | None:
    if found := programs.claim(value):
        return found
    if trees.is_linen_class(value):
        raise trees.unbound(value)
    if trees.is_transformation(value):
        raise WrongKindError(
            "an optimizer of Optax holds no tensors; pass its state, whose shapes"
            " `jax.eval_shape(optimizer.init, params)` gives"
        )
    if nnx.is_graph_def(value):
        raise WrongKindError("a GraphDef of NNX holds no tensors; pass the module, or its state")
    is_mine = (
        nnx.is_node(value)
        or nnx.is_variable(value)
        or is_a(value, "flax.linen", "Module")
        or (trees.pytree_fields(value) is not None and not isinstance(value, functools.partial))
    )
    return nests.holder(value) if is_mine else None


def _trace(program: Any, arguments: Any) -> Round | None:
    # Tracing calls its function, and calling another framework's object would run it.
    others = (adapter.claim for adapter in table.loaded() if adapter is not ADAPTER)
    if not callable(program) or any(claim and claim(program) for claim in others):
        return None
    return programs.trace(program, arguments)


ADAPTER = Adapter(claim=_claim, expand=trees.expand, revise=trees.revise, trace=_trace)
