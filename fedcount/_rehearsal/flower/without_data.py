"""Gets marks and unknowns into Flower's messages, through its strategies and mods, and out again.

An unknown array travels as a placeholder, whose shape no real array has. Flower encodes every
array with `np.save` and decodes it with `np.load`, so that is where a mark passes to its bytes.
"""

import copy
import functools
import inspect
import json
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fedcount._core.app_files import AppFiles
from fedcount._core.errors import FedcountError
from fedcount._core.loaded import is_a
from fedcount._no_data import child, control, marks, skipping
from fedcount._no_data.libraries import python
from fedcount._no_data.skipping import Action, Call, Library, perform
from fedcount._no_data.state import STATE, TEXT_MARK, VERDICT, Source, app_line, stands_for
from fedcount._no_data.unknown import (
    Number,
    Unknown,
    as_unknown,
    change,
    is_unknown,
    number,
    plain,
    text,
    unknown,
)
from fedcount._runs.events import Noted

# A ConfigRecord also takes text and bytes, so there only its name says that a result is a number.
_METRIC = re.compile(
    r"(?<![a-z])(loss|acc|accuracy|auc|f1|score|precision|recall|error|epsilon|r?mse|mae|r2"
    r"|perplexity|dice|iou|norm)(?![a-z])",
    re.IGNORECASE,
)
_NUMBER_OF_EXAMPLES = re.compile(r"num.?(examples|samples)")
_SHAPES_THE_RUN = re.compile(
    r"num_(rounds|clients|supernodes)|fraction_\w+|min_\w+_(clients|nodes)"
)
_STARTS = re.compile("start_|run_")
_TAKES_ARRAYS = re.compile(r"ArrayRecord|ndarrays_to_\w+|from_(numpy_ndarrays|\w+_dict)")
_TAKES_ARRAY = re.compile(
    r"Array|array_from_numpy|ndarray_to_bytes|from_(numpy_ndarray|torch_tensor)"
)

run_source, turn, failed, copied = child.run_source, child.turn, child.failed, python.carry_marks


class Marks(NamedTuple):
    """What travels beside a message.

    Attributes:
      contents: The mark of each piece of bytes, by its hash.
      entries: For each record or dict, its own name and its entries with their marks. An array's
        entry holds only the key under which it travels.
      fields: The marked fields of an Ins or a Res.
    """

    contents: dict[int | str, Any]
    entries: dict[str, tuple[str, dict[str, Any]]]
    fields: dict[str, Any]


def install(setting: dict[str, Any], own: AppFiles, emit: Callable[[Noted], None]) -> None:
    common, client = sys.modules["flwr.common"], sys.modules["flwr.client"]
    for kind in ("Metric", "Config", "Array", "Metrics", "Configs", "Parameters"):
        record = vars(sys.modules.get("flwr.app", common)).get(f"{kind}Record")
        if record is not None and not hasattr(record.__setitem__, "__wrapped__"):
            record.__setitem__ = _conforming(record.__setitem__, kind)
    client.NumPyClient.__init_subclass__ = classmethod(_wrap_methods)
    vars(np).update(save=_saving(np.save), load=_loading(np.load))
    child.install(setting, own, emit, Library(rule))


def count(value: Any, noun: str) -> int:
    """Returns a number of rounds or of clients, or a list's length, unless the data decided it."""
    if isinstance(value, Number) or is_unknown(value):
        raise FedcountError(
            f"{app_line()}: the data decides the number of {noun}; set it outright, or rehearse"
            " with data"
        )
    return int(value) if hasattr(value, "__index__") else len(value)


def rule(call: Call) -> Action | None:
    name, first = call.name, next(iter(call.arguments), None)
    if name in ("sample", "choice", "shuffle", "permutation") and _are_clients(first):
        if "random" in STATE.party.unused or marks.source_in(call.arguments):
            return None
        STATE.note("drew clients", app_line())
        return call.run
    owners = type(call.owner).__mro__ if call.library != "torch" else ()
    if call.library != "flwr" and not any(one.__module__.startswith("flwr.") for one in owners):
        return None
    if name in ("get", "pop") and isinstance(call.owner, Mapping) and marks.source_in(first):
        return functools.partial(skipping.skip, call)
    for key, value in call.kwargs.items():
        if _SHAPES_THE_RUN.fullmatch(key) and marks.source_of(value):
            STATE.note("stuck", f"{app_line()}: the data decides {key}")
            return functools.partial(
                skipping.call_from_app, call.function, *call.args, **call.kwargs | {key: 1}
            )
    return functools.partial(_run, call)


def _are_clients(things: Any) -> bool:
    nodes = STATE.kept.get("nodes", ())
    first = things[0] if isinstance(things, list) and things else None
    return is_a(first, "flwr.server.client_proxy", "ClientProxy") or (
        type(first) is int and first in nodes
    )


def _run(call: Call) -> Any:
    """Runs a call of Flower's, with placeholders for the unknown arrays that it is to take."""
    name, args, kwargs = call.name, list(call.args), dict(call.kwargs)
    given: Any = args if args else kwargs
    at = 0 if args else next(iter(kwargs), None)
    if not STATE.has_marks:
        given = None
    elif name == "Parameters" or (name == "Array" and len(call.arguments) > 1):
        for key in [*range(len(args)), *kwargs]:
            given = args if isinstance(key, int) else kwargs
            if key in ("tensors", 0) and name == "Parameters":
                given[key] = [
                    _bytes(one) if isinstance(one, np.ndarray) else one
                    for one in _arrays(given[key])
                ]
            elif key in ("data", 3):
                given[key] = _bytes(_array(given[key])) if is_unknown(given[key]) else given[key]
            elif marks.source_in(given[key]):
                given[key] = (1,) if key in ("shape", 1) else "float32"
    elif given and (_TAKES_ARRAY.fullmatch(name) or _TAKES_ARRAYS.fullmatch(name)):
        given[at] = (_array if _TAKES_ARRAY.fullmatch(name) else _arrays)(given[at])
        if name == "ArrayRecord" and isinstance(given[at], dict) and marks.source_in(given[at]):
            args, kwargs = [{key: _as_flowers(one) for key, one in given[at].items()}], {}
    elif given and (name.endswith(("Record", "RecordDict", "RecordSet")) or name == "update"):
        given[at] = _entries(given[at], name)
    elif call.unknowns and inspect.isfunction(call.function) and not _STARTS.match(name):
        return skipping.skip(call)
    result = perform(call.function, *args, **kwargs)
    if name == "get_node_ids":
        STATE.kept["nodes"] = set(result)
    if not STATE.has_marks:
        return result
    if name == "to_torch_state_dict":
        for key, array in call.owner.items():
            stand_in = as_unknown(array.data)
            result[key] = (
                marks.mark(result[key], marks.source_of(array.data))
                if stand_in is None
                else stand_in
            )
    if re.search("aggregate$|privacy$", call.module) and call.owner is None:
        marks.mark([result, call.written], wholes=False)
    if name.endswith(("Ins", "Res")):
        _conform_fields(result)
    is_decoded = (
        name.endswith(("numpy", "ndarray", "ndarrays", "state_dict")) and "from" not in name
    )
    return _arrived(result) if is_decoded or name.startswith("aggregate") else result


def _saving(save: Any) -> Any:
    @functools.wraps(save)
    def saving(file: Any, array: Any, *args: Any, **kwargs: Any) -> None:
        perform(save, file, array, *args, **kwargs)
        if STATE.has_marks and sys._getframe(1).f_globals["__name__"].startswith("flwr."):
            # An array that the app never handed over is Flower's own work, such as an average.
            mark = STATE.marks.get(marks.memory(array))
            mark = Source.VALUES if mark is None else mark
            if stands_for(np.shape(array)):
                mark = STATE.changed.get(array)
                mark = STATE.kept.get("placeholder", unknown("data")) if mark is None else mark
            if mark is not Source.NONE:
                STATE.contents[hash(file.getvalue())] = mark

    return saving


def _loading(load: Any) -> Any:
    @functools.wraps(load)
    def loading(file: Any, *args: Any, **kwargs: Any) -> Any:
        array = perform(load, file, *args, **kwargs)
        if STATE.has_marks and sys._getframe(1).f_globals["__name__"].startswith("flwr."):
            mark = STATE.contents.get(hash(file.getvalue()), Source.NONE)
            STATE.change(array, mark) if isinstance(mark, Unknown) else marks.mark(array, mark)
        return array

    return loading


def _array(value: Any, many: bool = False) -> Any:
    """Returns an array that Flower can take: a placeholder for an unknown one."""
    stand_in = as_unknown(value)
    if stand_in is None:
        if marks.is_array(value):
            STATE.marks.set(marks.memory(value), marks.source_of(value))
        return value
    if getattr(stand_in, "_items", ()) and isinstance(stand_in._items[0], Number):
        return marks.mark(np.array(marks.plain_nest(stand_in._items)))
    made = unknown("data", stand_in)
    made._sample, made._rank = stand_in._sample, getattr(stand_in, "_rank", 0)
    made._line = stand_in._line or made._line
    array = np.full(STATE.placeholder_shape(many=many), STATE.chance.random(), "float32")
    STATE.change(array, made)
    STATE.kept["placeholder"] = made
    return array


def _arrays(arrays: Any) -> Any:
    if isinstance(arrays, Mapping):
        return {key: _array(one, is_unknown(key)) for key, one in _entries(arrays).items()}
    if is_unknown(arrays):
        return [_array(arrays, many=True)]
    return [_array(one) for one in arrays] if isinstance(arrays, list) else arrays


def _as_flowers(array: Any) -> Any:
    if is_a(array, "torch", "Tensor"):
        array = array.detach().cpu().numpy()
    common = sys.modules["flwr.common"]
    convert = getattr(common.Array, "from_numpy_ndarray", None) or common.array_from_numpy
    return convert(array) if marks.is_array(array) else array


def _bytes(array: Any) -> Any:
    return sys.modules["flwr.common"].ndarray_to_bytes(array)


def _arrived(arrays: Any) -> Any:
    """Turns placeholders back into unknowns."""
    items = list(arrays.values()) if isinstance(arrays, dict) else arrays
    for one in items if isinstance(items, list) else [items]:
        if isinstance(one, np.ndarray) and stands_for(one.shape):
            STATE.change(one, STATE.kept.get("placeholder", unknown("data")))
            if stands_for(one.shape) == "arrays":
                return as_unknown(one)
    return marks.mapped(
        lambda one: one if as_unknown(one) is None or not marks.is_array(one) else as_unknown(one),
        arrays,
    )


def _entries(values: Any, kind: str = "") -> Any:
    """Returns a dict for a record. Where the data decides its keys, one more stands for them."""
    if not isinstance(values, Mapping) and not is_unknown(values):
        return values
    known = values if isinstance(values, Mapping) else {}
    entries = {key: value for key, value in known.items() if not marks.source_of(key)}
    causes = [as_unknown(values), *(key for key in known if marks.source_of(key))]
    if causes[0] is None and len(causes) == 1:
        return values
    rest = unknown("many", *causes)
    is_nested = kind.endswith(("Dict", "Set"))
    return entries | {
        text(rest): sys.modules["flwr.app"].ConfigRecord({text(rest): rest}) if is_nested else rest
    }


def _conforming(set_item: Any, kind: str) -> Any:
    @functools.wraps(set_item)
    def conforming(record: Any, key: Any, value: Any) -> None:
        if marks.source_of(key):
            change(record, as_unknown(key), key)
            key = key if isinstance(key, str) else text(key)
        if kind in ("Array", "Parameters"):
            value = _as_flowers(_array(value)) if is_unknown(value) else value
        elif STATE.has_marks:
            value = _value(key, value, in_metrics=kind.startswith("Metric"))
        perform(set_item, record, key, value)

    return conforming


def _value(key: str, value: Any, *, in_metrics: bool = False) -> Any:
    """Returns what goes in a record for an unknown: one number, or a marked text or list."""
    stand_in = as_unknown(value)
    if stand_in is None:
        if isinstance(value, np.float64) and marks.source_of(value):
            return number(float(value))
        if not isinstance(value, list) or not marks.source_in(value):
            return value
        items = [_value(key, item, in_metrics=in_metrics) for item in value]
        if not any(map(is_unknown, items)):
            is_whole = all(isinstance(item, int) for item in items)
            return (
                value
                if all(isinstance(item, bytes) for item in items)
                else [number(one if is_whole else float(one)) for one in items]
            )
        stand_in = unknown("many", *map(as_unknown, items))
    kind = getattr(stand_in, "_kind", "many")
    if _NUMBER_OF_EXAMPLES.fullmatch(key):
        return number(STATE.count, Source.DATA)
    if kind == "truth" and not in_metrics:
        return number(True)
    if kind == "number" or (kind in ("result", "truth") and (in_metrics or _METRIC.search(key))):
        return number(STATE.number())
    made: Any = text(stand_in)
    made._sample, made._line = stand_in._sample, stand_in._line or made._line
    if in_metrics:
        STATE.change(made := [number(STATE.number())], unknown("many", stand_in))
    return made


def _conform_fields(thing: Any) -> None:
    """Gives the fields of an Ins or a Res the types that Flower expects."""
    for name, value in vars(thing).items():
        if name in ("config", "metrics", "properties"):
            vars(thing)[name] = _values(value)
        elif name in ("loss", "num_examples") and marks.source_of(value):
            vars(thing)[name] = _number(name, value)


def _values(values: Any) -> Any:
    if not marks.source_in(values):
        return values
    return {key: _value(key, value) for key, value in _entries(values).items()}


def _number(name: str, value: Any) -> Any:
    if isinstance(value, Number) or not marks.source_of(value):
        return value
    return number(STATE.number()) if name == "loss" else number(STATE.count, Source.DATA)


def _wrap_methods(kind: Any, /, **_options: Any) -> None:
    """Flower checks the types of what a NumPyClient returns. The client's own calls pass by."""

    def wrapping(method: Any, name: str) -> Any:
        @functools.wraps(method)
        def wrapped(client: Any, *args: Any, **kwargs: Any) -> Any:
            if not sys._getframe(1).f_globals["__name__"].startswith("flwr."):
                return perform(method, client, *args, **kwargs)
            outcome = perform(method, client, *map(_arrived, args), **kwargs)
            if not STATE.has_marks or name.startswith("get"):
                return {"get_parameters": _arrays, "get_properties": _values}.get(name, plain)(
                    outcome
                )
            first, examples, metrics = control.unpacked(outcome, (None,) * 3)
            first = _arrays(first) if name == "fit" else _number("loss", first)
            return first, _number("num_examples", examples), _values(metrics)

        return wrapped

    for name in ("get_parameters", "get_properties", "fit", "evaluate"):
        if marks.is_apps(method := getattr(kind, name)):
            setattr(kind, name, wrapping(method, name))


def sending(sent: Any, to: Any = None) -> tuple[Any, Marks | None]:
    """Returns a copy of a Message, an Ins or a Res that holds only plain values, and its marks.

    The copy has one more entry if it has unknown sizes, or if a marked value chose to send it.
    """
    is_message = hasattr(sent, "has_content")
    if not STATE.has_marks or (is_message and not sent.has_content()):
        return sent, None
    outgoing, found = copy.copy(sent), Marks({}, {}, {})
    verdict: dict[str, Any] = {"sizes": {}}
    if is_message:
        to = sent.metadata.dst_node_id
        sent.metadata.dst_node_id = plain(to)
        tables = dict(sent.content)
    else:
        _conform_fields(outgoing)
        found.fields.update(
            {key: one for key, one in vars(outgoing).items() if isinstance(one, Number)}
        )
        vars(outgoing).update(marks.plain_nest(found.fields))
        tables = {key: one for key, one in vars(outgoing).items() if isinstance(one, dict)}
        for at, data in enumerate(getattr(getattr(sent, "parameters", None), "tensors", ())):
            _take_marks(f"parameters/{at}", data, found, verdict)
    source = max(
        map(marks.source_of, marks.found_in(to, fields=True, depth=7)), default=Source.NONE
    )
    if source is Source.RANDOM:
        STATE.note("drew clients", app_line())
    if STATE.party.client is None and (STATE.party.loops or source > Source.RANDOM):
        verdict["chosen"] = (
            next((one.cause._line for one in STATE.party.loops), "")
            or STATE.kept.get("last choice", "")
            or app_line()
        )
    plains: dict[str, dict[str, Any]] = {}
    for name, table in tables.items():
        label = f"{TEXT_MARK}{len(plains)}" if is_unknown(name) else name
        plains[label], entries = {}, {}
        for at, (key, value) in enumerate(
            _entries(table).items() if not hasattr(table, "count_bytes") else table.items()
        ):
            path = (
                f"{key.partition(TEXT_MARK)[0] if TEXT_MARK in key else ''}{TEXT_MARK}{at}"
                if is_unknown(key)
                else key
            )
            is_array = hasattr(value, "stype")
            value = (  # noqa: PLW2901
                value
                if is_array
                else _value(key, value, in_metrics="Metric" in type(table).__name__)
            )
            _take_marks(
                f"{label}/{path}", [name, key, value.data if is_array else value], found, verdict
            )
            plains[label][path] = marks.plain_nest(value)
            entries[key] = path if is_array else (value, STATE.changed.get(value))
        found.entries[label] = name, entries
    extra = {VERDICT + json.dumps(verdict): 0} if len(verdict) > 1 or verdict["sizes"] else {}
    if is_message:
        records = {
            label: type(table)(plains[label])
            for label, table in zip(plains, tables.values(), strict=True)
        }
        records |= {"fedcount": sys.modules["flwr.app"].ConfigRecord(extra)} if extra else {}
        outgoing.content = type(sent.content)(records)
    else:
        vars(outgoing).update({key: one | extra for key, one in plains.items()})
    return outgoing, found


def _take_marks(path: str, value: Any, found: Marks, verdict: dict[str, Any]) -> None:
    for one in marks.found_in(value):
        if is_unknown(one):
            verdict["sizes"].setdefault(path, one._line)
    last = value[-1] if isinstance(value, list) else value
    for data in last if isinstance(last, list) else [last]:
        if type(data) in (bytes, str) and hash(data) in STATE.contents:
            found.contents[hash(data)] = STATE.contents[hash(data)]


def receiving(received: Any, found: Marks | None) -> None:
    """Puts the marks back on the receiver's copy of what `sending` returned."""
    if found is None:
        return
    STATE.has_marks = True
    STATE.contents.update(found.contents)
    is_message = hasattr(received, "has_content")
    tables = dict(received.content) if is_message else dict(vars(received))
    made = {}
    for label, (name, entries) in found.entries.items():
        made[name] = table = type(tables[label])()
        for key, entry in entries.items():
            value, stand_in = (tables[label][entry], None) if isinstance(entry, str) else entry
            table[key] = value = copy.copy(value) if isinstance(value, list) else value
            if stand_in is not None:
                STATE.change(table[key], stand_in)
    if is_message:
        received.content = type(received.content)(made)
    else:
        vars(received).update(found.fields | made)
