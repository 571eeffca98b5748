"""The hooks for tests and loops, where a marked value decides what the program does next."""

import copy
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

from fedcount._no_data import choices, guessed_sizes, handlers, marks, notes, parties, program
from fedcount._no_data.branches import BRANCHES
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.library_call import perform
from fedcount._no_data.made_up import Bool, Number, number
from fedcount._no_data.unknown import (
    TEXT_MARK,
    NeedsDataError,
    Unknown,
    as_unknown,
    is_unknown,
    make_unknown,
    repeats,
    unknown,
)
from fedcount._runs.prediction_events import Stuck

# What `*unknown` leaves among arguments or items.
SPREAD = unknown("data")
# A generator of batches may never end.
_MOST_BATCHES = 1000
# Python itself catches these, in a loop or in `hasattr`.
_ENDS_A_PROTOCOL = (StopIteration, StopAsyncIteration, IndexError, AttributeError)


def tested(value: Any, place: str, patience: int = 10_000, expected: Any = None) -> Any:
    """Returns a value whose truth is this run's answer to the test, if a marked value decides it.

    `expected` is a side that needs no run for the other, and a function that says whether it holds.
    """
    if not LEDGER.has_marks:
        return value
    value = converted_by_program(value, "bool")
    if not (source := marks.source_of(value)):
        return value
    if marks.is_array(value) and not is_unknown(value):
        value = number(float(bool(value.any() if value.shape else value)), source)
    elif not isinstance(value, Number | Unknown):
        if not is_unknown(value):
            return value
        value = unknown("many", as_unknown(value))
    if value._answer is None and expected and expected[1](place, expected[0]):
        return expected[0]
    parties.current().decisions += 1
    if value._answer is None:
        # A number or a comparison is the same wherever it is tested, but a collection may grow.
        if isinstance(value, Unknown) and value._kind not in ("number", "truth", "mask"):
            value = copy.copy(value)
        value._answer = bool(BRANCHES.side(place, patience=patience))
    return value


def raising(error: Callable[[], Any]) -> Callable[[str, bool], bool]:
    """Returns a check that the other side of a test ends the program with an error.

    The data is taken to raise none. `error` gives the class, or the exception, that it raises.
    """

    def ends_the_program(_place: str, _side: bool) -> bool:
        try:
            found = error()
        except Exception:
            return False
        kind = found if isinstance(found, type) else type(found)
        is_error = issubclass(kind, Exception) and not issubclass(kind, _ENDS_A_PROTOCOL)
        return is_error and not handlers.would_catch(kind) and not handlers.is_in_a_future()

    return ends_the_program


def raise_if_expected(error: type[Exception]) -> None:
    """Makes a test of whether the data raises an error, where the program catches just that."""
    is_expected = handlers.would_catch(error) and not handlers.would_catch(Exception)
    if is_expected and not BRANCHES.side(f"{program.current_line()}#goes on", patience=30):
        raise perform(error)


class Probe:
    """Runs the body of an `if` that holds only calls, to see if they do more than log.

    If they don't, both sides are alike, and the test needs no runs of its own.
    """

    def __enter__(self) -> None:
        party = parties.current()
        party.probed_sides.append({})
        self._effects = party.effects

    def __exit__(self, error: Any, *_: Any) -> None:
        party = parties.current()
        sides = party.probed_sides.pop()
        if error or party.effects != self._effects:
            for place, side in sides.items():
                party.decisions += 1
                BRANCHES.follow(place, side)


def probing(place: str, side: bool) -> bool:
    """Whether a test inside a `Probe` may take the side that leads into the body."""
    if BRANCHES.is_followed(place):
        return False
    parties.current().probed_sides[-1][place] = int(side)
    return True


def converted_by_program(value: Any, name: str) -> Any:
    """Calls the program's own `__bool__`, `__len__` or their like, whose mark Python would drop."""
    method = getattr(type(value), f"__{name}__", None)
    return method(value) if method and program.is_own(method) else value


def subject(value: Any) -> Any:
    """Returns the subject of a `match`, so that comparing it with a pattern is a test."""
    if type(value) in (tuple, list) and not is_unknown(value):
        return type(value)(map(subject, value))
    if is_flag(value):
        return as_flag(value)
    is_scalar = isinstance(value, Number | str) or marks.is_array(value)
    return (
        unknown("number", marks.source_of(value)) if is_scalar and marks.source_of(value) else value
    )


def is_flag(value: Any) -> bool:
    return isinstance(value, Bool) or (
        isinstance(value, Unknown) and value._kind in ("truth", "mask")
    )


def as_flag(value: Any) -> Any:
    """Returns a plain bool for a marked one. That is a test, and runs follow each side."""
    return bool(tested(value, program.current_line())) if is_flag(value) else value


def decisions() -> int:
    return parties.current().decisions


class Branch:
    """The outcome of the test of an `if` or a `while`. `before` is `decisions()` ahead of it."""

    def __init__(self, before: int, outcome: Any) -> None:
        self._outcome, self.is_marked = outcome, parties.current().decisions != before

    def __bool__(self) -> bool:
        return bool(self._outcome)


class Loop:
    """The items of a `for`. It `is_marked` while a made-up value decides how many there are."""

    def __init__(self, items: Any, pattern: Any, test: str = "") -> None:
        self._items, self._pattern = iterable(items), pattern
        self._depth, self._is_skipped = len(parties.current().loops), False
        # The data is taken never to be empty, but what its values select may be.
        found = self._items
        if (
            test
            and isinstance(found, Unknown)
            and (found._source < Source.DATA or found._may_be_empty)
        ):
            self._is_skipped = not BRANCHES.side(test)

    @property
    def is_marked(self) -> bool:
        return self._is_skipped or len(parties.current().loops) > self._depth

    def __iter__(self) -> Iterator[Any]:
        # The loop must end when the `for` lets go of it, as it does after a `break`.
        items, pattern, self._items = () if self._is_skipped else self._items, self._pattern, None
        return iter(items) if pattern is None else (unpacked(item, pattern) for item in items)


def is_unknown_collection(value: Any) -> bool:
    """Whether the data decides how many items it has, as it does for the program's own dataset."""
    is_own = not isinstance(value, (dict, *marks.NESTS)) and not marks.is_layer(type(value))
    return marks.holds_unknown(value) if is_own else is_unknown(value)


def iterable(items: Any) -> Any:
    """Returns what to iterate over in place of `items`, so that each item has its mark."""
    if not LEDGER.has_marks or isinstance(items, Unknown):
        return getattr(items, "_items", None) or items if LEDGER.has_marks else items
    if is_unknown_collection(items):
        return unknown("result", *marks.found_in(items))
    source = marks.source_of(items)
    if guessed_sizes.has_guess(items) and GUESSES.is_guessed(len(items)):
        return unknown("array", Source.DATA)
    if source and (marks.is_array(items) or isinstance(items, bytes | str | Iterator)):
        return (marks.mark(item, source) for item in items)
    return items


def unpacked(value: Any, pattern: Any) -> Any:
    """Returns the items for `a, (b, *c) = value`, whose pattern is `(None, (None, "*"))`."""
    if not LEDGER.has_marks or pattern in (None, "*"):
        return value
    items = iterable(value)
    if isinstance(items, Unknown):
        items = [items[0] for _ in pattern]
    items = list(items)
    if len(items) != len(pattern) or "*" in pattern:
        return items
    return [unpacked(item, part) for item, part in zip(items, pattern, strict=True)]


def gathered(items: Any, kind: str = "list") -> Any:
    """Returns the items as a list, a set or a dict, of unknown length if their loop was."""
    party, found, causes = parties.current(), [], list[Any]()
    depth = party.memo["depth", getattr(items, "gi_code", None)] = len(party.loops)
    may_be_endless = inspect.isgenerator(items) and items.__name__ != "<genexpr>"
    for item in iterable(items):
        found.append(item)
        causes = causes or [loop.cause for loop in party.loops[depth:]]
        if may_be_endless and len(found) == _MOST_BATCHES and marks.holds_unknown(item):
            causes = [*causes, *marks.found_in(item)]
            break
    collection = displayed({"list": list, "set": set, "dict": dict}[kind](found))
    if causes:
        make_unknown(collection, *causes)
    return collection


def kept(outcome: Any, test: str) -> Any:
    """Tests a comprehension's filter. Over an unknown, the length is unknown either way."""
    party = parties.current()
    depth = party.memo.get(("depth", sys._getframe(1).f_code), len(party.loops))
    for loop in party.loops[depth:]:
        loop.cause._may_be_empty = True
    return len(party.loops) > depth or tested(outcome, test)


def displayed(collection: Any) -> Any:
    """Returns a new collection, of unknown length if it has `*unknown` or marked keys."""
    if not LEDGER.has_marks:
        return collection
    if isinstance(collection, list | tuple):
        return unknown("many") if any(item is SPREAD for item in collection) else collection
    if causes := list(marks.found_in(list(collection))):
        make_unknown(collection, *map(marks.source_of, causes))
    return collection


def carried(value: Any, may_grow: bool, name: str) -> Any:
    """Returns a variable's value, which was altered as often as a marked value decided."""
    is_sized = isinstance(value, (*marks.GROWING, str, bytes, tuple))
    if is_sized and (may_grow or _has_other_length(value, (sys._getframe(1).f_code, name))):
        cause = next((loop.cause for loop in reversed(parties.current().loops)), Source.VALUES)
        if not isinstance(value, marks.GROWING):
            return unknown("many", cause)
        make_unknown(value, cause)
    # A flag counts nothing, and runs follow each side of the test that sets it.
    is_switch = type(value) is bool and not may_grow
    is_numeric = isinstance(value, int | float) or marks.is_array(value)
    return marks.mark(value) if is_numeric and not is_switch else value


def _has_other_length(value: Any, variable: object) -> bool:
    """Whether a variable is longer or shorter than in the first turn of the innermost loop."""
    loops = parties.current().loops
    return bool(loops) and loops[-1].lengths.setdefault(variable, len(value)) != len(value)


def counted(owner: object, part: object, before: Any, value: Any) -> Any:
    """Returns the value to store. One that changes in each turn of an unknown loop is marked."""
    is_number = type(value) in (int, float, bool) and parties.current().loops
    if is_number and repeats(owner, part) is not None and isinstance(before, int | float):
        return number(value) if before != value or isinstance(before, Number) else value
    return value


def either(before: Any, after: Any) -> Any:
    """Returns what a loop keeps where a marked test decides between the old and the new."""
    return after if before is None else choices.blended([before, after], Source.VALUES)[1]


def caught() -> None:
    """Reports an `except` that an unknown led to, as the real data wouldn't take that path."""
    error = sys.exc_info()[1]
    if "Unknown'" in str(error) or TEXT_MARK in str(error) or isinstance(error, NeedsDataError):
        line = program.current_line()
        notes.report(Stuck(f"{line}: it caught an error that the missing data caused: {error}"))
