"""What every client received and sent in every round of a run, and the sums of that."""

import bisect
import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from fedcount._core.display import Displayed
from fedcount._core.errors import FedcountError, check_all
from fedcount._core.grounds import Grounds
from fedcount._core.inventory import SCHEMA, Inventory, totals
from fedcount._core.payload import DIRECTIONS, Direction, Payload, Transfer
from fedcount._core.tensor import Tensor, as_count, row_of
from fedcount._core.traffic import Scope

# Any figure of one client's round.
Size = Callable[[Payload], int]

_NOT_REHEARSED = Inventory([Tensor("(not rehearsed)", None, "uint8", role="state")])


class Span(NamedTuple):
    """Rounds in a row that are alike, with the payload of each client that takes part."""

    first: int
    last: int
    payloads: tuple[tuple[int, Payload], ...]

    @property
    def length(self) -> int:
        return self.last - self.first + 1


@dataclasses.dataclass(frozen=True, repr=False)
class Run(Displayed):
    """What every client received and sent in every round of a run.

    `run.payloads[1, 0]` is the `Payload` of client 0 in round 1.

    Attributes:
      rounds: The length of the run.
      rehearsed_rounds: How many of them were run. The rest are taken to be like the last.
      planned_rounds: How many the program told Flower to run, or `None` if that isn't known.
      clients: How many clients there are, whether or not each took part.
      data: False where it was rehearsed without data.
      complete: False where the app couldn't go on, so that every figure is a lower bound.
      stopped: True where the app has more rounds than `rounds`, as it was stopped early.
      warnings: What the figures assume or leave out, and what is sent unexpectedly.
    """

    _rehearsed: tuple[Span, ...]
    _: dataclasses.KW_ONLY
    rounds: int
    rehearsed_rounds: int
    clients: int
    data: bool = True
    complete: bool = True
    stopped: bool = False
    warnings: tuple[str, ...] = ()
    planned_rounds: int | None = None
    _grounds: Grounds = Grounds()  # noqa: RUF009

    def __post_init__(self) -> None:
        object.__setattr__(self, "_rehearsed", check_all("the rounds", self._rehearsed, Span))
        object.__setattr__(self, "warnings", check_all("warnings", self.warnings, str))
        for name in ("rounds", "rehearsed_rounds", "clients"):
            object.__setattr__(self, name, as_count(name, getattr(self, name)))
        if self.planned_rounds is not None:
            planned = as_count("planned_rounds", self.planned_rounds)
            object.__setattr__(self, "planned_rounds", planned)
        if self.rehearsed_rounds > self.rounds:
            raise FedcountError("a run can't have more rehearsed rounds than rounds")

    @property
    def payloads(self) -> Mapping[tuple[int, int], Payload]:
        """By (round, client). Clients count from 0. Round 0 is what comes before the first."""
        return _Payloads(self._spans)

    @functools.cached_property
    def heaviest(self) -> Payload:
        """In each direction, the most that any one client moved in any one round."""
        transfers = [t for way in DIRECTIONS for t in _heaviest(distinct_payloads(self), way)]
        if not self.complete:
            transfers += [Transfer(direction, "?", 1, _NOT_REHEARSED) for direction in DIRECTIONS]
        transfers.sort(key=lambda transfer: transfer.phase)
        return Payload(tuple(transfers), warnings=self.warnings)

    @functools.cached_property
    def _spans(self) -> tuple[Span, ...]:
        if not self._rehearsed or not self._rehearsed[-1].last == self.rehearsed_rounds > 0:
            return self._rehearsed
        return (*self._rehearsed[:-1], self._rehearsed[-1]._replace(last=self.rounds))

    def to_dict(self) -> dict[str, Any]:
        """Returns what `fedcount rehearse --json` prints."""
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
            for payload in distinct_payloads(self)
        }
        schedule = []
        for span in self._rehearsed:
            alike: dict[int, list[int]] = {}
            for client, payload in span.payloads:
                alike.setdefault(id(payload), []).append(client)
            rounds = {"first_round": span.first, "last_round": span.last}
            schedule += [
                {**rounds, "clients": clients, "transfers": transfers[key]}
                for key, clients in alike.items()
            ]
        return {
            "schema": SCHEMA,
            "kind": "run",
            "rounds": self.rounds,
            "rehearsed_rounds": self.rehearsed_rounds,
            "planned_rounds": self.planned_rounds,
            "clients": self.clients,
            "projected": is_projected(self),
            "stopped": self.stopped,
            "complete": self.complete,
            "data": self.data,
            "total": {direction: total(self, direction) for direction in DIRECTIONS},
            "heaviest": {
                way: _totals(self, way, lambda size: size(self.heaviest)) for way in DIRECTIONS
            },
            "messages": [
                {"direction": direction, "intrinsic": name, "tensors": list(map(row_of, tensors))}
                for direction, name, tensors in messages
            ],
            "schedule": schedule,
            "warnings": list(self.warnings),
            **self._grounds.to_dict(),
        }


def spans_of(
    rounds: Iterable[tuple[int, int, Mapping[int, Iterable[Transfer]]]],
) -> tuple[Span, ...]:
    """Takes (first round, last round, transfers by client), and holds what is equal once."""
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
        if spans and spans[-1].last + 1 == first > 1 and spans[-1].payloads == sent:
            spans[-1] = spans[-1]._replace(last=last)
        else:
            spans.append(Span(first, last, sent))
    return tuple(spans)


def spans(run: Run) -> tuple[Span, ...]:
    """Returns the whole run, with the projected rounds as part of the last span."""
    return run._spans


def grounds(run: Run) -> Grounds:
    return run._grounds


def clients_that_ran(run: Run) -> int:
    """Returns how many of the clients took part in any round, from round 1 on."""
    return len({client for span in run._rehearsed if span.first for client, _ in span.payloads})


def is_projected(run: Run) -> bool:
    return run.rounds > run.rehearsed_rounds


def distinct_payloads(run: Run) -> list[Payload]:
    """Returns each different round of a client, once."""
    return list({id(sent): sent for span in run._spans for _, sent in span.payloads}.values())


def add_up(run: Run, size: Size, scope: Scope = "server_per_run") -> int:
    """Adds up `size` over the whole run, its heaviest round, or its heaviest client.

    For the heaviest client, the size of a payload must be the sum of its transfers' sizes.
    """
    sizes = {id(payload): size(payload) for payload in distinct_payloads(run)}
    by_client = scope == "client_per_run"
    sums = _projected_by_client(run, size) if by_client else collections.Counter()
    for span in run._rehearsed if by_client else run._spans:
        for client, payload in span.payloads:
            if scope == "server_per_round":
                sums[span.first] += sizes[id(payload)]
            else:
                sums[client] += sizes[id(payload)] * span.length
    return sums.total() if scope == "server_per_run" else max(sums.values(), default=0)


def _projected_by_client(run: Run, size: Size) -> collections.Counter[int]:
    """Returns what each client that was seen can expect to move in the projected rounds.

    A type of message that went to the same clients in each of several rounds goes on doing so.
    Any other is sampled: it goes to as many clients as in the last round, all equally often.
    """
    sums: collections.Counter[int] = collections.Counter()
    if run._spans == run._rehearsed:
        return sums
    for name in {t.intrinsic for _, sent in run._rehearsed[-1].payloads for t in sent.transfers}:
        sizes = {
            id(sent): size(Payload(transfers))
            for sent in distinct_payloads(run)
            if (transfers := tuple(t for t in sent.transfers if t.intrinsic == name))
        }
        rounds: list[dict[int, int]] = []
        for span in run._rehearsed:
            got = {client: sizes[id(sent)] for client, sent in span.payloads if id(sent) in sizes}
            if got and span.first:
                rounds += [got] * min(span.length, 2)
        latest = {client: amount for got in rounds for client, amount in got.items()}
        is_fixed = len(rounds) > 1 and all(len(got) == len(latest) for got in rounds)
        turns = (run.rounds - run.rehearsed_rounds) * len(rounds[-1])
        for client, amount in latest.items():
            sums[client] += amount * turns // (len(latest) if is_fixed else run.clients)
    return sums


def total(run: Run, direction: Direction) -> dict[str, Any]:
    """Returns the totals and "wire_bytes" of all clients in the whole run."""
    return _totals(run, direction, functools.partial(add_up, run))


def _totals(run: Run, direction: Direction, add: Callable[[Size], int]) -> dict[str, Any]:
    def summed(figure: Callable[[Transfer], int]) -> int:
        return add(lambda payload: sum(map(figure, _going(payload, direction))))

    names = [name for name in totals(Inventory()) if name != "exact"]
    figures = {name: summed(lambda t: totals(t.tensors)[name]) for name in names}  # noqa: B023
    has_wire = run.data and run.complete and not summed(lambda t: t.wire_bytes is None)
    return figures | {
        "exact": run.complete and not summed(lambda t: not t.tensors.exact),
        "wire_bytes": summed(lambda t: t.wire_bytes or 0) if has_wire else None,
    }


def _going(payload: Payload, direction: Direction) -> list[Transfer]:
    return [transfer for transfer in payload.transfers if transfer.direction == direction]


def _heaviest(payloads: list[Payload], direction: Direction) -> list[Transfer]:
    def heft(transfers: list[Transfer]) -> tuple[int, bool, int]:
        return (
            sum(t.tensors.bytes for t in transfers),
            not all(t.tensors.exact for t in transfers),
            sum(t.wire_bytes or 0 for t in transfers),
        )

    candidates = [_going(payload, direction) for payload in payloads]
    most = max(candidates, key=heft, default=[])
    vague = next((t for t in itertools.chain(*candidates) if not t.tensors.exact), None)
    if vague is None or not all(transfer.tensors.exact for transfer in most):
        return most
    # Another client's unknown size may be the greater, so this one is only a lower bound.
    unknown = vague.tensors.where(lambda tensor: tensor.bytes is None)
    return [*most, dataclasses.replace(vague, tensors=unknown, wire_bytes=None)]


class _Payloads(Mapping[tuple[int, int], Payload]):
    """A view, as a projected run may have any number of rounds."""

    def __init__(self, spans: tuple[Span, ...]) -> None:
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
