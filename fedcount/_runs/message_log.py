"""What was seen of one run of a program."""

import dataclasses

from fedcount._core.grounds import ClientsFrom
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction
from fedcount._runs.events import Failed, Meaning, Noted, Stopped


@dataclasses.dataclass(frozen=True, slots=True)
class LoggedMessage:
    """One message.

    Attributes:
      unchanged: The paths of a reply's arrays that are as they came.
      spared_bytes: How much of a reply's `wire_bytes` was in another message of the round.
      is_sent: False if it opens the round at which the program was stopped.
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


@dataclasses.dataclass(frozen=True)
class MessageLog:
    """The messages, sorted by round, client and phase, and each before its reply.

    Attributes:
      stopped: Set where `stop_after` ended a program that had more rounds.
      complete: False where the messages are only a part of what the program would send.
      plans: For each loop that the program started, the round with which it was to end.
    """

    messages: tuple[LoggedMessage, ...]
    clients: int
    stopped: Stopped | None = None
    failure: Failed | None = None
    complete: bool = True
    warnings: tuple[str, ...] = ()
    notes: tuple[Noted, ...] = ()
    plans: tuple[int, ...] = ()
    clients_from: ClientsFrom | None = None
