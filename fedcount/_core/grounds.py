"""What a run's figures rest on, beside its messages. All of it is stored in the run's JSON."""

from typing import Any, Literal, NamedTuple

from fedcount._core import records
from fedcount._core.payload import Transfer
from fedcount._core.tensor import row_of

ClientsFrom = Literal["given", "app", "flower_config", "program", "default"]

CLIENTS_FROM_IN_WORDS: dict[ClientsFrom, str] = {
    "given": "as given",
    "app": "from num-supernodes in the app's pyproject.toml",
    "flower_config": "from num-supernodes in Flower's config.toml",
    "program": "as the program asks",
    "default": "only the default",
}


class NextRound(NamedTuple):
    """What was seen of the round at whose start a program was stopped.

    Attributes:
      opening: Each different message that the server was about to send.
      least_rounds: How many rounds the program has, at the least.
    """

    opening: tuple[Transfer, ...]
    least_rounds: int


class Grounds(NamedTuple):
    """The defaults claim nothing, and are what a report without these keys gets.

    Attributes:
      clients_from: Where a rehearsal's number of clients came from.
      next_round: What was seen past the last rehearsed round, if the program went on.
      spared_wire_bytes: How much of the whole run's `wire_bytes` up the server may hold
        already, and so never ask for.
      advice: The warnings that only point to a cost. The others qualify the figures.
      metered: Whether the user named each message, so that there is no wire, and a message
        needs no reply.
    """

    clients_from: ClientsFrom | None = None
    next_round: NextRound | None = None
    spared_wire_bytes: int = 0
    advice: tuple[str, ...] = ()
    metered: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Returns the keys that a run's JSON gets from here."""
        seen = self.next_round
        return self._asdict() | {
            "advice": list(self.advice),
            "next_round": seen
            and {"least_rounds": seen.least_rounds, "opening": list(map(message_of, seen.opening))},
        }


def message_of(transfer: Transfer) -> dict[str, Any]:
    """Returns a message as a run's JSON has it."""
    rows = list(map(row_of, transfer.tensors))
    return {"direction": transfer.direction, "intrinsic": transfer.intrinsic, "tensors": rows}


def stored_in(report: dict[str, Any]) -> Grounds:
    """Undoes `Grounds.to_dict`."""

    def is_count(value: Any) -> bool:
        return value is not None and records.is_size(value)

    next_round = None
    if seen := records.field(report, "next_round", records.of_type(dict, type(None)), None):
        rows = records.field(seen, "opening", records.list_of(records.of_type(dict)))
        next_round = NextRound(
            tuple(records.transfer_of(row | {"phase": 1}) for row in rows),
            records.field(seen, "least_rounds", is_count),
        )
    return Grounds(
        records.field(report, "clients_from", lambda v: v in (*CLIENTS_FROM_IN_WORDS, None), None),
        next_round,
        records.field(report, "spared_wire_bytes", is_count, 0),
        tuple(records.field(report, "advice", records.list_of(records.of_type(str)), ())),
        records.field(report, "metered", records.of_type(bool), False),
    )
