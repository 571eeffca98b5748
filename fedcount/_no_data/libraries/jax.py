"""JAX, with Flax, Optax and Equinox."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from fedcount._no_data import marks
from fedcount._no_data.ledger import LEDGER
from fedcount._no_data.library_call import Call, call_as_program
from fedcount._no_data.library_hooks import Action, Library
from fedcount._no_data.made_up import plain
from fedcount._no_data.names import Table, listing
from fedcount._no_data.outcomes import Gives
from fedcount._no_data.unknown import is_unknown, unknown

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "equinox")
# These can't be traced, or needn't be, as they only take a tree apart or put one together.
_SAFE = listing(
    ("jax.Array", "item tolist block_until_ready"),
    ("jax", "device_get device_put block_until_ready"),
    ("jax.tree", "leaves flatten unflatten structure map"),
    ("jax.tree_util", "tree_leaves tree_flatten tree_unflatten tree_structure tree_map"),
    ("jax.flatten_util", "ravel_pytree"),
    ("flax.core", "freeze unfreeze"),
    ("flax.traverse_util", "flatten_dict unflatten_dict"),
    ("flax.serialization", "to_state_dict from_state_dict"),
    ("flax.nnx", "state split merge update to_pure_dict replace_by_pure_dict Optimizer"),
    ("flax.nnx.Module", "train eval"),
    ("flax.nnx.Optimizer", "update"),
)
_GIVES = Table(
    (Gives.REDUCTION, "jax.numpy", "sum max min"),
    (Gives.FLOAT_REDUCTION, "jax.numpy", "mean std var"),
    (Gives.CONVERSION, "jax.numpy", "array asarray"),
)
_DIFFERENTIATES = ("grad", "value_and_grad", "filter_grad", "filter_value_and_grad")


def rule(call: Call) -> Action | None:
    library, name = call.library, call.name.removeprefix("tree_")
    if name in _DIFFERENTIATES and library in ("jax", "flax", "equinox") and call.args:
        return lambda: _differentiated(call)
    if library not in ("jax", "flax", "optax", "equinox") or not call.unknowns:
        return None
    if name == "apply_updates":
        return lambda: _with_noise(call.argument(0, "params"))
    if name in ("leaves", "flatten", "unflatten", "structure", "replace"):
        return None if any(map(is_unknown, call.args)) else call.run
    instead = {("jax", "map"): _tree_map, ("flax", "apply"): _flax_apply}.get((library, name))
    return instead and functools.partial(instead, call)


def _is_sized_by_shapes(call: Call) -> bool:
    """Whether JAX can trace the call, which it does with shapes and dtypes in place of values."""
    if call.library not in _LIBRARIES or "jax" not in sys.modules:
        return False
    if _SAFE.has(call):
        return True
    jax = sys.modules["jax"]
    owner = call.owner if call.is_method else None
    leaves, tree = jax.tree_util.tree_flatten((owner, call.args, call.kwargs))
    traced = {
        at: plain(one)
        for at, one in enumerate(leaves)
        if marks.is_array(one) or marks.source_in(one)
    }

    def trace(values: dict[int, Any]) -> None:
        owner, args, kwargs = tree.unflatten([values.get(*pair) for pair in enumerate(leaves)])
        (call.function if owner is None else getattr(owner, call.name))(*args, **kwargs)

    try:
        jax.eval_shape(trace, traced)
    except Exception:
        return False
    return True


def _gives(call: Call) -> Gives | None:
    is_numeric = call.module.startswith(("jax.numpy", "jax.nn", "jax._src.nn", "optax.losses"))
    return _GIVES.get(call) or (Gives.ARRAY if is_numeric else None)


def _keeps_models(call: Call) -> bool:
    """Whether the call leaves every model's shapes as they are.

    The modules of Flax and Equinox get their shapes when they are made.
    """
    return call.library in _LIBRARIES


def _differentiated(call: Call) -> Callable[..., Any]:
    """Returns the gradient function, which also takes an unknown loss.

    JAX's gradients are shaped as the argument that they are taken for.
    """
    real, function = call.run(), call.argument(0, "fun")
    positions, has_aux = call.argument(1, "argnums", 0), call.argument(2, "has_aux", False)

    def differentiated(*args: Any, **kwargs: Any) -> Any:
        # The data may be in the function's closure, so only running it tells.
        outcome: Any = LEDGER.has_marks and call_as_program(function, *args, **kwargs)
        if not marks.holds_unknown(outcome):
            return marks.mark(real(*args, **kwargs), marks.source_in(outcome))
        taken_for = args[positions] if isinstance(positions, int) else [args[i] for i in positions]
        gradients = _with_noise(taken_for) if call.library == "jax" else unknown("result")
        marks.perturb([] if call.library == "jax" else taken_for)
        if call.name.endswith("value_and_grad"):
            return outcome, gradients
        return (gradients, outcome[1]) if has_aux else gradients

    return differentiated


def _with_noise(tree: Any) -> Any:
    def noisy(leaf: Any) -> Any:
        made = leaf + marks.noise_like(leaf) if marks.has_dtype(leaf, "float") else leaf
        return marks.mark(made, wholes=False)

    return sys.modules["jax"].tree_util.tree_map(noisy, tree)


def _tree_map(call: Call) -> Any:
    function, tree, *others = call.args
    if is_unknown(tree):
        return unknown("result")
    tree_map = sys.modules["jax"].tree_util.tree_map
    rest = [tree_map(lambda _, one=one: one, tree) if is_unknown(one) else one for one in others]
    return tree_map(functools.partial(call_as_program, function), tree, *rest, **call.kwargs)


def _flax_apply(call: Call) -> Any:
    variables, mutable = call.argument(0, "variables"), call.kwargs.get("mutable")
    names = [mutable] if isinstance(mutable, str) else mutable
    if is_unknown(variables) or not isinstance(names, list | tuple):
        return unknown("result")
    return unknown("result"), {
        one: _with_noise(variables.get(one, unknown("result"))) for one in names
    }


LIBRARY = Library(
    rule,
    is_sized_by_shapes=_is_sized_by_shapes,
    gives=_gives,
    keeps_models=_keeps_models,
    read_only=("jax", "jaxlib", "optax"),
)
