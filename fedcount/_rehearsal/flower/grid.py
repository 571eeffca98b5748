"""A Flower `Grid` whose nodes are in this process."""

import copy
import gc
import itertools
import queue
import threading
import uuid
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fedcount._frameworks import flower_messages
from fedcount._rehearsal import seeds
from fedcount._rehearsal.flower import releases
from fedcount._rehearsal.flower.message_counter import MessageCounter
from fedcount._rehearsal.flower.waiting import NodeWatch
from fedcount._rehearsal.session import Session
from fedcount._runs.events import Stopped
from fedcount._runs.exchanges import Exchange

_Grid: Any = releases.find("Grid")
_FIRST_NODE_ID = 1000
_BYTES_BETWEEN_COLLECTIONS = 16_000_000


class Settings(NamedTuple):
    nodes: int
    run_config: dict[str, Any]
    overrides: dict[str, Any]
    node_config: dict[str, Any]


class LocalGrid(_Grid):  # type: ignore[misc]
    """Every message is answered as it is pushed, so no reply is ever late.

    The clients run one at a time, in the thread that calls `serve`. So, as in a simulation, they
    don't share the server's thread-local settings, such as `torch.no_grad`.
    """

    def __init__(
        self, client_app: Any, settings: Settings, session: Session, watch: NodeWatch
    ) -> None:
        self._client_app, self._session, self._watch = client_app, session, watch
        self._channel = session.channel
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
        self._replies: dict[str, Any] = {}
        self._uncollected_bytes = 0
        self._lock = threading.Lock()
        self._calls: queue.SimpleQueue[tuple[Any, Exchange] | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._counter.exchanges.meet(self._contexts)

    @property
    def run(self) -> Any:
        return copy.copy(self._details)

    def set_run(self, run: Any) -> None:
        """There is only one run."""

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

    def push_messages(self, messages: Iterable[Any]) -> list[str]:
        batch = list(messages)
        if not batch:
            return []
        with self._lock:
            try:
                return self._exchange(batch)
            except Exception as error:
                # A strategy might catch it, and carry on with a total that is too low.
                self._channel.raised("server", error)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Any]:
        replies = (self._replies.pop(message_id, None) for message_id in message_ids)
        return [reply for reply in replies if reply is not None]

    def send_and_receive(
        self, messages: Iterable[Any], *, timeout: float | None = None
    ) -> list[Any]:
        return self.pull_messages(self.push_messages(messages))

    def serve(self) -> None:
        """Runs the clients until `stop_serving` is called."""
        while True:
            try:
                call = self._calls.get(timeout=NodeWatch.INTERVAL)
            except queue.Empty:
                self._watch.look()
                continue
            if call is None:
                return
            self._answers.put(self._answer(*call))
            del call

    def stop_serving(self) -> None:
        self._calls.put(None)

    def _exchange(self, batch: Sequence[Any]) -> list[str]:
        self._watch.sent()
        for message in batch:
            if message.metadata.dst_node_id not in self._contexts:
                raise ValueError(
                    f"a message is addressed to node {message.metadata.dst_node_id}, which is not"
                    " among `grid.get_node_ids()`"
                )
            self._before_sending(message)
        index = self._counter.begin(batch)
        if self._session.is_past_the_last(self._counter.exchanges.round):
            self._channel.exit(Stopped(batch[0].metadata.message_type, _most_bytes(batch)))
        message_ids = []
        for message in batch:
            message_id = next(self._message_ids)
            releases.stamp(message, message_id, releases.SERVER_NODE_ID)
            exchange = self._counter.down(message, index)
            self._calls.put((self._delivered(message), exchange))
            self._replies[message_id] = self._answers.get()
            message_ids.append(message_id)
        return message_ids

    def _answer(self, message: Any, exchange: Exchange) -> Any:
        node_id = message.metadata.dst_node_id
        client = node_id - _FIRST_NODE_ID
        self._turns[node_id] += 1
        try:
            with seeds.of_client(client, self._turns[node_id]):
                reply = self._client_app(message, self._contexts[node_id])
            if not isinstance(reply, releases.find("Message")):
                raise TypeError(
                    f"the ClientApp answered {exchange.message_type!r} with"
                    f" {type(reply).__name__}, not with a Message"
                )
            self._before_sending(reply)
            releases.stamp(reply, next(self._message_ids), node_id)
            self._counter.up(reply, exchange)
            return self._delivered(reply)
        except BaseException as error:
            self._channel.raised("client", error, client)

    def _before_sending(self, message: Any) -> None:
        if self._session.hooks:
            self._session.hooks.before_sending(message)

    def _delivered(self, message: Any) -> Any:
        received = releases.delivered(message)
        if self._session.hooks:
            self._session.hooks.after_copying(message, received)
        self._collect_after(received)
        return received

    def _collect_after(self, message: Any) -> None:
        """Flower leaves old messages in cycles, and Python's collector doesn't go by their size."""
        for record in releases.records(message, "ArrayRecord").values():
            self._uncollected_bytes += sum(len(array.data) for array in record.values())
        if self._uncollected_bytes > _BYTES_BETWEEN_COLLECTIONS:
            self._uncollected_bytes = 0
            gc.collect()


def _most_bytes(batch: Sequence[Any]) -> int:
    return max(
        sum(t.bytes or 0 for t in flower_messages.content_tensors(message) if t.role == "model")
        for message in batch
    )
