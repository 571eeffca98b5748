"""What the app's operators and tests do when they meet an unknown."""

import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fedcount._core.loaded import is_a
from fedcount._no_data import access, weights
from fedcount._no_data.unknown import (
    Unknown,
    UnknownFloat,
    as_unknown_number,
    combined,
    holds_unknown,
    is_unknown,
    is_unknown_number,
    plain,
    unknown,
    unknown_kind,
    unknown_text,
)
from fedcount._no_data.world import TEXT_MARK, WORLD, NeedsDataError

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
        return as_unknown_number(_BINARY[name](left, right))
    for array, other in ((left, right), (right, left)):
        if weights.is_array(array) and not is_unknown(array):
            weights.take_part(array)
            if is_unknown_number(other):
                number = plain(other) or type(plain(other))(1)
                operands = (array, number) if array is left else (number, array)
                return _BINARY[name](*operands)
            is_update = is_update and array is left and unknown_kind(other) != "data"
            if math.prod(array.shape) == 1 and not (is_update and name == "Sub"):
                # A sum that starts at zero, such as a loss, takes the shape of its terms.
                is_number = unknown_kind(other) == "number" and not array.shape
                return unknown("number" if is_number else "result")
            scaled = unknown_kind(other) == "number" and name in ("Add", "Sub", "Mult", "Div")
            if (scaled or is_update) and weights.is_floating(array):
                return _updated(array)
    return combined(left, right)


def in_place(name: str, left: Any, right: Any) -> Any:
    if isinstance(left, access.GROWING) and WORLD.alters_again(left):
        WORLD.change(left)
    if not WORLD.met_data or not (is_unknown(left) or is_unknown(right)):
        return _IN_PLACE[name](left, right)
    if isinstance(left, access.GROWING):
        if is_unknown(right):
            WORLD.change(left)
        return left
    if isinstance(left, np.ndarray) or is_a(left, "torch", "Tensor"):
        weights.perturb(left)
        is_loss = not left.shape and name == "Add" and isinstance(right, Unknown)
        return unknown("number") if is_loss else left
    return binary(name, left, right, name in ("Add", "Sub"))


def _updated(array: Any) -> Any:
    if isinstance(array, np.generic):
        return unknown("number")
    # Only NumPy lets the data widen the weights; the others would fail, or stay at 32 bits.
    widened = isinstance(array, np.ndarray) and WORLD.rich
    return weights.perturbed(array.astype("float64") if widened else array)


def compare(name: str, left: Any, right: Any, is_tested: bool) -> Any:
    if not WORLD.met_data:
        return _COMPARISONS[name](left, right)
    if name in ("Is", "IsNot"):
        unsure = isinstance(left, Unknown) and (left._may_be_none or isinstance(right, bool))
        return unknown("truth") if unsure else _COMPARISONS[name](left, right)
    if is_unknown(left) or is_unknown(right):
        for array, other in ((left, right), (right, left)):
            is_mask = weights.is_array(array) and array.shape and name not in ("In", "NotIn")
            if is_mask and unknown_kind(other) == "number":
                return weights.mask_like(array)
        return unknown("truth")
    # Such as the norm of an update: it is real, but its value came from made-up weights.
    if is_tested and any(map(weights.is_floating_scalar, (left, right))):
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
