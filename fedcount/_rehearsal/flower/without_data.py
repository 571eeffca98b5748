"""Gets unknowns into Flower's records, through its strategies and mods, and out again.

An unknown array travels as a placeholder, whose shape no real array has and no two worlds share.
"""

import contextlib
import functools
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fedcount._core.app_files import AppFiles
from fedcount._core.loaded import is_a
from fedcount._no_data import child, weights
from fedcount._no_data.skipping import Call
from fedcount._no_data.unknown import (
    Unknown,
    UnknownFloat,
    UnknownInt,
    holds_unknown,
    is_unknown,
    is_unknown_number,
    plain,
    unknown,
    unknown_text,
)
from fedcount._no_data.world import WORLD, stands_for
from fedcount._runs.events import Noted

# A ConfigRecord also takes text and bytes, so there only its name says that a result is a number.
_METRIC = re.compile(
    r"(?<![a-z])(loss|acc|accuracy|auc|f1|score|precision|recall|error|epsilon|r?mse|mae|r2"
    r"|perplexity|dice|iou|norm)(?![a-z])",
    re.IGNORECASE,
)
_NUMBER_OF_EXAMPLES = re.compile(r"num.?(examples|samples)")
_TAKES_ARRAYS = frozenset(
    """ArrayRecord ndarrays_to_parameters from_numpy_ndarrays from_torch_state_dict
    from_array_dict""".split()
)
_TAKES_ARRAY = frozenset("Array array_from_numpy from_numpy_ndarray from_torch_tensor".split())
_GIVES_ARRAYS = frozenset(
    "numpy to_numpy_ndarrays to_torch_state_dict parameters_to_ndarrays bytes_to_ndarray".split()
)
# Where a record that was sent keeps the unknown numbers that it held.
_TAKEN_OUT = "_fedcount_unknowns"


def placeholder(*, many: bool = False) -> Any:
    """Stands for one array or, with `many`, for an unknown number of them."""
    return np.ones(WORLD.placeholder_shape(many=many), "float32")


def install(setting: dict[str, Any], own: AppFiles, emit: Callable[[Noted], None]) -> None:
    from flwr.app import ArrayRecord, ConfigRecord, MetricRecord
    from flwr.client import NumPyClient
    from flwr.clientapp import ClientApp

    for record, conform in (
        (MetricRecord, functools.partial(_value, in_metrics=True)),
        (ConfigRecord, functools.partial(_value, in_metrics=False)),
        (ArrayRecord, lambda _, value: _array(value)),
    ):
        record.__setitem__ = _conforming(record.__setitem__, conform)
    NumPyClient.to_client = _wrapping_methods(NumPyClient.to_client)
    ClientApp.__call__ = _as_client(ClientApp.__call__)
    child.install(setting, own, emit, rule)


def rule(call: Call) -> Callable[[], Any] | None:
    if call.library != "flwr" and not type(call.owner).__module__.startswith("flwr."):
        return None
    first = next(iter([*call.args, *call.kwargs.values()]), None)
    if call.name in _GIVES_ARRAYS:
        return lambda: unknown("data") if call.unknowns else _arrived(call.run())
    if all(map(is_unknown_number, call.unknowns)):
        return call.run
    if call.name in _TAKES_ARRAY:
        return lambda: _array(first if is_unknown(first) else unknown("data"))
    if call.name in _TAKES_ARRAYS:
        return functools.partial(_arrays_made, call, first)
    if call.name == "Parameters":
        return functools.partial(_arrays_made, call, unknown("data"))
    if call.name in ("MetricRecord", "ConfigRecord"):
        return functools.partial(call.function, _values(first))
    if call.name == "update" and is_unknown(first):
        return functools.partial(call.function, _values(first))
    if call.name in ("FitRes", "EvaluateRes", "FitIns", "EvaluateIns"):
        fields = {"metrics", "config"} & set(call.kwargs)
        return functools.partial(call.run, **{key: _values(call.kwargs[key]) for key in fields})
    return call.run if call.owner is not None or isinstance(call.function, type) else None


run_source = child.run_source


def sending(sent: Any, to: Any = None) -> tuple[Any, Any]:
    """Returns a message as it is to be counted and copied, and the marks that travel beside it."""
    if not hasattr(sent, "has_content") or not sent.has_content():
        return sent, {}
    before_sending(sent)
    return sent, {name: vars(one).get(_TAKEN_OUT, {}) for name, one in sent.content.items()}


def receiving(received: Any, marks: Any) -> None:
    for name, values in marks.items():
        received.content[name].update(values)


@contextlib.contextmanager
def turn(client: int) -> Iterator[None]:
    WORLD.start_client(client)
    try:
        yield
    finally:
        WORLD.in_client = False
        weights.forget()


def copied(memo: dict[int, Any]) -> None:
    """Carries the marks over to what `copy.deepcopy` made with this memo."""
    for original in memo.get(id(memo), ()):
        if WORLD.is_changed(original):
            WORLD.change(memo[id(original)])


def failed(error: BaseException) -> None:
    """Tells the parent what it needs to explain an error that ends the app."""
    WORLD.note("traceback", "".join(traceback.format_exception(error)))


def before_sending(message: Any) -> None:
    """Leaves only plain numbers in a message."""
    if not WORLD.met_data or not message.has_content():
        return
    content = message.content
    for record in [*content.metric_records.values(), *content.config_records.values()]:
        for key in list(record):
            # The app may have added to a list since it put it in the record.
            record.update({key: record[key]} if holds_unknown(record[key]) else {})
            value = record[key]
            numbers = value if isinstance(value, list) else [value]
            if any(map(is_unknown_number, numbers)):
                record[key] = list(map(plain, value)) if numbers is value else plain(value)
                vars(record).setdefault(_TAKEN_OUT, {})[key] = value


def after_copying(original: Any, copy: Any) -> None:
    for name, record in original.content.items() if original.has_content() else ():
        copy.content[name].update(vars(record).get(_TAKEN_OUT, {}))


def _conforming(set_item: Any, conform: Callable[[str, Any], Any]) -> Any:
    def conforming(record: Any, key: Any, value: Any) -> None:
        key = unknown_text() if is_unknown(key) else key
        vars(record).get(_TAKEN_OUT, {}).pop(key, None)
        set_item(record, key, conform(key, value) if holds_unknown(value) else value)

    return conforming


def _value(key: str, value: Any, *, in_metrics: bool) -> Any:
    """What goes in a record for an unknown: one number, or something as long as the world says."""
    if isinstance(value, list) and not is_unknown(value):
        items = [_value(key, item, in_metrics=in_metrics) for item in value]
        if all(isinstance(item, int | float) for item in items):
            whole = all(isinstance(item, int) for item in items)
            return [_number(whole) for _ in items]
    elif _NUMBER_OF_EXAMPLES.fullmatch(key) or isinstance(value, UnknownInt):
        return _number(whole=True)
    elif not is_unknown(value):
        return value
    elif isinstance(value, UnknownFloat):
        return _number(whole=False)
    elif isinstance(value, Unknown):
        if value._kind == "truth" and not in_metrics:
            return bool(value)
        named = in_metrics or _METRIC.search(key)
        if value._kind == "number" or (value._kind in ("result", "truth") and named):
            return _number(whole=False)
    if not in_metrics:
        return unknown_text()
    items = [_number(whole=False) for _ in range(WORLD.length)]
    WORLD.change(items)
    return items


def _number(whole: bool) -> Any:
    return UnknownInt(WORLD.count) if whole else UnknownFloat(WORLD.number())


def _values(values: Any) -> Any:
    """A dict for a record. Where the data decides its keys, one more key stands for them."""
    if not is_unknown(values):
        return values
    known = values if isinstance(values, dict) else {}
    return {**known, unknown_text(): unknown("many")}


def _in_place_of(value: Any, *, many: bool = False) -> Any:
    items = value._items if isinstance(value, Unknown) else ()
    is_counts = items and all(map(is_unknown_number, items))
    return np.array(list(map(plain, items))) if is_counts else placeholder(many=many)


def _array(value: Any, *, many: bool = False) -> Any:
    from flwr.app import Array

    if is_unknown(value):
        return Array(_in_place_of(value, many=many))
    if is_a(value, "torch", "Tensor"):
        value = value.detach().cpu().numpy()
    return value if isinstance(value, Array) else Array(value)


def _ndarrays(arrays: Any) -> list[Any]:
    if is_unknown(arrays):
        return [placeholder(many=True)]
    return [_in_place_of(array) if is_unknown(array) else array for array in arrays]


def _arrays_made(call: Call, arrays: Any) -> Any:
    from flwr.app import ArrayRecord
    from flwr.common import ndarrays_to_parameters

    if call.name in ("ndarrays_to_parameters", "Parameters"):
        return ndarrays_to_parameters(_ndarrays(arrays))
    if isinstance(arrays, list) and not is_unknown(arrays):
        return ArrayRecord(_ndarrays(arrays))
    known = arrays if isinstance(arrays, dict) else {}
    record = ArrayRecord({key: _array(known[key]) for key in known if not is_unknown(key)})
    if is_unknown(arrays) or holds_unknown(list(known)):
        record[unknown_text()] = _array(unknown("data"), many=True)
    return record


def _arrived(arrays: Any) -> Any:
    """Turns placeholders back into unknowns."""
    if weights.is_array(arrays):
        return unknown("data") if stands_for(arrays.shape) else arrays
    if not isinstance(arrays, list | dict):
        return arrays
    keys = list(arrays) if isinstance(arrays, dict) else range(len(arrays))
    for key in keys:
        if stands_for(arrays[key].shape) == "arrays":
            return unknown("data")
        if stands_for(arrays[key].shape):
            arrays[key] = unknown("data")
    return arrays


def _wrapping_methods(to_client: Any) -> Any:
    def wrapped(client: Any) -> Any:
        for name in ("get_parameters", "get_properties", "fit", "evaluate"):
            method = getattr(type(client), name).__get__(client)
            vars(client)[name] = functools.partial(_older_method, method, name)
        return to_client(client)

    return wrapped


def _older_method(method: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    """Flower checks the types of what a NumPyClient returns. The client's own calls pass by."""
    if not sys._getframe(1).f_globals["__name__"].startswith("flwr."):
        return method(*args, **kwargs)
    if name in ("fit", "evaluate"):
        args = (_arrived(args[0]), *args[1:])
    outcome = method(*args, **kwargs)
    if not holds_unknown(outcome):
        return outcome
    if name in ("get_parameters", "get_properties"):
        return _ndarrays(outcome) if name == "get_parameters" else _values(outcome)
    first, examples, metrics = outcome
    if name == "fit":
        first = _ndarrays(first)
    elif is_unknown(first):
        first = _number(whole=False)
    return first, _number(whole=True) if is_unknown(examples) else examples, _values(metrics)


def _as_client(call_client: Any) -> Any:
    def called(app: Any, message: Any, context: Any) -> Any:
        client = context.node_config.get("partition-id")
        with turn(abs(client) if isinstance(client, int) else 0):
            return call_client(app, message, context)

    return called
