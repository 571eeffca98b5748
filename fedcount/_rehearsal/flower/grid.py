"""A Flower `Grid` whose nodes are in this process."""

import copy
import datetime
import gc
import itertools
import queue
import threading
import time
import uuid
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fedcount._rehearsal import seeds
from fedcount._rehearsal.flower import delivery, releases
from fedcount._rehearsal.flower.message_counter import MessageCounter
from fedcount._rehearsal.flower.waiting import NodeWatch
from fedcount._rehearsal.session import Session
from fedcount._runs.events import Stopped, Warned
from fedcount._runs.exchanges import Exchange

_Grid: Any = releases.find("Grid")
_FIRST_NODE_ID = 1000
_BYTES_BETWEEN_COLLECTIONS = 16_000_000


class Settings(NamedTuple):
    nodes: int
    run_config: dict[str, Any]
    overrides: dict[str, Any]
    node_config: dict[str, Any]


class _Outgoing(NamedTuple):
    """A message that holds only plain values. Without data, `marks` says which are made up."""

    message: Any
    marks: Any = None


class LocalGrid(_Grid):  # type: ignore[misc]
    """A grid that answers each message as it is pushed, under Flower's rules in `delivery`.

    The clients run one at a time, in the thread that calls `serve`. So, as in a simulation, they
    don't share the server's thread-local settings, such as `torch.no_grad`. Real ones run side by
    side, so the time that one takes doesn't count against another's TTL.
    """

    def __init__(
        self, client_app: Any, settings: Settings, session: Session, watch: NodeWatch
    ) -> None:
        self._client_app, self._session, self._watch = client_app, session, watch
        self._channel, self._run_config = session.channel, dict(settings.run_config)
        self._counter = MessageCounter(self._channel.emit, has_values=session.hooks is None)
        self._details = releases.run_details(settings.overrides)
        self._contexts = {
            _FIRST_NODE_ID + client: releases.context(
                _FIRST_NODE_ID + client,
                {"partition-id": client, "num-partitions": settings.nodes} | settings.node_config,
                settings.run_config,
            )
            for client in range(settings.nodes)
        }
        self._turns = dict.fromkeys(self._contexts, 0)
        self._message_ids = (str(uuid.UUID(int=number)) for number in itertools.count(1))
        # Each reply, and the time on the server's clock at which its message expires.
        self._replies: dict[str, tuple[Any, float]] = {}
        # How long the clients have run: in all, and when the server last pulled.
        self._client_seconds = self._client_seconds_at_pull = 0.0
        self._warned: set[str] = set()
        self._uncollected_bytes = 0
        self._lock = threading.Lock()
        self._calls: queue.SimpleQueue[tuple[Any, Exchange] | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._counter.exchanges.meet(self._contexts)
        if session.hooks:
            session.hooks.meet(self._contexts)

    @property
    def run(self) -> Any:
        return copy.copy(self._details)

    def set_run(self, run: Any) -> None:
        """Does nothing, as there is only one run."""

    def create_message(
        self,
        content: Any,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Any:
        message = releases.find("Message")
        return message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> list[int]:
        self._watch.polled()
        return list(self._contexts)

    if hasattr(_Grid, "get_nodes"):  # Older releases have none.

        def get_nodes(self) -> list[Any]:
            nodes = list(super().get_nodes())
            for node in nodes:
                node.status = "online"
            return nodes

    def push_messages(self, messages: Iterable[Any]) -> list[str]:
        """Returns the ids of the messages that were taken. Like Flower, it drops the others."""
        batch = list(messages)
        with self._lock:
            return self._push(batch)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Any]:
        wanted = list(message_ids)
        with self._lock:
            return self._pull(wanted)

    def send_and_receive(
        self, messages: Iterable[Any], *, timeout: float | None = None
    ) -> list[Any]:
        batch = list(messages)
        with self._lock:
            return self._pull(self._push(batch))

    def serve(self) -> None:
        """Runs the clients until `stop_serving` is called."""
        while True:
            call = self._calls.get()
            if call is None:
                return
            self._answers.put(self._answer(*call))
            del call

    def stop_serving(self) -> None:
        self._calls.put(None)

    def finish(self) -> None:
        """Notes that the ServerApp has returned."""
        self._counter.rounds.finish()

    def _clock(self) -> float:
        """Returns the server's time, which stands still while a client runs."""
        return time.time() - self._client_seconds

    def _seconds_left(self, message: Any) -> float:
        """Returns the rest of its TTL. A real server waits for its clients only when it pulls."""
        age = self._clock() + self._client_seconds_at_pull - message.metadata.created_at
        return float(message.metadata.ttl - max(age, 0))

    def _push(self, batch: Sequence[Any]) -> list[str]:
        taken = []
        for outgoing in map(self._sending, batch):
            message = outgoing.message
            delivery.check_can_be_pushed(message)
            if self._takes(message):
                message.metadata.delivered_at = datetime.datetime.now(
                    datetime.timezone.utc
                ).isoformat()
                taken.append(outgoing)
        try:
            return self._exchange(taken) if taken else []
        except Exception as error:
            # A strategy might catch it, and carry on with a total that is too low.
            self._channel.raised("server", error)

    def _takes(self, message: Any) -> bool:
        if message.metadata.dst_node_id not in self._contexts:
            fault = "names a node that is not among `grid.get_node_ids()`"
        elif self._seconds_left(message) <= 0:
            fault = "has outlived its TTL before it is pushed"
        else:
            return True
        if fault not in self._warned:
            self._warned.add(fault)
            self._channel.emit(
                Warned(f"a message {fault}, so Flower drops it, and it doesn't count")
            )
        return False

    def _pull(self, message_ids: Iterable[str]) -> list[Any]:
        now, replies = self._clock(), []
        for message_id in dict.fromkeys(message_ids):
            reply, expiry = self._replies.pop(message_id, (None, now))
            replies.append(reply if now < expiry else delivery.unavailable(message_id))
        self._client_seconds_at_pull = self._client_seconds
        return replies

    def _exchange(self, batch: Sequence[_Outgoing]) -> list[str]:
        self._watch.sent()
        index = self._counter.begin([message for message, _ in batch])
        if self._session.is_past_the_last(self._counter.exchanges.round):
            for message, marks in batch:
                self._counter.down(message, index, marks)
            self._counter.rounds.report_scores()
            self._channel.exit(Stopped(self._counter.exchanges.round))
        message_ids = []
        for message, marks in batch:
            started, left = time.time(), self._seconds_left(message)
            message_id = next(self._message_ids)
            releases.stamp(message, message_id, releases.SERVER_NODE_ID)
            exchange = self._counter.down(message, index, marks)
            received = self._delivered(message, marks)
            received.metadata.created_at = time.time() + left - message.metadata.ttl
            self._calls.put((received, exchange))
            del received
            reply = self._answers.get()
            self._client_seconds += time.time() - started
            self._replies[message_id] = reply, self._clock() + left
            message_ids.append(message_id)
        return message_ids

    def _answer(self, message: Any, exchange: Exchange) -> Any:
        metadata = message.metadata
        node_id, message_id = metadata.dst_node_id, metadata.message_id
        client, expiry = node_id - _FIRST_NODE_ID, metadata.created_at + metadata.ttl
        self._turns[node_id] += 1
        try:
            with seeds.of_client(client, self._turns[node_id]), self._session.turn(client):
                reply = self._client_app(message, self._contexts[node_id])
                delivery.check_reply(reply, metadata, self._contexts[node_id], self._run_config)
                reply, marks = self._sending(reply)
            if time.time() >= expiry:
                reply = delivery.unavailable(message_id)
                self._counter.up(reply, exchange)
                return reply
            releases.stamp(reply, next(self._message_ids), node_id)
            self._counter.up(reply, exchange, marks)
            return self._delivered(reply, marks)
        except BaseException as error:
            self._channel.raised("client", error, client)

    def _sending(self, message: Any) -> _Outgoing:
        return _Outgoing(*self._session.sending(message))

    def _delivered(self, message: Any, marks: Any) -> Any:
        received = releases.delivered(message)
        self._session.receiving(received, marks)
        self._collect_after(received)
        return received

    def _collect_after(self, message: Any) -> None:
        """Collects garbage once enough bytes have passed.

        Flower leaves old messages in cycles, and Python's collector doesn't go by their size.
        """
        for record in releases.records(message, "ArrayRecord").values():
            self._uncollected_bytes += sum(len(array.data) for array in record.values())
        if self._uncollected_bytes > _BYTES_BETWEEN_COLLECTIONS:
            self._uncollected_bytes = 0
            gc.collect()
