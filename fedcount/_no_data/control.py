"""The hooks for tests and loops, where a marked value decides what the app does next."""

import copy
import inspect
import sys
import traceback
from collections.abc import Iterator
from typing import Any

from fedcount._no_data import choices, marks
from fedcount._no_data.state import STATE, TEXT_MARK, NeedsDataError, Source, app_line
from fedcount._no_data.unknown import (
    Bool,
    Number,
    Unknown,
    as_unknown,
    change,
    is_unknown,
    number,
    repeats,
    unknown,
)

# What `*unknown` leaves among arguments or items.
SPREAD = unknown("data")
# A generator of batches may never end.
_MOST_BATCHES = 1000


def tested(value: Any, test: str, patience: int = 10_000, lean: str = "") -> Any:
    """Returns a value whose truth is this run's answer to the test, if a marked value decides it.

    A test that has a `lean` needs no runs. It is "quiet" if it only logs, and else it is the side,
    "yes" or "no", that raises no error.
    """
    if not STATE.has_marks:
        return value
    value = converted_by_app(value, "bool")
    if not (source := marks.source_of(value)):
        return value
    if marks.is_array(value) and not is_unknown(value):
        value = number(float(bool(value)), source)
    elif not isinstance(value, Number | Unknown):
        if not is_unknown(value):
            return value
        value = unknown("many", as_unknown(value))
    if value._answer is None and lean and (lean == "quiet" or not would_catch()):
        return lean == "yes"
    STATE.party.decisions += 1
    if value._answer is None:
        # A number or a comparison is the same wherever it is tested, but a collection may grow.
        if isinstance(value, Unknown) and value._kind not in ("number", "truth"):
            value = copy.copy(value)
        value._answer = bool(STATE.answer(test, patience=patience))
    return value


def converted_by_app(value: Any, name: str) -> Any:
    """Calls the app's own `__bool__`, `__len__` or their like, whose mark Python would drop."""
    method = getattr(type(value), f"__{name}__", None)
    return method(value) if method and marks.is_apps(method) else value


def would_catch() -> bool:
    """Whether the app is inside a `try` of its own, so that an error is one more branch.

    One around the whole run doesn't count, as an error that leaves a client or the server ends it.
    """
    for frame, line in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__", "").endswith("_rehearsal.flower.entries"):
            break
        if line in STATE.tried.get(frame.f_code.co_filename, ()):
            return True
    return False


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
    return isinstance(value, Bool) or (isinstance(value, Unknown) and value._kind == "truth")


def as_flag(value: Any) -> Any:
    """Returns a plain bool for a marked one. That is a test, and runs follow each side."""
    return bool(tested(value, app_line())) if is_flag(value) else value


def decisions() -> int:
    return STATE.party.decisions


class Branch:
    """The outcome of the test of an `if` or a `while`. `before` is `decisions()` ahead of it."""

    def __init__(self, before: int, outcome: Any) -> None:
        self._outcome, self.is_marked = outcome, STATE.party.decisions != before

    def __bool__(self) -> bool:
        return bool(self._outcome)


class Loop:
    """The items of a `for`. It `is_marked` while a made-up value decides how many there are."""

    def __init__(self, items: Any, pattern: Any, test: str = "") -> None:
        self._items, self._pattern = iterable(items), pattern
        self._depth, self._is_skipped = len(STATE.party.loops), False
        # The data is taken never to be empty, but what its values select may be.
        if test and isinstance(self._items, Unknown) and self._items._source < Source.DATA:
            self._is_skipped = not STATE.answer(test)

    @property
    def is_marked(self) -> bool:
        return self._is_skipped or len(STATE.party.loops) > self._depth

    def __iter__(self) -> Iterator[Any]:
        # The loop must end when the `for` lets go of it, as it does after a `break`.
        items, pattern, self._items = () if self._is_skipped else self._items, self._pattern, None
        return iter(items) if pattern is None else (unpacked(item, pattern) for item in items)


def is_unknown_collection(value: Any) -> bool:
    """Whether the data decides how many items it has, as it does for the app's own dataset."""
    is_own = not isinstance(value, (dict, *marks.NESTS)) and not marks.is_layer(type(value))
    return marks.holds_unknown(value) if is_own else is_unknown(value)


def iterable(items: Any) -> Any:
    """Returns what to iterate over in place of `items`, so that each item has its mark."""
    if not STATE.has_marks or isinstance(items, Unknown):
        return getattr(items, "_items", None) or items if STATE.has_marks else items
    if is_unknown_collection(items):
        return unknown("result", *marks.found_in(items))
    source = marks.source_of(items)
    if source and (marks.is_array(items) or isinstance(items, bytes | str | Iterator)):
        return (marks.mark(item, source) for item in items)
    return items


def unpacked(value: Any, pattern: Any) -> Any:
    """Returns the items for `a, (b, *c) = value`, whose pattern is `(None, (None, "*"))`."""
    if not STATE.has_marks or pattern in (None, "*"):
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
    party, found, causes = STATE.party, [], list[Any]()
    depth = party.kept["depth", getattr(items, "gi_code", None)] = len(party.loops)
    may_be_endless = inspect.isgenerator(items) and items.__name__ != "<genexpr>"
    for item in iterable(items):
        found.append(item)
        causes = causes or [loop.cause for loop in party.loops[depth:]]
        if may_be_endless and len(found) == _MOST_BATCHES and marks.holds_unknown(item):
            causes = [*causes, *marks.found_in(item)]
            break
    collection = displayed({"list": list, "set": set, "dict": dict}[kind](found))
    if causes:
        change(collection, *causes)
    return collection


def kept(outcome: Any, test: str) -> Any:
    """Tests a comprehension's filter. Over an unknown, the length is unknown either way."""
    party = STATE.party
    depth = party.kept.get(("depth", sys._getframe(1).f_code), len(party.loops))
    return len(party.loops) > depth or tested(outcome, test)


def displayed(collection: Any) -> Any:
    """Returns a new collection, of unknown length if it has `*unknown` or marked keys."""
    if not STATE.has_marks:
        return collection
    if isinstance(collection, list | tuple):
        return unknown("many") if any(item is SPREAD for item in collection) else collection
    if causes := list(marks.found_in(list(collection))):
        change(collection, *map(marks.source_of, causes))
    return collection


def carried(value: Any, is_loop: bool) -> Any:
    """Returns a value that was added to as often as a marked value decided."""
    if is_loop and isinstance(value, (*marks.GROWING, str, bytes, tuple)):
        cause = next((loop.cause for loop in reversed(STATE.party.loops)), Source.VALUES)
        if not isinstance(value, marks.GROWING):
            return unknown("many", cause)
        change(value, cause)
    is_numeric = isinstance(value, int | float) or marks.is_array(value)
    return marks.mark(value) if is_numeric else value


def counted(owner: object, part: object, before: Any, value: Any) -> Any:
    """Returns the value to store. One that changes in each turn of an unknown loop is marked."""
    is_number = type(value) in (int, float, bool) and STATE.party.loops
    if is_number and repeats(owner, part) is not None and isinstance(before, int | float):
        return number(value) if before != value or isinstance(before, Number) else value
    return value


def either(before: Any, after: Any) -> Any:
    """Returns what a loop keeps where a marked test decides between the old and the new."""
    return after if before is None else choices.blended([before, after], Source.VALUES)[1]


def caught() -> None:
    """Notes an `except` that an unknown led to, as the real data wouldn't take that path."""
    error = sys.exc_info()[1]
    if "Unknown'" in str(error) or TEXT_MARK in str(error) or isinstance(error, NeedsDataError):
        STATE.note(
            "stuck", f"{app_line()}: it caught an error that the missing data caused: {error}"
        )
