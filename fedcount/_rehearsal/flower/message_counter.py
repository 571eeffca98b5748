"""Counts messages as they pass, and keeps none of them. A `LogBuilder` takes what it emits."""

import re
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fedcount._core.errors import excerpt
from fedcount._core.payload import Direction
from fedcount._core.tensor import Placement, Tensor
from fedcount._frameworks import flower_messages
from fedcount._rehearsal.flower import releases
from fedcount._runs.log_builder import Event, tensor_fields
from fedcount._runs.rounds import Batch, RoundFinder

_SENDERS: dict[Direction, Placement] = {"down": "server", "up": "clients"}
_ROUND_KEY = re.compile(r"(?:(?:server|current|curr)[-_])?round")
_NUMBER = re.compile(r"[0-9]{1,30}")


class Exchange(NamedTuple):
    """A message that awaits its reply."""

    number: int
    message_type: str
    arrays: frozenset[Hashable]


class MessageCounter:
    """With `has_values` false, what rests on the arrays' values is left out."""

    def __init__(self, emit: Callable[[Event], None], *, has_values: bool = True) -> None:
        self._emit = emit
        self._has_values = has_values
        self._lock = threading.RLock()
        self._rounds = RoundFinder()
        self._clients: dict[int, int] = {}
        self._contents: dict[tuple[Direction, str, tuple[Tensor, ...]], int] = {}
        self._exchanges = 0
        self._secure_bits: int | None = None

    @property
    def round(self) -> int:
        return len(self._rounds.starts)

    def meet(self, node_ids: Iterable[int]) -> None:
        """Numbers the nodes that are new."""
        with self._lock:
            for node_id in sorted(set(node_ids) - self._clients.keys()):
                self._clients[node_id] = len(self._clients)
                self._emit({"event": "clients", "count": len(self._clients)})

    def begin(self, messages: Sequence[Any]) -> int:
        """Finds the round of the messages of one call, and returns the batch's index."""
        with self._lock:
            nodes = frozenset(message.metadata.dst_node_id for message in messages)
            self.meet(nodes)
            strategy, label = releases.strategy_round() or (None, _label(messages))
            message_type = min(message.metadata.message_type for message in messages)
            index = self._rounds.add(Batch(label, message_type, nodes, strategy))
            starts = self._rounds.starts
            self._emit(
                {
                    "event": "rounds",
                    "count": len(starts),
                    "first": starts[:1],
                    "last": starts[-1:],
                    "doubt": self._rounds.doubt,
                }
            )
            return index

    def down(self, message: Any, batch: int, unknown: Collection[str] = ()) -> Exchange:
        with self._lock:
            self._secure_bits = flower_messages.secure_bits(message) or self._secure_bits
            exchange = Exchange(
                self._exchanges,
                message.metadata.message_type,
                frozenset(array for _, array in self._arrays(message)),
            )
            self._exchanges += 1
            self._emit(
                {
                    "event": "down",
                    "batch": batch,
                    "client": self._clients[message.metadata.dst_node_id],
                    "type": exchange.message_type,
                    **self._measured(message, exchange, "down", unknown),
                }
            )
            return exchange

    def up(self, reply: Any, exchange: Exchange, unknown: Collection[str] = ()) -> None:
        with self._lock:
            unchanged = [
                f"{exchange.message_type}/{name}"
                for name, array in self._arrays(reply)
                if array in exchange.arrays
            ]
            self._emit(
                {
                    "event": "up",
                    "exchange": exchange.number,
                    "unchanged": unchanged,
                    "error": excerpt(reply.error.reason) if reply.has_error() else None,
                    **self._measured(reply, exchange, "up", unknown),
                }
            )

    def _measured(
        self, message: Any, exchange: Exchange, direction: Direction, unknown: Collection[str]
    ) -> Event:
        tensors = tuple(
            replace(tensor, shape=None) if tensor.path in unknown else tensor
            for tensor in flower_messages.content_tensors(message, self._secure_bits)
        )
        key = direction, exchange.message_type, tensors
        if key not in self._contents:
            self._contents[key] = len(self._contents)
            sender = _SENDERS[direction]
            rows = [
                tensor_fields(
                    replace(t, path=f"{exchange.message_type}/{t.path}", placement=sender)
                )
                for t in tensors
            ]
            self._emit({"event": "content", "tensors": rows})
        wire_bytes = releases.wire_bytes(message) if self._has_values else None
        return {"content": self._contents[key], "wire_bytes": wire_bytes}

    def _arrays(self, message: Any) -> list[tuple[str, Hashable]]:
        """Returns each array's name, and what tells it from others: its key and its bytes."""
        if not self._has_values:
            return []
        return [
            (f"{name}/{key}", hash((key, releases.fingerprint(array))))
            for name, record in releases.records(message, "ArrayRecord").items()
            for key, array in record.items()
            if array.data
        ]


def _label(messages: Sequence[Any]) -> int | None:
    """Returns the round that all of the messages name. Numbers that differ mean something else."""
    for number_in in (_group_number, _config_number):
        numbers = set(map(number_in, messages))
        if len(numbers) == 1 and None not in numbers:
            return numbers.pop()
    return None


def _group_number(message: Any) -> int | None:
    group = message.metadata.group_id
    return int(group) if _NUMBER.fullmatch(group) else None


def _config_number(message: Any) -> int | None:
    for record in releases.records(message, "ConfigRecord").values():
        for key, value in record.items():
            if type(value) is int and _ROUND_KEY.fullmatch(key):
                return value
    return None
