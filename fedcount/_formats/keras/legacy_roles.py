"""Roles in a legacy `.h5`, in which each layer lists its weights by name."""

import re
from collections.abc import Callable
from typing import NamedTuple

from fedcount._core.tensor import Role, Tensor
from fedcount._formats.keras import keras_layers, quantization
from fedcount._formats.keras.keras_layers import Layer
from fedcount._formats.stored import Fingerprint
from fedcount._roles import keras as rules

_METRIC_VARIABLE = re.compile(r"(total|count|(true|false)_(positives|negatives))(_\d+)?")


class Weight(NamedTuple):
    layer: str
    name: str
    tensor: Tensor


def with_roles(
    weights: list[Weight], model: Layer | None, fingerprint: Callable[[Weight], Fingerprint]
) -> tuple[list[Tensor], list[str]]:
    layers = {layer.name: layer for layer in model.children.get("layers", [])} if model else {}
    copies = _tied(weights, layers, fingerprint)
    tensors, custom, modes = [], set(), {}
    quantized = {_scope(weight) for weight in weights if quantization.is_a_kernel(weight.tensor)}
    for weight in weights:
        role: Role = "model"
        flag = mode = None
        if weight in copies:
            role = "duplicate"
        elif weight.tensor.shape == () and _METRIC_VARIABLE.fullmatch(weight.name):
            role = "state"
        if role != "model":
            flag = False if model else None
        elif (top := layers.get(weight.layer) if weight.layer else model) and (
            owner := _owner(top, weight.name)
        ):
            variable = weight.name.rpartition("/")[2]
            flag = owner.flag(variable, weight.tensor)
            if flag and _scope(weight) in quantized:
                flag = variable == "bias" if owner.is_known else None
            mode = quantization.mode_of(owner.config)
            if flag and not owner.is_known:
                custom.add(owner.class_name)
        is_scoped = f"/{weight.layer}/" in f"/{weight.name}" and role == "model"
        path = weight.name if is_scoped or not weight.layer else f"{weight.layer}/{weight.name}"
        if role == "model" and quantization.is_a_kernel(weight.tensor):
            modes[path.rpartition("/")[0]] = mode
        tensors.append(
            Tensor(path, weight.tensor.shape, weight.tensor.dtype, role=role, trainable=flag)
        )
    return tensors, keras_layers.assumed(custom) + rules.packing_warnings(modes)


def _scope(weight: Weight) -> tuple[str, str]:
    return weight.layer, weight.name.rpartition("/")[0]


def _owner(layer: Layer, name: str) -> Layer | None:
    """Finds the innermost layer that a weight's name mentions, or `None` if in doubt."""
    scopes = name.split("/")[:-1]
    if layer.name in scopes:
        scopes = scopes[scopes.index(layer.name) + 1 :]
    for scope in scopes:
        # A graph adds a number to a scope that it has seen before.
        found = layer.inside.get(scope) or layer.inside.get(re.sub(r"_\d+$", "", scope), [])
        if len({(one.trainable, one.class_name) for one in found}) > 1:
            return None
        layer = found[0] if found else layer
    if not layer.children:
        return layer
    if len(layer.flags_inside) > 1:
        return None
    return Layer(layer.class_name, layer.config, layer.trainable and all(layer.flags_inside))


def _tied(
    weights: list[Weight], layers: dict[str, Layer], fingerprint: Callable[[Weight], Fingerprint]
) -> set[Weight]:
    """Finds the later copies of one name with the same bytes under several layers."""
    suspects: dict[object, list[Weight]] = {}
    for weight in weights:
        # A frozen model beside its trainable twin is a target network, with its own weights.
        top = layers.get(weight.layer)
        is_frozen_model = bool(top and top.children and top.flags_inside == {False})
        key = (weight.name, weight.tensor.shape, weight.tensor.dtype, is_frozen_model)
        suspects.setdefault(key, []).append(weight)
    copies, constant_copies, reusing = set(), [], set()
    for same_name in (group for group in suspects.values() if len(group) > 1):
        seen: set[Fingerprint] = set()
        for weight in same_name:
            found = fingerprint(weight)
            if found not in seen:
                reusing |= {weight.layer} if seen else set()
            elif found.is_constant:
                constant_copies.append(weight)
            else:
                copies.add(weight)
            seen.add(found)
    # Untrained biases are all alike. Where a layer reuses a name for other values, as a
    # second nested model does, that likeness proves no tie; nor does a name with no scope.
    sharing = {weight.layer for weight in copies}
    return copies | {
        weight
        for weight in constant_copies
        if weight.layer not in reusing and ("/" in weight.name or weight.layer in sharing)
    }
