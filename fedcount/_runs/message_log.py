"""What was seen of one run of a program."""

import dataclasses
from collections.abc import Hashable

from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction
from fedcount._core.provenance import ClientsFrom, Protection, Scores
from fedcount._runs.events import Failed, Meaning, Stopped
from fedcount._runs.prediction_events import Note, Verdict


@dataclasses.dataclass(frozen=True, slots=True)
class LoggedMessage:
    """One message.

    Attributes:
      unchanged: The paths of a reply's arrays that are as they came.
      spared_bytes: How much of a reply's `wire_bytes` was in another message of the round.
      is_sent: False if it opens the round at which the program was stopped.
      order: How many messages came before it in its phase and direction, as a `Meter`'s may.
      verdict: What a run without data doesn't know of it.
    """

    round: int
    client: int
    phase: int
    direction: Direction
    message_type: str
    tensors: Inventory
    wire_bytes: int | None = None
    unchanged: tuple[str, ...] = ()
    meaning: Meaning = Meaning()  # noqa: RUF009
    spared_bytes: int = 0
    is_sent: bool = True
    order: int = 0
    verdict: Verdict = Verdict()  # noqa: RUF009


@dataclasses.dataclass(frozen=True)
class MessageLog:
    """The messages, sorted by round, client and phase, and each before its reply.

    Attributes:
      stopped: Set where `stop_after` ended a program that had more rounds.
      complete: False where the messages are only a part of what the program would send.
      plans: For each loop that the program started, the round with which it was to end.
      rounds: How many rounds were begun, with any that had no message.
      metered: Whether the messages are those that a `Meter` was told of.
      unknown_sizes: Those of `warnings` that say why some size is unknown.
      discarded: What the program wrote that was thrown away, named for the user.
    """

    messages: tuple[LoggedMessage, ...]
    clients: int
    stopped: Stopped | None = None
    failure: Failed | None = None
    complete: bool = True
    warnings: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    plans: tuple[int, ...] = ()
    clients_from: ClientsFrom | None = None
    rounds: int = 0
    metered: bool = False
    client_names: tuple[Hashable, ...] = ()
    round_names: tuple[Hashable, ...] = ()
    scores: tuple[Scores, ...] = ()
    unknown_sizes: tuple[str, ...] = ()
    discarded: tuple[str, ...] = ()
    protection: Protection | None = None
