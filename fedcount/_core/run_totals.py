"""The one place that adds up a run: in all, by round, and by client."""

import bisect
import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from fedcount._core.inventory import Inventory, has_exact_bytes
from fedcount._core.payload import DIRECTIONS, Direction, Payload, Transfer
from fedcount._core.run_spans import Span, distinct_payloads

# Any figure of one client's round.
Size = Callable[[Payload], int]

_SUMMED = (
    *("parameters", "elements", "bytes", "packed_bytes"),
    *("secure_elements", "unspecified_tensors"),
)


@dataclasses.dataclass(frozen=True)
class Traffic:
    """The sum of some messages in one direction. It has the totals of an `Inventory`, and these.

    Attributes:
      tensors: How many tensors cross.
      exact: False where a size is unknown, so that the figures are lower bounds.
      wire_bytes: The size as Flower serializes it, or `None` if that isn't known.
    """

    tensors: int = 0
    parameters: int = 0
    elements: int = 0
    bytes: int = 0
    packed_bytes: int = 0
    secure_elements: int = 0
    unspecified_tensors: int = 0
    exact: bool = True
    wire_bytes: int | None = 0
    # A weight that is packed in an unknown way has known bytes, though it isn't `exact`.
    exact_bytes: bool = dataclasses.field(default=True, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Returns the figures as a run's JSON has them."""
        return dataclasses.asdict(self)


class Total(NamedTuple):
    """What all clients receive and send."""

    down: Traffic = Traffic()
    up: Traffic = Traffic()


class Amount(NamedTuple):
    """A figure, which is a lower bound unless `exact`."""

    amount: int
    exact: bool
    projected: bool


def plus(total: Total, messages: Iterable[tuple[Transfer, int]]) -> Total:
    """Returns `total` with some messages added, each of which is sent a number of times."""
    sums = {direction: dict(vars(getattr(total, direction))) for direction in DIRECTIONS}
    for transfer, times in messages:
        figures, tensors = sums[transfer.direction], transfer.tensors
        figures["tensors"] += len(tensors) * times
        for name in _SUMMED:
            figures[name] += getattr(tensors, name) * times
        if not tensors.exact:
            figures["exact"] = False
            figures["exact_bytes"] &= has_exact_bytes(tensors)
        if transfer.wire_bytes is None or figures["wire_bytes"] is None:
            figures["wire_bytes"] = None
        else:
            figures["wire_bytes"] += transfer.wire_bytes * times
    return Total(Traffic(**sums["down"]), Traffic(**sums["up"]))


def total_of(spans: Sequence[Span]) -> Total:
    """Returns the sum of all the messages."""
    times: collections.Counter[int] = collections.Counter()
    for span in spans:
        for _, payload in span.payloads:
            times[id(payload)] += span.length
    payloads = distinct_payloads(spans)
    return plus(Total(), ((t, times[id(sent)]) for sent in payloads for t in sent.transfers))


def per_round(spans: Sequence[Span], size: Size) -> list[int]:
    """Returns, for each span, the sum of `size` over the clients of one of its rounds."""
    sizes = {id(payload): size(payload) for payload in distinct_payloads(spans)}
    return [sum(sizes[id(payload)] for _, payload in span.payloads) for span in spans]


def up_to(spans: Sequence[Span], size: Size, rounds: Iterable[int]) -> Iterator[int]:
    """Yields the sum of `size` up to the end of each of `rounds`."""
    each = per_round(spans, size)
    before = [
        0,
        *itertools.accumulate(one * span.length for one, span in zip(each, spans, strict=True)),
    ]
    for number in rounds:
        at = bisect.bisect_left(spans, number, key=lambda span: span.last)
        is_inside = at < len(spans) and spans[at].first <= number
        yield before[at] + (each[at] * (number - spans[at].first + 1) if is_inside else 0)


def unknown_messages(payload: Payload, direction: Direction | None = None) -> int:
    """Returns how many messages have bytes that aren't known, in `direction` or else in both."""
    transfers = going(payload, direction) if direction else payload.transfers
    return sum(not (t.tensors.exact or has_exact_bytes(t.tensors)) for t in transfers)


def by_client(spans: Sequence[Span], size: Size) -> collections.Counter[int]:
    """Returns the sum of `size` for each client."""
    sizes = {id(payload): size(payload) for payload in distinct_payloads(spans)}
    sums: collections.Counter[int] = collections.Counter()
    for span in spans:
        for client, payload in span.payloads:
            sums[client] += sizes[id(payload)] * span.length
    return sums


def going(payload: Payload, direction: Direction) -> list[Transfer]:
    """Returns the transfers in one direction."""
    return [transfer for transfer in payload.transfers if transfer.direction == direction]


def heaviest(
    payloads: Sequence[Payload], direction: Direction, size: Callable[[Inventory], int]
) -> list[Transfer]:
    """Returns the transfers of the payload that moves the most in one direction."""

    def sort_key(transfers: list[Transfer]) -> tuple[int, bool, int]:
        return (
            sum(size(t.tensors) for t in transfers),
            not all(t.tensors.exact for t in transfers),
            sum(t.wire_bytes or 0 for t in transfers),
        )

    most = max((going(payload, direction) for payload in payloads), key=sort_key, default=[])
    if not all(has_exact_bytes(transfer.tensors) for transfer in most):
        return most
    inexact = (t for sent in payloads for t in going(sent, direction) if not t.tensors.exact)
    vague = next((t for t in inexact if not has_exact_bytes(t.tensors)), None)
    if vague is None:
        return most
    # Another client's unknown size may be the greater, so this one is only a lower bound.
    unknown = vague.tensors.where(lambda tensor: tensor.bytes is None)
    return [*most, dataclasses.replace(vague, tensors=unknown, wire_bytes=None)]
