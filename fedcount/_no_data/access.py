"""The hooks for attributes and items."""

import collections
import inspect
import operator
import types
from collections.abc import Mapping
from typing import Any

from fedcount._core import dtypes
from fedcount._no_data import (
    choices,
    control,
    guessed_sizes,
    handlers,
    library_hooks,
    marks,
    parties,
    program,
    stand_ins,
)
from fedcount._no_data.branches import BRANCHES
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.library_call import perform
from fedcount._no_data.made_up import Bool, Made, Number, plain
from fedcount._no_data.running import attempt
from fedcount._no_data.unknown import (
    NeedsDataError,
    Outline,
    Unknown,
    as_unknown,
    decide,
    is_unknown,
    kind_of,
    make_unknown,
    part_of,
    repeats,
    unknown,
)

_OF_SHAPE = frozenset("shape dtype device layout flags".split())


def attribute(owner: Any, name: str) -> Any:
    if name == "__dict__":
        return (
            part_of(owner, ".__dict__") if type(owner) is Unknown else perform(getattr, owner, name)
        )
    if isinstance(owner, types.ModuleType):
        stand_in = stand_ins.for_module(f"{owner.__name__}.{name}")
        return perform(getattr, owner, name) if stand_in is None else stand_in
    if (instead := library_hooks.ask("attribute", owner, name)) is not None:
        return instead
    source = marks.source_of(owner) if LEDGER.has_marks else Source.NONE
    if not source or isinstance(owner, (Unknown, *marks.GROWING)):
        return guessed_sizes.read(perform(getattr, owner, name))
    stand_in = as_unknown(owner)
    if stand_in is not None:
        return getattr(stand_in if isinstance(stand_in, Unknown) else _as_list(stand_in), name)
    if isinstance(owner, Number) and not hasattr(owner, name):
        return (lambda: owner) if name == "item" else getattr(unknown("number"), name)
    found = guessed_sizes.read(perform(getattr, owner, name))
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
        if LEDGER.has_marks and not isinstance(owner, Unknown):
            if marks.source_of(value) and library_hooks.ask("store", owner, name, value):
                return
            if isinstance(value, Unknown) and value._may_be_model and marks.is_layer(type(owner)):
                raise NeedsDataError("the model's layers depend on the data")
            if type(value) in (int, float, bool) and parties.current().loops:
                value = control.counted(owner, name, getattr(owner, name, None), value)
            for other in LEDGER.possible_aliases.get(owner) or ():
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
        if isinstance(owner, Unknown) and not isinstance(key, slice):
            control.raise_if_expected(KeyError if isinstance(key, str) else IndexError)
        if not LEDGER.has_marks or isinstance(owner, Unknown | type):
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
            library_hooks.ask("skipped_with", owner)
            return _selected(owner, key, source, marked)
        if marks.is_array(owner) or not marked:
            key = marks.mapped(lambda one: 0 if isinstance(one, Number | Unknown) else one, key)
            found = guessed_sizes.followed(attempt(operator.getitem, owner, key), [owner, key])
            return marks.mark(found, source, not _is_object(owner))
        if (
            isinstance(owner, dict)
            and handlers.would_catch(KeyError)
            and not BRANCHES.side(program.current_line())
        ):
            raise perform(KeyError, key)
        return any_item(owner, source, key)

    def __setitem__(self, key: Any, value: Any) -> Any:
        owner = self._owner
        if not LEDGER.has_marks or isinstance(owner, Unknown):
            marks.perturb(LEDGER.possible_aliases.get(owner) or ())
            return perform(operator.setitem, owner, key, value)
        indices = key if type(key) is tuple else (key,)
        is_plain = {int, float}.issuperset(
            map(type, (*indices, value))
        ) and not parties.current().loops
        if is_plain and marks.is_array(owner):  # An app may fill millions of elements so.
            return perform(operator.setitem, owner, key, value)
        key = settled(owner, key)
        marked = _marked_in(owner, key)
        if marked and isinstance(value, Unknown) and vars(value).pop("_was_updated", False):
            return None  # `layers[chosen] += step` puts back the array that it took.
        if marks.is_array(owner):
            if (
                marked
                or marks.holds_unknown(value)
                or any(map(guessed_sizes.has_guess, (owner, value)))
            ):
                return marks.perturb(owner)
            marks.mark(owner, Source.VALUES if parties.current().loops else marks.source_in(value))
            value = marks.plain_nest(value)
        elif marks.is_layer(type(owner)) and (marked or is_unknown(value)):
            raise NeedsDataError("the model's layers depend on the data")
        elif not marked and library_hooks.ask("store", owner, key, value):
            return None
        elif isinstance(key, slice) and (marked or is_unknown(value)):
            return make_unknown(owner, as_unknown(value), *marked)
        elif marked and isinstance(owner, list | dict):
            return _store_anywhere(owner, key, value, marked)
        elif isinstance(owner, list | dict) and not isinstance(key, slice):
            for other in LEDGER.possible_aliases.get(owner) or ():
                other[key] = control.either(_held(other, key), value)
            value = control.counted(owner, key, _held(owner, key), value)
            if isinstance(owner, dict) and key not in owner:
                _resize(owner)
        elif not program.is_own(type(owner)) and not isinstance(owner, Mapping):
            if marked or marks.holds_unknown(value):
                return make_unknown(owner, *marked, *marks.found_in(value))
            marks.mark(
                owner, marks.source_in(value) if not marks.is_layer(type(owner)) else Source.NONE
            )
        return perform(operator.setitem, owner, key, value)

    def __delitem__(self, key: Any) -> None:
        if marked := list(marks.found_in(key)):
            remove_any(self._owner, *marked)
        else:
            perform(operator.delitem, self._owner, key)
            _resize(self._owner)


def _resize(container: Any) -> None:
    """Makes a container unknown once a second turn of a loop of unknown length resizes it."""
    if (cause := repeats(container, "length")) is not None:
        make_unknown(container, cause)


def _marked_in(owner: Any, key: Any) -> list[Any]:
    """Returns the marked values in a key, which decide the item that it finds.

    A mapping, such as an optimizer's state, finds a weight by its identity, not its values.
    """
    is_weight = isinstance(owner, Mapping) and getattr(key, "requires_grad", None) is True
    return [] if is_weight else list(marks.found_in(key))


def settled(owner: Any, key: Any) -> Any:
    """Returns a plain key for a marked one that has few values and sorts things into groups."""
    options = key._options if isinstance(key, Number) and not parties.current().loops else ()
    if isinstance(owner, collections.defaultdict) and 0 < len(options) <= choices.MOST_SIDES:
        if "_settled" not in vars(key):
            key._settled = choices.follow(options)
        return key._settled
    return key


def any_item(owner: Any, source: Source, key: Any) -> Any:
    """Returns the item at a marked key."""
    if isinstance(owner, collections.defaultdict):
        make_unknown(owner, source)
    if isinstance(owner, Mapping) or hasattr(owner, "values"):
        return choices.pick(list(owner.values()), source)
    is_sequence = isinstance(owner, list | tuple | range | str | bytes)
    if is_sequence or marks.is_layer(type(owner)):
        # A random draw of several things gives each of them once.
        is_drawn = source is Source.RANDOM and hasattr(key, "__index__") and len(owner)
        at = operator.index(plain(key)) % len(owner) if is_drawn and not is_unknown(key) else None
        return choices.pick(list(owner), source, at)
    return unknown("result", source, *marks.found_in(owner))


def remove_any(owner: Any, *causes: Any) -> None:
    """Takes out an item that a marked value chose, so that none is sure to be left."""
    make_unknown(owner, *causes)
    for key in list(owner) if isinstance(owner, Mapping) else ():
        owner[key] = unknown("many", *causes)


def _store_anywhere(owner: Any, key: Any, value: Any, marked: list[Any]) -> None:
    is_dict, is_text = isinstance(owner, dict), isinstance(key, str)
    for known in list(owner) if is_dict else range(len(owner)):
        if isinstance(known, str) == is_text:
            owner[known] = choices.blended([value, owner[known]], marks.source_in(key))[1]
    options = key._options if isinstance(key, Number) else ()
    if is_dict and not (options and all(one in owner for one in options)):
        make_unknown(owner, *marked)


def _selects_by_values(key: Any, marked: list[Any], in_array: bool) -> bool:
    """Whether made-up values decide how many items a key selects."""
    parts = key if type(key) is tuple else [key]
    if any(isinstance(part, slice) and marks.source_in(part) for part in parts):
        return True
    is_mask = (type(one) is Bool or marks.has_dtype(one, "bool") for one in marked)
    is_many = (is_unknown(one) and kind_of(one) != "number" for one in marked)
    return in_array and (any(is_mask) or any(is_many))


def _selected(owner: Any, key: Any, source: Source, marked: list[Any]) -> Unknown:
    """Returns the unknown for as many items as made-up values decide."""
    if not marks.is_array(owner):
        return decide(unknown("many", source, *marked))
    found = decide(unknown("array", source, *marked))
    shape, dtype = list(owner.shape), str(owner.dtype).removeprefix("torch.")
    found._outline = Outline(_selected_shape(shape, key), dtype if dtype in dtypes.BITS else None)
    found._is_float = marks.has_dtype(owner, "float")
    return found


def _selected_shape(shape: list[Any], key: Any) -> tuple[int | None, ...] | None:
    """Returns what is known of the shape that slices and at most one mask select."""
    parts, known = key if type(key) is tuple else (key,), list[int | None]()
    for part in parts:
        if isinstance(part, slice) and shape:
            size = shape.pop(0)
            is_made_up = marks.source_in(part) or GUESSES.is_guessed(size)
            known.append(None if is_made_up else len(range(size)[part]))
        elif marks.has_dtype(part, "bool") and part.shape and sum(map(marks.is_array, parts)) == 1:
            del shape[: len(part.shape)]
            known.append(None)
        else:
            return None
    return (*known, *(None if GUESSES.is_guessed(size) else int(size) for size in shape))


def _held(owner: Any, key: Any) -> Any:
    return owner.get(key) if isinstance(owner, dict) else perform(operator.getitem, owner, key)


def _is_object(owner: Any) -> bool:
    return not marks.is_array(owner) and not isinstance(owner, bytes | str)
