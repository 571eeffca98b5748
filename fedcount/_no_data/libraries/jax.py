"""JAX, with Flax, Optax and Equinox."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from fedcount._no_data import marks, skipping
from fedcount._no_data.skipping import Action, Call, Library
from fedcount._no_data.state import STATE
from fedcount._no_data.unknown import is_unknown, unknown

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


def _differentiated(call: Call) -> Callable[..., Any]:
    """JAX's gradients are shaped as the argument that they are taken for."""
    real, function = call.run(), call.argument(0, "fun")
    positions, has_aux = call.argument(1, "argnums", 0), call.argument(2, "has_aux", False)

    def differentiated(*args: Any, **kwargs: Any) -> Any:
        # The data may be in the function's closure, so only running it tells.
        outcome: Any = STATE.has_marks and skipping.call_from_app(function, *args, **kwargs)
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
    return tree_map(functools.partial(skipping.call_from_app, function), tree, *rest, **call.kwargs)


def _flax_apply(call: Call) -> Any:
    variables, mutable = call.argument(0, "variables"), call.kwargs.get("mutable")
    names = [mutable] if isinstance(mutable, str) else mutable
    if is_unknown(variables) or not isinstance(names, list | tuple):
        return unknown("result")
    return unknown("result"), {
        one: _with_noise(variables.get(one, unknown("result"))) for one in names
    }


LIBRARY = Library(rule)
