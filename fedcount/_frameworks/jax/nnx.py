"""Flax NNX's modules and variables."""

import sys
from collections.abc import Mapping
from typing import Any

from fedcount._core.tensor import Role

_NNX = "flax.nnx"
# By the name of a variable's class or of a base of it. Any other variable is a buffer.
_ROLES: dict[str, Role] = {
    "Param": "model",
    "BatchStat": "buffer",
    "OptState": "optimizer",
    **dict.fromkeys(("RngState", "Cache", "Intermediate", "Perturbation", "MetricState"), "state"),
}
# Flax 0.11 renamed `Object`, and gave up a second class for the variables in a state.
_NODES = frozenset(["Pytree", "Object"])
_VARIABLES = frozenset(["Variable", "VariableState"])


def _bases(kind: type) -> tuple[str, ...]:
    return tuple(base.__name__ for base in kind.__mro__ if base.__module__.startswith(_NNX))


def _classes(variable: Any) -> tuple[str, ...]:
    bases = _bases(type(variable))
    return _bases(variable.type) if "VariableState" in bases else bases


def is_variable(value: Any) -> bool:
    return not _VARIABLES.isdisjoint(_bases(type(value)))


def is_graph_def(value: Any) -> bool:
    return not {"GraphDef", "NodeDef"}.isdisjoint(_bases(type(value)))


def role_of(variable: Any) -> Role:
    return next((_ROLES[name] for name in _classes(variable) if name in _ROLES), "buffer")


def value_of(variable: Any) -> Any:
    """Returns a variable's value, without running its hooks."""
    if hasattr(type(variable), "get_raw_value"):
        return variable.get_raw_value()
    return variable.raw_value


def is_node(value: Any) -> bool:
    return not _NODES.isdisjoint(_bases(type(value)))


def state_of(value: Any) -> Mapping[Any, Any] | None:
    """Returns what a module, an optimizer or a state holds, a shared variable once."""
    bases = _bases(type(value))
    if "State" in bases:
        return value  # type: ignore[no-any-return]
    if "FlatState" in bases:
        return value.to_nested_state()  # type: ignore[no-any-return]
    if is_graph_def(value):
        return {}
    if not is_node(value):
        return None
    # Before Flax 0.11, `state` copies the variables, which hides that two modules share one.
    nnx = sys.modules[_NNX]
    is_old = nnx.Variable is not vars(nnx).get("VariableState", nnx.Variable)
    state: Mapping[Any, Any] = nnx.state(value)
    return state | nnx.variables(value) if is_old else state


def variables_in(state: Mapping[Any, Any]) -> list[Any]:
    return list(filter(is_variable, sys.modules["jax"].tree_util.tree_leaves(state, is_variable)))


def warnings(variables: list[Any]) -> list[str]:
    are_adapters = {"LoRAParam" in _classes(v) for v in variables if role_of(v) == "model"}
    if len(are_adapters) < 2:
        return []
    return [
        "every nnx.Param counts as trainable; if only the adapters are trained and sent, pass"
        " `nnx.state(model, nnx.LoRAParam)`"
    ]
