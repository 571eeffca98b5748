"""JAX, with Flax, Optax and Equinox."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from fedcount._no_data import calls, skipping, weights
from fedcount._no_data.skipping import Action, Call
from fedcount._no_data.unknown import Unknown, holds_unknown, is_unknown, unknown
from fedcount._no_data.world import WORLD

_DIFFERENTIATES = ("grad", "value_and_grad", "filter_grad", "filter_value_and_grad")


def rule(call: Call) -> Action | None:
    if call.name in _DIFFERENTIATES and call.library in ("jax", "flax", "equinox") and call.args:
        return lambda: _differentiated(call)
    instead = _RULES.get((call.library, call.name))
    return functools.partial(instead, call) if instead and call.unknowns else None


def _differentiated(call: Call) -> Callable[..., Any]:
    """JAX's gradients are shaped as the argument that they are taken for."""
    real, function = call.run(), call.argument(0, "fun")
    positions, has_aux = call.argument(1, "argnums", 0), call.argument(2, "has_aux", False)
    tree = sys.modules["jax"].tree_util

    def differentiated(*args: Any, **kwargs: Any) -> Any:
        # The data may be in the function's closure, so only running it tells.
        outcome: Any = skipping.call_from_app(function, *args, **kwargs) if WORLD.met_data else None
        if not holds_unknown(outcome):
            return real(*args, **kwargs)
        taken_for = args[positions] if isinstance(positions, int) else [args[i] for i in positions]
        is_plain = call.library == "jax"
        gradients = tree.tree_map(_jax_gradient, taken_for) if is_plain else unknown("result")
        weights.perturb([] if is_plain else taken_for)
        if call.name.endswith("value_and_grad"):
            return outcome, gradients
        return (gradients, outcome[1]) if has_aux else gradients

    return calls.OwnFunction(differentiated)


def _jax_gradient(leaf: Any) -> Any:
    if isinstance(leaf, Unknown):
        return leaf
    jnp = sys.modules["jax"].numpy
    return jnp.asarray(weights.noise(jnp.shape(leaf)), jnp.result_type(leaf))


def _tree_map(call: Call) -> Any:
    function, tree, *others = call.args
    if is_unknown(tree):
        return unknown("result")
    tree_map = sys.modules["jax"].tree_util.tree_map
    rest = [tree_map(lambda _, one=one: one, tree) if is_unknown(one) else one for one in others]
    return tree_map(functools.partial(skipping.call_from_app, function), tree, *rest, **call.kwargs)


def _apply_updates(call: Call) -> Any:
    def updated(leaf: Any) -> Any:
        return leaf + _jax_gradient(leaf) if weights.is_floating(leaf) else leaf

    return sys.modules["jax"].tree_util.tree_map(updated, call.argument(0, "params"))


def _flax_apply(call: Call) -> Any:
    variables, mutable = call.argument(0, "variables"), call.kwargs.get("mutable")
    names = [mutable] if isinstance(mutable, str) else mutable
    if is_unknown(variables) or not isinstance(names, list | tuple):
        return unknown("result")
    return unknown("result"), {name: variables.get(name, unknown("result")) for name in names}


_RULES: dict[tuple[str, str], Callable[[Call], Any]] = {
    ("jax", "map"): _tree_map,
    ("jax", "tree_map"): _tree_map,
    ("optax", "apply_updates"): _apply_updates,
    ("equinox", "apply_updates"): _apply_updates,
    ("flax", "apply"): _flax_apply,
    ("flax", "replace"): lambda call: call.run(),
}
