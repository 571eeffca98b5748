"""Lists an ordinary module in one pass, in under half the time that the general walk takes.

A module is ordinary if its layers leave `state_dict()` as it is, and its tensors are dense.
"""

import sys
from collections.abc import Hashable
from typing import Any

from fedcount._core.inventory import Inventory, with_origin
from fedcount._core.tensor import Role, Tensor
from fedcount._frameworks.torch import experts, tensors
from fedcount._roles import pytorch as rules

_SAVING_METHODS = ("state_dict", "_save_to_state_dict", "get_extra_state")
_DTYPES = ("float32", "float16", "bfloat16", "float64", "int64", "bool")


def inventory(module: Any) -> Inventory | None:
    """Returns an ordinary module's tensors, and `None` for any other module."""
    held = _held(module)
    if not held:
        return None
    torch = sys.modules["torch"]
    classes, strided = (torch.nn.Parameter, torch.Tensor), torch.strided
    found = []
    addresses: dict[int, int] = {}
    ties: dict[int, Hashable] = {}
    for at, (path, tensor, role) in enumerate(held):
        if type(tensor) not in classes or tensor.layout is not strided or tensor.is_nested:
            return None
        if (dtype := tensors.dtype_name(tensor.dtype)) not in _DTYPES:
            return None
        if not tensor.numel():  # It may be sharded.
            return None
        trainable = role == "model" and tensor.requires_grad
        found.append(Tensor(path, (*tensor.shape,), dtype, role=role, trainable=trainable))
        try:
            first = addresses.setdefault(tensor.data_ptr(), at)
        except RuntimeError:  # Not every device has addresses.
            return None
        if first != at:
            for one in {first, at}.difference(ties):
                ties[one] = tensors.tie(held[one][1])
    if len(set(ties.values())) < len(ties):
        if any(found[at].role == "state" for at in ties):
            return None
        rules.mark_duplicates(found, [ties.get(at) for at in range(len(found))])
    return with_origin(Inventory(found), "model", is_module=True)


def _held(module: Any) -> list[tuple[str, Any, Role]] | None:
    base = sys.modules["torch"].nn.Module
    sent: list[tuple[str, Any, Role]] = []
    unsent: list[tuple[str, Any, Role]] = []
    checked = set()
    for name, layer in module.named_modules(remove_duplicate=False):
        kind, attributes = type(layer), layer.__dict__
        if kind not in checked:
            if any(getattr(kind, one) is not getattr(base, one) for one in _SAVING_METHODS):
                return None
            if kind.__name__ == experts.CLASS_NAME:
                return None
            checked.add(kind)
        # TorchScript keeps its parameters in a class of its own.
        if (
            not isinstance(attributes.get("_parameters"), dict)
            or attributes.get("_state_dict_hooks")
            or attributes.get("_state_dict_pre_hooks")
            or "state_dict" in attributes
            or "_is_fsdp_managed_module" in attributes
            or "ep_size" in attributes  # DeepSpeed's experts.
            or name.endswith("deepspeed_moe")
        ):
            return None
        prefix = f"{name}." if name else ""
        for key, tensor in attributes["_parameters"].items():
            if tensor is not None:
                sent.append((prefix + key, tensor, "model"))
        for key, tensor in attributes["_buffers"].items():
            if tensor is not None and key in layer._non_persistent_buffers_set:
                unsent.append((prefix + key, tensor, "state"))
            elif tensor is not None:
                sent.append((prefix + key, tensor, "buffer"))
    return sent + unsent
