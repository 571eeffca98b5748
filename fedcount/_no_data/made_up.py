"""Marked numbers and texts: values of known type that are real to libraries, but made up."""

import contextlib
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fedcount._no_data import parties, program
from fedcount._no_data.branches import BRANCHES
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER, Source

ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()
# NumPy 1 keeps float32 beside a whole number up to this, and widens it beside a greater one.
_MOST_THAT_KEEPS_FLOAT32 = 65_535


class Made:
    """The base of these and of unknowns. Names start with `_`, as an unknown has all others."""

    _source = Source.DATA
    # The program's line at which its size was decided if `_is_decided`, and else computed.
    _line = ""
    _is_decided = False
    # The side that a test of it took.
    _answer: bool | None = None
    # The real bytes that it was made from or into, which can be decoded again.
    _sample: Any = None

    def __deepcopy__(self, _memo: Any) -> Any:
        return self


class Text(Made, str):
    """A text that is real to libraries, and of unknown length to the program's own code."""


class Number(Made):
    """A number that is real to libraries. Its mark passes through their arithmetic."""

    # The few values that it can have, if they are known.
    _options: tuple[int, ...] = ()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        # NumPy would widen a float32 array for a subclass of float, as it doesn't for a float.
        counts = [at for at, one in enumerate(inputs) if is_count(one)]
        given = at_either_extreme(list(map(plain, inputs)), counts)
        return getattr(ufunc, method)(*given, **kwargs)

    def __bool__(self) -> bool:
        return bool(plain(self)) if self._answer is None else self._answer


class Float(Number, float):
    # If only the clock marked it: its value had the skipped work been slow.
    _if_slow: float | None = None


class Int(Number, int):
    pass


class Bool(Number, int):
    _options = (False, True)
    _plain: Any

    def __bool__(self) -> bool:
        # A library takes its truth where the program's callback returned it, which is a test too.
        caller = sys._getframe(1)
        is_ours = caller.f_globals.get("__name__", "").startswith("fedcount.")
        if self._answer is None and (not is_ours or caller.f_code.co_name == "perform"):
            self._answer = bool(BRANCHES.side(f"{self._line}#returned"))
        return super().__bool__()


def is_count(value: Any) -> bool:
    """Whether it is a marked whole number that may be of any size."""
    return type(value) is Int and not value._options


def at_either_extreme(operands: list[Any], counts: list[int]) -> list[Any]:
    """Returns a ufunc's operands, with a tiny or a huge value at each position in `counts`.

    NumPy 1 chooses a result's dtype by the value of a single number. With a count above 65,535,
    a weighted average of float32 is float64.
    """
    arrays = [one for one in operands if isinstance(one, np.ndarray) and one.ndim]
    if np.__version__ >= "2" or not counts or not any(one.itemsize < 8 for one in arrays):
        return operands
    is_float = any(one.dtype.kind == "f" for one in arrays)
    value = GUESSES.by_dtype(1, _MOST_THAT_KEEPS_FLOAT32 + 1 if is_float else 2**32)
    return [value if at in counts else one for at, one in enumerate(operands)]


def note_mark() -> None:
    LEDGER.has_marks = True
    parties.current().marks_made += 1


def number(value: Any, source: Source = Source.VALUES, line: str = "") -> Any:
    """Returns a Python number or NumPy's bool as a marked number, which `line` decided."""
    note_mark()
    value = plain(value)
    made: Any
    if isinstance(value, bool | np.bool_):
        made = Bool(bool(value))
        made._plain, made._line = value, program.current_line()
    elif isinstance(value, int):
        made = Int(value)
        made._line = line or program.current_line()
    else:
        made = Float(value)
    made._source = source
    return made


def plain(value: Any) -> Any:
    """Returns a marked number or text without its mark, and anything else as it is."""
    if not isinstance(value, Number):
        return str.__str__(value) if isinstance(value, Text) else value
    if isinstance(value, Bool):
        return value._plain
    return float.__float__(value) if isinstance(value, float) else int.__int__(value)  # type: ignore[arg-type]


def if_slow(value: Any) -> Any:
    """Returns what a number would be after slow work, or None if more than the clock decides it."""
    return (
        value if type(value) in (int, float) else value._if_slow if type(value) is Float else None
    )


def _number_method(name: str, step: int = 1) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        if not all(isinstance(one, int | float) for one in operands[1:]):
            return NotImplemented
        ordered = operands[::step]
        try:
            outcome = getattr(operator, f"__{name}__")(*map(plain, ordered))
        except (ArithmeticError, ValueError):
            if not isinstance(ordered[-1], Number) and ordered[-1] == 0:
                raise  # No value can be divided by zero.
            outcome = math.nan
        is_finite = isinstance(outcome, int) or (
            isinstance(outcome, float) and math.isfinite(outcome)
        )
        source = max(getattr(one, "_source", Source.NONE) for one in operands)
        line = next((one._line for one in operands if type(one) is Int), "")
        made = number(outcome if is_finite else GUESSES.number(), source, line)
        if type(made) is Float and None not in (slow := list(map(if_slow, ordered))):
            with contextlib.suppress(ArithmeticError):
                made._if_slow = getattr(operator, f"__{name}__")(*slow)
        return made

    return method


for _name in (name for name in ARITHMETIC if name != "matmul"):
    setattr(Number, f"__{_name}__", _number_method(_name))
    setattr(Number, f"__r{_name}__", _number_method(_name, -1))
for _name in ("neg", "pos", "abs", "invert"):
    setattr(Number, f"__{_name}__", _number_method(_name))
