"""The clients of a simulation of the older API, which Flower would run under Ray."""

import functools
import random
from typing import Any

from fedcount._rehearsal import seeds
from fedcount._rehearsal.flower import declarations, transfers
from fedcount._rehearsal.flower.clients import Node
from fedcount._rehearsal.flower.proxies import Transport
from fedcount._rehearsal.flower.transfers import Method
from fedcount._rehearsal.fresh_state import FreshState
from fedcount._rehearsal.session import Session


class SimulatedClients:
    """A simulation's clients. As under Ray, each call gets a fresh `client_fn`.

    Args:
      names: What `client_fn` is told of each client.
      number: The type of the node config's values, which are texts under `start_simulation`.
    """

    def __init__(
        self, session: Session, client_fn: Any, names: list[str], number: type = str
    ) -> None:
        self._names, self._session, self._number = names, session, number
        self._state = FreshState(client_fn, session.hooks and session.hooks.copied)
        self._turns = [0] * len(names)
        self._node = functools.cache(self._new_node)
        self._passes_objects = not declarations.simulation_sends_records()

    def transport(self, *, has_node_ids: bool) -> Transport:
        """Returns the way to them. With `has_node_ids`, the server knows each by a random id."""
        if not has_node_ids:
            return Transport(self._names, self._ask, passes_objects=self._passes_objects)
        cids = [str(_node_id(index)) for index in range(len(self._names))]
        return Transport(
            cids, self._ask, lambda index: {"node_id": _node_id(index), "partition_id": index}
        )

    def _new_node(self, index: int) -> Node:
        numbers = {"partition-id": self._names[index], "num-partitions": len(self._names)}
        node_config = {key: self._number(value) for key, value in numbers.items()}
        return Node(self._names[index], _node_id(index), node_config)

    def _ask(self, index: int, method: Method, ins: Any, marks: Any) -> tuple[Any, Any]:
        session = self._session
        deliver = transfers.as_an_object if self._passes_objects else transfers.through_records
        received = deliver(ins, method, "ins")
        self._turns[index] += 1
        try:
            with seeds.of_client(index, self._turns[index]), session.turn(index):
                session.receiving(received, marks)
                with self._state.copied() as client_fn:
                    reply, marks = self._node(index).answer(session, client_fn, method, received)
            return deliver(reply, method, "res"), marks
        except BaseException as error:
            session.channel.raised("client", error, index)


def _node_id(index: int) -> int:
    """Returns an id like Flower's random ones, the same in each rehearsal."""
    return random.Random(index).getrandbits(63)
