"""How a run is held: as spans of rounds that are alike, in which what is equal is one object."""

import bisect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fedcount._core.inventory import Inventory
from fedcount._core.payload import Payload, Transfer
from fedcount._core.tensor import row_of


class Span(NamedTuple):
    """Rounds in a row that are alike, with the payload of each client that takes part."""

    first: int
    last: int
    payloads: tuple[tuple[int, Payload], ...]

    @property
    def length(self) -> int:
        return self.last - self.first + 1


def spans_of(
    rounds: Iterable[tuple[int, int, Mapping[int, Iterable[Transfer]]]],
) -> tuple[Span, ...]:
    """Returns the spans of some (first round, last round, transfers by client)."""
    # Hashing an inventory reads all of its tensors, so each object is hashed only once.
    numbers: dict[Inventory, int] = {}
    seen: dict[int, tuple[Inventory, int]] = {}
    payloads: dict[tuple[Any, ...], Payload] = {}

    def key(transfer: Transfer) -> tuple[Any, ...]:
        tensors = transfer.tensors
        if id(tensors) not in seen:
            seen[id(tensors)] = tensors, numbers.setdefault(tensors, len(numbers))
        number = seen[id(tensors)][1]
        return transfer.direction, transfer.intrinsic, transfer.phase, transfer.wire_bytes, number

    def payload(transfers: tuple[Transfer, ...]) -> Payload:
        return payloads.setdefault(tuple(map(key, transfers)), Payload(transfers))

    spans: list[Span] = []
    for first, last, by_client in rounds:
        sent = tuple((client, payload(tuple(by_client[client]))) for client in sorted(by_client))
        extend(spans, Span(first, last, sent))
    return tuple(spans)


def extend(spans: list[Span], span: Span) -> None:
    """Adds `span`, as part of the last if it is like that. Round 0 always stands alone."""
    if spans and spans[-1].last + 1 == span.first > 1 and spans[-1].payloads == span.payloads:
        spans[-1] = spans[-1]._replace(last=span.last)
    else:
        spans.append(span)


def distinct_payloads(spans: Iterable[Span]) -> list[Payload]:
    """Returns each different round of a client, once."""
    return list({id(sent): sent for span in spans for _, sent in span.payloads}.values())


def to_dict(spans: Sequence[Span]) -> dict[str, Any]:
    """Returns the "messages" and the "schedule" of a run's JSON."""
    messages: dict[tuple[str, str, Inventory], int] = {}
    transfers = {
        id(payload): [
            {
                "message": messages.setdefault(
                    (t.direction, t.intrinsic, t.tensors), len(messages)
                ),
                "phase": t.phase,
                "wire_bytes": t.wire_bytes,
            }
            for t in payload.transfers
        ]
        for payload in distinct_payloads(spans)
    }
    schedule = []
    for span in spans:
        alike: dict[int, list[int]] = {}
        for client, payload in span.payloads:
            alike.setdefault(id(payload), []).append(client)
        rounds = {"first_round": span.first, "last_round": span.last}
        schedule += [
            {**rounds, "clients": clients, "transfers": transfers[key]}
            for key, clients in alike.items()
        ]
    return {
        "messages": [
            {"direction": direction, "intrinsic": name, "tensors": list(map(row_of, tensors))}
            for direction, name, tensors in messages
        ],
        "schedule": schedule,
    }


class PayloadsView(Mapping[tuple[int, int], Payload]):
    """The payloads by (round, client). It is a view, as a projected run may have any length."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._spans = spans

    def __getitem__(self, key: tuple[int, int]) -> Payload:
        try:
            number, client = key
            span = self._spans[bisect.bisect_left(self._spans, number, key=lambda span: span.last)]
            at = bisect.bisect_left(span.payloads, client, key=lambda entry: entry[0])
            found, payload = span.payloads[at]
        except (TypeError, ValueError, IndexError):
            raise KeyError(key) from None
        if number < span.first or found != client:
            raise KeyError(key)
        return payload

    def __iter__(self) -> Iterator[tuple[int, int]]:
        for span in self._spans:
            for number in range(span.first, span.last + 1):
                yield from ((number, client) for client, _ in span.payloads)

    def __len__(self) -> int:
        return sum(span.length * len(span.payloads) for span in self._spans)

    def __repr__(self) -> str:
        return f"<{len(self):,} payloads, by (round, client)>"
