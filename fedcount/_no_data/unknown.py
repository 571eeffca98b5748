"""The values that stand for data, and for whatever is computed from it."""

import dis
import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, Literal, NoReturn

from fedcount._no_data.world import APP_MARK, TEXT_MARK, WORLD, NeedsDataError

# What is known of an unknown. "data" is a dataset or a part of one, "result" is anything that
# was computed, and "many" is a list, a text or bytes that was computed.
Kind = Literal["data", "result", "many", "number", "truth", "shape"]

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()
_COMPARISONS = "eq ne lt le gt ge".split()
_CONTAINERS: tuple[type[Any], ...] = (
    list,
    tuple,
    set,
    frozenset,
    dict,
    type({}.values()),
    type({}.items()),
)
_PLAIN = frozenset({int, float, bool, bytes, type(None)})
_DEEPEST = 5


class Unknown:
    """Absorbs every operation. Calls on it are handled where the app's calls are."""

    # NumPy then leaves `array + unknown` to the unknown.
    __array_ufunc__ = None
    _kind: Kind = "data"
    _name = ""
    _answer: bool | None = None
    _may_be_none = False
    _may_be_model = False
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
            return UnknownInt(WORLD.count)
        kinds: dict[str, Kind] = {"shape": "shape", "size": "number"}
        found = unknown(kinds.get(name, self._kind), name)
        found.__dict__["_owner_kind"] = self._kind
        found._items = {"columns": self._columns, "tolist": self._items}.get(name, ())
        if name != "columns":
            self._columns = ()
        return found

    def __setitem__(self, _key: Any, _value: Any) -> None:
        self._columns = ()

    def __delitem__(self, _key: Any) -> None:
        self._columns = ()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return unknown(self._kind)
        if type(key) is list and {*map(type, key)} == {str} and not holds_unknown(key):
            chosen = self[0]
            chosen._columns = tuple(key)
            return chosen
        if self._kind == "shape":
            return UnknownInt(WORLD.count)
        # A list that an array made may be a list of lists.
        item: Kind = "data" if self._name == "tolist" else "result"
        return unknown(item if self._kind == "many" else self._kind)

    def __iter__(self) -> Iterator[Any]:
        names = _unpacked(sys._getframe(1))
        return (self[0] for _ in (range(names) if names else WORLD.turns()))

    def __bool__(self) -> bool:
        frame = sys._getframe(1)
        # The outcome of a comparison is the same wherever it is looked at, but a loop must end.
        if self._answer is None or self._kind != "truth" or WORLD.may_end_a_loop(frame):
            self._answer = WORLD.answer(frame)
        return self._answer

    def __array__(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise NeedsDataError("a library needs the values of the data")

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle that holds an unknown has another length in each world."""
        return unknown, (self._kind, unknown_text())

    def __deepcopy__(self, _memo: Any) -> "Unknown":
        return self

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type, ...]:
        first = next(base for base in bases if isinstance(base, Unknown))
        return (Unknown,) if first is self else ()


class _Number:
    """A number that is real to Flower's strategies, and unknown to the app's own code."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        # NumPy would widen a float32 array for a subclass of float, as it doesn't for a float.
        return as_unknown_number(getattr(ufunc, method)(*map(plain, inputs), **kwargs))

    def __bool__(self) -> bool:
        frame = sys._getframe(1)
        return WORLD.answer(frame) if APP_MARK in frame.f_globals else bool(plain(self))

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return type(self), (plain(self),)


class UnknownFloat(_Number, float):
    pass


class UnknownInt(_Number, int):
    pass


def unknown(kind: Kind, name: str = "") -> Unknown:
    made = Unknown()
    made._kind, made._name = kind, name
    return made


def unknown_text() -> str:
    return TEXT_MARK * WORLD.length


def unknown_kind(value: Any) -> Kind:
    if isinstance(value, Unknown):
        return value._kind
    return "number" if isinstance(value, int | float) else "many"


def is_unknown(value: Any) -> bool:
    if type(value) is str:
        return TEXT_MARK in value
    return isinstance(value, Unknown | _Number) or WORLD.is_changed(value)


def is_unknown_collection(value: Any) -> bool:
    """Whether the data decides how many items it has, as it does for the app's own dataset."""
    is_dataset = is_apps(type(value)) and not isinstance(value, _CONTAINERS)
    return holds_unknown(value) if is_dataset else is_unknown(value)


def is_unknown_number(value: Any) -> bool:
    return isinstance(value, _Number)


def unknowns_in(value: Any, depth: int = 0) -> Iterator[Any]:
    """Yields the unknowns in a nest of containers, and in the app's own datasets."""
    if is_unknown(value):
        yield value
    elif depth < _DEEPEST:
        parts: Any = ()
        if isinstance(value, dict):
            parts = [*value, *value.values()]
        elif isinstance(value, _CONTAINERS):
            parts = value
        elif isinstance(value, slice):
            parts = (value.start, value.stop, value.step)
        elif is_apps(type(value)) and _is_collection(value):
            parts = [*getattr(value, "__dict__", {}).values()]
        if not _PLAIN.issuperset(map(type, parts)):
            for part in parts:
                yield from unknowns_in(part, depth + 1)


def holds_unknown(value: Any) -> bool:
    return any(True for _ in itertools.islice(unknowns_in(value), 1))


def is_apps(definition: Any) -> bool:
    """Whether a function or a class was written in the app."""
    if isinstance(definition, type):
        return hasattr(sys.modules.get(definition.__module__), APP_MARK)
    return APP_MARK in getattr(definition, "__globals__", ())


def plain(value: Any) -> Any:
    if isinstance(value, UnknownFloat):
        return float.__float__(value)
    return int.__int__(value) if isinstance(value, UnknownInt) else value


def as_unknown_number(value: Any) -> Any:
    """Makes a Python number unknown. Anything else is returned as it is."""
    if isinstance(value, _Number) or type(value) not in (int, float):
        return value
    return UnknownInt(value) if type(value) is int else UnknownFloat(value)


def combined(*operands: Any) -> Unknown:
    """The outcome of arithmetic on an unknown."""
    kinds = {unknown_kind(operand) for operand in operands}
    if kinds <= {"number", "truth"}:
        return unknown("number")
    others = [one for one in operands if not isinstance(one, int | float)]
    if len(others) == 1 and unknown_kind(others[0]) == "data":
        return unknown("data")
    sequences = any(isinstance(operand, list | tuple | str | bytes) for operand in operands)
    lists = any(isinstance(one, Unknown) and one._kind in ("many", "shape") for one in operands)
    return unknown("many" if sequences or lists else "result")


def _is_collection(value: Any) -> bool:
    return hasattr(type(value), "__getitem__") or hasattr(type(value), "__iter__")


def _unpacked(frame: FrameType) -> int | None:
    """How many names `a, b = unknown` is assigning to, if that is what `frame` is doing."""
    code, at = frame.f_code.co_code, frame.f_lasti
    # Where an argument is extended, Python 3.10 points at the extension.
    at += 2 if dis.opname[code[at]] == "EXTENDED_ARG" else 0
    if dis.opname[code[at]] == "UNPACK_EX":
        after = code[at - 1] if dis.opname[code[at - 2]] == "EXTENDED_ARG" else 0
        return code[at + 1] + after + WORLD.length
    return code[at + 1] if dis.opname[code[at]] == "UNPACK_SEQUENCE" else None


def _number_operator(apply: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Any, *others: Any) -> Any:
        if not all(isinstance(other, int | float) for other in others):
            return NotImplemented
        operands = [plain(operand) for operand in (self, *others)]
        try:
            outcome = apply(*(operands[::-1] if reflected else operands))
        except (ZeroDivisionError, OverflowError):
            outcome = math.nan
        if isinstance(outcome, float) and not math.isfinite(outcome):
            outcome = WORLD.number()
        return as_unknown_number(outcome)

    return method


def _number_comparison(apply: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, other: Any) -> Any:
        if APP_MARK in sys._getframe(1).f_globals:
            return unknown("truth")
        return apply(plain(self), plain(other))

    return method


def _define(kind: type, names: list[str], method: Callable[..., Any]) -> None:
    for name in names:
        setattr(kind, f"__{name}__", method)


_define(Unknown, [*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC)], combined)
_define(Unknown, "neg pos abs invert round floor ceil trunc".split(), combined)
_define(Unknown, [*_COMPARISONS, "contains"], lambda *_: unknown("truth"))
_define(Unknown, ["call", "next", "enter"], lambda self, *_, **__: unknown(self._kind))
_define(Unknown, ["exit"], lambda *_: None)
_define(Unknown, ["len"], lambda _: WORLD.length)
_define(Unknown, ["int", "index"], lambda _: WORLD.width)
_define(Unknown, ["float"], lambda _: WORLD.number())
_define(Unknown, ["hash"], object.__hash__)
_define(Unknown, ["repr", "str", "format"], lambda *_: unknown_text())
for _class in (UnknownFloat, UnknownInt):
    _define(_class, ["repr", "str", "format"], lambda *_: unknown_text())
    _define(_class, ["hash"], lambda self: hash(plain(self)))
    for _name in _ARITHMETIC[:7]:
        _define(_class, [_name], _number_operator(getattr(operator, _name)))
        _define(_class, [f"r{_name}"], _number_operator(getattr(operator, _name), reflected=True))
    for _name in ("neg", "pos", "abs"):
        _define(_class, [_name], _number_operator(getattr(operator, _name)))
    for _name in _COMPARISONS:
        _define(_class, [_name], _number_comparison(getattr(operator, _name)))
