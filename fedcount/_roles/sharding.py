"""What DeepSpeed's ZeRO-3, its experts and FSDP leave of a model's weights on one rank."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from fedcount._core import dtypes
from fedcount._core.errors import some
from fedcount._core.tensor import Shape, Tensor, resized

# Where a checkpoint of DeepSpeed keeps this rank's share of the frozen parameters.
SHARES = "frozen_param_fragments"
# The parameter into which FSDP joins a module's own.
FLAT_KEY = "_flat_param"
# In a layer of DeepSpeed's experts: the weight with a row for each expert, and the experts' list.
GATE = "deepspeed_moe.gate.wg.weight"
EXPERTS = "deepspeed_moe.experts.deepspeed_experts."
_EXPERT = re.compile(rf"(.*){re.escape(EXPERTS)}(\d+)\.")
# Beside "partition_count", what the optimizers of ZeRO and of bfloat16 save.
_OPTIMIZER_KEYS = frozenset(
    ["zero_stage", "base_optimizer_state", "single_partition_of_fp32_groups", "fp32_flat_groups"]
)


class Declared(NamedTuple):
    """A parameter's whole shape, and the key of the first of those that are tied to it."""

    shape: Any
    original: str


def is_deepspeed_checkpoint(mapping: Mapping[Any, Any]) -> bool:
    return "module" in mapping and "param_shapes" in mapping and "buffer_names" in mapping


def declared_in(
    checkpoint: Mapping[Any, Any], entries: Callable[[Any], Mapping[Any, Any] | None]
) -> dict[str, Declared]:
    """Returns what a `model_states.pt` of DeepSpeed says of the keys under its "module".

    `entries` returns the items of a dict, and `None` for anything else.
    """
    groups = checkpoint["param_shapes"]
    groups = groups if isinstance(groups, list) else [groups]
    # A pickle may list one dict many times.
    distinct = {id(group): group for group in (*groups, checkpoint.get("frozen_param_shapes"))}
    found = {
        key: Declared(shape, key)
        for group in distinct.values()
        for key, shape in (entries(group) or {}).items()
    }
    for key, original in (entries(checkpoint.get("shared_params")) or {}).items():
        if isinstance(original, str) and original in found:
            found[key] = found[original]
    return found


def why_partial(mapping: Mapping[Any, Any]) -> str:
    """Says why a dict that DeepSpeed saved holds only one rank's part, or returns ""."""
    what, parts = "", None
    if is_deepspeed_checkpoint(mapping):
        what, parts = "model", mapping.get("mp_world_size")
    elif "partition_count" in mapping and not _OPTIMIZER_KEYS.isdisjoint(mapping):
        what, parts = "optimizer", mapping["partition_count"]
    if isinstance(parts, list):  # One for each group of parameters.
        parts = max((count for count in parts if type(count) is int), default=None)
    is_split = type(parts) is int and parts > 1
    return f"DeepSpeed split the {what} over {parts} ranks, and this is one" if is_split else ""


def experts_left_out(checkpoint: Mapping[Any, Any], keys: Iterable[Any]) -> list[int]:
    """Returns how many experts each layer has, if the `keys` of a checkpoint's module have none."""
    if any(isinstance(key, str) and EXPERTS in key for key in keys):
        return []
    counts = checkpoint.get("num_experts")
    return [n for n in (counts if isinstance(counts, list) else [counts]) if type(n) is int]


def experts_by_layer(
    paths: Iterable[str], gates: Mapping[str, Shape]
) -> dict[str, tuple[int | None, set[str]]]:
    """Returns how many experts each layer's gate has, if it is there, and which are in `paths`."""
    layers: dict[str, tuple[int | None, set[str]]] = {
        path.removesuffix(GATE): (shape[0] if shape else None, set())
        for path, shape in gates.items()
    }
    for path in paths:
        if EXPERTS in path and (expert := _EXPERT.match(path)):
            layers.setdefault(expert[1], (None, set()))[1].add(expert[2])
    return layers


def why_experts_are_missing(tensors: Sequence[Tensor]) -> str:
    """Says why `tensors` hold only some of DeepSpeed's experts, or returns ""."""
    shapes = {t.path: t.shape for t in tensors if "deepspeed_moe." in t.path and t.role == "model"}
    gates = {path: shape for path, shape in shapes.items() if path.endswith(GATE)}
    for wanted, present in experts_by_layer(shapes, gates).values():
        if len(present) != wanted:
            of_all = f"{len(present)} of a layer's {wanted}" if wanted else "some, with no gate"
            return f"DeepSpeed splits its experts over ranks and files, and here are {of_all}"
    return ""


def without_empty_shares(tensors: Sequence[Tensor]) -> tuple[list[Tensor], list[str]]:
    """Gives an unknown shape to each parameter that sharding left empty, with a warning.

    No layer has a `weight` of shape [0], so one of those shows that the others are shares too.
    """
    empty = dict.fromkeys(
        t.path
        for t in tensors
        if t.shape == (0,) and t.role == "model" and dtypes.kind(t.dtype) == "float"
    )
    if not any(path.endswith("weight") for path in empty):
        return list(tensors), []
    shares = set(empty)
    if any(t.path.endswith(FLAT_KEY) for t in tensors):
        # FSDP's local state_dict has each flat parameter whole, and again this rank's pieces of it.
        pieces = (t for t in tensors if t.role == "model" and len(t.shape or ()) == 1)
        shares.update(t.path for t in pieces if not t.path.endswith(FLAT_KEY))
    warning = (
        f"{some([*empty], 3)}: empty, as DeepSpeed's ZeRO-3 or FSDP leaves a parameter whose values"
        " are on other ranks, so the total is a lower bound; count the module itself, or gather"
        " its weights before you save them"
    )
    return [resized(t, None, t.dtype, None) if t.path in shares else t for t in tensors], [warning]
