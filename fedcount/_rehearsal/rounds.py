"""Finds where each round starts, in the batches of messages that a server sends.

A round's number is its place in the run, whatever the app calls it: an app may count from 0,
resume at 50, or run one strategy after another.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

# The older API asks these before round 1, and some strategies between rounds.
_SETUP = frozenset(["get_parameters", "get_properties"])


class Batch(NamedTuple):
    """The messages of one call. `label` is what the app calls their round, if it says."""

    label: Hashable | None
    message_type: str
    clients: frozenset[int]


class Rounds:
    """`starts` has the index of each round's first batch. A later batch may revise it."""

    def __init__(self) -> None:
        self.starts: list[int] = []
        self.is_inferred = False
        self._count = 0
        self._label: Hashable | None = None
        # Each type of message of the present round: its first batch, and who got it.
        self._types: dict[str, tuple[int, set[int]]] = {}

    def add(self, batch: Batch) -> int:
        """Returns the batch's index."""
        index, self._count = self._count, self._count + 1
        if batch.label is not None:
            self._labelled(batch, index)
        elif self._label is None and batch.message_type not in _SETUP:
            self._unlabelled(batch, index)
        if batch.message_type not in _SETUP:
            self._types.setdefault(batch.message_type, (index, set()))[1].update(batch.clients)
        return index

    def _labelled(self, batch: Batch, index: int) -> None:
        if batch.label == self._label or (batch.label == 0 and batch.message_type in _SETUP):
            return
        # A loop may count from 0. Its round 0 is then like the next, and a set-up isn't.
        was_setup = (
            self._label == 0 and len(self.starts) == 1 and batch.message_type not in self._types
        )
        if self._label is None or was_setup:
            self.starts.clear()
            self.is_inferred = False
        self._start(index)
        self._label = batch.label

    def _unlabelled(self, batch: Batch, index: int) -> None:
        if not self.starts:
            self.starts.append(index)
            return
        self.is_inferred = True
        if batch.message_type not in self._types:
            return
        first, clients = self._types[batch.message_type]
        if len(batch.clients) == 1 and not batch.clients & clients:
            return  # The server goes to its clients one by one.
        if len(self.starts) == 1:
            # What came before the type that repeats was sent only once, before round 1.
            later = [name for name, (at, _) in self._types.items() if at > first]
            if _category([batch.message_type]) == {"evaluate"} and "train" in _category(later):
                self._types = {name: self._types[name] for name in later}
                self.starts[0] = self._types[later[0]][0]
                return
            self.starts[0] = first
        self._start(index)

    def _start(self, index: int) -> None:
        self.starts.append(index)
        self._types = {}


def _category(message_types: Sequence[str]) -> set[str]:
    return {message_type.partition(".")[0] for message_type in message_types}
