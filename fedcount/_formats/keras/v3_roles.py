"""Roles in `.keras` and `.weights.h5`, in which a variable is `OBJECT/vars/NUMBER`.

OBJECT is a path of attribute names, and within a list, of class names in snake case.
"""

import collections
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from fedcount._core import dtypes
from fedcount._core.iterables import grouped
from fedcount._core.tensor import Role, Shape, Tensor
from fedcount._formats.keras import keras_layers, quantization
from fedcount._formats.keras.keras_layers import Layer
from fedcount._formats.stored import Fingerprint
from fedcount._roles import keras as rules

_LAYER_LISTS = (
    "layers",
    "_layers",
    "_layer_checkpoint_dependencies",
    "_self_tracked_trackables",
    "_operations",
)
_STATE = re.compile(r"_?(compiled?_)?metrics|_?seed_generators?|_?loss_tracker")
# Each is a whole word of a name: `geometric_norm` holds no "metric", nor `optical` an "opt".
_PHASE = "(train|val|test|eval|my)?"
_CONFUSION_HINT = re.compile(rf"{_PHASE}(metrics?|precision|recall|(roc|pr)?auc)")
_MEAN_HINT = re.compile(
    rf"{_PHASE}(metrics?|acc|mean|mae|r?mse)|[a-z]*(tracker|loss|losses|accuracy|errors?)"
)
_OPTIMIZER_HINT = re.compile(
    r"[dg]?opt[dg]?|[a-z]*optim(i[sz]ers?)?|n?adam(w|ax)?|sgd|rms(prop)?"
    r"|ada(grad|delta|factor)|ftrl|lion|lamb|muon"
)
# A normalization has the shapes of a confusion metric, and `metric_norm` is a layer's name.
_LAYER_HINT = re.compile(r"(norm|normalization|bn|ln|layer|head)[_\d]*$", re.IGNORECASE)


class Group(NamedTuple):
    """One object's variables, and the name that Keras 3 stores with them."""

    tensors: list[Tensor]
    name: str


class _Place(NamedTuple):
    layer: Layer | None  # The innermost one with a config.
    path: str
    is_that_layer: bool


def with_roles(
    groups: Mapping[str, Group], model: Layer | None, fingerprint: Callable[[Tensor], Fingerprint]
) -> tuple[list[Tensor], list[str]]:
    """Returns the tensors of all `groups`, in order, and any warnings."""
    shapes = collections.Counter(
        s for group in groups.values() for s in {t.shape for t in group.tensors}
    )
    roles = {key: _role(key, group, shapes) for key, group in groups.items() if group.tensors}
    copies = _tied({key: groups[key] for key in roles if roles[key] == "model"}, fingerprint)
    matcher = _ConfigMatcher(groups, model)
    tensors, custom, modes = [], set(), {}
    for key, group_role in roles.items():
        group = groups[key]
        place = matcher.place(key) if group_role == "model" else _Place(None, key, False)
        layer, path, is_that_layer = place
        keys = [tensor.path.rpartition("/")[2] for tensor in group.tensors]
        names = layer.variables(len(keys)) if layer and is_that_layer else None
        flags = _flags(place, group, names, keys)
        if group_role == "model" and any(map(quantization.is_a_kernel, group.tensors)):
            modes[path] = quantization.mode_of(layer.config) if layer and is_that_layer else None
        for tensor, name, own_flag in zip(group.tensors, names or keys, flags, strict=True):
            role = "duplicate" if tensor in copies else group_role
            flag = own_flag if role == "model" else False if model else None
            if flag and layer and not layer.is_known:
                custom.add(layer.class_name)
            full_path = f"{path}/{name}".lstrip("/")
            tensors.append(Tensor(full_path, tensor.shape, tensor.dtype, role=role, trainable=flag))
    return tensors, keras_layers.assumed(custom) + rules.packing_warnings(modes)


def _flags(
    place: _Place, group: Group, names: tuple[str, ...] | None, keys: list[str]
) -> list[bool | None]:
    layer = place.layer
    if not layer or not (place.is_that_layer or layer.is_known or not layer.trainable):
        return [None for _ in keys]
    flags = layer.flags(list(zip(names or keys, group.tensors, strict=True)), keys)
    # Without their names, its statistics can't be told from its weights.
    if not names and layer.is_known and "BatchNormalization" in layer.class_name:
        return [flag and None for flag in flags]
    return flags


def _role(key: str, group: Group, shapes: Mapping[Shape, int]) -> Role:
    """Returns the role of the tensors that one saved object holds.

    `shapes` says how many objects hold a tensor of each shape.
    """
    parts, (first, *rest) = key.split("/"), group.tensors
    if "optimizer" in parts:
        return "optimizer"
    if any(map(_STATE.fullmatch, parts)):
        return "state"
    if not key or _class_of(key):
        return "model"
    # Under any name, an optimizer has a count of steps, and then slots shaped like weights.
    names = [parts[-1], group.name]
    words = re.findall("[a-z]+", " ".join([*map(_snake_case, names), *map(str.lower, names)]))

    def suggests(hint: re.Pattern[str]) -> bool:
        return any(map(hint.fullmatch, words))

    has_slots = rest and all(t.shape == () or shapes[t.shape] > 1 for t in rest)
    counts_steps = first.shape == () and dtypes.kind(first.dtype) == "int"
    if counts_steps and (has_slots or suggests(_OPTIMIZER_HINT)):
        return "optimizer"
    # Keras 3, which stores an object's name, saves no metric's variables.
    if group.name:
        return "model"
    held = [tensor.shape for tensor in group.tensors]
    is_mean = held == [(), ()] and suggests(_MEAN_HINT)
    is_confusion = len(held) in (2, 4) and len(set(held)) == 1 and suggests(_CONFUSION_HINT)
    is_metric = is_mean or (is_confusion and not _LAYER_HINT.search(parts[-1]))
    return "state" if is_metric else "model"


def _class_of(key: str) -> str | None:
    """Returns a listed layer's class, in snake case. An attribute's name doesn't show it."""
    *parents, name = key.split("/")
    return re.sub(r"_\d+$", "", name) if parents and parents[-1] in _LAYER_LISTS else None


def _tied(groups: Mapping[str, Group], fingerprint: Callable[[Tensor], Fingerprint]) -> set[Tensor]:
    """Finds another layer's variable that a custom layer holds, and so saves again.

    There are no names to go by. Equal values in a layer of the same class prove nothing,
    as in a target network, nor do values that are all alike.
    """
    alike: dict[object, list[tuple[str | None, Tensor]]] = {}
    for key, group in groups.items():
        for tensor in group.tensors:
            alike.setdefault((tensor.shape, tensor.dtype), []).append((_class_of(key), tensor))
    copies: set[Tensor] = set()
    for held in alike.values():
        suspects = [
            (name, t) for name, t in held if name and keras_layers.may_hold_shared_variable(name)
        ]
        if not suspects or len({name for name, _ in held}) == 1:
            continue
        holders = {fingerprint(t): name for name, t in set(held).difference(suspects)}
        for name, tensor in suspects:
            found = fingerprint(tensor)
            if holders.setdefault(found, name) != name and not found.is_constant:
                copies.add(tensor)
    return copies


def _snake_case(name: str) -> str:
    name = re.sub(r"(.)([A-Z][a-z]+)", r"\1_\2", re.sub(r"\W+", "", name))
    return re.sub(r"([a-z])([A-Z])", r"\1_\2", name).lower()


class _ConfigMatcher:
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
            by_class = grouped(entries, lambda entry: _snake_case(entry.class_name))
            # Keras 2.13 numbers them 0, 2, 4, so only their order can be trusted.
            ordered = sorted(self._members.get(key, []), key=lambda name: (len(name), name))
            numbered = grouped(ordered, lambda m: m if m in by_class else m.rpartition("_")[0])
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
