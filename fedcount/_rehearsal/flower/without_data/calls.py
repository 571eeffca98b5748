"""Runs the program's calls of Flower, with placeholders for what is unknown."""

import functools
import inspect
import re
from collections.abc import Mapping
from typing import Any

from fedcount._no_data import marks, skipping
from fedcount._no_data.ledger import LEDGER
from fedcount._no_data.library_call import Call, perform
from fedcount._no_data.library_hooks import Action
from fedcount._no_data.unknown import as_unknown, is_unknown
from fedcount._rehearsal.flower.without_data import arrays, clients, values

_TAKES_ARRAYS = re.compile(r"ArrayRecord|ndarrays_to_\w+|from_(numpy_ndarrays|\w+_dict)")
_TAKES_ARRAY = re.compile(
    r"Array|array_from_numpy|ndarray_to_bytes|from_(numpy_ndarray|torch_tensor)"
)
_TAKES_ENTRIES = re.compile(r"\w*Record(Dict|Set)?|update")
_ALWAYS_RUNS = re.compile(r"start_\w+|run_\w+|\w+_clients")
_GIVES_ARRAYS = re.compile(r"(?!from).*(numpy|ndarrays?|state_dict)|aggregate.*")


def rule(call: Call) -> Action | None:
    if call.name in ("sample", "choice", "shuffle", "permutation") and (
        drawn := clients.draw(call)
    ):
        return drawn
    if call.library != "flwr" and (call.library == "torch" or not clients.is_flowers(call.owner)):
        return None
    is_lookup = call.name in ("get", "pop") and isinstance(call.owner, Mapping)
    if is_lookup and marks.source_in(call.args[:1]):
        return functools.partial(skipping.skip, call)
    return clients.with_a_made_up_setting(call) or functools.partial(_run, call)


def _run(call: Call) -> Any:
    given = _conformed(call) if LEDGER.has_marks else call
    if given is None:
        return skipping.skip(call)
    result = perform(call.function, *given.args, **given.kwargs)
    return _marked(call, result) if LEDGER.has_marks else result


def _conformed(call: Call) -> Call | None:
    """Returns the call with arguments that Flower takes, or None if it is to be skipped."""
    name = call.name
    given: dict[Any, Any] = dict(enumerate(call.args)) | call.kwargs
    first = next(iter(given), None)
    if first is None:
        return call
    if name in ("Message", "create_message"):
        for key in given.keys() & {"dst_node_id", 1 if name == "Message" else 2}:
            given[key] = clients.addressee(given[key])
        for key in [key for key in given.keys() & {"group_id", 3} if is_unknown(given[key])]:
            given[key] = as_unknown(given[key])._sample or ""
    elif name == "Parameters":
        at = "tensors" if "tensors" in given else 0
        given[at] = list(map(arrays.as_bytes, arrays.all_sendable(given[at])))
    elif name == "Array" and len(given) > 1:
        given = {key: _field_of_array(key, value) for key, value in given.items()}
    elif _TAKES_ARRAY.fullmatch(name):
        given[first] = arrays.sendable(given[first])
    elif _TAKES_ARRAYS.fullmatch(name):
        made = given[first] = arrays.all_sendable(given[first])
        if name == "ArrayRecord" and isinstance(made, dict) and marks.source_in(made):
            given = {0: {key: arrays.encoded(one) for key, one in made.items()}}
    elif _TAKES_ENTRIES.fullmatch(name):
        given[first] = arrays.known_keys(given[first], name.endswith(("Dict", "Set")))
    elif call.unknowns and inspect.isfunction(call.function):
        return call if _ALWAYS_RUNS.fullmatch(name) else None
    args = tuple(value for key, value in given.items() if isinstance(key, int))
    return Call(call.function, args, {k: v for k, v in given.items() if isinstance(k, str)})


def _field_of_array(key: int | str, value: Any) -> Any:
    if key in ("data", 3):
        return arrays.as_bytes(arrays.sendable(value)) if is_unknown(value) else value
    if marks.source_in(value):
        return (1,) if key in ("shape", 1) else "float32"
    return value


def _marked(call: Call, result: Any) -> Any:
    if call.name == "to_torch_state_dict":
        for key, array in call.owner.items():
            marks.mark(result[key], marks.source_of(array.data))
            if is_unknown(array.data):
                result[key] = as_unknown(array.data)
    if re.search("aggregate$|privacy$", call.module) and call.owner is None:
        marks.mark([result, call.written], wholes=False)
    if call.name.endswith(("Ins", "Res")):
        values.conform_fields(result)
    return arrays.arrived(result) if _GIVES_ARRAYS.fullmatch(call.name) else result
