"""The whole model that an FSDP module stands for, from what one rank knows.

FSDP joins parameters into flat ones, of which each rank keeps a share. Its `state_dict()` gathers
them, and so blocks until every rank calls it. Each flat parameter remembers what it was made of.
This is about `FullyShardedDataParallel`; `fully_shard` makes DTensors, which declare their shape.
"""

import re
import sys
from collections.abc import Iterator
from typing import Any

from fedcount._core.loaded import is_a
from fedcount._roles.sharding import FLAT_KEY

_WRAPPERS = re.compile(r"_(?:fsdp|checkpoint)_wrapped_module\.")

A_PART = "this module is inside one that FSDP wraps, and that one keeps its parameters"
AN_OPTIMIZER = "under FSDP, an optimizer holds only this rank's share of its state"
A_SHARE = (
    "FSDP leaves only this rank's share in a parameter, so the total is a lower bound; pass the"
    " outermost module"
)


def _is_wrapper(layer: Any) -> bool:
    return is_a(layer, "torch.distributed.fsdp", "FullyShardedDataParallel")


def _flat_parameter(layer: Any) -> Any:
    if _is_wrapper(layer):
        return layer._flat_param
    return layer._parameters.get(FLAT_KEY) if isinstance(layer._parameters, dict) else None


def is_used_in(module: Any) -> bool:
    if "torch.distributed.fsdp" not in sys.modules:
        return False
    return any(_is_wrapper(one) or _flat_parameter(one) is not None for one in module.modules())


def is_a_part(module: Any) -> bool:
    """Says whether a wrapper outside `module` may have taken parameters out of it."""
    flags = vars(module)
    return bool(
        flags.get("_is_fsdp_managed_module")
        and not flags.get("_fsdp_use_orig_params")
        and _flat_parameter(module) is None
    )


def is_a_share(tensor: Any) -> bool:
    """Whether a parameter is only this rank's piece of itself.

    With `use_orig_params`, a parameter is a flat piece of itself while it isn't gathered.
    """
    flags = vars(tensor)
    return "_fsdp_flattened" in flags and "_numels" not in flags and tensor.dim() == 1


def contents(module: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """Returns the whole `state_dict`, the parameters and the buffers, without FSDP's prefixes.

    What was flattened is on the meta device.
    """
    flats = {id(flat): flat for flat in map(_flat_parameter, module.modules()) if flat is not None}
    whole: dict[int, dict[str, Any]] = {}
    for flat in flats.values():
        for layer, key, parameter in _originals(flat):
            whole.setdefault(id(layer), {})[key] = parameter
    sent: dict[str, Any] = {}
    parameters, buffers = {}, {}
    for name, layer in module.named_modules(remove_duplicate=False):
        prefix = _WRAPPERS.sub("", f"{name}." if name else "")
        for key, parameter in (dict(layer._parameters) | whole.get(id(layer), {})).items():
            if parameter is not None and key != FLAT_KEY:
                sent[prefix + key] = parameters[prefix + key] = parameter
        # bitsandbytes keeps a weight's whole shape and its scales in the layer too.
        if "weight" in whole.get(id(layer), ()) and (state := vars(layer).get("quant_state")):
            sent[f"{prefix}weight"].quant_state = state
            sent |= {f"{prefix}weight.{k}": v for k, v in state.as_dict(packed=True).items()}
        for key, buffer in layer._buffers.items():
            if buffer is not None:
                buffers[prefix + key] = buffer
                if key not in layer._non_persistent_buffers_set:
                    sent[prefix + key] = buffer
    return sent, parameters, buffers


def _originals(flat: Any) -> Iterator[tuple[Any, str, Any]]:
    """Yields each layer, key and parameter that went into a flat parameter."""
    torch = sys.modules["torch"]
    made = {}
    for at, (info, shape) in enumerate(zip(flat._param_infos, flat._shapes, strict=True)):
        flagged = flat._params[at] if flat._params else flat
        # Under tensor parallelism, what was flattened is itself a share of a DTensor.
        whole = getattr(flat._param_extensions[at], "shape", shape)
        empty = torch.empty(whole, dtype=flat.dtype, device="meta")
        parameter = made[id(info.module), info.param_name] = torch.nn.Parameter(
            empty, flagged.requires_grad
        )
        yield info.module, info.param_name, parameter
    for info in flat._shared_param_infos:
        yield info.module, info.param_name, made[id(info.prim_module), info.prim_param_name]
