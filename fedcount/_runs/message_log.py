"""What a rehearsal is asked for, and what it saw."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction

# A mapping, or the texts that Flower's own command takes.
Config = Mapping[str, Any] | tuple[str, ...]
FailureKind = Literal["client", "server", "import", "nodes", "crash"]


@dataclasses.dataclass(frozen=True)
class Request:
    """One run of an app. `without_data` is handed to `without_data.child.install`."""

    app: Path
    nodes: int | None = None
    stop_after: int | None = None
    run_config: Config = ()
    node_config: Config = ()
    without_data: dict[str, Any] | None = None
    rounds: int | None = None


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


@dataclasses.dataclass(frozen=True)
class Failure:
    """Why the app couldn't go on.

    Attributes:
      error: The exception and its message, or what the server waits for.
      where: The app's own innermost line, as "my_app/task.py:42".
      code: The text of that line.
      output: The end of what the app printed.
    """

    kind: FailureKind
    error: str
    where: str | None = None
    code: str | None = None
    round: int = 0
    client: int | None = None
    missing_module: str | None = None
    output: str = ""


@dataclasses.dataclass(frozen=True)
class MessageLog:
    """The messages, sorted by round, client and phase, and each before its reply.

    Attributes:
      stopped: Whether `stop_after` ended an app that had more rounds.
      complete: False where the messages are only a part of what the app would send.
    """

    messages: tuple[LoggedMessage, ...]
    clients: int
    stopped: bool = False
    failure: Failure | None = None
    complete: bool = True
    warnings: tuple[str, ...] = ()
