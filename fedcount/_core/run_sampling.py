"""What each client moves in the projected rounds, whose samples of clients nobody has seen.

Each type of message is sampled by itself. The `size` of a payload must be the sum of its
transfers' sizes.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fedcount._core import run_totals
from fedcount._core.payload import Payload
from fedcount._core.run_spans import Span, distinct_payloads
from fedcount._core.run_totals import Size

# Stands for each client that took part in no rehearsed round.
_UNSEEN = -1


class Projection(NamedTuple):
    """Some rehearsed rounds, and how many `later` ones are like the last of them.

    Attributes:
      has_all_clients: False where there may be more than `clients`, as a `Meter` knows only
        those that it has seen.
    """

    rehearsed: Sequence[Span]
    later: int
    clients: int
    has_all_clients: bool


class Bounds(NamedTuple):
    """The least and the most that a figure can be. `most` is `None` if it has no known bound."""

    least: int
    most: int | None


def expected_of_a_client(run: Projection, size: Size) -> int:
    """Returns the heaviest client's total, if sampled clients are picked equally often."""
    sums = run_totals.by_client(run.rehearsed, size)
    for turns in _turns(run, size):
        among = len(turns.latest) if turns.is_repeated else run.clients
        for client, amount in turns.latest.items():
            sums[client] += amount * run.later * len(turns.last) // among
    return max(sums.values(), default=0)


def bounds_of_a_client(run: Projection, size: Size) -> Bounds:
    """Bounds the heaviest client's total. A sampled one is picked in no later round, or in all."""
    least, all_turns = run_totals.by_client(run.rehearsed, size), list(_turns(run, size))
    most = collections.Counter(least)
    if not all(_has_everyone(run, turns) for turns in all_turns):
        most[_UNSEEN] = 0
    for turns in all_turns:
        for client in most:
            most[client] += run.later * turns.last.get(client, turns.heaviest)
        if _has_everyone(run, turns):
            least.update({client: run.later * amount for client, amount in turns.last.items()})
    return Bounds(max(least.values(), default=0), max(most.values(), default=0))


def bounds_of_all(run: Projection, size: Size) -> Bounds:
    """Bounds the run's total. The later samples have the lightest clients, or the heaviest."""
    least = most = run_totals.by_client(run.rehearsed, size).total()
    for turns in _turns(run, size):
        if _has_everyone(run, turns):
            least += run.later * sum(turns.last.values())
            most += run.later * sum(turns.last.values())
        else:
            least += run.later * len(turns.last) * min(turns.latest.values())
            most += run.later * len(turns.last) * turns.heaviest
    return Bounds(least, most)


def has_unseen_among_unequals(run: Projection) -> bool:
    """Whether clients differ in the size of a message that some client was never seen to get."""

    def elements(payload: Payload) -> int:
        return sum(transfer.tensors.elements for transfer in payload.transfers)

    def packed_bytes(payload: Payload) -> int:
        return sum(transfer.tensors.packed_bytes for transfer in payload.transfers)

    # Bytes are compared within one round, as a dtype may have widened since an earlier one.
    for counts, sizes in zip(_turns(run, elements), _turns(run, packed_bytes), strict=True):
        differ = len(set(counts.latest.values())) > 1 or len(set(sizes.last.values())) > 1
        has_seen_all = len(counts.latest) == run.clients and (
            run.has_all_clients or counts.is_repeated
        )
        if differ and not has_seen_all:
            return True
    return False


class _Turns(NamedTuple):
    """Who got one type of message in the rehearsed rounds, and at what size.

    Attributes:
      last: The size for each client of the last round.
      latest: The size for each client that ever got it, the last time that it did.
      heaviest: The greatest size for any client in any round.
      is_repeated: Whether it went to the same clients in each of two or more rounds.
    """

    last: dict[int, int]
    latest: dict[int, int]
    heaviest: int
    is_repeated: bool


def _turns(run: Projection, size: Size) -> Iterator[_Turns]:
    """Yields the turns of each type of message that the later rounds have."""
    if not run.later:
        return
    spans = run.rehearsed
    payloads = distinct_payloads(spans)
    for name in sorted({t.intrinsic for _, sent in spans[-1].payloads for t in sent.transfers}):
        sizes = {
            id(sent): size(Payload(transfers))
            for sent in payloads
            if (transfers := tuple(t for t in sent.transfers if t.intrinsic == name))
        }
        rounds: list[dict[int, int]] = []
        for span in spans:
            got = {client: sizes[id(sent)] for client, sent in span.payloads if id(sent) in sizes}
            if got and span.first:
                rounds += [got] * min(span.length, 2)
        latest = {client: amount for got in rounds for client, amount in got.items()}
        heaviest = max(max(got.values()) for got in rounds)
        is_repeated = len(rounds) > 1 and all(len(got) == len(latest) for got in rounds)
        yield _Turns(rounds[-1], latest, heaviest, is_repeated)


def _has_everyone(run: Projection, turns: _Turns) -> bool:
    """Whether every client gets the message in every round."""
    return len(turns.last) == run.clients and (run.has_all_clients or turns.is_repeated)
