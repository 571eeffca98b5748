"""`record`: a Flower `Grid` that passes everything on, and counts it."""

import threading
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fedcount._core.run import Run
from fedcount._rehearsal.flower import delivery, releases
from fedcount._rehearsal.flower.message_counter import MessageCounter
from fedcount._runs import building
from fedcount._runs.events import Event
from fedcount._runs.exchanges import Exchange
from fedcount._runs.log_builder import LogBuilder

_Grid: Any = releases.find("Grid")


class _Copy(NamedTuple):
    """A message as it was pushed, and the original's metadata, which the grid fills in."""

    message: Any
    metadata: Any


def _copies(batch: Sequence[Any]) -> list[_Copy]:
    """Returns a copy of each message, as a simulation lets a client change the original."""
    with releases.relying_on_internals():
        return [_Copy(releases.delivered(message), message.metadata) for message in batch]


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
        # By its id: each message that awaits its reply, and its metadata.
        self._awaited: dict[str, tuple[Exchange, Any]] = {}

    @property
    def recorded(self) -> Run:
        self._counter.rounds.report_scores()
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
        copies = _copies(batch)
        message_ids = list(self._grid.push_messages(batch))
        taken = set(message_ids)
        self._count([one for one in copies if one.metadata.message_id in taken])
        return message_ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Any]:
        return self._received(self._grid.pull_messages(message_ids))

    def send_and_receive(
        self, messages: Iterable[Any], *, timeout: float | None = None
    ) -> list[Any]:
        batch = list(messages)
        copies = _copies(batch)
        replies = list(self._grid.send_and_receive(batch, timeout=timeout))
        answered = {reply.metadata.reply_to_message_id for reply in replies}
        # The grid doesn't say which messages it took. With no timeout, it has answered all those.
        may_be_late = timeout is not None and len(replies) < len(batch)
        nodes = set(self._grid.get_node_ids()) if may_be_late else set()
        self._count(
            [
                one
                for one in copies
                if one.metadata.message_id in answered or one.metadata.dst_node_id in nodes
            ]
        )
        return self._received(replies)

    def _count(self, taken: Sequence[_Copy]) -> None:
        if not taken:
            return
        with releases.relying_on_internals():
            index = self._counter.begin([one.message for one in taken])
            for message, metadata in taken:
                self._awaited[metadata.message_id] = self._counter.down(message, index), metadata

    def _received(self, replies: Iterable[Any]) -> list[Any]:
        received = list(replies)
        with releases.relying_on_internals():
            for reply in received:
                if awaited := self._awaited.pop(reply.metadata.reply_to_message_id, None):
                    exchange, sent = awaited
                    was_received = sent.delivered_at or not delivery.is_from_the_superlink(reply)
                    self._counter.up(reply, exchange, was_received=bool(was_received))
        return received

    def _note(self, event: Event) -> None:
        with self._lock:
            self._builder.add(event)
