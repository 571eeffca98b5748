"""What DeepSpeed's ZeRO-3 and FSDP leave of a model's weights on one rank."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from fedcount._core import dtypes
from fedcount._core.errors import some
from fedcount._core.tensor import Tensor, resized

# Where a checkpoint of DeepSpeed keeps this rank's share of the frozen parameters.
SHARES = "frozen_param_fragments"
# The parameter into which FSDP joins a module's own.
FLAT_KEY = "_flat_param"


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
    elif "partition_count" in mapping and "zero_stage" in mapping:
        what, parts = "optimizer", mapping["partition_count"]
    if isinstance(parts, list) and parts:  # One for each group of parameters.
        parts = parts[0]
    is_split = type(parts) is int and parts > 1
    return f"DeepSpeed split the {what} over {parts} ranks, and this is one" if is_split else ""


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
