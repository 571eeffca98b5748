"""Reports the scores of a strategy's own evaluation, from its loop's `Result` or `History`."""

import bisect
import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fedcount._runs.events import Event, Scored

# What the clients' score is called where the server has one of the same name.
_OF_THE_CLIENTS = "clients_{}"


class _Score(NamedTuple):
    """One score, under the loop's own number for its round."""

    label: Any
    name: str
    value: Any
    is_the_servers: bool


@dataclasses.dataclass
class _Loop:
    """One loop over rounds. `labels` are its own numbers, rising, and `rounds` the run's."""

    outcome: Any
    labels: list[int]
    rounds: list[int]

    def round_of(self, label: int) -> int:
        """Returns the last round that sent a message under this number or a lower one."""
        at = bisect.bisect_right(self.labels, label)
        return self.rounds[at - 1] if at else self.rounds[0] - 1


class ScoreReader:
    """Reads scores from each loop's outcome, which it keeps while the loop goes on filling it."""

    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._loops: list[_Loop] = []

    def see(self, outcome: Any, label: int | None, number: int) -> None:
        """Notes that the loop which fills `outcome` calls the run's round `number` by `label`."""
        if outcome is None or label is None:
            return
        if not self._loops or self._loops[-1].outcome is not outcome:
            self._loops.append(_Loop(outcome, [label], [number]))
        elif label > self._loops[-1].labels[-1]:
            self._loops[-1].labels.append(label)
            self._loops[-1].rounds.append(number)

    def report(self) -> None:
        """Reports all scores so far. They replace those that were reported before."""
        scores = [
            (loop.round_of(score.label), score)
            for loop in self._loops
            for score in _scores_in(loop.outcome)
            if isinstance(score.label, int)
        ]
        of_the_server = {score.name for _, score in scores if score.is_the_servers}
        by_round: dict[int, dict[str, float]] = {}
        for number, (_, name, value, is_the_servers) in scores:
            is_taken = not is_the_servers and name in of_the_server
            if (plain := _as_number(value)) is not None:
                key = _OF_THE_CLIENTS.format(name) if is_taken else name
                by_round.setdefault(number, {})[key] = plain
        for number, values in sorted(by_round.items()):
            self._emit(Scored(number, tuple(values.items()), key=number))


def _scores_in(outcome: Any) -> Iterator[_Score]:
    for side, is_the_servers in (("serverapp", True), ("clientapp", False)):
        for label, record in dict(getattr(outcome, f"evaluate_metrics_{side}", {})).items():
            entries = record.items() if hasattr(record, "items") else ()
            yield from (_Score(label, str(key), one, is_the_servers) for key, one in entries)
    for side, is_the_servers in (("centralized", True), ("distributed", False)):
        losses = getattr(outcome, f"losses_{side}", ())
        for name, series in [*getattr(outcome, f"metrics_{side}", {}).items(), ("loss", losses)]:
            yield from (_Score(label, str(name), one, is_the_servers) for label, one in series)


def _as_number(value: Any) -> float | None:
    """Returns None for a metric that is no score, such as a text or a list."""
    if not isinstance(value, bool | str | bytes):
        with contextlib.suppress(TypeError, ValueError, RuntimeError, OverflowError):
            return float(value.item() if hasattr(value, "item") else value)
    return None
