"""Carries marked and unknown arrays through Flower's encoding.

An unknown array travels as a placeholder, whose shape no real array has. Flower encodes every
array with `np.save` and decodes it with `np.load`, so that is where a mark passes to its bytes.
"""

import functools
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from fedcount._core.loaded import is_a
from fedcount._no_data import marks, placeholders
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.library_call import perform
from fedcount._no_data.made_up import Number
from fedcount._no_data.unknown import Unknown, as_unknown, is_unknown, text, unknown

# The last unknown that was sent, which is the best cause for one that Flower computes from others.
_sent_last: list[Unknown] = []


def install() -> None:
    save, load = np.save, np.load

    @functools.wraps(save)
    def saving(file: Any, array: Any, *args: Any, **kwargs: Any) -> None:
        perform(save, file, array, *args, **kwargs)
        if LEDGER.has_marks and is_called_by_flower() and (mark := _mark(array)) is not Source.NONE:
            LEDGER.contents[hash(file.getvalue())] = mark

    @functools.wraps(load)
    def loading(file: Any, *args: Any, **kwargs: Any) -> Any:
        array = perform(load, file, *args, **kwargs)
        if LEDGER.has_marks and is_called_by_flower():
            mark = LEDGER.contents.get(hash(file.getvalue()), Source.NONE)
            if isinstance(mark, Unknown):
                LEDGER.replace(array, mark)
            else:
                marks.mark(array, mark)
        return array

    vars(np).update(save=saving, load=loading)


def is_called_by_flower() -> bool:
    return str(sys._getframe(2).f_globals.get("__name__")).startswith("flwr.")


def _mark(array: Any) -> Any:
    """Returns the `Source` of an array that Flower encodes, or the unknown that it stands for."""
    if placeholders.stands_for(np.shape(array)):
        stand_in = LEDGER.stand_ins.get(array)
        return _last_unknown() if stand_in is None else stand_in
    # An array that the program never handed over is Flower's own work, such as an average.
    source = LEDGER.sources.get(marks.memory(array))
    return Source.VALUES if source is None else source


def _last_unknown() -> Any:
    """Returns the unknown for a placeholder that Flower computed from others."""
    return unknown("data", *_sent_last)


def sendable(value: Any, many: bool = False) -> Any:
    """Returns an array that Flower can take: a placeholder for an unknown one, or for `many`."""
    stand_in = as_unknown(value)
    if stand_in is None:
        if marks.is_array(value):
            LEDGER.sources.set(marks.memory(value), marks.source_of(value))
        return value
    if getattr(stand_in, "_items", ()) and isinstance(stand_in._items[0], Number):
        return marks.mark(np.array(marks.plain_nest(stand_in._items)))
    made = unknown("data", stand_in)
    _sent_last[:] = [made]
    made._sample, made._line, made._is_decided = (
        stand_in._sample,
        stand_in._line or made._line,
        True,
    )
    if isinstance(stand_in, Unknown) and not many:
        made._outline, made._is_reduced = stand_in._outline, stand_in._is_reduced
    shape = placeholders.shape(GUESSES.length, is_many=many)
    placeholder = np.full(shape, GUESSES.chance.random(), "float32")
    LEDGER.replace(placeholder, made)
    return placeholder


def all_sendable(arrays: Any) -> Any:
    """Does `sendable` for a list or a dict of arrays."""
    if isinstance(arrays, Mapping):
        return {key: sendable(one, is_unknown(key)) for key, one in known_keys(arrays).items()}
    if is_unknown(arrays):
        return [sendable(arrays, many=True)]
    return [sendable(one) for one in arrays] if isinstance(arrays, list) else arrays


def known_keys(entries: Any, holds_records: bool = False) -> Any:
    """Returns a dict for a record. Where the data decides its keys, one more stands for them."""
    given = entries if isinstance(entries, Mapping) else {}
    marked = [key for key in given if marks.source_of(key)]
    if not marked and not is_unknown(entries):
        return entries
    rest = unknown("many", as_unknown(entries), *marked)
    last = sys.modules["flwr.app"].ConfigRecord({text(rest): rest}) if holds_records else rest
    return {key: one for key, one in given.items() if not marks.source_of(key)} | {text(rest): last}


def encoded(array: Any) -> Any:
    """Returns Flower's `Array` for an array or a tensor."""
    if is_a(array, "torch", "Tensor"):
        array = array.detach().cpu().numpy()
    common = sys.modules["flwr.common"]
    convert = getattr(common.Array, "from_numpy_ndarray", None) or common.array_from_numpy
    return convert(array) if marks.is_array(array) else array


def as_bytes(array: Any) -> Any:
    is_array = isinstance(array, np.ndarray)
    return sys.modules["flwr.common"].ndarray_to_bytes(array) if is_array else array


def arrived(arrays: Any) -> Any:
    """Turns the placeholders among decoded arrays back into unknowns."""
    items = list(arrays.values()) if isinstance(arrays, dict) else arrays
    for one in items if isinstance(items, list) else [items]:
        if isinstance(one, np.ndarray) and placeholders.stands_for(one.shape):
            LEDGER.replace(one, _last_unknown())
            if placeholders.stands_for(one.shape) == "arrays":
                return as_unknown(one)
    return marks.mapped(
        lambda one: as_unknown(one) if marks.is_array(one) and is_unknown(one) else one, arrays
    )
