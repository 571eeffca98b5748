"""What the app's attributes, items and loops do when they meet an unknown."""

import collections
import sys
import types
from typing import Any

import numpy as np

from fedcount._core.loaded import is_a
from fedcount._no_data import stand_ins, weights
from fedcount._no_data.unknown import (
    Unknown,
    as_unknown_number,
    holds_unknown,
    is_unknown,
    is_unknown_collection,
    unknown,
    unknown_kind,
)
from fedcount._no_data.world import WORLD, NeedsDataError

GROWING = (list, set, dict, collections.deque, bytearray)


def attribute(owner: Any, name: str) -> Any:
    if isinstance(owner, types.ModuleType):
        stand_in = stand_ins.for_module(f"{owner.__name__}.{name}")
        if stand_in is not None:
            return stand_in
    elif is_unknown(owner) and not isinstance(owner, (Unknown, *GROWING)):
        if is_a(owner, "sklearn.base", "BaseEstimator") and name in vars(owner):
            return vars(owner)[name]
        return getattr(unknown("result" if WORLD.is_changed(owner) else unknown_kind(owner)), name)
    return getattr(owner, name)


class Attributes:
    """Stands for the `owner` in `owner.name = value`."""

    def __init__(self, owner: Any) -> None:
        vars(self)["owner"] = owner

    def __setattr__(self, name: str, value: Any) -> None:
        owner = vars(self)["owner"]
        if isinstance(value, Unknown) and is_a(owner, "torch", "Tensor"):
            if name == "grad":
                owner.grad = weights.noise_like(owner)
                weights.perturb(owner)
            elif name == "data":
                owner.grad, owner.data = None, weights.placeholder_tensor()
        elif isinstance(value, Unknown) and is_a(owner, "transformers", "PretrainedConfig"):
            if not name.endswith("token_id"):
                setattr(owner, name, WORLD.width)
        elif isinstance(value, Unknown) and value._may_be_model and weights.is_layer(type(owner)):
            raise NeedsDataError("the model's layers depend on the data")
        elif isinstance(value, Unknown) and name in _buffers(owner):
            setattr(owner, name, weights.placeholder_tensor())
        elif type(value) in (int, float) and WORLD.alters_again(owner, name):
            setattr(owner, name, _counted(getattr(owner, name, value), value))
        else:
            setattr(owner, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(vars(self)["owner"], name)


class Items:
    """Stands for the `owner` in `owner[key]`."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, key: Any) -> Any:
        owner = self._owner
        if not WORLD.met_data or isinstance(owner, Unknown | type):
            return owner[key]
        if holds_unknown(key):
            return any_item(owner)
        if any(map(weights.is_all_or_nothing, key if type(key) is tuple else [key])):
            return unknown("result")
        if is_unknown(owner):
            listed = (
                isinstance(owner, list) and type(key) is int and -len(owner) <= key < len(owner)
            )
            if not (listed or (isinstance(owner, dict) and key in owner)):
                return unknown("many" if isinstance(key, slice) else "result")
        return owner[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        owner = self._owner
        if not WORLD.met_data or isinstance(owner, Unknown):
            owner[key] = value
        elif weights.is_array(owner) and (holds_unknown(key) or holds_unknown(value)):
            weights.perturb(owner)
        elif weights.is_torch_model(owner) and (holds_unknown(key) or is_unknown(value)):
            raise NeedsDataError("the model's layers depend on the data")
        elif isinstance(owner, list) and holds_unknown(key):
            owner[:] = map(carry, owner)
        elif isinstance(owner, list) and isinstance(key, slice) and is_unknown(value):
            WORLD.change(owner)
        elif isinstance(owner, dict) and holds_unknown(key):
            for known in owner:
                owner[known] = carry(owner[known])
            WORLD.change(owner)
        elif isinstance(owner, dict) and type(value) is int and WORLD.alters_again(owner, key):
            owner[key] = _counted(owner.get(key, value), value)
        elif (
            type(owner).__module__.startswith("flwr.")
            or not holds_unknown((key, value))
            or isinstance(owner, list | dict)
        ):
            owner[key] = value
        else:
            WORLD.change(owner)

    def __delitem__(self, key: Any) -> None:
        if holds_unknown(key):
            WORLD.change(self._owner)
        else:
            del self._owner[key]


def _buffers(owner: Any) -> Any:
    return vars(owner).get("_buffers", ()) if weights.is_torch_model(owner) else ()


def _counted(before: Any, value: Any) -> Any:
    """A number that changes in each turn of a loop over the data counts the turns."""
    return as_unknown_number(value) if type(before) in (int, float) and before != value else value


def any_item(owner: Any) -> Unknown:
    """The data picks an item, which the app may go on to change: `by_class[label].append(x)`."""
    if isinstance(owner, collections.defaultdict):
        WORLD.change(owner)
    if isinstance(owner, dict | list | tuple):
        for item in owner.values() if isinstance(owner, dict) else owner:
            if isinstance(item, GROWING):
                WORLD.change(item)
            elif isinstance(item, np.ndarray):
                weights.perturb(item)
            weights.take_part(item)
        # It may be a name, or anything else with a length of its own.
        values = owner.values() if isinstance(owner, dict) else owner
        return unknown("number" if all(unknown_kind(one) == "number" for one in values) else "data")
    weights.take_part(owner)
    return unknown("result")


def carry(value: Any) -> Any:
    """Returns a value that the data has added to an unknown number of times."""
    if isinstance(value, GROWING):
        WORLD.change(value)
    return unknown("many") if isinstance(value, str | bytes | tuple) else as_unknown_number(value)


def items_of(items: Any) -> Any:
    if isinstance(items, Unknown) and items._items:
        return items._items
    if not is_unknown_collection(items):
        return items
    WORLD.loops_over_data.add(sys._getframe(1).f_code)
    return items if isinstance(items, Unknown) else unknown("result")


def is_over_data(items: Any) -> bool:
    """Whether a loop is over an unknown, or over a generator that loops over one."""
    return is_unknown(items) or getattr(items, "gi_code", None) in WORLD.loops_over_data


def start_gathering() -> int:
    open_ones = vars(WORLD.thread).setdefault("over_data", [])
    open_ones.append(False)
    return len(open_ones) - 1


def gather_from(items: Any) -> Any:
    items = items_of(items)
    if is_unknown(items):
        WORLD.thread.over_data[-1] = True
    return items


def gathered(depth: int, collection: Any) -> Any:
    """A comprehension over the data has an unknown length."""
    over_data = WORLD.thread.over_data[depth]
    del WORLD.thread.over_data[depth:]
    if over_data and isinstance(collection, types.GeneratorType):
        # Its items may train the model.
        collections.deque(collection, maxlen=0)
    if not over_data or isinstance(collection, types.GeneratorType):
        return unknown("many") if over_data else collection
    items = collection.values() if isinstance(collection, dict) else collection
    nested = any(unknown_kind(item) == "many" and not weights.is_array(item) for item in items)
    return unknown("data" if nested else "many")
