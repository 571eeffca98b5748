"""Sends what a `Meter` in a rehearsed script is told to the parent, as events."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, NoReturn, Protocol

from fedcount._core.inventory import Inventory
from fedcount._core.payload import Transfer
from fedcount._runs import events
from fedcount._runs.prediction_events import Verdict

# Sizes a message in the plain way, given the message, its `bits` and its `sparse`.
Count = Callable[[Any, Any, Any], Inventory]

_DRIFTING = (
    "the script wasn't stopped early, as its threads don't finish one round before they begin the"
    " next"
)
_ONE_CLIENT = (
    "only one client was seen before the script was stopped; if it runs all the rounds of each"
    " client in turn, drop --stop-after"
)


class Measure(Protocol):
    """Sizes a message that may be made up. It gets the arguments just as the program gave them.

    It returns the tensors, what is unknown of them, and plain labels of the round and the client.
    """

    def __call__(
        self,
        message: Any,
        count: Count,
        *,
        round: Any,
        client: Any,
        name: Any,
        bits: Any,
        sparse: Any,
    ) -> tuple[Inventory, Verdict, Hashable, Hashable]: ...


class MeterEvents:
    """Reports one meter's messages, and stops the program once `stop_after` rounds are over.

    A loop may still meter one round after it has begun the next. So the program is stopped as
    many rounds later as any of its messages has been behind. Threads that don't keep in step
    may be any number of rounds apart, so they aren't stopped at all.

    Attributes:
      data: False in a rehearsal without data, whose scores are made up.
      measure: Takes the place of the plain sizing, if it is given.
    """

    def __init__(
        self,
        emit: Callable[[events.Event], None],
        *,
        stop_after: int | None,
        stop: Callable[[events.Stopped], NoReturn],
        data: bool = True,
        measure: Measure | None = None,
    ) -> None:
        self.emit, self.data, self.measure = emit, data, measure
        self._stop_after, self._stop = stop_after, stop
        self._contents: dict[tuple[int, Verdict], int] = {}
        self._newest_round = self._lag = self._newest_client = 0

    def sent(self, round: int, client: int, message: Transfer, verdict: Verdict) -> None:
        """Reports a message. Those that are equal must be one object, which stays alive."""
        key = id(message), verdict
        if key not in self._contents:
            self._contents[key] = len(self._contents)
            self.emit(events.Content.of(message.tensors, events.Meaning(), verdict))
        content = self._contents[key]
        self.emit(events.Sent(round, client, message.direction, message.intrinsic, content))
        self._newest_round = max(self._newest_round, round)
        self._lag = max(self._lag, self._newest_round - round)
        if self._stop_after is not None and round > self._stop_after + self._lag:
            self._stop_if_it_can(self._stop_after)
        self._newest_client = max(self._newest_client, client)

    def _stop_if_it_can(self, rounds: int) -> None:
        are_in_step = self._newest_client and not self._lag
        if not are_in_step and threading.current_thread() is not threading.main_thread():
            self._stop_after = None
            self.emit(events.Warned(_DRIFTING))
            return
        if not self._newest_client:
            self.emit(events.Warned(_ONE_CLIENT))
        self._stop(events.Stopped(rounds + 1))


_listeners: list[Callable[[], MeterEvents | None]] = []


def listen(factory: Callable[[], MeterEvents | None]) -> None:
    """Has each new `Meter` call `factory`, which returns `None` for one that isn't rehearsed."""
    _listeners[:] = [factory]


def for_new_meter() -> MeterEvents | None:
    """Returns where a new meter reports to, if this process is a rehearsal of it."""
    return _listeners[0]() if _listeners else None
