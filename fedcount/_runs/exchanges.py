"""Turns measured messages into events, as they pass. It keeps none of them."""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from fedcount._core.tensor import Placement, Tensor, changed
from fedcount._runs import events
from fedcount._runs.prediction_events import Verdict
from fedcount._runs.rounds import Batch, RoundFinder

# Takes a message's type and its tensors' paths.
Interpreter = Callable[[str, Sequence[str]], events.Meaning]


class Measured(NamedTuple):
    """What is known of one message.

    Attributes:
      tensors: With paths that lack the message's type.
      arrays: Each array's path, and what tells it from others: its key and its bytes.
      error: What a reply says in place of content.
      objects: The name and size of each part that a server asks for only if it lacks it.
      verdict: What a run without data doesn't know of it.
    """

    tensors: tuple[Tensor, ...]
    wire_bytes: int | None = None
    arrays: tuple[tuple[str, Hashable], ...] = ()
    error: str | None = None
    objects: tuple[tuple[Hashable, int], ...] = ()
    verdict: Verdict = Verdict()


class Loop(NamedTuple):
    """A framework's loop, which was told to run `rounds` and is now in its round `current`."""

    key: Hashable
    rounds: int
    current: int = 1


class Exchange(NamedTuple):
    """A message that awaits its reply."""

    number: int
    message_type: str
    arrays: frozenset[Hashable]


class ExchangeCounter:
    """Numbers the clients, rounds and exchanges. Any thread may call it."""

    def __init__(self, emit: Callable[[events.Event], None], meaning_of: Interpreter) -> None:
        self._emit, self._meaning_of = emit, meaning_of
        self._lock = threading.RLock()
        self._rounds = RoundFinder()
        self._clients: dict[int, int] = {}
        self._contents: dict[tuple[Placement, str, tuple[Tensor, ...], Verdict], int] = {}
        self._exchanges = 0
        self._loop: Hashable = None
        # The objects of this round's messages, which the server may still have.
        self._held: set[Hashable] = set()

    @property
    def round(self) -> int:
        return len(self._rounds.starts)

    def meet(self, nodes: Iterable[int]) -> None:
        """Numbers the nodes that are new."""
        with self._lock:
            if new := sorted(set(nodes) - self._clients.keys()):
                self._clients.update({node: len(self._clients) + at for at, node in enumerate(new)})
                self._emit(events.ClientsMet(len(self._clients)))

    def begin(self, batch: Batch) -> int:
        """Finds the round of the messages of one call, and returns the batch's index."""
        with self._lock:
            self.meet(batch.clients)
            purpose, before = self._meaning_of(batch.message_type, ()).purpose, self.round
            index, starts = self._rounds.add(batch, purpose), self._rounds.starts
            if self.round != before:
                self._held.clear()
            first, last = tuple(starts[:1]), tuple(starts[-1:])
            self._emit(events.RoundsFound(len(starts), first, last, self._rounds.doubt))
            return index

    def plan(self, loop: Loop) -> None:
        """Reports how many rounds the server's loop plans, once for each loop."""
        with self._lock:
            if loop.key != self._loop:
                self._loop = loop.key
                self._emit(events.Planned(max(self.round - loop.current, 0) + loop.rounds))

    def down(self, batch: int, node: int, message_type: str, message: Measured) -> Exchange:
        with self._lock:
            content = self._content("server", message_type, message)
            client = self._clients[node]
            self._emit(events.Down(batch, client, message_type, content, message.wire_bytes))
            self._exchanges += 1
            self._held.update(name for name, _ in message.objects)
            arrays = frozenset(array for _, array in message.arrays)
            return Exchange(self._exchanges - 1, message_type, arrays)

    def up(self, exchange: Exchange, reply: Measured, *, was_received: bool = True) -> None:
        name = exchange.message_type
        same = tuple(f"{name}/{path}" for path, array in reply.arrays if array in exchange.arrays)
        with self._lock:
            content = self._content("clients", name, reply)
            spared = sum(size for part, size in reply.objects if part in self._held)
            self._held.update(part for part, _ in reply.objects)
            figures = content, reply.wire_bytes, same, reply.error, spared
            self._emit(events.Up(exchange.number, *figures, was_received))

    def _content(self, sender: Placement, message_type: str, message: Measured) -> int:
        tensors = message.tensors
        key = sender, message_type, tensors, message.verdict
        if key not in self._contents:
            self._contents[key] = len(self._contents)
            named = [changed(t, path=f"{message_type}/{t.path}", placement=sender) for t in tensors]
            meaning = self._meaning_of(message_type, [tensor.path for tensor in named])
            self._emit(events.Content.of(named, meaning, message.verdict))
        return self._contents[key]
