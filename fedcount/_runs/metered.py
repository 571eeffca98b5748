"""Holds the messages that a `Meter` is told of, with whatever repeats held once."""

import bisect
import contextlib
import dataclasses
import functools
import operator
from collections.abc import Hashable, Iterator
from typing import Any, TypeVar

from fedcount._core.errors import WrongKindError, type_name
from fedcount._core.grounds import Grounds
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction, Transfer
from fedcount._core.run import Run, spans_of
from fedcount._core.tensor import Tensor, changed

_Item = TypeVar("_Item")
# Items in order, each with how many times in a row it comes.
_Repeats = tuple[tuple[_Item, int], ...]
# The messages of one phase, by their numbers: its downloads, and then its uploads.
_Phase = _Repeats[int]
# One client's round: the phases that are over, and the one that is open.
_Turn = tuple[_Repeats[_Phase], _Phase]


@dataclasses.dataclass
class _Rounds:
    """Rounds in a row that are alike, with each client's turn."""

    first: int
    last: int
    turns: dict[int, _Turn]


class MeteredLog:
    """A message may come for any round at any time. It isn't safe across threads."""

    def __init__(self) -> None:
        self._round_numbers, self._client_numbers = _Numbering("round"), _Numbering("client")
        self._numbers: dict[tuple[Direction, str, tuple[Tensor, ...]], int] = {}
        self._directions: list[Direction] = []
        self._warnings: dict[str, None] = {}
        self._rounds: list[_Rounds] = []
        self._open = 0  # The place in `_rounds` of the round that had the last message.
        self._shared = functools.lru_cache(maxsize=32)(lambda turn: turn)

    def add(
        self, direction: Direction, name: str, tensors: Inventory, round: object, client: object
    ) -> None:
        """Adds a message, or raises and changes nothing."""
        round, client = self._round_numbers.checked(round), self._client_numbers.checked(client)
        message = self._numbers.setdefault((direction, name, tuple(tensors)), len(self._numbers))
        if message == len(self._directions):
            self._directions.append(direction)
        self._warnings.update(dict.fromkeys(tensors.warnings))
        turns = self._turns_of(self._round_numbers.number(round) + 1)
        number = self._client_numbers.number(client)
        over, phase = turns.get(number, ((), ()))
        if direction == "down" and phase and self._directions[phase[-1][0]] == "up":
            over, phase = _appended(over, phase), ()
        turns[number] = self._shared((over, _appended(phase, message)))

    def run(self) -> Run:
        messages = [
            (direction, name, Inventory(changed(t, path=f"{name}/{t.path}") for t in tensors))
            for direction, name, tensors in self._numbers
        ]

        @functools.cache
        def transfers(turn: _Turn) -> tuple[Transfer, ...]:
            found = []
            for number, phase in enumerate((*_each(turn[0]), turn[1]), start=1):
                for message in _each(phase):
                    direction, name, tensors = messages[message]
                    found.append(Transfer(direction, name, number, tensors))
            return tuple(found)

        spans = spans_of(
            (one.first, one.last, {client: transfers(turn) for client, turn in one.turns.items()})
            for one in self._rounds
        )
        return Run(
            spans,
            rounds=len(self._round_numbers),
            rehearsed_rounds=len(self._round_numbers),
            clients=len(self._client_numbers),
            warnings=tuple(self._warnings),
            _grounds=Grounds(metered=True),
        )

    def _turns_of(self, number: int) -> dict[int, _Turn]:
        """Returns the turns of one round, set apart from those like it so that it can change."""
        rounds = self._rounds
        if rounds and rounds[self._open].first != number:
            for at in (self._open + 1, self._open):
                if 0 < at < len(rounds) and rounds[at - 1].turns == rounds[at].turns:
                    rounds[at - 1].last = rounds.pop(at).last
        at = bisect.bisect_left(rounds, number, key=lambda one: one.last)
        if at == len(rounds):
            rounds.append(_Rounds(number, number, {}))
        elif (like := rounds[at]).first < like.last:
            bounds = (like.first, number - 1), (number, number), (number + 1, like.last)
            rounds[at : at + 1] = [_Rounds(a, b, dict(like.turns)) for a, b in bounds if a <= b]
            at += like.first < number
        self._open = at
        return rounds[at].turns


class _Numbering:
    """Numbers labels from 0, in the order in which they come. Counting up takes no memory."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._counted = range(0)
        self._others: dict[Hashable, int] = {}

    def __len__(self) -> int:
        return len(self._counted) + len(self._others)

    def checked(self, label: Any) -> Hashable:
        """Returns `label` as a key. A whole number is the same label in any library's type."""
        with contextlib.suppress(TypeError):
            return operator.index(label)
        if isinstance(label, float) and label.is_integer():
            return int(label)
        # A tensor is hashed by its identity, so equal ones would be different labels.
        if not getattr(label, "shape", None) and not hasattr(label, "detach"):
            with contextlib.suppress(TypeError):
                hash(label)
                return label  # type: ignore[no-any-return]
        raise WrongKindError(
            f"{self._what} must be a label, such as a number or a name, not {type_name(label)}"
        )

    def number(self, label: Hashable) -> int:
        if isinstance(label, int):
            if not self:
                self._counted = range(label, label)
            if label == self._counted.stop and not self._others:
                self._counted = range(self._counted.start, label + 1)
            if label in self._counted:
                return label - self._counted.start
        return self._others.setdefault(label, len(self))


def _appended(repeats: _Repeats[_Item], item: _Item) -> _Repeats[_Item]:
    if repeats and repeats[-1][0] == item:
        return (*repeats[:-1], (item, repeats[-1][1] + 1))
    return (*repeats, (item, 1))


def _each(repeats: _Repeats[_Item]) -> Iterator[_Item]:
    return (item for item, times in repeats for _ in range(times))
