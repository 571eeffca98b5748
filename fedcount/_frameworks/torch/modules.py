"""What a live module holds, under the keys of its `state_dict`."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from fedcount._core.errors import some
from fedcount._core.tensor import Role
from fedcount._frameworks.torch import deepspeed, experts, fsdp, tensors
from fedcount._roles import pytorch as rules
from fedcount._roles.packing import configs


class Member(NamedTuple):
    """A tensor, or a nest of them, with what its module says of it."""

    value: Any
    role: Role
    trainable: bool = False


class Members(NamedTuple):
    """A module's tensors by key, with warnings.

    `is_state_dict` says whether `state_dict()` sends all of them but those of role "state".
    """

    by_key: dict[str, Member]
    warnings: list[str]
    is_state_dict: bool


def members(module: Any, with_other_ranks: bool = False) -> Members:
    """Lists a module's tensors; `with_other_ranks` adds the experts that other ranks hold."""
    torch = sys.modules["torch"]
    scripted: dict[str, Any] = {}
    if fsdp.is_used_in(module):
        sent, parameters, buffers = fsdp.contents(module)
    else:
        sent = _state_dict(module)
        parameters, buffers, scripted = _registered(module, sent)
    by_identity = {id(parameter): parameter for parameter in parameters.values()}
    found: dict[str, Member] = {}
    for key, value in sent.items():
        # A hook may rename a parameter, or put a copy in its place.
        parameter = by_identity.get(id(value), parameters.get(key))
        if parameter is not None:
            found[key] = Member(value, "model", parameter.requires_grad)
        elif not isinstance(value, torch.Tensor):
            is_packed = isinstance(value, tuple | torch.ScriptObject) and "_extra_state" not in key
            found[key] = Member(value, "model" if is_packed else "buffer")
        elif key not in buffers and _is_packed(key, value, sent):
            found[key] = Member(value, "model")
        else:
            found[key] = Member(value, "buffer")
    held = {id(buffer) for buffer in buffers.values()}
    listed = {id(value) for value in sent.values()}
    unsent = {
        key: Member(parameter, "model", parameter.requires_grad)
        for key, parameter in parameters.items()
        if key not in found and id(parameter) not in listed
    }
    warnings = [f"the module's state_dict() leaves out {some([*unsent], 3)}"] if unsent else []
    # A module may send its parameters in another form, as Opacus's attention joins three in one.
    for key, member in found.items() if unsent else ():
        if member.role == "buffer" and key not in buffers and id(member.value) not in held:
            found[key] = member._replace(role="duplicate")
    unsent.update(_packed_in_script(scripted))
    if not found and not unsent and isinstance(module, torch.jit.ScriptModule):
        unsent.update(_constants(module))
    found.update(unsent)
    for key, buffer in buffers.items():
        if key not in found and id(buffer) not in listed:
            listed.add(id(buffer))
            found[key] = Member(buffer, "state")
    if with_other_ranks:
        for key, like, tensor in deepspeed.other_ranks_experts(sent):
            found[key] = unsent[key] = found[like]._replace(value=tensor)
    return Members(found, warnings, is_state_dict=not unsent)


def quantizers(module: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields the name and the quantizer's settings of each layer, or inner model, that has any."""
    for name, layer in module.named_modules(remove_duplicate=False):
        attributes = vars(layer)
        own = {key: attributes[key] for key in ("bits", "w_bit") if key in attributes}
        if own and "group_size" in attributes:
            yield name, own | {"group_size": attributes["group_size"]}
        elif bits := _int8_width(layer):
            yield name, {"quantization_bit": bits}
        elif "config" in attributes and (settings := configs.settings_of(attributes["config"])):
            yield name, settings


def _int8_width(layer: Any) -> int | None:
    """Returns the bits of each value in a layer's `int8` weight, if the layer tells them."""
    attributes = vars(layer)
    if "weight_bit_width" not in attributes and "in_features" not in attributes:
        return None
    weight = (dict(layer._buffers) | dict(layer._parameters)).get("weight")
    if weight is None or tensors.dtype_name(weight.dtype) != "int8" or weight.dim() != 2:
        return None
    inputs = attributes.get("in_features")
    if inputs in weight.shape:
        return 8
    is_halved = inputs == 2 * weight.shape[1]
    return 4 if is_halved else attributes.get("weight_bit_width")


def packed_state(packed: Any) -> Any:
    """Returns the weights in a quantized layer's ScriptObject, as `torch.save` writes them."""
    return packed.__getstate__()[0] if packed._has_method("__getstate__") else None


def _state_dict(module: Any) -> Any:
    try:
        return module.state_dict(keep_vars=True)
    except TypeError:  # A subclass's own may take no arguments.
        return module.state_dict()
    except NotImplementedError:  # As from the embeddings of bitsandbytes, which can't be saved.
        return {}


def _registered(module: Any, sent: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """Returns the parameters, buffers and TorchScript layers, in one pass and with repeats.

    Packed experts are put as they were before, in `sent` too.
    """
    script = sys.modules["torch"].jit.ScriptModule
    parameters, buffers, scripted = {}, {}, {}
    for name, layer in module.named_modules(remove_duplicate=False):
        prefix = f"{name}." if name else ""
        for key, parameter in layer._parameters.items():
            if parameter is not None:
                parameters[prefix + key] = parameter
        for key, buffer in layer._buffers.items():
            if buffer is not None:
                buffers[prefix + key] = buffer
        for key, weight, scales in experts.packed_in(layer):
            parameters[prefix + key] = weight
            if prefix + key in sent:
                sent[prefix + key] = weight
            if scales is not None:
                buffers[f"{prefix}{key}_scales"] = scales
        if isinstance(layer, script):
            scripted[prefix] = layer
    return parameters, buffers, scripted


def _is_packed(key: str, tensor: Any, sent: Any) -> bool:
    """Whether a tensor is the weight or the bias of a layer that PyTorch itself quantized.

    A quantized layer registers no parameters, and unpacks its weights for `state_dict()`.
    """
    weight = sent.get(key.removesuffix("bias") + "weight") if key.endswith("bias") else tensor
    return bool(getattr(weight, "is_quantized", False))


def _packed_in_script(layers: dict[str, Any]) -> Iterator[tuple[str, Member]]:
    """Yields the packed weights of TorchScript's quantized layers, with their keys.

    TorchScript leaves a quantized layer's weights out of `state_dict()`.
    """
    torch = sys.modules["torch"]
    for prefix, layer in layers.items():
        for name in ("_packed_params", "_packed_weight", "param"):
            value = layer._c.getattr(name) if layer._c.hasattr(name) else None
            if isinstance(value, torch.ScriptObject) and not isinstance(value, torch.ScriptModule):
                yield prefix + name, Member(value, "model")


def _constants(module: Any) -> Iterator[tuple[str, Member]]:
    """Yields the constants in a frozen TorchScript module's code, which its weights became."""
    if module._c._has_method("forward"):
        for name, value in module.code_with_constants[1].const_mapping.items():
            is_tensor = isinstance(value, sys.modules["torch"].Tensor)
            role = rules.role_of_constant(*tensors.leaf(value)[:2]) if is_tensor else "model"
            yield f"CONSTANTS.{name}", Member(value, role)
