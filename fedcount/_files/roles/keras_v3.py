"""Roles in `.keras` and `.weights.h5`, in which a variable is `OBJECT/vars/NUMBER`.

OBJECT is a path of attribute names, and within a list, of class names in snake case.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from fedcount._core import dtypes
from fedcount._core.tensor import Tensor
from fedcount._files.roles import keras_layers
from fedcount._files.roles.keras_layers import Layer

_LAYER_LISTS = (
    "layers",
    "_layers",
    "_layer_checkpoint_dependencies",
    "_self_tracked_trackables",
    "_operations",
)
_STATE = re.compile(r"_?(compiled?_)?metrics|_?seed_generators?|_?loss_tracker")
_METRIC_HINT = re.compile(
    r"metric|tracker|loss|acc|mean|error|precision|recall|auc|mae|mse", re.IGNORECASE
)
_OPTIMIZER_HINT = re.compile(r"opt|adam|sgd|rms_?prop|ada[gdf]|ftrl|lion|lamb|muon", re.IGNORECASE)


class Group(NamedTuple):
    """One object's variables, and the name that Keras 3 stores with them."""

    tensors: list[Tensor]
    name: str


class _Place(NamedTuple):
    layer: Layer | None  # The innermost one with a config.
    path: str
    is_that_layer: bool


def with_roles(groups: Mapping[str, Group], model: Layer | None) -> tuple[list[Tensor], list[str]]:
    """Returns the tensors of all `groups`, in order, and any warnings."""
    finder = _Finder(groups, model)
    tensors, custom = [], set()
    for key, group in groups.items():
        if not group.tensors:
            continue
        role = _role(key, group)
        layer, path, is_that_layer = (
            finder.place(key) if role == "model" else _Place(None, key, False)
        )
        names = layer.variables(len(group.tensors)) if layer and is_that_layer else None
        for at, tensor in enumerate(group.tensors):
            name = names[at] if names else tensor.path.rpartition("/")[2]
            flag = False if model and role != "model" else None
            if layer and (is_that_layer or layer.is_known or not layer.trainable):
                flag = layer.flag(name, tensor)
                if flag and not layer.is_known:
                    custom.add(layer.class_name)
                elif flag and not names and "BatchNormalization" in layer.class_name:
                    flag = None
            tensors.append(
                Tensor(
                    f"{path}/{name}".lstrip("/"),
                    tensor.shape,
                    tensor.dtype,
                    role=role,
                    trainable=flag,
                )
            )
    return tensors, keras_layers.assumed(custom)


def _role(key: str, group: Group) -> str:
    parts, first = key.split("/"), group.tensors[0]
    hint = f"{parts[-1]} {group.name}"
    # Under any name, an optimizer's first variable is its count of steps.
    counts_steps = first.shape == () and dtypes.kind(first.dtype) == "int"
    if "optimizer" in parts or (
        counts_steps and (len(group.tensors) > 1 or _OPTIMIZER_HINT.search(hint))
    ):
        return "optimizer"
    if any(map(_STATE.fullmatch, parts)):
        return "state"
    is_in_layers = len(parts) > 1 and parts[-2] in _LAYER_LISTS
    is_mean = [tensor.shape for tensor in group.tensors] == [(), ()]
    return (
        "state" if key and is_mean and not is_in_layers and _METRIC_HINT.search(hint) else "model"
    )


def _snake_case(name: str) -> str:
    name = re.sub(r"(.)([A-Z][a-z]+)", r"\1_\2", re.sub(r"\W+", "", name))
    return re.sub(r"([a-z])([A-Z])", r"\1_\2", name).lower()


class _Finder:
    """Matches each object with its entry in the config."""

    def __init__(self, groups: Mapping[str, Group], model: Layer | None) -> None:
        self._groups = groups
        self._model = model
        self._lists: dict[str, dict[str, Layer]] = {}
        self._members: dict[str, list[str]] = {}
        for key in groups:
            parent, _, name = key.rpartition("/")
            self._members.setdefault(parent, []).append(name)

    def place(self, key: str) -> _Place:
        layer, is_that_layer = self._model, True
        names: list[str] = []
        parts = key.split("/") if key else []
        for at, part in enumerate(parts):
            if part in _LAYER_LISTS or (part == "cells" and at + 1 < len(parts)):
                continue
            here = "/".join(parts[: at + 1])
            is_in_list = at > 0 and parts[at - 1] in (*_LAYER_LISTS, "cells")
            found = None
            if layer and is_that_layer:
                if is_in_list:
                    entries = layer.children.get(
                        "cells" if parts[at - 1] == "cells" else "layers", []
                    )
                    found = self._list("/".join(parts[:at]), entries).get(part)
                    layer = layer if found or not layer.trainable else None
                else:
                    found = _attribute(layer, part)
            layer, is_that_layer = found or layer, found is not None
            stored_name = self._groups[here].name if here in self._groups else ""
            names.append(stored_name or (found.name if found and is_in_list else "") or part)
        return _Place(layer, "/".join(names), is_that_layer)

    def _list(self, key: str, entries: list[Layer]) -> dict[str, Layer]:
        if key not in self._lists:
            by_class: dict[str, list[Layer]] = {}
            for entry in entries:
                by_class.setdefault(_snake_case(entry.class_name), []).append(entry)
            numbered: dict[str, list[str]] = {}
            # Keras 2.13 numbers them 0, 2, 4, so only their order can be trusted.
            for member in sorted(self._members.get(key, []), key=lambda name: (len(name), name)):
                numbered.setdefault(
                    member if member in by_class else member.rpartition("_")[0], []
                ).append(member)
            matches: dict[str, Layer] = {}
            for class_name, members in numbered.items():
                layers = by_class.get(class_name, [])
                if len(layers) > len(members) and self._model:
                    # A shared layer is saved only where it is first met.
                    layers = [one for one in layers if len(self._model.inside[one.name]) == 1]
                if len(layers) == len(members):
                    matches |= dict(zip(members, layers, strict=True))
            by_name = {entry.name: entry for entry in entries}
            for member in self._members.get(key, []):
                if (name := self._groups[f"{key}/{member}"].name) and name in by_name:
                    matches[member] = by_name[name]
            self._lists[key] = matches
        return self._lists[key]


def _attribute(layer: Layer, name: str) -> Layer | None:
    for key in (name, "layer" if name in ("forward_layer", "backward_layer") else ""):
        if key in layer.children:
            return layer.children[key][0]
    if name == "cell" and keras_layers.variables_of(layer.class_name):
        return layer  # An LSTM's config is also its cell's.
    return None
