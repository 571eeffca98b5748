"""The hooks for operators, comparisons and formatted text."""

import enum
import math
import operator
import types
from typing import Any

import numpy as np

from fedcount._no_data import control, guessed_sizes, library_hooks, marks, notes, parties, program
from fedcount._no_data.arithmetic import combined, compared
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.library_call import perform
from fedcount._no_data.made_up import (
    Bool,
    Made,
    at_either_extreme,
    if_slow,
    is_count,
    number,
    plain,
)
from fedcount._no_data.running import attempt
from fedcount._no_data.unknown import (
    TEXT_MARK,
    Unknown,
    as_unknown,
    is_unknown,
    kind_of,
    make_unknown,
    repeats,
    text,
    unknown,
)
from fedcount._runs.prediction_events import Assumed


def operate(name: str, *operands: Any) -> Any:
    """Returns the outcome of the operator that Python's `operator` module calls `name`."""
    function = getattr(operator, f"__{name}__")
    if not LEDGER.has_marks or {int, float}.issuperset(map(type, operands)):
        return perform(function, *operands)
    if (
        name in ("truediv", "floordiv", "mod")
        and kind_of(operands[1]) == "number"
        and isinstance(operands[1], Made)
    ):
        control.raise_if_expected(ZeroDivisionError)
    if any(map(is_unknown, operands)):
        return _with_unknown(name, operands)
    has_array = any(marks.is_array(one) and one.shape for one in operands)
    if has_array or (name == "mod" and isinstance(operands[0], str | bytes)):
        if marks.holds_unknown(operands):
            return unknown("array" if has_array else "many", *marks.found_in(operands))
        source = marks.source_in(*operands)
    else:
        source = max(map(marks.source_of, operands))
    if not source or all(type(plain(one)) in (int, float, bool) for one in operands):
        return perform(function, *operands)
    is_sequence = any(isinstance(one, list | tuple | str | bytes) for one in operands)
    if is_sequence and (name == "mod" or (name == "mul" and not has_array)):
        is_count = any(marks.source_of(one) and kind_of(one) == "number" for one in operands)
        if name == "mod" or is_count:
            return unknown("many", source)
    counts = [at for at, one in enumerate(operands) if _is_marked_count(one)]
    outcome = attempt(function, *at_either_extreme(list(operands), counts))
    return marks.mark(guessed_sizes.followed(outcome, operands), source)


def _is_marked_count(value: Any) -> bool:
    return is_count(value) or (isinstance(value, np.integer) and bool(marks.source_of(value)))


def _with_unknown(name: str, operands: tuple[Any, ...]) -> Any:
    """Returns the outcome of an operator that has an unknown operand.

    An array keeps its shape beside a number, and beside a step that has no axis of examples.
    """
    for array, other in zip(operands, operands[::-1], strict=True):
        if not marks.is_array(array) or is_unknown(array):
            continue
        library_hooks.ask("skipped_with", array)
        # A sum that starts at zero, such as a loss, takes the shape of its terms.
        is_scaled = isinstance(array, np.ndarray) and array.ndim and kind_of(other) == "number"
        is_single = math.prod(array.shape) == 1 and not is_scaled
        if name == "matmul" or is_single or not _fits(as_unknown(other), array, name):
            break
        if isinstance(array, np.ndarray):
            return _widened(array, as_unknown(other), name)
        if marks.has_dtype(array, "float"):
            # PyTorch lets a step widen the dtype, and no single number. The others let neither.
            if hasattr(array, "double") and kind_of(other) != "number":
                is_alike = str(array.dtype) == f"torch.{as_unknown(other)._outline.dtype}"
                array = array if is_alike else GUESSES.by_dtype(array, array.double())  # noqa: PLW2901
            return marks.mark(array + marks.noise_like(array))
    return combined(*(as_unknown(one) if is_unknown(one) else one for one in operands), name=name)


def _fits(step: Any, array: Any, name: str) -> bool:
    """Whether an unknown operand is taken to broadcast to the array's shape."""
    if kind_of(step) in ("number", "truth"):
        return True
    if not isinstance(step, Unknown) or name not in ("add", "sub"):
        return False
    # What was decoded from made-up values has none of the data's axes.
    has_no_rows = step._is_reduced or step._source < Source.DATA
    shape = step._outline.shape
    if shape is not None and None not in shape:
        return shape == tuple(array.shape)
    # An axis of 1 takes the step's length.
    may_spread = 1 in array.shape and not step._is_product
    return has_no_rows and not may_spread and len(shape or ()) <= len(array.shape)


def _widened(array: Any, step: Unknown, name: str) -> Any:
    """Returns made-up values in the array's shape. NumPy lets the data widen their dtype."""
    narrowest = "float16" if name == "truediv" and array.dtype.kind != "f" else array.dtype
    if array.dtype.name not in ("float64", step._outline.dtype) or array.dtype.kind != "f":
        array = array.astype(GUESSES.by_dtype(narrowest, "float64"))
    return marks.mark(array + marks.noise_like(array))


def in_place(name: str, left: Any, right: Any) -> Any:
    """Returns the outcome of `left += right` and its like."""
    function = getattr(operator, f"__i{name}__")
    if not LEDGER.has_marks:
        return perform(function, left, right)
    if isinstance(left, marks.GROWING):
        is_sized = name == "add" and not is_unknown(right)
        causes = [repeats(left), *(() if is_sized else marks.found_in(right))]
        if causes[0] is not None or len(causes) > 1 or LEDGER.possible_aliases.get(left):
            make_unknown(left, *causes)
            if isinstance(left, list) and name == "add":
                left += right if isinstance(right, list) else [unknown("data")]
            return left
        return perform(function, left, control.iterable(right) if is_sized else right)
    chosen = LEDGER.possible_aliases.get(left) if isinstance(left, Unknown) else None
    if chosen and all(hasattr(one, f"__i{name}__") and marks.is_array(one) for one in chosen):
        marks.perturb(chosen)  # Whichever array it is, that one keeps its shape.
        left._was_updated = True
        return left
    if is_unknown(left) or not marks.is_array(left) or not hasattr(left, f"__i{name}__"):
        return operate(name, left, right)
    if marks.holds_unknown(right):
        library_hooks.ask("skipped_with", left)
        marks.perturb(left)
        if left.shape or name != "add":
            return left
        total = combined(left, as_unknown(right), name=name)  # A loss that starts at zero.
        total._kind = "number"
        return total
    source = Source.VALUES if parties.current().loops else marks.source_in(left, right)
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
        return _is(left, right) if right is None or isinstance(left, Made) else _is(right, left)
    function = (lambda a, b: a in b) if name == "in" else getattr(operator, name)
    if not LEDGER.has_marks:
        return perform(function, left, right)
    # Only the keys of a mapping are searched, and if any is marked, its size is unknown.
    is_keyed = name == "in" and not isinstance(right, list | tuple) and not marks.is_array(right)
    searched = [left, right] if not is_keyed or marks.source_of(right) else [left]
    marked = list(marks.found_in(searched))
    if not marked:
        return perform(function, left, right)
    if name[0] in "lg" and _is_generous_deadline(function, left, right):
        return function(plain(left), plain(right))
    if name == "in" and isinstance(right, marks.GROWING) and not right and not is_unknown(right):
        return False
    for bound, other in ((left, right), (right, left)):
        is_sized = marks.is_array(bound) and bound.shape and not is_unknown(bound)
        if is_sized and name != "in" and isinstance(other, Unknown) and other._kind == "number":
            return marks.mark(bound > GUESSES.number())
    if any(map(is_unknown, marked)):
        return unknown("truth", *marked) if name == "in" else compared(left, right, *marked)
    return marks.mark(attempt(function, left, right), marks.source_in(*marked))


def _is_generous_deadline(function: Any, left: Any, right: Any) -> bool:
    """Whether it compares times, and comes out the same after no work and after slow work."""
    slow = if_slow(left), if_slow(right)
    if None in slow or function(*slow) != function(plain(left), plain(right)):
        return False
    line = program.current_line()
    notes.report(Assumed(f"at {line}, skipped work is taken to last at most half an hour"))
    return True


def _is(value: Any, other: Any) -> Any:
    """Returns the outcome of `value is other`, which is unknown where the data could decide it."""
    if other is None:
        may_be = value._may_be_none if isinstance(value, Unknown) else LEDGER.may_be_none.get(value)
        return unknown("truth") if may_be else value is None
    if isinstance(value, Unknown) and value is not other:
        is_singleton = isinstance(other, bool | type | enum.Enum) or kind_of(value) == "dtype"
        return unknown("truth") if is_singleton else False
    is_flag = type(value) is Bool and type(other) is bool
    return compare("eq", value, other) if is_flag else value is other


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
    is_marked = LEDGER.has_marks and next(marks.found_in(value, fields=True), None) is not None
    return unknown("many") if is_marked else value


def joined(string: str) -> str:
    return text(Source.VALUES, real=string) if TEXT_MARK in string else string
