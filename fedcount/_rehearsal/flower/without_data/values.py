"""Gives made-up metrics and settings the types that Flower checks for."""

import functools
import sys
from typing import Any

import numpy as np

from fedcount._no_data import control, marks, program
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.library_call import perform
from fedcount._no_data.made_up import Number, number
from fedcount._no_data.unknown import as_unknown, is_unknown, make_unknown, text, unknown
from fedcount._rehearsal.flower.without_data import arrays


def install() -> None:
    records = vars(sys.modules.get("flwr.app", sys.modules["flwr.common"]))
    for kind in ("Metric", "Config", "Array", "Metrics", "Configs", "Parameters"):
        record = records.get(f"{kind}Record")
        if record is not None and not hasattr(record.__setitem__, "__wrapped__"):
            record.__setitem__ = _conforming(record.__setitem__, kind)
    sys.modules["flwr.client"].NumPyClient.__init_subclass__ = classmethod(_wrap_methods)


def _conforming(set_item: Any, kind: str) -> Any:
    @functools.wraps(set_item)
    def conforming(record: Any, key: Any, value: Any) -> None:
        if marks.source_of(key):
            make_unknown(record, as_unknown(key), key)
            key = key if isinstance(key, str) else text(key)
        if kind in ("Array", "Parameters"):
            value = arrays.encoded(arrays.sendable(value)) if is_unknown(value) else value
        elif LEDGER.has_marks:
            value = sendable(value, record)
        perform(set_item, record, key, value)

    return conforming


def sendable(value: Any, record: Any = None) -> Any:
    """Returns what goes in a record, or in a plain dict: one number, or a marked text or list."""
    if is_unknown(value):
        return _for_unknown(as_unknown(value), record)
    if isinstance(value, np.float64) and marks.source_of(value):
        return number(float(value))
    if not isinstance(value, list) or not marks.source_in(value):
        return value
    items = [sendable(item, record) for item in value]
    if any(map(is_unknown, items)):
        return _for_unknown(unknown("many", *map(as_unknown, items)), record)
    if not all(isinstance(item, int | float) for item in items):
        return value
    is_whole = all(isinstance(item, int) for item in items)
    return [number(item if is_whole else float(item)) for item in items]


def _for_unknown(stand_in: Any, record: Any) -> Any:
    """Returns the marked number, list or text that takes an unknown's place in a record.

    A record refuses an array, so what is an array or a number must be a number there.
    """
    kind = getattr(stand_in, "_kind", "many")
    if record is not None:
        kind = {"array": "number", "mask": "truth"}.get(kind, kind)
    in_metrics = any(base.__name__.startswith("Metric") for base in type(record).__mro__)
    if kind in ("number", "truth"):
        return number(True if kind == "truth" and not in_metrics else GUESSES.number())
    if in_metrics:
        LEDGER.replace(numbers := [number(GUESSES.number())], unknown("many", stand_in))
        return numbers
    made = text(stand_in)
    made._sample, made._line = stand_in._sample, stand_in._line or made._line
    return made


def conform_fields(thing: Any) -> None:
    """Gives each field of an Ins or a Res, in place, a type that Flower accepts."""
    for name, value in vars(thing).items():
        if name in ("config", "metrics", "properties"):
            vars(thing)[name] = _all_sendable(value)
        elif name in ("loss", "num_examples"):
            vars(thing)[name] = _number(name, value)


def _all_sendable(entries: Any) -> Any:
    if not marks.source_in(entries):
        return entries
    return {key: sendable(value) for key, value in arrays.known_keys(entries).items()}


def _number(name: str, value: Any) -> Any:
    if isinstance(value, Number) or not marks.source_of(value):
        return value
    return number(GUESSES.number()) if name == "loss" else number(GUESSES.count, Source.DATA)


def _wrap_methods(kind: Any, /, **_options: Any) -> None:
    """Wraps the methods of the program's NumPyClient, so that Flower accepts their results.

    Flower checks the types of what a NumPyClient returns. The client's own calls pass by.
    """

    def wrapping(method: Any, name: str) -> Any:
        @functools.wraps(method)
        def wrapped(client: Any, *args: Any, **kwargs: Any) -> Any:
            if not arrays.is_called_by_flower():
                return perform(method, client, *args, **kwargs)
            outcome = perform(method, client, *map(arrays.arrived, args), **kwargs)
            return _returned(name, outcome) if LEDGER.has_marks else outcome

        return wrapped

    for name in ("get_parameters", "get_properties", "fit", "evaluate"):
        if program.is_own(method := getattr(kind, name)):
            setattr(kind, name, wrapping(method, name))


def _returned(method: str, outcome: Any) -> Any:
    if method == "get_parameters":
        return arrays.all_sendable(outcome)
    if method == "get_properties":
        return _all_sendable(outcome)
    first, examples, metrics = control.unpacked(outcome, (None,) * 3)
    first = arrays.all_sendable(first) if method == "fit" else _number("loss", first)
    return first, _number("num_examples", examples), _all_sendable(metrics)
