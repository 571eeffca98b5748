"""Passes a message of the older API through Flower's own conversions, which raise as they would."""

import contextlib
import copy
import functools
import importlib
from typing import Any, Literal

from fedcount._core import units
from fedcount._core.errors import FedcountError
from fedcount._rehearsal.flower import releases

Method = Literal["get_properties", "get_parameters", "fit", "evaluate"]
Side = Literal["ins", "res"]

# The newest first, each with the word that its functions have for a set of records.
_CONVERTERS = (
    ("flwr.compat.common.recorddict_compat", "recorddict"),
    ("flwr.common.recorddict_compat", "recorddict"),
    ("flwr.common.recordset_compat", "recordset"),
)


def through_records(sent: Any, method: Method, side: Side) -> Any:
    """Returns what arrives once Flower has put a message into records and taken it out again."""
    _check_is_a_reply(sent, method, side)
    module, records = _converters()
    name = method.replace("_", "") + side
    keep = {"keep_input": True} if hasattr(sent, "parameters") else {}
    content = getattr(module, f"{name}_to_{records}")(sent, **keep)
    return getattr(module, f"{records}_to_{name}")(content, **keep)


def as_an_object(sent: Any, method: Method, side: Side) -> Any:
    """Returns what arrives where Ray passes the message as it is."""
    return copy.deepcopy(sent)


def to_proto(sent: Any, method: Method, side: Side) -> Any:
    """Returns the message that `start_server` or `start_client` hands to gRPC."""
    serde = importlib.import_module("flwr.common.serde")
    envelope = serde.ServerMessage if side == "ins" else serde.ClientMessage
    return envelope(**{f"{method}_{side}": getattr(serde, f"{method}_{side}_to_proto")(sent)})


def check_grpc_takes(sent: Any, method: Method, side: Side, caps: dict[str, int]) -> None:
    """Raises where gRPC couldn't carry it. `caps` has the limits on its length, by who set them."""
    _check_is_a_reply(sent, method, side)
    arrays = sum(map(len, getattr(getattr(sent, "parameters", None), "tensors", ())))
    _check_length(arrays, side, caps)  # Protobuf can't even make a message of over 2 GiB.
    _check_length(to_proto(sent, method, side).ByteSize(), side, caps)


def _check_is_a_reply(sent: Any, method: Method, side: Side) -> None:
    """Raises for a reply that is no `Res`, where Flower would only miss an attribute."""
    if side == "res" and not hasattr(sent, "status"):
        raise TypeError(f"the client answered {method!r} with {type(sent).__name__}")


def _check_length(length: int, side: Side, caps: dict[str, int]) -> None:
    over = {entry: cap for entry, cap in caps.items() if 0 <= cap < length}
    if not over:
        return
    cap = min(over.values())
    way = "to a client" if side == "ins" else "from a client"
    advice = "send less" if length >= 2**31 else f"raise it in {' and in '.join(over)}"
    raise FedcountError(
        f"a message {way} has at least {length:,} bytes, and grpc_max_message_length is {cap:,}"
        f" ({units.size(cap)}), so flwr {releases.version()} would fail with RESOURCE_EXHAUSTED;"
        f" {advice}"
    )


@functools.cache
def _converters() -> tuple[Any, str]:
    for home, records in _CONVERTERS:
        with contextlib.suppress(ImportError):
            return importlib.import_module(home), records
    raise FedcountError(releases.mismatch(f"{_CONVERTERS[0][0]} is missing"))
