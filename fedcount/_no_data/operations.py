"""The hooks for operators, comparisons and formatted text."""

import math
import operator
import types
from typing import Any

import numpy as np

from fedcount._no_data import control, marks
from fedcount._no_data.running import attempt
from fedcount._no_data.skipping import perform
from fedcount._no_data.state import STATE, TEXT_MARK, Source
from fedcount._no_data.unknown import (
    Bool,
    Int,
    Unknown,
    as_unknown,
    change,
    combined,
    is_unknown,
    number,
    plain,
    repeats,
    text,
    unknown,
    unknown_kind,
)


def operate(name: str, *operands: Any, is_update: bool = False) -> Any:
    """Returns the outcome of the operator that Python's `operator` module calls `name`."""
    function = getattr(operator, f"__{name}__")
    if not STATE.has_marks or {int, float}.issuperset(map(type, operands)):
        return perform(function, *operands)
    if any(map(is_unknown, operands)):
        return _with_unknown(name, operands, is_update)
    has_array = any(marks.is_array(one) and one.shape for one in operands)
    if has_array or (name == "mod" and isinstance(operands[0], str | bytes)):
        if marks.holds_unknown(operands):
            return combined(*marks.found_in(operands), *operands)
        source = marks.source_in(*operands)
    else:
        source = max(map(marks.source_of, operands))
    if not source or all(type(plain(one)) in (int, float, bool) for one in operands):
        return perform(function, *operands)
    is_sequence = any(isinstance(one, list | tuple | str | bytes) for one in operands)
    if is_sequence and (name == "mod" or (name == "mul" and not has_array)):
        is_count = any(marks.source_of(one) and unknown_kind(one) == "number" for one in operands)
        if name == "mod" or is_count:
            return unknown("many", source)
    # The app's own average is weighted as Flower's is: see `Number.__array_ufunc__`.
    is_weighted = name in ("mul", "truediv") and {*map(type, operands)} == {np.ndarray, Int}
    return marks.mark((perform if is_weighted else attempt)(function, *operands), source)


def _with_unknown(name: str, operands: tuple[Any, ...], is_update: bool) -> Any:
    """An array keeps its shape beside a number, and beside a step that updates it."""
    for array, other in zip(operands, operands[::-1], strict=True):
        if not marks.is_array(array) or is_unknown(array):
            continue
        marks.ask("skipped_with", array)
        kind, step = unknown_kind(other), as_unknown(other)
        is_step = is_update and array is operands[0] and kind != "data"
        # What was decoded from made-up values has none of the data's axes.
        is_step |= name in ("add", "sub") and step._source < Source.DATA
        is_step &= getattr(step, "_rank", 0) <= len(array.shape)
        # A sum that starts at zero, such as a loss, takes the shape of its terms.
        is_single = math.prod(array.shape) == 1 and not (is_update and name == "sub")
        is_scaled = kind in ("number", "truth") and name != "matmul"
        if (is_scaled or is_step) and not is_single and not isinstance(array, np.generic):
            # Only NumPy lets the data widen the weights. The others would fail, or keep them.
            if isinstance(array, np.ndarray) and array.dtype != "float64":
                array = array.astype(STATE.guess(array.dtype, "float64"))  # noqa: PLW2901
            if marks.has_dtype(array, "float") or isinstance(array, np.ndarray):
                return marks.mark(array + marks.noise_like(array))
    return combined(*operands)


def in_place(name: str, left: Any, right: Any) -> Any:
    """Returns the outcome of `left += right` and its like."""
    function = getattr(operator, f"__i{name}__")
    if not STATE.has_marks:
        return perform(function, left, right)
    if isinstance(left, marks.GROWING):
        is_sized = name == "add" and not is_unknown(right)
        causes = [repeats(left), *(() if is_sized else marks.found_in(right))]
        if causes[0] is not None or len(causes) > 1 or STATE.behind.get(left):
            change(left, *causes)
            if isinstance(left, list) and name == "add":
                left += right if isinstance(right, list) else [unknown("data")]
            return left
        return perform(function, left, control.iterable(right) if is_sized else right)
    if is_unknown(left) or not marks.is_array(left) or not hasattr(left, f"__i{name}__"):
        return operate(name, left, right, is_update=name in ("add", "sub"))
    if marks.holds_unknown(right):
        marks.ask("skipped_with", left)
        marks.perturb(left)
        return unknown("number") if not left.shape and name == "add" else left
    source = Source.VALUES if STATE.party.loops else marks.source_in(left, right)
    outcome = attempt(function, left, right) if source else perform(function, left, right)
    return marks.mark([left, outcome], source)[1]


def compare(name: str, left: Any, right: Any) -> Any:
    """Returns the outcome of one comparison."""
    if name in ("not_in", "is_not"):
        outcome = compare("in" if name == "not_in" else "is", left, right)
        if not marks.source_of(outcome):
            return not outcome
        return unknown("truth") if isinstance(outcome, Unknown) else number(not outcome)
    if name == "is":
        if isinstance(left, Unknown) and (left._may_be_none or isinstance(right, bool)):
            return unknown("truth")
        return (
            compare("eq", left, right)
            if type(left) is Bool and type(right) is bool
            else left is right
        )
    function = (lambda a, b: a in b) if name == "in" else getattr(operator, name)
    if not STATE.has_marks:
        return perform(function, left, right)
    # Only the keys of a mapping are searched, and if any is marked, its size is unknown.
    is_keyed = name == "in" and not isinstance(right, list | tuple) and not marks.is_array(right)
    searched = [left, right] if not is_keyed or marks.source_of(right) else [left]
    marked = list(marks.found_in(searched))
    if not marked:
        return perform(function, left, right)
    if name == "in" and isinstance(right, marks.GROWING) and not right and not is_unknown(right):
        return False
    for bound, other in ((left, right), (right, left)):
        is_infinite = type(bound) is float and math.isinf(bound) and name[0] in "lg"
        if is_infinite and unknown_kind(other) == "number":  # A loss is taken to be finite.
            return function(*(one if one is bound else 0 for one in (left, right)))
        is_sized = marks.is_array(bound) and bound.shape and not is_unknown(bound)
        if is_sized and name != "in" and isinstance(other, Unknown) and other._kind == "number":
            return marks.mark(bound > STATE.number())
    if any(map(is_unknown, marked)):
        return unknown("truth", *marked)
    return marks.mark(attempt(function, left, right), marks.source_in(*marked))


def compare_all(left: Any, *links: tuple[str, Any]) -> Any:
    """Returns the outcome of `a < b < c`. An operand that is a function is computed only now."""
    is_marked = False
    for name, operand in links:
        right = operand() if isinstance(operand, types.FunctionType) else operand
        outcome, left = compare(name, left, right), right
        if marks.source_of(outcome):
            is_marked = True
        elif not outcome:
            return outcome
    return number(True) if is_marked else outcome


def formatted(value: Any) -> Any:
    """Returns what to put in an f-string: an unknown in place of anything that holds a mark."""
    is_marked = STATE.has_marks and next(marks.found_in(value, fields=True), None) is not None
    return unknown("many") if is_marked else value


def joined(string: str) -> str:
    return text(Source.VALUES, real=string) if TEXT_MARK in string else string
