"""`record`: a Flower `Grid` that passes everything on, and counts it."""

import threading
from collections.abc import Iterable, Sequence
from typing import Any

from fedcount._core.run import Run
from fedcount._rehearsal.flower import releases
from fedcount._rehearsal.flower.message_counter import MessageCounter
from fedcount._runs import building
from fedcount._runs.events import Event
from fedcount._runs.exchanges import Exchange
from fedcount._runs.log_builder import LogBuilder

_Grid: Any = releases.find("Grid")


class RecordingGrid(_Grid):  # type: ignore[misc]
    """Passes everything on to a Flower `Grid`. `recorded` is the `Run` so far."""

    def __new__(cls, *args: Any) -> "RecordingGrid":
        with releases.relying_on_internals():  # A newer `Grid` may require more methods.
            return object.__new__(cls)

    def __init__(self, grid: Any) -> None:
        self._grid = grid
        self._lock = threading.Lock()
        self._builder = LogBuilder()
        self._counter = MessageCounter(self._note)
        self._awaited: dict[str, Exchange] = {}

    @property
    def recorded(self) -> Run:
        with self._lock:
            log = self._builder.log(awaits_replies=True)
        return building.build_run(log)

    def __getattr__(self, name: str) -> Any:
        if name == "_grid":  # As `copy` asks, before there is one.
            raise AttributeError(name)
        return getattr(self._grid, name)

    @property
    def run(self) -> Any:
        return self._grid.run

    def set_run(self, *args: Any, **kwargs: Any) -> None:
        self._grid.set_run(*args, **kwargs)

    def create_message(self, *args: Any, **kwargs: Any) -> Any:
        return self._grid.create_message(*args, **kwargs)

    def get_nodes(self) -> Any:
        return self._grid.get_nodes()

    def get_node_ids(self) -> Any:
        node_ids = self._grid.get_node_ids()
        if iter(node_ids) is node_ids:
            node_ids = list(node_ids)
        self._counter.exchanges.meet(node_ids)
        return node_ids

    def push_messages(self, messages: Iterable[Any]) -> list[str]:
        batch = list(messages)
        exchanges = self._sending(batch)
        message_ids = list(self._grid.push_messages(batch))
        self._await([message.metadata for message in batch], exchanges)
        return message_ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Any]:
        return self._received(self._grid.pull_messages(message_ids))

    def send_and_receive(
        self, messages: Iterable[Any], *, timeout: float | None = None
    ) -> list[Any]:
        batch = list(messages)
        exchanges = self._sending(batch)
        metadata = [message.metadata for message in batch]
        replies = list(self._grid.send_and_receive(batch, timeout=timeout))
        self._await(metadata, exchanges)
        return self._received(replies)

    def _sending(self, batch: Sequence[Any]) -> list[Exchange]:
        """Counts first, as a simulation hands the very same objects to a client."""
        if not batch:
            return []
        with releases.relying_on_internals():
            index = self._counter.begin(batch)
            return [self._counter.down(message, index) for message in batch]

    def _await(self, metadata: Sequence[Any], exchanges: Sequence[Exchange]) -> None:
        """A message has its id only once the grid has taken it."""
        for sent, exchange in zip(metadata, exchanges, strict=True):
            self._awaited[sent.message_id] = exchange

    def _received(self, replies: Iterable[Any]) -> list[Any]:
        received = list(replies)
        with releases.relying_on_internals():
            for reply in received:
                exchange = self._awaited.pop(reply.metadata.reply_to_message_id, None)
                if exchange is not None:
                    self._counter.up(reply, exchange)
        return received

    def _note(self, event: Event) -> None:
        with self._lock:
            self._builder.add(event)
