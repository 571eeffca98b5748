"""The made-up values that have classes of their own: unknowns, marked numbers and marked texts.

An unknown has no known size. A marked number has one, and only its value is made up.
"""

import contextlib
import math
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np

from fedcount._no_data import library_hooks, notes, parties, program
from fedcount._no_data.branches import BRANCHES
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._runs.prediction_events import DataMet

Kind = Literal[
    "data",  # A dataset, or a part of one.
    "result",  # Anything that was computed.
    "array",  # An array or a single number, so neither a list nor a text.
    "many",  # A list, a text or bytes.
    "number",
    "truth",
    "mask",  # An array of truth values, or a single one.
    "shape",
    "dtype",
]

# In any text that was made from an unknown.
TEXT_MARK = "⁇"
ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()

_SCALARS = ("number", "truth")
# What these attributes are, in NumPy and the libraries that follow it.
_ATTRIBUTES: dict[str, Kind] = {"shape": "shape", "size": "number", "dtype": "dtype"}
_COUNT_ATTRIBUTES = ("num_rows", "ndim", "nbytes")
_ARRAY_ATTRIBUTES = ("T", "mT", "data", "real", "values", "indices")
_LONGEST_ORIGIN = 100
# NumPy 1 keeps float32 beside a whole number up to this, and widens it beside a greater one.
_MOST_THAT_KEEPS_FLOAT32 = 65_535


class NeedsDataError(RuntimeError):
    """The program can't go on without its data."""


class Outline(NamedTuple):
    """What is known of an unknown array. A dimension that isn't known is None."""

    shape: tuple[int | None, ...] | None = None
    dtype: str | None = None


class Made:
    """What all three have. The names start with `_`, as an unknown has any other attribute."""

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


class Unknown(Made):
    """Absorbs every operation."""

    # NumPy then leaves `array + unknown` to the unknown.
    __array_ufunc__ = None
    _kind: Kind = "data"
    _outline = Outline()
    # The library's names that led to it, as "trl.SFTTrainer().train().training_loss".
    _origin = ""
    # Where it is an attribute of another unknown: its name, and that one.
    _name = ""
    _owner: Any = None
    _may_be_none = _may_be_model = False
    # Whether it is known to hold floating-point values.
    _is_float = False
    # Whether the axis of the examples was summed away, as in a mean of rows or a gradient.
    _is_reduced = False
    # Whether it is a product of matrices, which has the columns of its weights.
    _is_product = False
    # Whether values selected its items, so that there may be none.
    _may_be_empty = False
    # Whether that axis comes last, as in `x.T`.
    _is_transposed = False
    # Whether it is one of several real arrays, and `+=` or its like has just been done to it.
    _was_updated = False
    # The ids of the weights that are sure to get a gradient from it.
    _weights: frozenset[int] = frozenset()
    # The names that `table[["a", "b"]]` chose, until anything may have changed the table.
    _columns: tuple[str, ...] = ()
    # Its items, where their number is known: those names, or the counts of a histogram.
    _items: tuple[Any, ...] = ()

    def __init__(self, *_args: Any, **_kwargs: Any) -> None:
        """Takes anything, as the base of a program's own dataset or partitioner."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "device":
            return "cpu"
        if name in _COUNT_ATTRIBUTES:
            return number(GUESSES.count, self._source)
        if name in _ATTRIBUTES:
            found = unknown(_ATTRIBUTES[name], self)
        elif name in _ARRAY_ATTRIBUTES and self._kind in ("array", *_SCALARS):
            found = unknown(self._kind, self)
            found._is_reduced, found._is_float = self._is_reduced, self._is_float
        else:
            found = part_of(self, f".{name}")
            found._may_be_none = name not in _ARRAY_ATTRIBUTES
        found._name, found._owner = name, self
        if name in ("T", "mT"):
            found._is_transposed = not self._is_transposed
            found._outline = Outline(None, self._outline.dtype)
        found._items = {"columns": self._columns, "tolist": self._items}.get(name, ())
        self._columns = self._columns if name == "columns" else ()
        return found

    def __setitem__(self, *_: Any) -> None:
        self._columns = ()

    __delitem__ = __setitem__

    def __getitem__(self, key: Any) -> Any:
        is_slice = isinstance(key, slice)
        if self._kind == "shape":
            return unknown("shape", self) if is_slice else number(GUESSES.count, self._source)
        if self._name == "range" and not is_slice:
            return number(1, self._source)
        if self._kind == "array" or (self._kind == "many" and is_slice):
            found = unknown(self._kind, self, key)
            found._weights, found._is_float = self._weights, self._is_float
        else:
            found = part_of(self, "[]", key)
            found._may_be_none = isinstance(key, str) or self._origin == "loader()"
        if any(kind_of(one) == "mask" for one in (key if type(key) is tuple else [key])):
            decide(found)._may_be_empty = True
        if self._kind in ("data", "array") and not isinstance(key, str | list):
            found._outline = Outline(None, self._outline.dtype)
        if type(key) is list and {*map(type, key)} == {str} and TEXT_MARK not in "".join(key):
            found._columns = tuple(key)
        return found

    def __iter__(self) -> Iterator[Any]:
        for _ in turns(self):
            item = self[0]
            if isinstance(item, Unknown):
                item._may_be_none = False
            yield item

    def __bool__(self) -> bool:
        if self._answer is None:
            return bool(BRANCHES.side(program.current_line(), patience=30))
        return self._answer

    def __array__(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise NeedsDataError("a library needs the values of the data")

    def __reduce__(self) -> tuple[Any, ...]:
        names = ("_kind", "_source", "_line", "_is_decided", "_outline", "_is_reduced")
        is_plain = isinstance(self._sample, bytes | str | np.ndarray)
        kept = {name: getattr(self, name) for name in names}
        return Unknown, (), kept | {"_sample": self._sample if is_plain else None}

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type, ...]:
        first = next(base for base in bases if isinstance(base, Unknown))
        return (Unknown,) if first is self else ()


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


def unknown(kind: Kind, *causes: Any) -> Unknown:
    """Returns an unknown that follows from `causes`, which are made-up values or `Source`s."""
    made, causes = Unknown(), tuple(one for one in causes if isinstance(one, Made | Source))
    made._kind = kind
    parties.current().marks_made += 1
    made._source = max((getattr(one, "_source", one) for one in causes), default=Source.DATA)
    if kind in _SCALARS:
        made._source, made._line = min(made._source, Source.VALUES), program.current_line()
    else:
        made._line, made._is_decided = _deciding_line(made, causes)
        made._may_be_empty = any(isinstance(x, Unknown) and x._may_be_empty for x in causes)
    return made


def _deciding_line(made: Unknown, causes: tuple[Any, ...]) -> tuple[str, bool]:
    """Returns the first line at which values decided a size, if any did, and else this one."""
    for cause in causes:
        if getattr(cause, "_is_decided", False):
            return cause._line, True
    if any(isinstance(one, Unknown) and one._kind not in _SCALARS for one in causes):
        return program.current_line(), made._kind == "many"
    counted_at = next((one._line for one in causes if type(one) is Int), "")
    is_decided = bool(counted_at) or made._kind == "many" or made._source < Source.DATA
    return counted_at or program.current_line(), is_decided


def decide(made: Unknown) -> Unknown:
    """Returns the unknown, with this line as the one that decided its size if no other has."""
    if not made._is_decided:
        made._line, made._is_decided = program.current_line(), True
    return made


def part_of(whole: Unknown, step: str, *causes: Any) -> Unknown:
    """Returns an attribute, an item or a result of an unknown. `step` is ".name", "[]" or "()"."""
    # A list that an array made may be a list of lists.
    is_data = whole._kind == "data" or (whole._name == "tolist" and step == "[]")
    made = unknown("data" if is_data else "result", whole, *causes)
    made._may_be_model = whole._may_be_model
    if 0 < len(whole._origin) < _LONGEST_ORIGIN:
        named(made, whole._origin + step)
    return made


def named(made: Unknown, origin: str) -> Unknown:
    """Returns the unknown with its origin. It is a number if a library says that this is one."""
    made._origin = origin
    if origin in library_hooks.listed("numbers"):
        made._kind, made._source, made._may_be_model = "number", Source.VALUES, False
    return made


def data() -> Unknown:
    """Returns the unknown that takes the place of data which would have been loaded."""
    meet_data()
    parties.current().fresh_generators.clear()
    return unknown("data")


def meet_data() -> None:
    LEDGER.has_marks = True
    notes.report(DataMet())


def text(*causes: Any, real: str = TEXT_MARK) -> Text:
    made, origin = Text(real), unknown("many", *causes)
    made._source, made._line, made._is_decided = origin._source, origin._line, True
    return made


def make_unknown(thing: object, *causes: Any) -> None:
    """Records that made-up values have changed a real object's size, in a way that nobody saw."""
    is_container = isinstance(thing, list | dict | set | bytearray)
    LEDGER.replace(thing, decide(unknown("many" if is_container else "result", *causes)))


def as_unknown(value: Any) -> Any:
    """Returns the unknown that stands for a value, or None if the value's size is known."""
    if isinstance(value, Made):
        return None if isinstance(value, Number) else value
    if type(value) is str:
        return text(Source.VALUES) if TEXT_MARK in value else None
    is_bytes = type(value) is bytes
    found = LEDGER.contents.get(hash(value)) if is_bytes else LEDGER.stand_ins.get(value)
    return found if isinstance(found, Made) else None


def is_unknown(value: Any) -> bool:
    return as_unknown(value) is not None


def kind_of(value: Any) -> Kind:
    """Returns an unknown's kind. A real value is a "number" or "many"."""
    if isinstance(value, Unknown):
        return value._kind
    return "number" if isinstance(value, int | float) or getattr(value, "ndim", 1) == 0 else "many"


def combined(*operands: Any, name: str = "") -> Unknown:
    """Returns the outcome of arithmetic on an unknown. `name` is the operator's."""
    sized = [one for one in operands if kind_of(one) not in _SCALARS]
    causes = (one for one in map(as_unknown, sized or operands) if one is not None)
    made = unknown(_kind_of_outcome(sized, name, operands), *causes)
    made._source = made._source if any(map(is_unknown, sized)) else Source.VALUES
    unknowns = [one for one in operands if isinstance(one, Unknown)]
    made._weights = frozenset().union(*(one._weights for one in unknowns))
    made._is_float = name == "truediv" or any(
        one._is_float if isinstance(one, Unknown) else isinstance(one, float) for one in operands
    )
    with_rows = [one for one in sized if isinstance(one, Unknown) and not one._is_reduced]
    # `x.T @ residuals` sums over the examples, and `x @ x.T` doesn't.
    is_summed = name == "matmul" and [one._is_transposed for one in with_rows] == [True, False]
    made._is_reduced = is_summed or not with_rows
    made._is_product = name == "matmul" or any(one._is_product for one in unknowns)
    shape = None
    if len(sized) == 1 and isinstance(sized[0], Unknown) and name != "matmul":
        shape, made._is_transposed = sized[0]._outline.shape, sized[0]._is_transposed
    elif not sized and all(one._outline.shape == () for one in unknowns):
        shape = ()
    made._outline = Outline(shape, _common_float_dtype(operands))
    return made


def _common_float_dtype(operands: tuple[Any, ...]) -> str | None:
    """Returns the floating-point dtype that all the arrays have. Python's numbers keep that."""
    weak = (int, float, Float, *([Int] if np.__version__ >= "2" else []))
    names = {
        one._outline.dtype if isinstance(one, Unknown) else str(getattr(one, "dtype", None))
        for one in operands
        if type(one) not in weak
    }
    found = {str(name).removeprefix("torch.") for name in names}
    return found.pop() if len(found) == 1 and found < {"float16", "float32", "float64"} else None


def _kind_of_outcome(sized: list[Any], name: str, operands: tuple[Any, ...]) -> Kind:
    if not sized:
        return "number"
    kinds = {one._kind if isinstance(one, Unknown) else "array" for one in sized}
    if kinds & {"many", "shape"} or any(isinstance(x, list | tuple | str | bytes) for x in sized):
        return "many"
    if kinds == {"mask"} and name in ("and", "or", "xor", "invert"):
        return "mask"
    # Lists and texts can be joined, repeated and formatted, and sets and dicts merged.
    may_be_joined = name in ("add", "or", "") and len(sized) == len(operands)
    has_float = any(isinstance(one, float) for one in operands)
    may_be_repeated = name in ("mul", "mod") and len(sized) == 1 and not has_float
    is_numeric = bool(kinds & {"array", "mask"}) or not (may_be_joined or may_be_repeated)
    return "array" if is_numeric else "result"


def compared(*operands: Any) -> Unknown:
    """Returns the outcome of a comparison with an unknown, which may be elementwise."""
    sized = [one for one in operands if kind_of(one) not in (*_SCALARS, "shape", "dtype")]
    if not any(isinstance(one, Unknown) or hasattr(one, "ndim") for one in sized):
        return unknown("truth", *operands)
    made = unknown("mask", *operands)
    made._is_reduced = all(one._is_reduced for one in sized if isinstance(one, Unknown))
    return made


class UnknownLoop:
    """A running loop of unknown length.

    Attributes:
      altered: For each thing and part that it altered, the first turn that did, and the thing.
    """

    def __init__(self, cause: Unknown) -> None:
        self.cause, self.turn = cause, 0
        self.altered: dict[tuple[int, Any], tuple[int, object]] = {}


def turns(cause: Any, count: int | None = None) -> Iterator[None]:
    """Runs a loop of unknown length. It is among the party's `loops` while it runs."""
    party, loop = parties.current(), UnknownLoop(unknown("many", cause))
    party.loops.append(loop)
    if loop.cause._source is Source.DATA:
        party.fresh_generators.clear()
    try:
        for loop.turn in range(count or GUESSES.length):
            yield
    finally:
        party.loops.remove(loop)


def repeats(thing: object, part: object = "") -> Any:
    """Records that `thing` is altered. Returns the loop's cause if an earlier turn did so too."""
    found = None
    for loop in parties.current().loops:
        if loop.altered.setdefault((id(thing), part), (loop.turn, thing))[0] < loop.turn:
            found = loop.cause
    return found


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


def _unknown_method(name: str, step: int = 1) -> Callable[..., Any]:
    return lambda *operands: combined(*operands[::step], name=name)


def _define(kind: type, names: str, method: Callable[..., Any]) -> None:
    for name in names.split():
        setattr(kind, f"__{name}__", method)


for _name in ARITHMETIC:
    _define(Unknown, _name, _unknown_method(_name))
    _define(Unknown, f"r{_name}", _unknown_method(_name, -1))
    if _name != "matmul":
        _define(Number, _name, _number_method(_name))
        _define(Number, f"r{_name}", _number_method(_name, -1))
for _name in ("neg", "pos", "abs", "invert"):
    _define(Number, _name, _number_method(_name))
_define(Unknown, "neg pos abs round floor ceil trunc", _unknown_method("neg"))
_define(Unknown, "invert", _unknown_method("invert"))
_define(Unknown, "eq ne lt le gt ge", compared)
_define(Unknown, "contains", lambda *operands: unknown("truth", *operands))
_define(Unknown, "call next", lambda self, *_, **__: part_of(self, "()"))
_define(Unknown, "enter", lambda self: self)
_define(Unknown, "exit", lambda *_: None)
_define(Unknown, "len", lambda _: GUESSES.length)
_define(Unknown, "int index", lambda self: GUESSES.width(self._line))
_define(Unknown, "float", lambda _: GUESSES.number())
_define(Unknown, "hash", object.__hash__)
_define(Unknown, "repr str format", lambda *_: TEXT_MARK)
