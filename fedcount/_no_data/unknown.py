"""The made-up values that have classes of their own: unknowns, marked numbers and marked texts.

An unknown has no known size. A marked number has one, and only its value is made up.
"""

import math
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, Literal, NoReturn

import numpy as np

from fedcount._no_data.state import STATE, TEXT_MARK, NeedsDataError, Source, app_line

# "data" is a dataset or a part of one, "many" is a list, a text or bytes that was computed, and
# "result" is anything else that was.
Kind = Literal["data", "result", "many", "number", "truth", "shape"]

ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()

_MOST_THAT_KEEPS_FLOAT32 = 65_535
_ASSUMED_OF_NUMPY_1 = (
    "a round is taken to have at most 65,535 examples; with more, NumPy 1 widens float32 weights"
    " to float64 as they are averaged, which doubles their size"
)


class Made:
    """What all three have. The names start with `_`, as an unknown has any other attribute."""

    _source = Source.DATA
    # The app's line at which a size became unknown.
    _line = ""
    # The side that a test of it took.
    _answer: bool | None = None
    # The real bytes that it was made from or into, which can be decoded again.
    _sample: Any = None

    def __deepcopy__(self, _memo: Any) -> Any:
        return self


class Unknown(Made):
    """Absorbs every operation."""

    # NumPy then leaves `array + unknown` to the unknown.
    __array_ufunc__ = None
    _kind: Kind = "data"
    # Where it is an attribute of another unknown: its name, and that one.
    _name = ""
    _owner: Any = None
    _may_be_none = _may_be_model = False
    # Whether a marked number set its length, as in `range(k)` or `layers[:k]`.
    _is_cut = False
    # A number of axes that it is known to have at least.
    _rank = 0
    # The names that `table[["a", "b"]]` chose, until anything may have changed the table.
    _columns: tuple[str, ...] = ()
    # Its items, where their number is known: those names, or the counts of a histogram.
    _items: tuple[Any, ...] = ()

    def __init__(self, *_args: Any, **_kwargs: Any) -> None:
        """Takes anything, as the base of an app's own dataset or partitioner."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "device":
            return "cpu"
        if name in ("num_rows", "ndim", "nbytes"):
            return number(STATE.count, self._source)
        kinds: dict[str, Kind] = {"shape": "shape", "size": "number"}
        found = unknown(kinds.get(name, self._kind), self)
        found._name, found._owner = name, self
        found._items = {"columns": self._columns, "tolist": self._items}.get(name, ())
        self._columns = self._columns if name == "columns" else ()
        return found

    def __setitem__(self, *_: Any) -> None:
        self._columns = ()

    __delitem__ = __setitem__

    def __getitem__(self, key: Any) -> Any:
        if self._kind == "shape" and not isinstance(key, slice):
            return number(STATE.count, self._source)
        if self._name == "range" and not isinstance(key, slice):
            return number(1, self._source)
        is_item = self._kind == "many" and not isinstance(key, slice)
        # A list that an array made may be a list of lists.
        item: Kind = "data" if self._name == "tolist" else "result"
        found = unknown(item if is_item else self._kind, self, key)
        if type(key) is list and {*map(type, key)} == {str} and TEXT_MARK not in "".join(key):
            found._columns = tuple(key)
        return found

    def __iter__(self) -> Iterator[Any]:
        return (self[0] for _ in turns(self))

    def __bool__(self) -> bool:
        return bool(STATE.answer(app_line(), patience=30)) if self._answer is None else self._answer

    def __array__(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise NeedsDataError("a library needs the values of the data")

    def __reduce__(self) -> tuple[Any, ...]:
        kept = {name: getattr(self, name) for name in ("_kind", "_source", "_line", "_rank")}
        is_plain = isinstance(self._sample, bytes | str | np.ndarray)
        return Unknown, (), kept | {"_sample": self._sample if is_plain else None}

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type, ...]:
        first = next(base for base in bases if isinstance(base, Unknown))
        return (Unknown,) if first is self else ()


class Text(Made, str):
    """A text that is real to libraries, and of unknown length to the app's own code."""


class Number(Made):
    """A number that is real to libraries. Its mark passes through their arithmetic."""

    # The few values that it can have, if they are known.
    _options: tuple[int, ...] = ()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        # NumPy would widen a float32 array for a subclass of float, as it doesn't for a float.
        given = list(map(plain, inputs))
        if np.__version__ < "2" and any(getattr(one, "dtype", 0) == "float32" for one in inputs):
            for at in (at for at, one in enumerate(inputs) if type(one) is Int):
                given[at] = min(given[at], _MOST_THAT_KEEPS_FLOAT32)
                STATE.note("assumed", _ASSUMED_OF_NUMPY_1)
        return getattr(ufunc, method)(*given, **kwargs)

    def __bool__(self) -> bool:
        return bool(plain(self)) if self._answer is None else self._answer


class Float(Number, float):
    pass


class Int(Number, int):
    pass


class Bool(Number, int):
    _options = (False, True)
    _plain: Any

    def __bool__(self) -> bool:
        # A library takes its truth where the app's callback returned it, and that is a test too.
        caller = sys._getframe(1)
        is_ours = caller.f_globals.get("__name__", "").startswith("fedcount.")
        if self._answer is None and (not is_ours or caller.f_code.co_name == "perform"):
            self._answer = bool(STATE.answer(f"{self._line}#returned"))
        return super().__bool__()


def number(value: Any, source: Source = Source.VALUES) -> Any:
    """Returns a Python number or NumPy's bool as a marked number."""
    STATE.note_mark()
    value = plain(value)
    made: Any
    if isinstance(value, bool | np.bool_):
        made = Bool(bool(value))
        made._plain, made._line = value, app_line()
    else:
        made = Int(value) if isinstance(value, int) else Float(value)
    made._source = source
    return made


def plain(value: Any) -> Any:
    if not isinstance(value, Number):
        return str.__str__(value) if isinstance(value, Text) else value
    if isinstance(value, Bool):
        return value._plain
    return float.__float__(value) if isinstance(value, float) else int.__int__(value)  # type: ignore[arg-type]


def unknown(kind: Kind, *causes: Any) -> Unknown:
    """Returns an unknown that follows from `causes`, which are made-up values or `Source`s.

    Its line is the first at which values decided its size, or else the one that computes it.
    """
    made, causes = Unknown(), tuple(one for one in causes if isinstance(one, Made | Source))
    made._kind = kind
    STATE.party.marks_made += 1
    made._source = max((getattr(one, "_source", one) for one in causes), default=Source.DATA)
    if kind in ("number", "truth"):
        made._source = min(made._source, Source.VALUES)
    earlier = (getattr(one, "_line", "") for one in causes if _is_sized_by_values(one))
    made._line = next(filter(None, earlier), "") or app_line()
    return made


def _is_sized_by_values(cause: Any) -> bool:
    kind = getattr(cause, "_kind", "many")
    return kind == "many" or (kind not in ("number", "truth") and cause._source < Source.DATA)


def text(*causes: Any, real: str = TEXT_MARK) -> Text:
    made, origin = Text(real), unknown("many", *causes)
    made._source, made._line = origin._source, origin._line
    return made


def change(thing: object, *causes: Any) -> None:
    """Records that made-up values have changed a real object's size, in a way that nobody saw."""
    is_container = isinstance(thing, list | dict | set | bytearray)
    STATE.change(thing, unknown("many" if is_container else "result", *causes))


def as_unknown(value: Any) -> Any:
    """Returns the unknown that stands for a value, or None if the value's size is known."""
    if isinstance(value, Made):
        return None if isinstance(value, Number) else value
    if type(value) is str:
        return text(Source.VALUES) if TEXT_MARK in value else None
    found = STATE.contents.get(hash(value)) if type(value) is bytes else STATE.changed.get(value)
    return found if isinstance(found, Made) else None


def is_unknown(value: Any) -> bool:
    return as_unknown(value) is not None


def unknown_kind(value: Any) -> Kind:
    if isinstance(value, Unknown):
        return value._kind
    return "number" if isinstance(value, int | float) or getattr(value, "ndim", 1) == 0 else "many"


def combined(*operands: Any) -> Unknown:
    """Returns the outcome of arithmetic on an unknown."""
    others = [one for one in operands if unknown_kind(one) not in ("number", "truth")]
    is_list = (getattr(one, "_kind", "") in ("many", "shape") for one in others)
    kind: Kind = "result" if others else "number"
    if len(others) == 1 and unknown_kind(others[0]) == "data":
        kind = "data"
    elif any(is_list) or any(isinstance(one, list | tuple | str | bytes) for one in others):
        kind = "many"
    made = unknown(kind, *(one for one in map(as_unknown, others or operands) if one is not None))
    made._source = Source.VALUES if not any(map(is_unknown, others)) else made._source
    made._rank = max((one._rank for one in others if isinstance(one, Unknown)), default=0)
    return made


def turns(cause: Any) -> Iterator[None]:
    """Runs a loop of unknown length. It is among the party's `loops` while it runs."""
    party, loop = STATE.party, Turns(unknown("many", cause))
    party.loops.append(loop)
    if loop.cause._source is Source.DATA:
        party.unused.clear()
    try:
        for loop.turn in range(STATE.length):
            yield
    finally:
        party.loops.remove(loop)


class Turns:
    def __init__(self, cause: Unknown) -> None:
        self.cause, self.turn = cause, 0
        self.altered: dict[tuple[int, Any], tuple[int, object]] = {}


def repeats(thing: object, part: object = "") -> Any:
    """Records that `thing` is altered. Returns the loop's cause if an earlier turn did so too."""
    found = None
    for loop in STATE.party.loops:
        if loop.altered.setdefault((id(thing), part), (loop.turn, thing))[0] < loop.turn:
            found = loop.cause
    return found


def _arithmetic(name: str, step: int = 1) -> Callable[..., Any]:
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
        outcome = outcome if is_finite else STATE.number()
        return number(outcome, max(getattr(one, "_source", Source.NONE) for one in operands))

    return method


def _define(kind: type, names: str, method: Callable[..., Any]) -> None:
    for name in names.split():
        setattr(kind, f"__{name}__", method)


for _name in ARITHMETIC:
    _define(Unknown, f"{_name} r{_name}", combined)
    if _name != "matmul":
        _define(Number, _name, _arithmetic(_name))
        _define(Number, f"r{_name}", _arithmetic(_name, -1))
for _name in ("neg", "pos", "abs", "invert"):
    _define(Number, _name, _arithmetic(_name))
_define(Unknown, "neg pos abs invert round floor ceil trunc", combined)
_define(Unknown, "eq ne lt le gt ge contains", lambda *operands: unknown("truth", *operands))
_define(Unknown, "call next", lambda self, *_, **__: unknown(self._kind, self))
_define(Unknown, "enter", lambda self: self)
_define(Unknown, "exit", lambda *_: None)
_define(Unknown, "len", lambda _: STATE.length)
_define(Unknown, "int index", lambda _: STATE.guess(48, 96))
_define(Unknown, "float", lambda _: STATE.number())
_define(Unknown, "hash", object.__hash__)
_define(Unknown, "repr str format", lambda *_: TEXT_MARK)
