"""What a running program reports, and the line of JSON in which each event leaves its process.

A field holds only what JSON does, with tuples for lists.
"""

import json
import typing
from typing import Any, Literal, NamedTuple

from fedcount._core import records
from fedcount._core.payload import Direction
from fedcount._core.provenance import ClientsFrom
from fedcount._core.tensor import Tensor, row_of
from fedcount._runs.prediction_events import Note, Verdict
from fedcount._runs.rounds import Doubt, Purpose

FailureKind = Literal["client", "server", "import", "nodes", "unconnected", "unstarted", "crash"]


class ClientsMet(NamedTuple):
    """How many clients the server has seen so far."""

    clients: int


class ClientsChosen(NamedTuple):
    """Where the number of clients came from."""

    source: ClientsFrom


class Planned(NamedTuple):
    """The program has started a framework's loop, which will end with the run's round `rounds`."""

    rounds: int


class RoundsFound(NamedTuple):
    """How many rounds there are so far, and the batches that start the `first` and the `last`.

    Each is empty or has one index. No other round's start can change from one batch to the next.
    """

    rounds: int
    first: tuple[int, ...]
    last: tuple[int, ...]
    doubt: Doubt | None


class Meaning(NamedTuple):
    """What the framework knows of a message, and the advice needs.

    Attributes:
      bookkeeping: The paths that are the protocol's own, and hold nothing of the user's.
      unnamed_record: The record whose name follows from the message's type, if one does.
    """

    purpose: Purpose = "other"
    bookkeeping: tuple[str, ...] = ()
    unnamed_record: str | None = None


class Content(NamedTuple):
    """The tensors of a message. Messages that are alike refer to one of these, by its number."""

    rows: tuple[dict[str, Any], ...]
    meaning: tuple[Any, ...]
    verdict: tuple[Any, ...] = Verdict()

    @classmethod
    def of(cls, tensors: typing.Iterable[Tensor], meaning: Meaning, verdict: Verdict) -> "Content":
        return cls(tuple(map(row_of, tensors)), meaning, verdict)

    def tensors(self) -> list[Tensor]:
        return records.tensors_in({"tensors": list(self.rows)})


class Down(NamedTuple):
    """A message of the server's, which awaits a reply. `content` is a `Content`'s number."""

    batch: int
    client: int
    message_type: str
    content: int
    wire_bytes: int | None


class Up(NamedTuple):
    """The reply to the `Down` of this number.

    Attributes:
      unchanged: The paths of the arrays that are as they came.
      error: What it says in place of content.
      spared_bytes: How much of `wire_bytes` was in another message of the round.
      was_received: False if the error is the transport's, and no client may have got the `Down`.
    """

    exchange: int
    content: int
    wire_bytes: int | None
    unchanged: tuple[str, ...]
    error: str | None
    spared_bytes: int = 0
    was_received: bool = True


class Sent(NamedTuple):
    """A message that a `Meter` was told of. It knows its round, and needs no reply."""

    round: int
    client: int
    direction: Direction
    message_type: str
    content: int


class Named(NamedTuple):
    """A `Meter`'s label for its next round or its next client."""

    what: Literal["round", "client"]
    label: Any


class Scored(NamedTuple):
    """Scores by name, which were reached after `round` rounds.

    Attributes:
      key: If given, these replace the scores that came under the same key.
    """

    round: int
    values: tuple[tuple[str, float], ...]
    key: int | None = None


class Warned(NamedTuple):
    text: str


class Finished(NamedTuple):
    pass


class Stopped(NamedTuple):
    """The program has more rounds. Each `Down` of this one was measured, but not sent."""

    round: int


class Failed(NamedTuple):
    """The program couldn't go on.

    Attributes:
      error: The exception and its message, or what the server waits for. Where the kind is
        "unstarted", it is a sentence that says why the target starts no run.
      where: The program's own innermost line, as "my_app/task.py:42".
      code: The text of that line.
      round: The round that it had come to. `LogBuilder` fills this in.
      output: The end of what it printed. Whoever ran it fills this in.
      functions: The program's own functions that led there, each as MODULE:FUNCTION, the
        innermost first.
      library: The package whose call or name the program got wrong, if one is known.
    """

    kind: FailureKind
    error: str
    where: str | None = None
    code: str | None = None
    client: int | None = None
    missing_module: str | None = None
    round: int = 0
    output: str = ""
    functions: tuple[str, ...] = ()
    library: str | None = None


class Refused(NamedTuple):
    """What was asked for can't be done, for a reason that is fit to show as it is."""

    message: str


End = Finished | Stopped | Failed | Refused
_Metered = Sent | Named
_Exchanged = ClientsMet | ClientsChosen | Planned | RoundsFound | Down | Up
Event = _Exchanged | _Metered | Content | Scored | Warned | Note | End

_BY_NAME = {kind.__name__: kind for kind in typing.get_args(Event)}
# Python's start-up may print before the child takes stdout for itself.
_START = b"\x1efedcount "


def encode(event: Event) -> bytes:
    return _START + json.dumps([type(event).__name__, *event]).encode() + b"\n"


def decode(line: bytes) -> Event | None:
    """Returns the event in a line, or `None` if the line is cut short or holds none."""
    _, start, rest = line.partition(_START)
    if not start or not rest.endswith(b"\n"):
        return None
    name, *fields = _with_tuples(json.loads(rest))
    return typing.cast(Event, _BY_NAME[name](*fields))


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
