"""An entry's scores against the bytes that came before each, and the cost to a target."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from fedcount._comparing import figures
from fedcount._comparing.figures import Figure, Sender
from fedcount._comparing.scores.logs import Scores
from fedcount._comparing.scores.targets import Target
from fedcount._core import run as runs
from fedcount._core.payload import DIRECTIONS, Direction
from fedcount._core.run import Run
from fedcount._core.traffic import Scale


class Point(NamedTuple):
    """A score, and all clients' bytes up to it. Those are `None` where the clients aren't known."""

    round: int
    score: float
    down: Figure | None
    up: Figure | None

    @property
    def both(self) -> Figure | None:
        if self.down is None or self.up is None:
            return None
        is_exact = self.down.exact and self.up.exact
        return Figure(self.down.amount + self.up.amount, is_exact, self.up.projected)

    def to_dict(self) -> dict[str, Any]:
        both = self.both
        return {
            "rounds": self.round,
            "score": self.score,
            **{key: figures.amount(getattr(self, key)) for key in figures.WAYS},
            "exact": both and both.exact,
            "projected": both and both.projected,
        }


class Curve(NamedTuple):
    """An entry's points in order. With a target, also its `best` score and where it `reached`.

    `is_cut_short` says that later rounds never ran, so that they might have reached the target.
    """

    points: list[Point]
    reached: Point | None = None
    best: float | None = None
    is_cut_short: bool = False

    @property
    def cost(self) -> Figure | None:
        """The bytes both ways to the target, if it was reached and they are known."""
        return self.reached.both if self.reached else None


def curve_of(value: Sender, scores: Scores, target: Target | None, scale: Scale) -> Curve:
    """Returns an entry's curve, on the basis of `scale`. A score at round r follows r rounds."""
    rounds = list(scores.by_round)
    down, up = (_cumulative(value, rounds, direction, scale) for direction in DIRECTIONS)
    points = list(map(Point, rounds, scores.by_round.values(), down, up))
    if target is None:
        return Curve(points)
    reached = next((point for point in points if target.is_reached_by(point.score)), None)
    return Curve(points, reached, target.best_of(scores.by_round.values()), scores.is_cut_short)


def _cumulative(
    value: Sender, rounds: Sequence[int], direction: Direction, scale: Scale
) -> list[Figure | None]:
    if not isinstance(value, Run):
        each = figures.headline(value, "server_per_round", scale)
        return [each[direction].times(number) if each else None for number in rounds]
    if runs.is_projected(value) and rounds[-1] > value.rounds:
        value = dataclasses.replace(value, rounds=rounds[-1])
    size = functools.partial(figures.bytes_in, directions=(direction,), basis=scale.basis)
    is_projected = figures.is_projected(value)
    sums = runs.cumulative(value, size, rounds, direction).values()
    return [Figure(one.amount, one.exact, one.projected and is_projected) for one in sums]
