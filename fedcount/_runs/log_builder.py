"""Builds a `MessageLog` from events."""

import bisect
import collections
from typing import Any, NamedTuple

from fedcount._core import units
from fedcount._core.inventory import Inventory
from fedcount._core.tensor import Tensor
from fedcount._runs.message_log import LoggedMessage, MessageLog
from fedcount._runs.rounds import Doubt

Event = dict[str, Any]

_FIELDS = ("path", "shape", "dtype", "bits", "secure", "placement", "role")
_DOUBTS: dict[Doubt, str] = {
    "inferred": (
        "the app doesn't number its rounds, so a new one is taken to start where a type of message"
        " comes again; to say otherwise, give each Message its round as `group_id`"
    ),
    "lumped": (
        "the app's last messages name no round, so they all count in the round before them; if they"
        " are further rounds, give each Message its round as `group_id`"
    ),
}


def tensor_fields(tensor: Tensor) -> dict[str, Any]:
    return {field: getattr(tensor, field) for field in _FIELDS}


class _Down(NamedTuple):
    batch: int
    client: int
    message_type: str
    tensors: Inventory
    wire_bytes: int | None


class _Up(NamedTuple):
    tensors: Inventory
    wire_bytes: int | None
    unchanged: tuple[str, ...]


class LogBuilder:
    def __init__(self) -> None:
        self._clients = 0
        self._starts: list[int] = []
        self._doubt: Doubt | None = None
        self._contents: list[Inventory] = []
        self._downs: list[_Down] = []
        self._ups: dict[int, _Up] = {}
        self._alike: dict[tuple[Any, ...], _Up] = {}
        self._errors: list[str] = []

    @property
    def round(self) -> int:
        return len(self._starts)

    @property
    def messages(self) -> int:
        return len(self._downs) + len(self._ups)

    def add(self, event: Event) -> None:
        match event["event"]:
            case "clients":
                self._clients = event["count"]
            case "rounds":
                # Only the first start and the last can change from one batch to the next.
                self._starts[max(event["count"] - 1, 0) :] = event["last"]
                self._starts[:1] = event["first"]
                self._doubt = event["doubt"]
            case "content":
                self._contents.append(Inventory(map(_tensor, event["tensors"])))
            case "down":
                tensors = self._contents[event["content"]]
                self._downs.append(
                    _Down(
                        event["batch"], event["client"], event["type"], tensors, event["wire_bytes"]
                    )
                )
            case "up":
                up = _Up(
                    self._contents[event["content"]], event["wire_bytes"], tuple(event["unchanged"])
                )
                key = event["content"], up.wire_bytes, up.unchanged
                self._ups[event["exchange"]] = self._alike.setdefault(key, up)
                if event["error"] is not None:
                    self._errors.append(event["error"])

    def log(self, *, awaits_replies: bool = False) -> MessageLog:
        """With `awaits_replies`, a reply that hasn't come is logged with an unknown size."""
        messages = []
        phases: collections.Counter[tuple[int, int]] = collections.Counter()
        missing = 0
        for exchange, down in enumerate(self._downs):
            place = bisect.bisect_right(self._starts, down.batch), down.client
            phases[place] += 1
            name, phase = down.message_type, phases[place]
            messages.append(
                LoggedMessage(*place, phase, "down", name, down.tensors, down.wire_bytes)
            )
            if exchange in self._ups:
                tensors, wire_bytes, unchanged = self._ups[exchange]
                messages.append(
                    LoggedMessage(*place, phase, "up", name, tensors, wire_bytes, unchanged)
                )
            elif awaits_replies:
                missing += 1
                unknown = Tensor(f"{name}/*", None, "uint8", placement="clients", role="state")
                messages.append(LoggedMessage(*place, phase, "up", name, Inventory([unknown])))
        messages.sort(key=lambda sent: (sent.round, sent.client))
        return MessageLog(tuple(messages), self._clients, warnings=self._warnings(missing))

    def _warnings(self, missing: int) -> tuple[str, ...]:
        warnings = [_DOUBTS[self._doubt]] if self._doubt else []
        if self._errors:
            warnings.append(
                f"{units.plural(len(self._errors), 'message')} got an error for a reply, which"
                f" holds no tensor; the first says {self._errors[0]}"
            )
        if missing:
            warnings.append(
                f"the server has pulled no reply to {units.plural(missing, 'message')}, so what"
                " went up is a lower bound"
            )
        return tuple(warnings)


def _tensor(fields: dict[str, Any]) -> Tensor:
    if fields["shape"] is not None:
        fields["shape"] = tuple(fields["shape"])
    return Tensor(**fields)
