"""What one client receives and sends in one round."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple, get_args

from fedcount._core.display import Displayed
from fedcount._core.errors import FedcountError, WrongKindError, check_all, check_choice, type_name
from fedcount._core.inventory import SCHEMA, Inventory, totals
from fedcount._core.paths import made_unique
from fedcount._core.tensor import Shape, Tensor, as_count, row_of

Direction = Literal["down", "up"]
DIRECTIONS: tuple[Direction, ...] = get_args(Direction)
# Where a round has a tensor: on its way, or among its arguments.
Location = Direction | Literal["held"]
# Stands in `never_sent` for the tensors of which the round doesn't show whether they are sent.
PERHAPS_MORE = Tensor("(perhaps more)", None, "unknown", placement="server")


@dataclasses.dataclass(frozen=True)
class Transfer:
    """One crossing between the server and a client.

    Attributes:
      direction: "down" to the client, or "up" to the server.
      intrinsic: The intrinsic that sends it, such as "federated_sum". In Flower it is
        the message's type, such as "train".
      phase: The phase that it belongs to, from 1.
      tensors: What crosses, for one client.
      wire_bytes: The size of a Flower message as Flower serializes it; else `None`.
    """

    direction: Direction
    intrinsic: str
    phase: int
    tensors: Inventory
    _: dataclasses.KW_ONLY
    wire_bytes: int | None = None

    def __post_init__(self) -> None:
        check_choice("direction", self.direction, DIRECTIONS)
        if not isinstance(self.intrinsic, str):
            raise WrongKindError(f"intrinsic must be a str, not {type_name(self.intrinsic)}")
        object.__setattr__(self, "phase", as_count("phase", self.phase))
        if not self.phase:
            raise FedcountError("phases count from 1, so there is no phase 0")
        if not isinstance(self.tensors, Inventory):
            object.__setattr__(self, "tensors", Inventory(self.tensors))
        if self.wire_bytes is not None:
            object.__setattr__(self, "wire_bytes", as_count("wire_bytes", self.wire_bytes))


def phase_and_uploads(direction: Direction, uploads: int) -> tuple[int, int]:
    """Returns a transfer's phase, and the longest chain of uploads that its result needs.

    `uploads` is the longest chain that the transfer itself needs. An upload ends its phase.
    """
    return uploads + 1, uploads + 1 if direction == "up" else uploads


def unique_each_way(tensors: Iterable[tuple[Direction, Tensor]]) -> Iterator[Tensor]:
    """Makes each path unique in its direction, and so the same in a transfer and in the total."""
    sent = list(tensors)
    unique = {way: iter(made_unique([t for to, t in sent if to == way])) for way in DIRECTIONS}
    return iter([next(unique[direction]) for direction, _ in sent])


class Assumption(NamedTuple):
    """A tensor whose shape is `declared`, and counts as `shape`.

    `dtype`, `string_bytes` and `bits` are `None` unless they were assumed.
    """

    direction: Location
    path: str
    declared: Shape
    shape: Shape
    dtype: str | None = None
    string_bytes: int | None = None
    bits: float | None = None

    def to_dict(self) -> dict[str, Any]:
        shapes = {"declared": self.declared, "shape": self.shape}
        given = {key: value for key, value in self._asdict().items() if value is not None}
        return given | {key: None if one is None else list(one) for key, one in shapes.items()}


class Unsent(NamedTuple):
    """The paths in `Payload.held` of the server's tensors that aren't sent, and that may not be."""

    paths: tuple[str, ...]
    in_doubt: tuple[str, ...]


@dataclasses.dataclass(frozen=True, repr=False)
class Payload(Displayed):
    """What **one client** receives and sends in **one round**.

        >>> sent = fedcount.payload(tff.learning.robust_aggregator(), "float32[200,300]")
        >>> sent.down.elements, sent.up.elements
        (4, 60007)

    Attributes:
      transfers: Every `Transfer`, in order.
      warnings: What the figures assume or leave out.
      assumed: For each tensor that `assume` or `bits` changed, its `direction`, its `path`, the
        shape that the round `declared`, the `shape` that counts, and the `dtype`,
        `string_bytes` or `bits` that it was given.
      held: The round's arguments, each once, with its `placement`: the server's state, and
        what one client starts with. It is `None` where the source doesn't say.
      left_out: The rest of the round, where `include` or `exclude` kept only a part.
      data: False where it comes from a rehearsal without data, so that its figures are predicted.
    """

    transfers: tuple[Transfer, ...]
    _: dataclasses.KW_ONLY
    warnings: tuple[str, ...] = ()
    assumed: tuple[Assumption, ...] = ()
    held: Inventory | None = None
    left_out: "Payload | None" = dataclasses.field(default=None, compare=False)
    data: bool = True
    _unsent: Unsent | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "transfers", check_all("transfers", self.transfers, Transfer))
        object.__setattr__(self, "warnings", check_all("warnings", self.warnings, str))
        object.__setattr__(self, "assumed", check_all("assumed", self.assumed, Assumption))
        if not isinstance(self.held, Inventory | None):
            object.__setattr__(self, "held", Inventory(self.held))

    @functools.cached_property
    def down(self) -> Inventory:
        """What the server sends to one client."""
        return self._going("down")

    @functools.cached_property
    def up(self) -> Inventory:
        """What one client sends to the server."""
        return self._going("up")

    @functools.cached_property
    def never_sent(self) -> Inventory | None:
        """The part of the server's state that nothing going down is made of, if that is known.

        Where the round doesn't show that of every tensor, a last one of unknown size says so.
        """
        if self.held is None or self._unsent is None:
            return None
        paths = set(self._unsent.paths)
        tensors = [tensor for tensor in self.held if tensor.path in paths]
        return Inventory([*tensors, PERHAPS_MORE] if self._unsent.in_doubt else tensors)

    @property
    def phases(self) -> int:
        """The longest chain of uploads that each need the one before; 0 if none."""
        return max((t.phase for t in self.transfers if t.direction == "up"), default=0)

    def _going(self, direction: Direction) -> Inventory:
        going = [t.tensors for t in self.transfers if t.direction == direction]
        return Inventory(itertools.chain.from_iterable(going))

    def to_dict(self) -> dict[str, Any]:
        """Returns what `fedcount payload --json` prints."""
        report = {
            "schema": SCHEMA,
            "kind": "payload",
            "down": totals(self.down),
            "up": totals(self.up),
            "phases": self.phases,
            "transfers": [
                {
                    "direction": transfer.direction,
                    "intrinsic": transfer.intrinsic,
                    "phase": transfer.phase,
                    "wire_bytes": transfer.wire_bytes,
                    "tensors": [row_of(tensor) for tensor in transfer.tensors],
                }
                for transfer in self.transfers
            ],
            "assumed": [assumption.to_dict() for assumption in self.assumed],
            "data": self.data,
            "held": self._held_to_dict(),
            "warnings": list(self.warnings),
        }
        if self.left_out is not None:
            report["left_out"] = {way: totals(part) for way, part in messages_of(self.left_out)}
        return report

    def _held_to_dict(self) -> dict[str, Any] | None:
        if self.held is None:
            return None
        never_sent = None
        if self._unsent is not None and self.never_sent is not None:
            paths = {key: list(part) for key, part in self._unsent._asdict().items()}
            never_sent = totals(self.never_sent) | paths
        return {
            "server": totals(self.held.where(placement="server")),
            "client": totals(self.held.where(placement="clients")),
            "never_sent": never_sent,
            "tensors": [row_of(tensor) for tensor in self.held],
        }


def may_be_sent(payload: Payload) -> tuple[str, ...]:
    """Returns the paths of the server's tensors that the round may or may not send."""
    return payload._unsent.in_doubt if payload._unsent else ()


def messages_of(payload: Payload) -> list[tuple[Direction, Inventory]]:
    """Returns all that goes down, and all that goes up, each with its direction."""
    return [("down", payload.down), ("up", payload.up)]


def everything_in(payload: Payload) -> list[tuple[Location, Inventory]]:
    """Returns what a round sends each way, and what it holds."""
    return [*messages_of(payload), ("held", payload.held or Inventory())]


def with_other_tensors(transfer: Transfer, tensors: Inventory) -> Transfer:
    """Returns `transfer` with `tensors`. If their sizes differ, its size on the wire is unknown."""
    before, after = ([(t.shape, t.bytes) for t in one] for one in (transfer.tensors, tensors))
    wire_bytes = transfer.wire_bytes if before == after else None
    return dataclasses.replace(transfer, tensors=tensors, wire_bytes=wire_bytes)


def with_tensors(payload: Payload, change: Callable[[Direction, Tensor], Tensor | None]) -> Payload:
    """Replaces each tensor, as `down` and `up` name it. A change to `None` drops it."""
    remaining = {direction: iter(getattr(payload, direction)) for direction in DIRECTIONS}
    transfers = []
    for old in payload.transfers:
        results = (change(old.direction, next(remaining[old.direction])) for _ in old.tensors)
        tensors = Inventory(tensor for tensor in results if tensor is not None)
        transfers.append(with_other_tensors(old, tensors))
    return dataclasses.replace(payload, transfers=tuple(transfers))


def sides(value: Inventory | Payload) -> dict[Direction | None, Inventory]:
    """Returns a round's tensors by direction, and a model's under `None`."""
    if isinstance(value, Payload):
        return {"down": value.down, "up": value.up}
    return {None: value}
