"""What is known of a run beside its messages. All of it is stored in the run's JSON."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, Literal, NamedTuple, get_args

from fedcount._core import records, units
from fedcount._core.payload import Transfer
from fedcount._core.tensor import row_of

ClientsFrom = Literal["given", "app", "flower_config", "program", "default"]
# What kept a rehearsed program from changing the user's files.
Protection = Literal["kernel", "python"]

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
      opening: Each different message that was about to be sent.
      least_rounds: How many rounds the program has, at the least.
    """

    opening: tuple[Transfer, ...]
    least_rounds: int


class Scores(NamedTuple):
    """Finite scores by name, such as an accuracy, that were reached after `round` rounds."""

    round: int
    values: tuple[tuple[str, float], ...]


class LeftOut(NamedTuple):
    """The bytes that `include` and `exclude` took out of a whole run."""

    down: int = 0
    up: int = 0
    exact: bool = True

    def in_words(self) -> str:
        down, up = (units.count(size, self.exact) for size in (self.down, self.up))
        return f"{down} bytes down and {up} bytes up"


class Provenance(NamedTuple):
    """How a run came about. The defaults claim nothing, and serve a report that lacks a key.

    Attributes:
      clients_from: Where a rehearsal's number of clients came from.
      next_round: What was seen past the last rehearsed round, if the program went on.
      spared_wire_bytes: How much of the whole run's `wire_bytes` up the server may hold
        already, and so never ask for.
      advice: The warnings that only point to a cost. The others qualify the figures.
      metered: Whether the user named each message, so that there is no wire, and a message
        needs no reply.
      client_names: A `Meter`'s label of each client.
      round_names: A `Meter`'s label of each rehearsed round, from round 1 on.
      scores: In the order in which they came. Of two for one round and name, the later holds.
      unknown_sizes: The warnings that say why some size is unknown, which `assume` may settle.
      discarded: What the program wrote that the rehearsal threw away.
      protection: `None` where the program ran in place, or wasn't rehearsed.
      left_out: `None` unless the run is only the part that some globs keep.
    """

    clients_from: ClientsFrom | None = None
    next_round: NextRound | None = None
    spared_wire_bytes: int = 0
    advice: tuple[str, ...] = ()
    metered: bool = False
    client_names: Sequence[Hashable] = ()
    round_names: Sequence[Hashable] = ()
    scores: tuple[Scores, ...] = ()
    unknown_sizes: tuple[str, ...] = ()
    discarded: tuple[str, ...] = ()
    protection: Protection | None = None
    left_out: LeftOut | None = None

    def to_dict(self) -> dict[str, Any]:
        """Returns the keys that a run's JSON gets from here."""
        seen = self.next_round
        return self._asdict() | {
            "advice": list(self.advice),
            "unknown_sizes": list(self.unknown_sizes),
            "discarded": list(self.discarded),
            "left_out": self.left_out and self.left_out._asdict(),
            "next_round": seen
            and {"least_rounds": seen.least_rounds, "opening": list(map(message_of, seen.opening))},
            "client_names": list(map(_with_lists, self.client_names)),
            "round_names": list(map(_with_lists, self.round_names)),
            "scores": [{"round": one.round, "values": dict(one.values)} for one in self.scores],
        }


def message_of(transfer: Transfer) -> dict[str, Any]:
    """Returns a message as a run's JSON has it."""
    rows = list(map(row_of, transfer.tensors))
    return {"direction": transfer.direction, "intrinsic": transfer.intrinsic, "tensors": rows}


def as_names(labels: Sequence[Hashable]) -> Sequence[Hashable]:
    """Returns labels that count up by one as a range, which takes no memory, or else a tuple."""
    if labels and isinstance(labels[0], int):
        counted = range(labels[0], labels[0] + len(labels))
        if list(labels) == list(counted):
            return counted
    return tuple(labels)


def stored_in(report: dict[str, Any]) -> Provenance:
    """Undoes `Provenance.to_dict`."""

    def names(key: str) -> Sequence[Hashable]:
        labels = records.field(report, key, records.list_of(_is_label), [])
        return as_names(list(map(_with_tuples, labels)))

    rows = records.list_of(records.of_type(dict))
    texts = records.list_of(records.of_type(str))
    next_round = None
    if seen := records.field(report, "next_round", records.of_type(dict, type(None)), None):
        opening = records.field(seen, "opening", rows)
        next_round = NextRound(
            tuple(records.transfer_of(row | {"phase": 1}) for row in opening),
            records.field(seen, "least_rounds", _is_count),
        )
    return Provenance(
        records.field(report, "clients_from", lambda v: v in (*CLIENTS_FROM_IN_WORDS, None), None),
        next_round,
        records.field(report, "spared_wire_bytes", _is_count, 0),
        tuple(records.field(report, "advice", texts, ())),
        records.field(report, "metered", records.of_type(bool), False),
        names("client_names"),
        names("round_names"),
        tuple(map(_stored_scores, records.field(report, "scores", rows, []))),
        tuple(records.field(report, "unknown_sizes", texts, ())),
        tuple(records.field(report, "discarded", texts, ())),
        records.field(report, "protection", lambda v: v in (*get_args(Protection), None), None),
        _stored_left_out(
            records.field(report, "left_out", records.of_type(dict, type(None)), None)
        ),
    )


def _stored_left_out(row: dict[str, Any] | None) -> LeftOut | None:
    if row is None:
        return None
    down, up = (records.field(row, direction, _is_count) for direction in ("down", "up"))
    return LeftOut(down, up, records.field(row, "exact", records.of_type(bool)))


def _stored_scores(row: dict[str, Any]) -> Scores:
    def are_scores(values: Any) -> bool:
        return isinstance(values, dict) and all(map(_is_score, values.values()))

    values = records.field(row, "values", are_scores)
    scores = tuple((name, float(value)) for name, value in values.items())
    return Scores(records.field(row, "round", _is_count), scores)


def _is_score(value: Any) -> bool:
    if type(value) is int:
        return records.is_size(abs(value))
    return type(value) is float and math.isfinite(value)


def _is_count(value: Any) -> bool:
    return value is not None and records.is_size(value)


def _is_label(value: Any) -> bool:
    """Whether it is a number, a text, null, or a flat list of those."""
    parts = value if isinstance(value, list) else [value]
    return not any(isinstance(part, list | dict) for part in parts)


def _with_lists(label: Hashable) -> object:
    return list(label) if isinstance(label, tuple) else label


def _with_tuples(label: Any) -> Any:
    return tuple(label) if isinstance(label, list) else label
