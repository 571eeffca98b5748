"""Gives each test of a marked value the side that this run is to follow."""

import collections
import sys

from fedcount._no_data import notes, parties
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.setting import Scenario
from fedcount._runs.prediction_events import BranchMet

_DEEP_STACK = 200
_ANSWERS_IN_A_RECURSION = 30


class Branches:
    """A test is known by its place in the source.

    Attributes:
      other_sides: For each test, a side other than its last. The latest test comes last.
    """

    def __init__(self) -> None:
        self.scenario = Scenario()
        self.other_sides: dict[str, int] = {}
        self._times_met: collections.Counter[str] = collections.Counter()

    def side(self, place: str, sides: int = 2, patience: int = 10_000) -> int:
        """Returns the side to take. After `patience` answers it is random, so that loops end."""
        scenario, in_turn = self.scenario, parties.current().tests
        in_turn[place] += 1
        self._times_met[place] += 1
        times = self._times_met[place]
        side = scenario.answers.get(place, sides - 1 if scenario.is_large else 0)
        notes.report(BranchMet(place, sides, side, is_repeated=times > 1))
        is_recursing = in_turn[place] > _ANSWERS_IN_A_RECURSION and _is_stack_deep()
        is_endless = in_turn[place] > patience or is_recursing
        if in_turn[place] == 1 and place in scenario.first_answers:
            side = scenario.first_answers[place]
        elif is_endless or (scenario.mixes and scenario.is_large):
            side = GUESSES.chance.randrange(sides)
        elif scenario.mixes:
            side = (times - 1) % sides
        self.other_sides.pop(place, None)
        self.other_sides[place] = (side + 1) % sides
        return side

    def is_followed(self, place: str) -> bool:
        """Whether the runs are known to need each side of this test."""
        return place in self.scenario.answers or place in self.scenario.first_answers

    def follow(self, place: str, taken: int) -> None:
        """Reports a test that was given a side without being asked for one."""
        self.scenario.answers[place] = taken
        self.side(place)
        self.other_sides[place] = 1 - taken


def _is_stack_deep() -> bool:
    try:
        return bool(sys._getframe(_DEEP_STACK))
    except ValueError:
        return False


BRANCHES = Branches()
