"""What the objects of JAX, Flax and Optax hold, inside a nest."""

import dataclasses
import inspect
import sys
from collections.abc import Mapping
from typing import Any

from fedcount._core import dtypes
from fedcount._core.errors import WrongKindError, type_name
from fedcount._core.loaded import is_a
from fedcount._core.tensor import Role, Tensor
from fedcount._frameworks import nests
from fedcount._frameworks.jax import arrays, nnx
from fedcount._frameworks.nests import Fields, Nest
from fedcount._roles import flax as roles
from fedcount._signatures.walk import Branch, Leaf

# A dict with one of these is a tree of Flax, even once its arrays have become NumPy's.
_FLAX_KEYS = ("batch_stats", "opt_state")


@dataclasses.dataclass(frozen=True)
class _Within:
    """A part of an object whose class gives all of it a role, or is a module of Equinox."""

    value: Any
    role: Role | None
    trainable: bool | None = None
    in_equinox: bool = False


def expand(value: Any, nest: Nest) -> Leaf | Branch | None:
    if isinstance(value, _Within):
        return _expand(value, nest) or _expand_plain(value, nest)
    if isinstance(value, dict) and any(key in value for key in _FLAX_KEYS):
        return nest.branch(value, nests.fields_of(value) or ())
    return _expand(_Within(value, None), nest)


def revise(tensors: list[Tensor], nest: Nest) -> list[Tensor]:
    tensors, warnings = roles.assign(tensors)
    nest.warnings += warnings
    nest.is_model |= roles.is_a_model(tensors)
    return tensors


def _expand(part: _Within, nest: Nest) -> Leaf | Branch | None:
    value = part.value
    if nnx.is_variable(value):
        return _variable(part, nest)
    if _is_array(value):
        return _leaf(part)
    if (state := nnx.state_of(value)) is not None:
        return _state(part, state, nest)
    if is_a(value, "flax.linen", "Module"):
        if value.scope is None:
            raise unbound(value)
        return _inside(part, value.variables)
    if is_optax(value):
        return _optax(part, nest)
    if (fields := pytree_fields(value)) is not None:
        # These hold a batch norm's statistics, or their first values.
        if any(is_a(value, "equinox.nn", name) for name in ("State", "StateIndex")):
            part = dataclasses.replace(part, role=part.role or "buffer")
        if is_a(value, "equinox", "Module"):
            part = dataclasses.replace(part, in_equinox=True)
            nest.is_model |= part.role is None
        return _branch(part, fields, nest)
    return None


def _expand_plain(part: _Within, nest: Nest) -> Leaf | Branch:
    if nests.is_array(part.value):
        return _leaf(part)
    if (fields := nests.fields_of(part.value)) is not None:
        return _branch(part, fields, nest)
    # A pytree may hold a function, such as an activation, among its leaves.
    is_function = inspect.isroutine(part.value) or hasattr(part.value, "__wrapped__")
    is_function |= part.in_equinox and callable(part.value)
    # Equinox leaves a bare object where it took out a shared weight or a state.
    kind = type(part.value)
    is_marker = kind is object or kind.__module__.startswith("equinox.")
    return Branch(()) if is_function or is_marker else Branch([(None, part.value)])


def _is_array(value: object) -> bool:
    return (
        is_a(value, "jax", "Array")
        or is_a(value, "jax", "ShapeDtypeStruct")
        or is_a(value, "jax.experimental.sparse", "JAXSparse")
    )


def _leaf(part: _Within) -> Leaf:
    leaf = arrays.leaf(part.value)
    if part.role is None and part.in_equinox:  # Its gradients are of the floating-point arrays.
        return leaf._replace(trainable=dtypes.kind(leaf.dtype) in ("float", "complex"))
    if part.role is None or (leaf.dtype.startswith("key<") and part.role != "duplicate"):
        return leaf
    return leaf._replace(role=part.role, trainable=part.trainable)


def _inside(part: _Within, value: Any) -> Branch:
    return Branch([(None, dataclasses.replace(part, value=value))])


def _branch(part: _Within, fields: Fields, nest: Nest) -> Branch:
    inner = (
        (name, _Within(item, part.role, part.trainable, part.in_equinox)) for name, item in fields
    )
    return nest.branch(part.value, inner)


def _variable(part: _Within, nest: Nest) -> Branch:
    # Optax's slots are copies of the weights, down to their classes.
    role = "optimizer" if part.role == "optimizer" else nnx.role_of(part.value)
    nest.is_model |= role == "model"
    leaf = nest.once(Leaf("", None, role, True if role == "model" else None), part.value)
    return Branch([(None, _Within(nnx.value_of(part.value), leaf.role, leaf.trainable))])


def _state(part: _Within, state: Any, nest: Nest) -> Branch:
    if part.role is None and (variables := nnx.variables_in(state)):
        nest.warnings += nnx.warnings(variables)
        part = _Within(part.value, "buffer")  # An array that is no variable is no Param.
    return _branch(part, ((str(key), item) for key, item in state.items()), nest)


def _optax(part: _Within, nest: Nest) -> Branch:
    value = part.value
    if is_transformation(value):
        return Branch(())
    if type(value).__name__ == "LookaheadParams":
        slow = _Within(value.slow, "optimizer")
        return nest.branch(value, [("fast", _Within(value.fast, part.role)), ("slow", slow)])
    return _branch(_Within(value, "optimizer"), nests.fields_of(value) or (), nest)


def is_optax(value: object) -> bool:
    return isinstance(value, tuple) and any(
        base.__module__.startswith("optax.") for base in type(value).__mro__
    )


def is_linen_class(value: object) -> bool:
    module = getattr(sys.modules.get("flax.linen"), "Module", None)
    return module is not None and isinstance(value, type) and issubclass(value, module)


def is_transformation(value: object) -> bool:
    return is_a(value, "optax", "GradientTransformation")


def pytree_fields(value: Any) -> Fields | None:
    """Returns the children of a class that is registered with JAX, less its static parts."""
    if isinstance(value, Mapping | list | tuple | type | None) or nests.is_array(value):
        return None
    flatten = sys.modules["jax"].tree_util.tree_flatten_with_path
    children, _ = flatten(value, lambda node: node is not value)
    if children and not children[0][0]:
        return None
    if (declared := nests.fields_of(value)) is None:
        return [(_name(path[0]), child) for path, child in children]
    dynamic = {id(child) for _, child in children}
    return [(name, item) for name, item in declared if id(item) in dynamic or _holds(item)]


def _holds(value: object) -> bool:
    """Says whether there is an array in `value`."""
    return any(map(nests.is_array, sys.modules["jax"].tree_util.tree_leaves(value)))


def _name(key: Any) -> str:
    return str(next((getattr(key, f) for f in ("name", "key", "idx") if hasattr(key, f)), key))


def unbound(module: object) -> WrongKindError:
    name = module.__name__ if isinstance(module, type) else type_name(module)
    return WrongKindError(
        f"{name} is a linen module, which holds no weights; pass its variables, whose shapes"
        " `jax.eval_shape(model.init, jax.random.key(0), example_input)` gives without"
        " computing them"
    )
