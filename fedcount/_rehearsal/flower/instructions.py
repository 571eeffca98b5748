"""Measures what the older API sends: a `FitIns`, a `FitRes`, and their like.

An app's grid carries the same things as records, so they get the paths that those records have.
"""

import dataclasses
import numbers
from collections.abc import Iterator, Mapping, MutableSequence
from typing import Any

from fedcount._core import dtypes
from fedcount._core.errors import excerpt
from fedcount._core.loaded import is_a
from fedcount._core.tensor import Tensor
from fedcount._frameworks import flower_messages
from fedcount._rehearsal.flower import transfers
from fedcount._rehearsal.flower.transfers import Method, Side
from fedcount._runs.exchanges import Measured

MESSAGE_TYPES: dict[Method, str] = {
    "get_properties": "get_properties",
    "get_parameters": "get_parameters",
    "fit": "train",
    "evaluate": "evaluate",
}
# The fields of each class, in the order of their records.
_FIELDS = {
    "getpropertiesins": ("config",),
    "getpropertiesres": ("properties", "status"),
    "getparametersins": ("config",),
    "getparametersres": ("parameters", "status"),
    "fitins": ("parameters", "config"),
    "fitres": ("metrics", "num_examples", "parameters", "status"),
    "evaluateins": ("parameters", "config"),
    "evaluateres": ("loss", "num_examples", "metrics", "status"),
}
# gRPC's prefix of a message, and the header of an HTTP/2 frame.
_FRAMING_BYTES = 5 + 9
_DEEPEST = 32


def measured(
    sent: Any, method: Method, side: Side, *, has_values: bool, is_object: bool
) -> Measured:
    """Returns all that a message holds.

    Args:
      has_values: If false, what rests on the arrays' values is left out.
      is_object: Whether it is passed as it is, with any attributes that the program gave it.
    """
    name = method.replace("_", "") + side
    further = [one for one in getattr(sent, "__dict__", ()) if one not in _FIELDS[name]]
    further = further if is_object else []
    tensors = tuple(_message_tensors(name, sent, further))
    status = getattr(sent, "status", None)
    error = excerpt(status.message) if name == "fitres" and status and status.code.value else None
    if not has_values:
        return Measured(tensors, error=error)
    listed = getattr(getattr(sent, "parameters", None), "tensors", ())
    arrays = tuple(
        (f"{name}.parameters/{index}", hash((index, data)))
        for index, data in enumerate(listed)
        if isinstance(data, bytes)
    )
    return Measured(tensors, None if further else _wire_bytes(sent, method, side), arrays, error)


def _wire_bytes(sent: Any, method: Method, side: Side) -> int | None:
    """Returns the size on `start_server`'s socket, or None for an object that it can't carry."""
    try:
        return int(transfers.to_proto(sent, method, side).ByteSize()) + _FRAMING_BYTES
    except Exception:
        return None


def _message_tensors(name: str, sent: Any, further: list[str]) -> Iterator[Tensor]:
    if not all(hasattr(sent, field) for field in _FIELDS[name]):
        yield from _tensors(name, sent, is_model=True)
        return
    for field in (*_FIELDS[name], *further):
        yield from _field_tensors(f"{name}.{field}", field, getattr(sent, field))


def _field_tensors(record: str, field: str, value: Any) -> Iterator[Tensor]:
    if field == "status":
        yield from _tensors(record, {"code": value.code.value, "message": value.message})
    elif field in ("loss", "num_examples"):
        yield from _tensors(f"{record}/{field}", value)
    elif field != "parameters":
        yield from _tensors(record, value)
    elif hasattr(value, "tensors") and len(value.tensors) == 0:
        yield flower_messages.array_tensor(f"{record}/_empty", b"")
    else:
        yield from _tensors(record, value, is_model=True)


def _tensors(path: str, value: Any, *, is_model: bool = False, depth: int = 0) -> Iterator[Tensor]:
    """Counts what a record can hold as a record does. Anything that has no size is unknown."""
    if type(getattr(value, "tensor_type", None)) is str:  # Hydra makes a config of it.
        value, is_model = list(value.tensors), True
    elif is_a(value, "torch.nn", "Module"):
        value = value.state_dict()
    elif type(value).__module__.startswith("flwr.") and dataclasses.is_dataclass(value):
        for field, part in vars(value).items():  # Such as a FitRes in a tuple.
            is_plain = field in ("loss", "num_examples")
            inner = f"{path}/{field}"
            yield from _tensors(inner, part) if is_plain else _field_tensors(inner, field, part)
        return
    elif isinstance(value, bytearray):
        value = bytes(value)
    elif isinstance(value, MutableSequence):  # Such as a list in Hydra's config.
        value = list(value)
    if is_model and isinstance(value, bytes):
        yield flower_messages.array_tensor(path, value)
    elif _fits_a_record(value) and not (is_model and _is_a_list_of_arrays(value)):
        yield from flower_messages.entry_tensors(path, value)
    elif isinstance(value, Mapping | list | tuple) and depth < _DEEPEST:
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tensors(f"{path}/{key}", item, is_model=is_model, depth=depth + 1)
    elif value is not None:
        dtype = str(getattr(value, "dtype", "")).removeprefix("torch.")
        role: Any = "model" if is_model else "state"
        if dtype in dtypes.BITS and all(isinstance(size, numbers.Integral) for size in value.shape):
            yield Tensor(path, tuple(value.shape), dtype, role=role)
        else:
            yield Tensor(path, None, "uint8", role=role)


def _is_a_list_of_arrays(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, bytes) for item in value)


def _fits_a_record(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    kinds = (bool, int, float, str, bytes)
    return any(all(isinstance(item, kind) for item in items) for kind in kinds)
