"""Measures what the older API sends: a `FitIns`, a `FitRes`, and their like.

An app's grid carries the same things as records, so they get the paths that those records have.
"""

import importlib
import numbers
from collections.abc import Iterator, Mapping, MutableSequence
from typing import Any, Literal

from fedcount._core import dtypes
from fedcount._core.errors import excerpt
from fedcount._core.loaded import is_a
from fedcount._core.tensor import Tensor
from fedcount._frameworks import flower_messages
from fedcount._runs.exchanges import Measured

Method = Literal["get_properties", "get_parameters", "fit", "evaluate"]
Side = Literal["ins", "res"]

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


def measured(sent: Any, method: Method, side: Side, *, has_values: bool) -> Measured:
    """With `has_values` false, what rests on the arrays' values is left out."""
    name = method.replace("_", "") + side
    tensors = tuple(
        tensor
        for field in _FIELDS[name]
        for tensor in _field_tensors(f"{name}.{field}", field, getattr(sent, field))
    )
    has_failed = name == "fitres" and sent.status.code.value
    error = excerpt(sent.status.message) if has_failed else None
    if not has_values:
        return Measured(tensors, error=error)
    listed = getattr(getattr(sent, "parameters", None), "tensors", ())
    arrays = tuple(
        (f"{name}.parameters/{index}", hash((index, data)))
        for index, data in enumerate(listed)
        if isinstance(data, bytes)
    )
    try:
        wire_bytes = grpc_bytes(sent, method, side)
    except Exception:  # An old release's simulation passes any object, which no wire could.
        wire_bytes = None
    return Measured(tensors, wire_bytes, arrays, error)


def grpc_bytes(sent: Any, method: Method, side: Side) -> int:
    """Returns the size of the message that `start_server` would put on its socket."""
    serde = importlib.import_module("flwr.common.serde")
    envelope = serde.ServerMessage if side == "ins" else serde.ClientMessage
    content = getattr(serde, f"{method}_{side}_to_proto")(sent)
    return int(envelope(**{f"{method}_{side}": content}).ByteSize()) + _FRAMING_BYTES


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
    elif isinstance(value, bytearray):
        value = bytes(value)
    elif isinstance(value, MutableSequence):  # Such as a list in Hydra's config.
        value = list(value)
    if is_model and isinstance(value, bytes):
        yield flower_messages.array_tensor(path, value)
    elif _fits_a_record(value) and not (is_model and isinstance(value, list)):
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


def _fits_a_record(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    kinds = (bool, int, float, str, bytes)
    return any(all(isinstance(item, kind) for item in items) for kind in kinds)
