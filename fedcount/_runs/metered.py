"""Holds the messages and scores that a `Meter` is told of, with whatever repeats held once."""

import bisect
import collections
import dataclasses
import functools
import operator
from collections.abc import Hashable, Iterator
from typing import Literal, TypeVar

from fedcount._core import run as runs
from fedcount._core import run_totals
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction, Payload, Transfer
from fedcount._core.provenance import Provenance, Scores
from fedcount._core.run import Run
from fedcount._core.run_spans import Span
from fedcount._core.tensor import Tensor, changed
from fedcount._runs import events, meter_labels
from fedcount._runs.meter_events import MeterEvents
from fedcount._runs.prediction_events import Verdict

_Item = TypeVar("_Item")
# Items in order, each with how many times in a row it comes.
_Repeats = tuple[tuple[_Item, int], ...]
# The messages of one phase, by their numbers: its downloads, and then its uploads.
_Phase = _Repeats[int]
# One client's round: the phases that are over, and the one that is open.
_Turn = tuple[_Repeats[_Phase], _Phase]

_SIZES = ("shape", "bytes", "bits")
_size_of = operator.attrgetter(*_SIZES)
_kind_of = operator.attrgetter(
    *(field.name for field in dataclasses.fields(Tensor) if field.name not in (*_SIZES, "elements"))
)


@dataclasses.dataclass
class _Rounds:
    """Rounds in a row that are alike, with each client's turn."""

    first: int
    last: int
    turns: dict[int, _Turn]


class _Messages:
    """Numbers the different messages. A tensor that several of them have is one object."""

    def __init__(self) -> None:
        self.transfers: list[Transfer] = []
        self._numbers: dict[tuple[object, ...], int] = {}
        self._named: list[Tensor] = []
        # Each tensor's place in `_named`, by its message's name and its kind, and then its size.
        self._places: dict[object, dict[object, int]] = collections.defaultdict(dict)

    def number(self, direction: Direction, name: str, tensors: Inventory) -> int:
        numbers = []
        for tensor in tensors:
            of_its_kind = self._places[name, _kind_of(tensor)]
            numbers.append(of_its_kind.setdefault(_size_of(tensor), len(self._named)))
            if numbers[-1] == len(self._named):
                self._named.append(changed(tensor, path=f"{name}/{tensor.path}"))
        number = self._numbers.setdefault((direction, name, *numbers), len(self.transfers))
        if number == len(self.transfers):
            named = Inventory([self._named[at] for at in numbers])
            self.transfers.append(Transfer(direction, name, 1, named))
        return number


class MeteredLog:
    """A message may come for any round at any time. It isn't safe across threads.

    `run` works only on what came since it was last called, so it can be called after each round.
    """

    def __init__(self, listener: MeterEvents | None = None) -> None:
        self._listener = listener
        self._labels = {"round": meter_labels.Numbering(), "client": meter_labels.Numbering()}
        self._messages = _Messages()
        self._warnings: dict[str, None] = {}
        self._rounds: list[_Rounds] = []
        self._open = 0  # The place in `_rounds` of the round that had the last message.
        self._shared = functools.lru_cache(maxsize=32)(lambda turn: turn)
        self._scores: list[Scores] = []
        # By the label of a round that has no message yet, the places of its scores.
        self._early_scores: dict[Hashable, list[int]] = {}
        # What `run` has made so far. The spans are those of the first of `_rounds`.
        self._spans: list[Span] = []
        self._payloads: dict[_Turn, Payload] = {}
        self._total = run_totals.Total()
        self._not_in_total: collections.Counter[int] = collections.Counter()

    def add(
        self,
        direction: Direction,
        name: str,
        tensors: Inventory,
        round: object,
        client: object,
        verdict: Verdict,
    ) -> None:
        """Adds a message, or raises and changes nothing."""
        labels = meter_labels.checked("round", round), meter_labels.checked("client", client)
        round_number = self._number("round", labels[0]) + 1
        client_number = self._number("client", labels[1])
        for place in self._early_scores.pop(labels[0], ()):
            self._keep(Scores(round_number, self._scores[place].values), place)
        for warning in tensors.warnings:
            if warning not in self._warnings:
                self._warnings[warning] = None
                self._emit(events.Warned(warning))
        message, transfers = (
            self._messages.number(direction, name, tensors),
            self._messages.transfers,
        )
        self._not_in_total[message] += 1
        turns = self._turns_of(round_number)
        over, phase = turns.get(client_number, ((), ()))
        if direction == "down" and phase and transfers[phase[-1][0]].direction == "up":
            over, phase = _appended(over, phase), ()
        turns[client_number] = self._shared((over, _appended(phase, message)))
        if self._listener:
            self._listener.sent(round_number, client_number, transfers[message], verdict)

    def score(self, round: object, values: tuple[tuple[str, float], ...]) -> None:
        """Adds scores. While their round has no message, they follow the rounds begun so far."""
        label, rounds = meter_labels.checked("round", round), self._labels["round"]
        if not values:
            return
        number, place = rounds.find(label), len(self._scores)
        if number is None:
            self._early_scores.setdefault(label, []).append(place)
        self._keep(Scores(len(rounds) if number is None else number + 1, values), place)

    def run(self) -> Run:
        """Returns the run so far."""
        self._join_open_round()
        for one in self._rounds[len(self._spans) :]:
            payloads = ((client, self._payload(one.turns[client])) for client in sorted(one.turns))
            self._spans.append(Span(one.first, one.last, tuple(payloads)))
        added = ((self._messages.transfers[at], n) for at, n in self._not_in_total.items())
        self._total = run_totals.plus(self._total, added)
        self._not_in_total.clear()
        rounds, clients = self._labels["round"], self._labels["client"]
        run = Run(
            tuple(self._spans),
            rounds=len(rounds),
            rehearsed_rounds=len(rounds),
            clients=len(clients),
            warnings=tuple(self._warnings),
            _provenance=Provenance(
                metered=True,
                client_names=clients.names(),
                round_names=rounds.names(),
                scores=tuple(self._scores),
            ),
        )
        return runs.with_known_total(run, self._total)

    def _emit(self, event: events.Event) -> None:
        if self._listener:
            self._listener.emit(event)

    def _number(self, what: Literal["round", "client"], label: Hashable) -> int:
        number = self._labels[what].find(label)
        if number is None:
            number = self._labels[what].add(label)
            self._emit(events.Named(what, meter_labels.plain(label)))
        return number

    def _keep(self, scores: Scores, place: int) -> None:
        self._scores[place : place + 1] = [scores]
        self._emit(events.Scored(*scores, key=place))

    def _payload(self, turn: _Turn) -> Payload:
        if turn not in self._payloads:
            transfers = []
            for number, phase in enumerate((*_each(turn[0]), turn[1]), start=1):
                for message in _each(phase):
                    one = self._messages.transfers[message]
                    transfers.append(one if number == 1 else dataclasses.replace(one, phase=number))
            self._payloads[turn] = Payload(tuple(transfers))
        return self._payloads[turn]

    def _turns_of(self, number: int) -> dict[int, _Turn]:
        """Returns the turns of one round, set apart from those like it so that it can change."""
        rounds = self._rounds
        if rounds and rounds[self._open].first != number:
            self._join_open_round()
        at = bisect.bisect_left(rounds, number, key=lambda one: one.last)
        del self._spans[at:]
        if at == len(rounds):
            rounds.append(_Rounds(number, number, {}))
        elif (like := rounds[at]).first < like.last:
            bounds = (like.first, number - 1), (number, number), (number + 1, like.last)
            rounds[at : at + 1] = [_Rounds(a, b, dict(like.turns)) for a, b in bounds if a <= b]
            at += like.first < number
        self._open = at
        return rounds[at].turns

    def _join_open_round(self) -> None:
        """Joins the round that had the last message to its neighbours, where they are alike."""
        rounds = self._rounds
        for at in (self._open + 1, self._open):
            if 0 < at < len(rounds) and rounds[at - 1].turns == rounds[at].turns:
                rounds[at - 1].last = rounds.pop(at).last
                del self._spans[at - 1 :]
                self._open = at - 1


def _appended(repeats: _Repeats[_Item], item: _Item) -> _Repeats[_Item]:
    if repeats and repeats[-1][0] == item:
        return (*repeats[:-1], (item, repeats[-1][1] + 1))
    return (*repeats, (item, 1))


def _each(repeats: _Repeats[_Item]) -> Iterator[_Item]:
    return (item for item, times in repeats for _ in range(times))
