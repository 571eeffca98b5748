"""The roles of a TF1 graph's variables, whether the graph is live or saved."""

import dataclasses
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from fedcount._core import dtypes
from fedcount._core.tensor import Role, Tensor

VARIABLE_OPS = frozenset(["Variable", "VariableV2", "VarHandleOp", "AutoReloadVariable"])

# The default names of tf.compat.v1.train's optimizers and moving averages, and of the
# common ones from outside it.
_SLOTS = """
    Adadelta Adagrad AdagradDA Adam Ftrl GradientDescent Momentum ProximalAdagrad
    ProximalGradientDescent RMSProp ExponentialMovingAverage AdaMax Adamax AdamW LazyAdam
    MomentumW Nadam LAMB LARSOptimizer EMA adam_m adam_v AdamWeightDecayOptimizer AccumGrad
""".split()
_SLOT = re.compile(rf"({'|'.join(_SLOTS)})(_\d+)?")
# Keras's optimizers, in a graph, make `<optimizer>/<variable>/m` and `<optimizer>/decay`.
_KERAS_SCOPE = re.compile(
    r"(?:.*/)?(?:Adadelta|Adagrad|Adamax|Adam|Ftrl|Nadam|RMSprop|SGD)(?:_\d+)?/(.+)"
)
_OPTIMIZER_SCALAR = re.compile(r"(beta\d*_power|learning_rate|lr|current_loss_scale)(_\d+)?")
_COUNTER = re.compile(r"(global_step|save_counter|local_step|step|epoch|global_epoch)(_\d+)?")
_APPLY = re.compile(r"(Resource)?(Sparse)?Apply[A-Z].*")
_READS = frozenset(
    ["Identity", "ReadVariableOp", "Cast", "Switch", "RefSwitch", "Enter", "RefEnter"]
)
_TOWER = re.compile(r"tower_?\d+/(.+)")
_PART = re.compile(r"/part_\d+(?=/|$)")


@dataclasses.dataclass(frozen=True)
class Evidence:
    """What a graph says of its variables, by their whole names."""

    flags: Mapping[str, bool] = dataclasses.field(default_factory=dict)
    optimizer: Collection[str] = ()
    local: Collection[str] = ()
    devices: Mapping[str, str] = dataclasses.field(default_factory=dict)


def whole_name(name: str) -> str:
    """Returns `table` for `table/part_3`, and `table/Adam` for `table/part_3/Adam`."""
    return _PART.sub("", name.removesuffix(":0"))


def is_counter(name: str) -> bool:
    return bool(_COUNTER.fullmatch(name))


def is_optimizer_scalar(name: str) -> bool:
    return bool(_OPTIMIZER_SCALAR.fullmatch(name))


def optimizer_state(node_defs: Iterable[Any]) -> set[str]:
    """Names the variables that a graph's training ops keep their state in."""
    nodes = {node.name: node for node in node_defs}
    found: set[str] = set()
    for node in nodes.values():
        if _APPLY.fullmatch(node.op):
            behind = (_variable_behind(name, nodes) for name in node.input[1:])
            found.update(name for name in behind if name)
        elif node.op in VARIABLE_OPS and "_class" in node.attr:
            # Sparse Adam has no Apply op. A slot is named after, and kept with, its weight.
            owners = (s.decode(errors="replace") for s in node.attr["_class"].list.s)
            parent = f"/{node.name.rpartition('/')[0]}"
            for owner in (name.removeprefix("loc:@") for name in owners):
                if (
                    parent.endswith(f"/{owner}")
                    and owner in nodes
                    and nodes[owner].op in VARIABLE_OPS
                ):
                    found.add(node.name)
    return found | set(map(whole_name, found))


def _variable_behind(name: str, nodes: Mapping[str, Any]) -> str | None:
    for _ in range(8):
        node = nodes.get(name.partition(":")[0])
        if node is not None and node.op in VARIABLE_OPS:
            return str(node.name)
        if node is None or node.op not in _READS or not node.input:
            break
        name = node.input[0]
    return None


def with_roles(tensors: Sequence[Tensor], evidence: Evidence) -> list[Tensor]:
    by_name = {tensor.path: tensor for tensor in tensors}
    result = []
    for tensor in tensors:
        role = _role(tensor, by_name, evidence)
        flag = evidence.flags.get(tensor.path)
        if role != "model" and evidence.flags:
            flag = False
        device = evidence.devices.get(tensor.path) or None
        unchanged = (role, flag, device) == (tensor.role, tensor.trainable, tensor.device)
        result.append(
            tensor
            if unchanged
            else dataclasses.replace(tensor, role=role, trainable=flag, device=device)
        )
    return result


def unmatched_towers(tensors: Iterable[Tensor]) -> list[str]:
    """Warns of towers that may be copies, or may be a two-tower model's own weights."""
    towers = [
        (tower[1], tensor.shape)
        for tensor in tensors
        if tensor.role == "model" and (tower := _TOWER.fullmatch(tensor.path))
    ]
    if len(set(towers)) == len(towers):
        return []
    return [
        "several towerN/ scopes hold the same names, with no original outside them; all"
        " count as model, so exclude any that are data-parallel copies"
    ]


def _role(tensor: Tensor, by_name: Mapping[str, Tensor], evidence: Evidence) -> Role:
    name, scalar = tensor.path, tensor.shape == ()
    parent, _, last = name.rpartition("/")
    kind = dtypes.kind(tensor.dtype)

    def is_like(other: str) -> bool:
        return other in by_name and by_name[other].shape == tensor.shape

    if (tower := _TOWER.fullmatch(name)) and is_like(tower[1]):
        return "duplicate"
    if scalar and is_counter(last):
        return "state"
    if scalar and is_optimizer_scalar(last):
        return "optimizer"
    keras = _KERAS_SCOPE.fullmatch(name)
    if keras and ((scalar and "/" not in keras[1]) or is_like(keras[1].rpartition("/")[0])):
        return "optimizer"
    if evidence.flags.get(name):
        return "model"
    if name in evidence.optimizer:
        return "optimizer"
    if last == "biased":  # Of a moving average with zero_debias.
        parent, _, last = parent.rpartition("/")
    if _SLOT.fullmatch(last) and any(
        is_like(owner) or is_like(whole_name(owner)) for owner in _without_scopes(parent)
    ):
        return "optimizer"
    if name.endswith(("-keys", "-values")):  # Of a lookup table.
        return "state"
    if name in evidence.local or kind == "opaque" or (scalar and kind in ("int", "bool")):
        return "state"
    return "model"


def _without_scopes(name: str) -> Iterator[str]:
    """Yields `name`, and then `name` with each leading scope dropped in turn.

    An optimizer built inside a variable scope puts that scope before its slots.
    """
    for _ in range(64):
        yield name
        _, slash, name = name.partition("/")
        if not slash:
            return
