"""The roles that the names in a tree of Flax or Optax tell, in a live nest or in a file."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fedcount._core import dtypes
from fedcount._core.errors import some
from fedcount._core.tensor import Role, Tensor, changed

_PARAMS = "params"
_BATCH_STATS = ("batch_stats", "mean_ema", "var_ema")  # The last two are Haiku's.
_OPTIMIZER = re.compile(r"(.*_)?(opt|optimizer|optim|tx|param)_states?(_.*)?")
_RANDOM = re.compile(r"rng|key|seed", re.IGNORECASE)
# Beside `params`: linen's other collections, and what a TrainState commonly adds.
_STATE = re.compile(
    r"cache|intermediates|perturbations|losses|metrics|dynamic_scale"
    r"|(.*_)?(ema|target)(_.*)?"
)
# A file keeps only the field names of Optax's states, such as Adam's.
_OPTAX_FIELDS = frozenset(
    frozenset(fields.split())
    for fields in (
        *("count mu nu", "count mu nu nu_max", "count mu ns_coeffs", "count v_row v_col v"),
        *("count grad_acc", "m v n g t", "step_sizes prev_updates"),
    )
)
# A layer might have these names too, so they count only at a position in a chain.
_CHAINED_FIELDS = frozenset(
    frozenset(fields.split())
    for fields in (
        *("trace", "nu", "mu nu", "count", "count mu", "count nu", "count ema"),
        *("sum_of_squares", "e_g e_x", "learning_rate value grad info"),
    )
)
_OPTAX_WRAPPERS = frozenset(
    ["inner_state", "inner_states", "inner_opt_state", "base_optimizer_state"]
)
# Most of Optax's states count their steps, and lie in a chain or under such a name.
_MAY_HOLD_OPTAX = re.compile(r"\d+|(.*_)?(opt|optimizer|optim|tx)")
_COUNTERS = frozenset(["step", "steps", "global_step", "epoch", "iteration", "round"])
_LAYER_WEIGHTS = frozenset(["kernel", "embedding"])
_STATISTICS = frozenset(["mean", "var"])
_BATCH_NORM = _STATISTICS | {"scale", "bias"}


@dataclasses.dataclass(slots=True)
class _Node:
    children: dict[str, "_Node"] = dataclasses.field(default_factory=dict)
    positions: list[int] = dataclasses.field(default_factory=list)  # Of the tensors at its path.
    is_counter: bool = False


class _Place(NamedTuple):
    role: Role = "model"
    in_params: bool = False
    is_random: bool = False
    beside_params: str | None = None


def assign(tensors: Sequence[Tensor]) -> tuple[list[Tensor], list[str]]:
    """Returns `tensors` with roles and flags, and warnings. Only "model" is ever revised."""
    places = dict(_places(tensors))
    roles = [places[at].role if t.role == "model" else t.role for at, t in enumerate(tensors)]
    weights = [at for at, role in enumerate(roles) if role == "model"]
    # Optax partitions the weights in order to freeze some, and its state doesn't say which.
    is_partitioned = any("inner_states/" in tensor.path for tensor in tensors)
    all_train = bool(weights) and not is_partitioned and all(places[a].in_params for a in weights)
    is_known = all_train or any(tensors[at].trainable is not None for at in weights)
    revised = []
    for tensor, role in zip(tensors, roles, strict=True):
        flag = tensor.trainable
        if flag is None and (all_train if role == "model" else is_known):
            flag = role == "model"
        is_same = (role, flag) == (tensor.role, tensor.trainable)
        revised.append(tensor if is_same else changed(tensor, role=role, trainable=flag))
    outside = [at for at in weights if not places[at].in_params and tensors[at].trainable is None]
    has_params = any(place.in_params for place in places.values())
    names = (places[at].beside_params or tensors[at].path for at in outside if has_params)
    others = list(dict.fromkeys(names))
    warning = (
        f"{some(others)} is beside `params`, and counts as parameters too; exclude it if it is not"
    )
    return revised, [warning] if others else []


def is_a_model(tensors: Sequence[Tensor]) -> bool:
    """Tells a model's tree, once its roles are assigned, from any other nest of arrays."""
    weights = [tensor.path.split("/") for tensor in tensors if tensor.role == "model"]
    return bool(weights) and (
        any(tensor.role in ("buffer", "optimizer") for tensor in tensors)
        or all(_PARAMS in names for names in weights)
        or any(not _LAYER_WEIGHTS.isdisjoint(names[-2:]) for names in weights)
    )


def _places(tensors: Sequence[Tensor]) -> Iterator[tuple[int, _Place]]:
    root = _Node()
    for at, tensor in enumerate(tensors):
        node = root
        for name in tensor.path.split("/"):
            node = node.children.get(name) or node.children.setdefault(name, _Node())
        node.positions.append(at)
        node.is_counter = tensor.shape == () and dtypes.kind(tensor.dtype) == "int"
    has_layers = any(tensor.path.rpartition("/")[2] in _LAYER_WEIGHTS for tensor in tensors)
    pending = [(root, _Place("optimizer" if _is_optax("", root) else "model"))]
    while pending:
        node, outer = pending.pop()
        has_optimizer = any(map(_OPTIMIZER.fullmatch, node.children))
        for name, child in node.children.items():
            place = _enter(name, child, node, outer)
            may_count = has_optimizer or (has_layers and name in _COUNTERS)
            if child.children:
                pending.append((child, place))
            for at in child.positions:
                role = _leaf_role(name, tensors[at], node, place, may_count)
                yield at, place._replace(role=role)


def _enter(name: str, node: _Node, parent: _Node, outer: _Place) -> _Place:
    if outer.role != "model":
        return outer
    if name == _PARAMS:
        return _Place(in_params=True)
    if name in _BATCH_STATS:
        return _Place("buffer")
    if _OPTIMIZER.fullmatch(name) or (not outer.in_params and _is_optax(name, node)):
        return _Place("optimizer")
    if _PARAMS in parent.children and not outer.in_params:
        if _STATE.fullmatch(name):
            return _Place("state")
        outer = outer._replace(beside_params=name)
    return outer._replace(is_random=True) if _RANDOM.search(name) else outer


def _is_optax(name: str, node: _Node) -> bool:
    fields = frozenset(node.children)
    has_count = "count" in fields and node.children["count"].is_counter
    counts_steps = has_count and fields.isdisjoint(_LAYER_WEIGHTS)
    return (
        fields in _OPTAX_FIELDS
        or (name.isdigit() and fields in _CHAINED_FIELDS)
        or not fields.isdisjoint(_OPTAX_WRAPPERS)
        or {"count", "hyperparams"} <= fields
        or (counts_steps and bool(_MAY_HOLD_OPTAX.fullmatch(name)))
    )


def _leaf_role(name: str, tensor: Tensor, parent: _Node, place: _Place, may_count: bool) -> Role:
    if place.role != "model" or place.in_params or tensor.trainable:
        return place.role
    # A key's raw data, or the count of a stream of keys.
    if tensor.dtype == "uint32" and (place.is_random or tensor.shape == (2,)):
        return "state"
    is_counter = may_count and dtypes.kind(tensor.dtype) == "int"
    if tensor.shape == () and (place.beside_params or is_counter):
        return "state"
    siblings = parent.children.keys()
    # Without their classes, NNX's batch statistics lie beside the layer's weights.
    if name in _STATISTICS and _STATISTICS < siblings <= _BATCH_NORM:
        return "buffer"
    return "model"
