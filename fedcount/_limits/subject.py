"""A value as a budget sees it: with the user's assumptions, and split by the globs."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from fedcount._core import adjusting
from fedcount._core import run as runs
from fedcount._core.adjustments import Side
from fedcount._core.basis import Basis
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Payload
from fedcount._core.run import Run
from fedcount._core.tensor import MODEL_ROLES
from fedcount._limits.budget import Budget
from fedcount._limits.measures import Measure
from fedcount._limits.table import Limit

Value = Inventory | Payload | Run


class ClientRound(NamedTuple):
    """What a client moved in a round. Outside a run, it has neither number."""

    payload: Payload
    round: int | None = None
    client: int | None = None

    @property
    def is_opening(self) -> bool:
        """Whether it is only a message that opens the first round that wasn't rehearsed."""
        return self.round is not None and self.client is None


class Subject:
    """What is judged. Whatever is sent counts, in any role. Of a model, what inference needs does.

    Attributes:
      whole: The value, which has the budget's `assume` and `bits` already.
      kept: The part of it that the budget's globs keep.
      run: `kept`, if that is a run.
    """

    def __init__(self, value: Value, budget: Budget) -> None:
        if isinstance(value, Inventory):
            value = value.where(lambda tensor: tensor.role in MODEL_ROLES)
        self.whole, self.budget = value, budget
        self.kept: Value = adjusting.applied(value, budget.globs, check=False)
        self.run = self.kept if isinstance(self.kept, Run) else None

    @functools.cached_property
    def basis(self) -> Basis:
        return adjusting.basis_of([self.kept], self.budget.packed)

    def measure(self, limit: Limit) -> Measure:
        """Returns how the figure of `limit` is taken."""
        if limit.unit in ("elements", "parameters"):
            return Measure.ELEMENTS
        if self.budget.wire and limit.is_on_messages:
            return Measure.WIRE
        return Measure(self.basis.value) if limit.directions or self.is_model else Measure.BYTES

    @property
    def is_model(self) -> bool:
        return isinstance(self.whole, Inventory)

    @functools.cached_property
    def rounds(self) -> list[ClientRound]:
        """Each different round of a client that was seen, of the kept tensors."""
        return list(_client_rounds(self.kept))

    @functools.cached_property
    def whole_rounds(self) -> list[ClientRound]:
        """The same, with all their tensors."""
        return list(_client_rounds(self.whole))

    @functools.cached_property
    def has_wire(self) -> bool:
        """Whether any of the source's messages has a size on the wire."""
        messages = (message for one in self.whole_rounds for message in one.payload.transfers)
        return any(message.wire_bytes is not None for message in messages)

    def dropped(self, side: Side, tensors: Inventory) -> Inventory:
        """Returns those of `tensors` that the globs leave out."""
        return tensors.where(lambda tensor: not self.budget.globs.keeps(side, tensor))

    def place(self, one: ClientRound) -> str:
        """Returns "client 3 in round 2", or "" outside a run."""
        if self.run is None or one.round is None:
            return ""
        if one.client is None:
            return f"at the start of {runs.round_text(self.run, one.round)}"
        return runs.place_in_words(self.run, one.round, one.client)


def _client_rounds(value: Value) -> Iterator[ClientRound]:
    if isinstance(value, Payload):
        yield ClientRound(value)
    if not isinstance(value, Run):
        return
    seen = set()
    for span in runs.rehearsed_spans(value):
        for client, payload in span.payloads:
            # What comes before round 1 stands apart, as a minimum doesn't count it.
            if (key := (id(payload), span.first == 0)) not in seen:
                seen.add(key)
                yield ClientRound(payload, span.first, client)
    if next_round := runs.provenance(value).next_round:
        for message in next_round.opening:
            yield ClientRound(Payload((message,)), value.rehearsed_rounds + 1)
