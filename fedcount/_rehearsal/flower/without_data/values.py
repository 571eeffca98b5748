"""Gives made-up metrics and settings the types that Flower checks for."""

import functools
import re
import sys
from typing import Any

import numpy as np

from fedcount._no_data import control, marks
from fedcount._no_data.skipping import perform
from fedcount._no_data.state import STATE, Source
from fedcount._no_data.unknown import Number, as_unknown, change, is_unknown, number, text, unknown
from fedcount._rehearsal.flower.without_data import arrays

# A ConfigRecord also takes text and bytes, so there only its name says that a result is a number.
_METRIC = re.compile(
    r"(?<![a-z])(loss|acc|accuracy|auc|f1|score|precision|recall|error|epsilon|r?mse|mae|r2"
    r"|perplexity|dice|iou|norm|lr)(?![a-z])",
    re.IGNORECASE,
)
_NUMBER_OF_EXAMPLES = re.compile(r"num.?(examples|samples)")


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
            change(record, as_unknown(key), key)
            key = key if isinstance(key, str) else text(key)
        if kind in ("Array", "Parameters"):
            value = arrays.encoded(arrays.sendable(value)) if is_unknown(value) else value
        elif STATE.has_marks:
            value = sendable(key, value, in_metrics=kind.startswith("Metric"))
        perform(set_item, record, key, value)

    return conforming


def sendable(key: str, value: Any, *, in_metrics: bool = False) -> Any:
    """Returns what goes in a record for an unknown: one number, or a marked text or list."""
    if is_unknown(value):
        return _for_unknown(key, as_unknown(value), in_metrics)
    if isinstance(value, np.float64) and marks.source_of(value):
        return number(float(value))
    if not isinstance(value, list) or not marks.source_in(value):
        return value
    items = [sendable(key, item, in_metrics=in_metrics) for item in value]
    if any(map(is_unknown, items)):
        return _for_unknown(key, unknown("many", *map(as_unknown, items)), in_metrics)
    if not all(isinstance(item, int | float) for item in items):
        return value
    is_whole = all(isinstance(item, int) for item in items)
    return [number(item if is_whole else float(item)) for item in items]


def _for_unknown(key: str, stand_in: Any, in_metrics: bool) -> Any:
    kind = getattr(stand_in, "_kind", "many")
    if _NUMBER_OF_EXAMPLES.fullmatch(key):
        return number(STATE.count, Source.DATA)
    if kind == "truth" and not in_metrics:
        return number(True)
    if kind == "number" or (kind in ("result", "truth") and (in_metrics or _METRIC.search(key))):
        return number(STATE.number())
    if in_metrics:
        STATE.change(numbers := [number(STATE.number())], unknown("many", stand_in))
        return numbers
    made = text(stand_in)
    made._sample, made._line = stand_in._sample, stand_in._line or made._line
    return made


def conform_fields(thing: Any) -> None:
    """Does that for each field of an Ins or a Res."""
    for name, value in vars(thing).items():
        if name in ("config", "metrics", "properties"):
            vars(thing)[name] = _all_sendable(value)
        elif name in ("loss", "num_examples"):
            vars(thing)[name] = _number(name, value)


def _all_sendable(entries: Any) -> Any:
    if not marks.source_in(entries):
        return entries
    return {key: sendable(key, value) for key, value in arrays.known_keys(entries).items()}


def _number(name: str, value: Any) -> Any:
    if isinstance(value, Number) or not marks.source_of(value):
        return value
    return number(STATE.number()) if name == "loss" else number(STATE.count, Source.DATA)


def _wrap_methods(kind: Any, /, **_options: Any) -> None:
    """Flower checks the types of what a NumPyClient returns. The client's own calls pass by."""

    def wrapping(method: Any, name: str) -> Any:
        @functools.wraps(method)
        def wrapped(client: Any, *args: Any, **kwargs: Any) -> Any:
            if not arrays.is_called_by_flower():
                return perform(method, client, *args, **kwargs)
            outcome = perform(method, client, *map(arrays.arrived, args), **kwargs)
            return _returned(name, outcome) if STATE.has_marks else outcome

        return wrapped

    for name in ("get_parameters", "get_properties", "fit", "evaluate"):
        if marks.is_apps(method := getattr(kind, name)):
            setattr(kind, name, wrapping(method, name))


def _returned(method: str, outcome: Any) -> Any:
    if method == "get_parameters":
        return arrays.all_sendable(outcome)
    if method == "get_properties":
        return _all_sendable(outcome)
    first, examples, metrics = control.unpacked(outcome, (None,) * 3)
    first = arrays.all_sendable(first) if method == "fit" else _number("loss", first)
    return first, _number("num_examples", examples), _all_sendable(metrics)
