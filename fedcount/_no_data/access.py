"""The hooks for attributes and items."""

import collections
import inspect
import operator
import types
from collections.abc import Mapping
from typing import Any

from fedcount._no_data import choices, control, marks, stand_ins
from fedcount._no_data.running import attempt
from fedcount._no_data.skipping import perform
from fedcount._no_data.state import STATE, NeedsDataError, Source, app_line
from fedcount._no_data.unknown import (
    Bool,
    Made,
    Number,
    Unknown,
    as_unknown,
    change,
    is_unknown,
    unknown,
    unknown_kind,
)

_OF_SHAPE = frozenset("shape dtype device layout flags".split())


def attribute(owner: Any, name: str) -> Any:
    if isinstance(owner, types.ModuleType):
        stand_in = stand_ins.for_module(f"{owner.__name__}.{name}")
        return perform(getattr, owner, name) if stand_in is None else stand_in
    source = marks.source_of(owner) if STATE.has_marks else Source.NONE
    if not source or isinstance(owner, (Unknown, *marks.GROWING)):
        return perform(getattr, owner, name)
    stand_in = as_unknown(owner)
    if stand_in is not None:
        return getattr(stand_in if isinstance(stand_in, Unknown) else _as_list(stand_in), name)
    if isinstance(owner, Number) and not hasattr(owner, name):
        return (lambda: owner) if name == "item" else getattr(unknown("number"), name)
    found = perform(getattr, owner, name)
    if inspect.isroutine(found) or name in _OF_SHAPE:
        return found
    return marks.mark(found, source, wholes=isinstance(owner, Number))


def _as_list(made: Made) -> Unknown:
    stand_in = unknown("many", made)
    stand_in._sample = made._sample
    return stand_in


class Attributes:
    """Stands for the `owner` in `owner.name = value`."""

    def __init__(self, owner: Any) -> None:
        vars(self)["owner"] = owner

    def __setattr__(self, name: str, value: Any) -> None:
        owner = vars(self)["owner"]
        if STATE.has_marks and not isinstance(owner, Unknown):
            if marks.source_of(value) and marks.ask("store", owner, name, value):
                return
            if isinstance(value, Unknown) and value._may_be_model and marks.is_layer(type(owner)):
                raise NeedsDataError("the model's layers depend on the data")
            if type(value) in (int, float, bool) and STATE.party.loops:
                value = control.counted(owner, name, getattr(owner, name, None), value)
            for other in STATE.behind.get(owner) or ():
                setattr(other, name, control.either(getattr(other, name, None), value))
            if isinstance(stand_in := as_unknown(owner), Unknown):
                vars(stand_in)[name] = value
        perform(setattr, owner, name, value)

    def __delattr__(self, name: str) -> None:
        perform(delattr, vars(self)["owner"], name)


class Items:
    """Stands for the `owner` in `owner[key]`."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, key: Any) -> Any:
        owner = self._owner
        if not STATE.has_marks or isinstance(owner, Unknown | type):
            return perform(operator.getitem, owner, key)
        key = settled(owner, key)
        marked, source = _marked_in(owner, key), marks.source_of(owner)
        if not marked and not source:
            return perform(operator.getitem, owner, key)
        if is_unknown(owner):
            is_there = isinstance(owner, Mapping) and not marked and key in owner
            if is_there and not isinstance(owner[key], marks.GROWING):
                return owner[key]
            if isinstance(owner, list) and owner and not isinstance(key, slice):
                return choices.blended(owner, source)[-1]
            return unknown("many" if isinstance(key, slice) else "data", as_unknown(owner))
        source = max([source, *map(marks.source_of, marked)])
        if _selects_by_values(key, marked, marks.is_array(owner)):
            marks.ask("skipped_with", owner)
            found = unknown("result" if marks.is_array(owner) else "many", source, *marked)
            found._is_cut = True
            # A mask takes the place of as many axes as it has.
            ranks = [len(one.shape) - 1 for one in marked if marks.has_dtype(one, "bool")]
            found._rank = len(owner.shape) - sum(ranks) if ranks and marks.is_array(owner) else 0
            return found
        if marks.is_array(owner) or not marked:
            key = marks.mapped(lambda one: 0 if isinstance(one, Number | Unknown) else one, key)
            return marks.mark(attempt(operator.getitem, owner, key), source, not _is_object(owner))
        if control.would_catch() and isinstance(owner, dict) and not STATE.answer(app_line()):
            raise perform(KeyError, key)
        return any_item(owner, source)

    def __setitem__(self, key: Any, value: Any) -> Any:
        owner = self._owner
        if not STATE.has_marks or isinstance(owner, Unknown):
            marks.perturb(STATE.behind.get(owner) or ())
            return perform(operator.setitem, owner, key, value)
        indices = key if type(key) is tuple else (key,)
        is_plain = {int, float}.issuperset(map(type, (*indices, value))) and not STATE.party.loops
        if is_plain and marks.is_array(owner):  # An app may fill millions of elements so.
            return perform(operator.setitem, owner, key, value)
        key = settled(owner, key)
        marked = _marked_in(owner, key)
        if marks.is_array(owner):
            if marked or marks.holds_unknown(value):
                return marks.perturb(owner)
            marks.mark(owner, Source.VALUES if STATE.party.loops else marks.source_in(value))
            value = marks.plain_nest(value)
        elif marks.is_layer(type(owner)) and (marked or is_unknown(value)):
            raise NeedsDataError("the model's layers depend on the data")
        elif not marked and marks.ask("store", owner, key, value):
            return None
        elif isinstance(key, slice) and (marked or is_unknown(value)):
            return change(owner, as_unknown(value), *marked)
        elif marked and isinstance(owner, list | dict):
            return _store_anywhere(owner, key, value, marked)
        elif isinstance(owner, list | dict) and not isinstance(key, slice):
            for other in STATE.behind.get(owner) or ():
                other[key] = control.either(_held(other, key), value)
            value = control.counted(owner, key, _held(owner, key), value)
        elif not marks.is_apps(type(owner)) and not isinstance(owner, Mapping):
            if marked or marks.holds_unknown(value):
                return change(owner, *marked, *marks.found_in(value))
            marks.mark(
                owner, marks.source_in(value) if not marks.is_layer(type(owner)) else Source.NONE
            )
        return perform(operator.setitem, owner, key, value)

    def __delitem__(self, key: Any) -> None:
        if marked := list(marks.found_in(key)):
            remove_any(self._owner, *marked)
        else:
            perform(operator.delitem, self._owner, key)


def _marked_in(owner: Any, key: Any) -> list[Any]:
    """A mapping, such as an optimizer's state, finds a weight by its identity, not its values."""
    is_weight = isinstance(owner, Mapping) and getattr(key, "requires_grad", None) is True
    return [] if is_weight else list(marks.found_in(key))


def settled(owner: Any, key: Any) -> Any:
    """Returns a plain key for a marked one that has few values and sorts things into groups."""
    options = key._options if isinstance(key, Number) and not STATE.party.loops else ()
    if isinstance(owner, collections.defaultdict) and 0 < len(options) <= choices.MOST_SIDES:
        if "_settled" not in vars(key):
            key._settled = choices.follow(options)
        return key._settled
    return key


def any_item(owner: Any, source: Source) -> Any:
    """Returns the item at a marked key."""
    if isinstance(owner, collections.defaultdict):
        change(owner, source)
    if isinstance(owner, Mapping) or hasattr(owner, "values"):
        return choices.pick(list(owner.values()), source)
    is_sequence = isinstance(owner, list | tuple | range | str | bytes)
    if is_sequence or marks.is_layer(type(owner)):
        return choices.pick(list(owner), source)
    return unknown("result", source, *marks.found_in(owner))


def remove_any(owner: Any, *causes: Any) -> None:
    """Takes out an item that a marked value chose, so that none is sure to be left."""
    change(owner, *causes)
    for key in list(owner) if isinstance(owner, Mapping) else ():
        owner[key] = unknown("many", *causes)


def _store_anywhere(owner: Any, key: Any, value: Any, marked: list[Any]) -> None:
    is_dict, is_text = isinstance(owner, dict), isinstance(key, str)
    for known in list(owner) if is_dict else range(len(owner)):
        if isinstance(known, str) == is_text:
            owner[known] = choices.blended([value, owner[known]], marks.source_in(key))[1]
    options = key._options if isinstance(key, Number) else ()
    if is_dict and not (options and all(one in owner for one in options)):
        change(owner, *marked)


def _selects_by_values(key: Any, marked: list[Any], in_array: bool) -> bool:
    """Whether made-up values decide how many items a key selects."""
    parts = key if type(key) is tuple else [key]
    if any(isinstance(part, slice) and marks.source_in(part) for part in parts):
        return True
    is_mask = (type(one) is Bool or marks.has_dtype(one, "bool") for one in marked)
    is_many = (is_unknown(one) and unknown_kind(one) != "number" for one in marked)
    return in_array and (any(is_mask) or any(is_many))


def _held(owner: Any, key: Any) -> Any:
    return owner.get(key) if isinstance(owner, dict) else perform(operator.getitem, owner, key)


def _is_object(owner: Any) -> bool:
    return not marks.is_array(owner) and not isinstance(owner, bytes | str)
