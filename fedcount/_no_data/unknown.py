"""The unknown: a value that stands for anything, with what little is known of it."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np

from fedcount._no_data import library_hooks, notes, parties, program
from fedcount._no_data.branches import BRANCHES
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.made_up import Int, Made, Number, Text, number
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

SCALARS = ("number", "truth")
# What these attributes are, in NumPy and the libraries that follow it.
_ATTRIBUTES: dict[str, Kind] = {"shape": "shape", "size": "number", "dtype": "dtype"}
_COUNT_ATTRIBUTES = ("num_rows", "ndim", "nbytes")
_ARRAY_ATTRIBUTES = ("T", "mT", "data", "real", "values", "indices")
_LONGEST_ORIGIN = 100


class NeedsDataError(RuntimeError):
    """The program can't go on without its data."""


class Outline(NamedTuple):
    """What is known of an unknown array. A dimension that isn't known is None."""

    shape: tuple[int | None, ...] | None = None
    dtype: str | None = None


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
    # Whether it may have an axis of 1 where its weights do, as a product of matrices has.
    _is_product = False
    # Whether values selected its items, so that there may be none.
    _may_be_empty = False
    # Whether it was multiplied by weights, as in `x @ w`, and so has a row for each example.
    _has_rows = False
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
        elif name in _ARRAY_ATTRIBUTES and self._kind in ("array", *SCALARS):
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


def unknown(kind: Kind, *causes: Any) -> Unknown:
    """Returns an unknown that follows from `causes`, which are made-up values or `Source`s."""
    made, causes = Unknown(), tuple(one for one in causes if isinstance(one, Made | Source))
    made._kind = kind
    parties.current().marks_made += 1
    made._source = max((getattr(one, "_source", one) for one in causes), default=Source.DATA)
    if kind in SCALARS:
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
    if any(isinstance(one, Unknown) and one._kind not in SCALARS for one in causes):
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


class UnknownLoop:
    """A running loop of unknown length.

    Attributes:
      altered: For each thing and part that it altered, the first turn that did, and the thing.
      lengths: The length that each of its variables had in the first turn.
    """

    def __init__(self, cause: Unknown) -> None:
        self.cause, self.turn = cause, 0
        self.altered: dict[tuple[int, Any], tuple[int, object]] = {}
        self.lengths: dict[object, int] = {}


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


def define(names: str, method: Callable[..., Any]) -> None:
    """Gives every unknown the same special method under each of the names."""
    for name in names.split():
        setattr(Unknown, f"__{name}__", method)


define("contains", lambda *operands: unknown("truth", *operands))
define("call next", lambda self, *_, **__: part_of(self, "()"))
define("enter", lambda self: self)
define("exit", lambda *_: None)
define("len", lambda _: GUESSES.length)
define("int index", lambda self: GUESSES.width(self._line))
define("float", lambda _: GUESSES.number())
define("hash", object.__hash__)
define("repr str format", lambda *_: TEXT_MARK)
