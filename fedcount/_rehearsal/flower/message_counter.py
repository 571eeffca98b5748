"""Measures Flower's messages, and finds the round that they name."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fedcount._core.errors import excerpt
from fedcount._frameworks import flower_messages
from fedcount._rehearsal.flower import plans, releases
from fedcount._rehearsal.flower.server_rounds import ServerRounds
from fedcount._rehearsal.session import verdict_of
from fedcount._runs.events import Event, Meaning
from fedcount._runs.exchanges import Exchange, ExchangeCounter, Measured
from fedcount._runs.rounds import Batch, Purpose

_PURPOSES: dict[str, Purpose] = {
    "get_parameters": "setup",
    "get_properties": "setup",
    "train": "training",
    "evaluate": "evaluation",
}
_ROUND_KEY = re.compile(r"(?:(?:server|current|curr)[-_])?round")
_NUMBER = re.compile(r"[0-9]{1,30}")


class MessageCounter:
    """Counts a grid's messages. With `has_values` false, it leaves out what rests on values."""

    def __init__(self, emit: Callable[[Event], None], *, has_values: bool = True) -> None:
        self.exchanges = ExchangeCounter(emit, meaning_of)
        self.rounds = ServerRounds(self.exchanges, emit, has_scores=has_values)
        self._has_values = has_values
        self._secure_bits: int | None = None

    def begin(self, messages: Sequence[Any]) -> int:
        """Finds the round of the messages of one call, and returns the batch's index."""
        nodes = frozenset(message.metadata.dst_node_id for message in messages)
        strategy, label = releases.strategy_round() or (None, _label(messages))
        if strategy is None:
            label = plans.round_of_the_server(label)
        message_type = min(message.metadata.message_type for message in messages)
        index = self.rounds.begin(Batch(label, message_type, nodes, strategy))
        if self.exchanges.round and self.rounds.loop:
            self.exchanges.plan(self.rounds.loop.plan)
        return index

    def down(self, message: Any, batch: int, marks: Any = None) -> Exchange:
        self._secure_bits = flower_messages.secure_bits(message) or self._secure_bits
        node, message_type = message.metadata.dst_node_id, message.metadata.message_type
        return self.exchanges.down(batch, node, message_type, self._measured(message, marks))

    def up(
        self, reply: Any, exchange: Exchange, marks: Any = None, *, was_received: bool = True
    ) -> None:
        """Counts a reply. With `was_received` false, no node may have got the message."""
        self.exchanges.up(exchange, self._measured(reply, marks), was_received=was_received)

    def _measured(self, message: Any, marks: Any) -> Measured:
        tensors = tuple(flower_messages.content_tensors(message, self._secure_bits))
        failure = flower_messages.failure_in(message)
        error = None if failure is None else excerpt(failure)
        if not self._has_values:
            return Measured(tensors, error=error, verdict=verdict_of(marks))
        arrays = tuple(
            (f"{name}/{key}", hash((key, releases.fingerprint(array))))
            for name, record in releases.records(message, "ArrayRecord").items()
            for key, array in record.items()
            if array.data
        )
        objects = releases.wire_objects(message)
        shared = tuple((hash(name), size) for name, size in objects.items() if name)
        return Measured(tensors, sum(objects.values()), arrays, error, shared)


def meaning_of(message_type: str, paths: Sequence[str]) -> Meaning:
    """Returns what a message is for, and which of its paths are Flower's own.

    The older API names its arrays' record by the message, as "fitins.parameters".
    """
    records = (path.split("/")[1] for path in paths)
    return Meaning(
        _PURPOSES.get(message_type.partition(".")[0], "other"),
        tuple(filter(flower_messages.is_bookkeeping, paths)),
        next((record for record in records if record.endswith(".parameters")), None),
    )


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
    numbers = map(round_in, releases.records(message, "ConfigRecord").values())
    return next((number for number in numbers if number is not None), None)


def round_in(config: Mapping[str, Any]) -> int | None:
    named = (value for key, value in config.items() if _ROUND_KEY.fullmatch(str(key)))
    return next((value for value in named if type(value) is int), None)
