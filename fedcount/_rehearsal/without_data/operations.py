"""What the app's operators, attributes, items and loops do when they meet an unknown."""

import collections
import operator
import sys
import threading
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from fedcount._core.loaded import is_a
from fedcount._rehearsal.without_data import stand_ins, weights
from fedcount._rehearsal.without_data.unknown import (
    Unknown,
    UnknownFloat,
    blurred,
    combined,
    holds_unknown,
    is_unknown,
    is_unknown_collection,
    is_unknown_number,
    kind_of,
    plain,
    unknown,
    unknown_text,
)
from fedcount._rehearsal.without_data.world import TEXT_MARK, WORLD, NeedsDataError

_NAMES = {
    "Add": "add",
    "Sub": "sub",
    "Mult": "mul",
    "Div": "truediv",
    "FloorDiv": "floordiv",
    "Mod": "mod",
    "Pow": "pow",
    "MatMult": "matmul",
    "LShift": "lshift",
    "RShift": "rshift",
    "BitAnd": "and",
    "BitOr": "or",
    "BitXor": "xor",
}
_BINARY = {node: getattr(operator, f"__{name}__") for node, name in _NAMES.items()}
_IN_PLACE = {node: getattr(operator, f"__i{name}__") for node, name in _NAMES.items()}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Is": operator.is_,
    "IsNot": operator.is_not,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "In": lambda item, container: item in container,
    "NotIn": lambda item, container: item not in container,
}
_GROWING = (list, set, dict, collections.deque, bytearray)
_LOOPS_OVER_DATA: set[types.CodeType] = set()
_gathering = threading.local()


def binary(name: str, left: Any, right: Any, is_update: bool) -> Any:
    if not WORLD.met_data:
        return _BINARY[name](left, right)
    if not (is_unknown(left) or is_unknown(right)):
        if name == "Mod" and isinstance(left, str) and holds_unknown(right):
            return unknown_text()
        # A world may skip every batch, which leaves a count at 0.
        if name == "Div" and type(left) in (int, float) and type(right) is int and right == 0:
            return UnknownFloat(WORLD.number())
        return _BINARY[name](left, right)
    if isinstance(left, int | float) and isinstance(right, int | float):
        return blurred(_BINARY[name](left, right))
    for array, other in ((left, right), (right, left)):
        if weights.is_array(array) and not is_unknown(array):
            weights.take_part(array)
            if is_unknown_number(other):
                number = plain(other) or type(plain(other))(1)
                operands = (array, number) if array is left else (number, array)
                return _BINARY[name](*operands)
            if not array.shape and not (is_update and name == "Sub"):
                # A sum that starts at zero, such as a loss, takes the shape of its terms.
                return unknown("number" if kind_of(other) == "number" else "result")
            scaled = kind_of(other) == "number" and name in ("Add", "Sub", "Mult", "Div")
            if (scaled or (is_update and array is left)) and weights.is_floating(array):
                return _updated(array)
    return combined(left, right)


def in_place(name: str, left: Any, right: Any) -> Any:
    if not WORLD.met_data or not (is_unknown(left) or is_unknown(right)):
        return _IN_PLACE[name](left, right)
    if isinstance(left, _GROWING):
        if is_unknown(right):
            WORLD.change(left)
        return left
    if isinstance(left, np.ndarray) or is_a(left, "torch", "Tensor"):
        weights.move(left)
        is_loss = not left.shape and name == "Add" and isinstance(right, Unknown)
        return unknown("number") if is_loss else left
    return binary(name, left, right, name in ("Add", "Sub"))


def _updated(array: Any) -> Any:
    if isinstance(array, np.generic):
        return unknown("number")
    # Only NumPy lets the data widen the weights; the others would fail, or stay at 32 bits.
    widened = isinstance(array, np.ndarray) and WORLD.rich
    return weights.moved(array.astype("float64") if widened else array)


def compare(name: str, left: Any, right: Any, is_tested: bool) -> Any:
    if not WORLD.met_data:
        return _COMPARISONS[name](left, right)
    if name in ("Is", "IsNot"):
        unsure = isinstance(left, Unknown) and (left._may_be_none or isinstance(right, bool))
        return unknown("truth") if unsure else _COMPARISONS[name](left, right)
    if is_unknown(left) or is_unknown(right):
        for array, other in ((left, right), (right, left)):
            is_mask = weights.is_array(array) and array.shape and name not in ("In", "NotIn")
            if is_mask and kind_of(other) == "number":
                return weights.mask_like(array)
        return unknown("truth")
    # Such as the norm of an update: it is real, but its value came from made-up weights.
    if is_tested and any(weights.is_floating(one) and not one.shape for one in (left, right)):
        return unknown("truth")
    if isinstance(left, list | tuple) and (holds_unknown(left) or holds_unknown(right)):
        return unknown("truth")
    return _COMPARISONS[name](left, right)


def assume(test: Any, answer: bool) -> Any:
    return answer if is_unknown(test) else test


def caught() -> None:
    """An `except` that an unknown led to is a path that the real data wouldn't take."""
    error = sys.exc_info()[1]
    blamed = "Unknown'" in str(error) or TEXT_MARK in str(error)
    if blamed or isinstance(error, NeedsDataError):
        WORLD.stuck(f"it caught an error that the missing data caused: {error}")


def attribute(owner: Any, name: str) -> Any:
    if isinstance(owner, types.ModuleType):
        stand_in = stand_ins.for_module(f"{owner.__name__}.{name}")
        if stand_in is not None:
            return stand_in
    elif is_unknown(owner) and not isinstance(owner, (Unknown, *_GROWING)):
        if is_a(owner, "sklearn.base", "BaseEstimator") and name in vars(owner):
            return vars(owner)[name]
        return getattr(unknown("result" if WORLD.is_changed(owner) else kind_of(owner)), name)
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
            weights.move(owner)
        elif isinstance(value, Unknown) and is_a(owner, "transformers", "PretrainedConfig"):
            if not name.endswith("token_id"):
                setattr(owner, name, WORLD.count)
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
            weights.move(owner)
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


def any_item(owner: Any) -> Unknown:
    """The data picks an item, which the app may go on to change: `by_class[label].append(x)`."""
    if isinstance(owner, collections.defaultdict):
        WORLD.change(owner)
    if isinstance(owner, dict | list | tuple):
        for item in owner.values() if isinstance(owner, dict) else owner:
            if isinstance(item, _GROWING):
                WORLD.change(item)
            elif isinstance(item, np.ndarray):
                weights.move(item)
            weights.take_part(item)
        # It may be a name, or anything else with a length of its own.
        values = owner.values() if isinstance(owner, dict) else owner
        return unknown("number" if all(kind_of(one) == "number" for one in values) else "data")
    weights.take_part(owner)
    return unknown("result")


def carry(value: Any) -> Any:
    """Returns a value that the data has added to an unknown number of times."""
    if isinstance(value, _GROWING):
        WORLD.change(value)
    return unknown("many") if isinstance(value, str | bytes | tuple) else blurred(value)


def items_of(items: Any) -> Any:
    if not is_unknown_collection(items):
        return items
    _LOOPS_OVER_DATA.add(sys._getframe(1).f_code)
    return items if isinstance(items, Unknown) else unknown("result")


def is_over_data(items: Any) -> bool:
    """Whether a loop is over an unknown, or over a generator that loops over one."""
    return is_unknown(items) or getattr(items, "gi_code", None) in _LOOPS_OVER_DATA


def start_gathering() -> int:
    open_ones = vars(_gathering).setdefault("over_data", [])
    open_ones.append(False)
    return len(open_ones) - 1


def gather_from(items: Any) -> Any:
    if is_unknown_collection(items):
        _gathering.over_data[-1] = True
    return items_of(items)


def gathered(depth: int, collection: Any) -> Any:
    """A comprehension over the data has an unknown length."""
    over_data = _gathering.over_data[depth]
    del _gathering.over_data[depth:]
    return unknown("many") if over_data else collection
