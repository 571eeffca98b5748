"""Finds where each round starts, in the batches of messages that a server sends.

A round's number is its place in the run, whatever the app calls it: an app may count from 0,
resume at 50, or run one strategy after another.
"""

from collections.abc import Hashable
from typing import Literal, NamedTuple

# What a type of message is for. A set-up comes before round 1, or between rounds.
Purpose = Literal["setup", "training", "evaluation", "other"]
# No message names its round, or the last ones don't and look like further rounds.
Doubt = Literal["inferred", "lumped"]


class Batch(NamedTuple):
    """The messages of one call.

    Attributes:
      label: What the app calls their round, if it says.
      strategy: Tells one start of a strategy from another, if a strategy sends them.
    """

    label: int | None
    message_type: str
    clients: frozenset[int]
    strategy: Hashable | None = None


class RoundFinder:
    """Finds the rounds' starts in batches that come in order. A later one may move the first.

    Attributes:
      starts: The index of each round's first batch.
      doubt: Why the starts may not be the app's own, if they may not.
    """

    def __init__(self) -> None:
        self.starts: list[int] = []
        self.doubt: Doubt | None = None
        # Whether the app has been seen to repeat messages with no number within one round.
        self._has_steps = False
        self._count = 0
        self._label: int | None = None
        self._strategy: Hashable | None = None
        # Each type of message of the present round: its first batch, who got it, and its purpose.
        self._types: dict[str, tuple[int, set[int], Purpose]] = {}

    def add(self, batch: Batch, purpose: Purpose) -> int:
        """Returns the batch's index."""
        index, self._count = self._count, self._count + 1
        if purpose == "setup" and not batch.label:
            return index
        if batch.label is None:
            self._unlabelled(batch, index, purpose)
        else:
            self._labelled(batch, index)
        if purpose != "setup":
            _, clients, _ = self._types.setdefault(batch.message_type, (index, set(), purpose))
            clients.update(batch.clients)
        return index

    def _labelled(self, batch: Batch, index: int) -> None:
        self._has_steps |= self.doubt == "lumped"
        self.doubt = None
        is_restart = batch.strategy and self._strategy and batch.strategy != self._strategy
        if batch.label == self._label and not is_restart:
            self._strategy = self._strategy or batch.strategy
            return
        # A loop may count from 0. Its round 0 is then like the next, and a set-up isn't.
        was_setup = self._has_only_round_0() and batch.message_type not in self._types
        if self._label is None or was_setup:
            self.starts.clear()
        self._start(index)
        self._label, self._strategy = batch.label, batch.strategy

    def _unlabelled(self, batch: Batch, index: int, purpose: Purpose) -> None:
        if not self.starts:
            self.starts.append(index)
            return
        if self._label is None:
            self.doubt = "inferred"
        if batch.message_type not in self._types:
            return
        first, clients, _ = self._types[batch.message_type]
        if len(batch.clients) == 1 and not batch.clients & clients:
            return  # The server goes to its clients one by one.
        if self._has_only_round_0() and purpose == "training":
            self._label, self.doubt = None, "inferred"  # Only the set-up had a number.
        if self._label is not None:
            self.doubt = None if self._has_steps else "lumped"
            return
        if len(self.starts) == 1:
            # What came before the type that repeats was sent only once, before round 1.
            later = {name: seen for name, seen in self._types.items() if seen[0] > first}
            if purpose == "evaluation" and any(use == "training" for *_, use in later.values()):
                self._types = later
                self.starts[0] = min(at for at, *_ in later.values())
                return
            self.starts[0] = first
        self._start(index)

    def _has_only_round_0(self) -> bool:
        return self._label == 0 and len(self.starts) == 1

    def _start(self, index: int) -> None:
        self.starts.append(index)
        self._types = {}
