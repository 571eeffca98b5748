"""What was seen of one run of a program."""

import dataclasses

from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction
from fedcount._runs.events import Failed, Meaning, Noted, Stopped


@dataclasses.dataclass(frozen=True, slots=True)
class LoggedMessage:
    """One message. `unchanged` has the paths of a reply's arrays that are as they came."""

    round: int
    client: int
    phase: int
    direction: Direction
    message_type: str
    tensors: Inventory
    wire_bytes: int | None = None
    unchanged: tuple[str, ...] = ()
    meaning: Meaning = Meaning()  # noqa: RUF009


@dataclasses.dataclass(frozen=True)
class MessageLog:
    """The messages, sorted by round, client and phase, and each before its reply.

    Attributes:
      stopped: Set where `stop_after` ended a program that had more rounds.
      complete: False where the messages are only a part of what the program would send.
    """

    messages: tuple[LoggedMessage, ...]
    clients: int
    stopped: Stopped | None = None
    failure: Failed | None = None
    complete: bool = True
    warnings: tuple[str, ...] = ()
    notes: tuple[Noted, ...] = ()
