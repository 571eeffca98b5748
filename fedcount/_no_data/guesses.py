"""The lengths, counts, widths and dtypes that one run makes up. A run is small or large.

A guessed width is a number that models hardly ever have. So a dimension is known for a guess by
its value alone, also after a library, a file or a message has passed it on.
"""

import random
from typing import TypeVar

from fedcount._no_data import notes, parties, program
from fedcount._runs.prediction_events import DtypeGuessed, SizeGuessed

_T = TypeVar("_T")
# 24 times a prime, so that a layer can split it into the usual numbers of heads or groups.
_SMALL_WIDTH, _LARGE_WIDTH = 24 * 11, 24 * 13


class Guesses:
    """Makes up values for one run.

    Attributes:
      sizes: The guessed width once it is in use, and the dimensions that were computed from it.
    """

    def __init__(self) -> None:
        self.is_large = False
        self.chance = random.Random(0)
        self.sizes: set[int] = set()
        self._last_line = ""

    @property
    def length(self) -> int:
        """How many turns a loop over an unknown has."""
        return 3 if self.is_large else 2

    @property
    def count(self) -> int:
        """A number of examples."""
        return (70_000 if self.is_large else 6) + (parties.current().client or 0)

    def number(self) -> float:
        return self.chance.uniform(0.1, 0.4) + self.is_large / 2

    def by_dtype(self, narrowest: _T, widest: _T) -> _T:
        """Returns one end of what the data's dtype allows. The parent has both ends run."""
        notes.report(DtypeGuessed(program.current_line()))
        return widest if self.is_large else narrowest

    def width(self, line: str) -> int:
        """Returns a dimension in place of one that the data decided at `line`."""
        self._last_line = line
        return self.derived(_LARGE_WIDTH if self.is_large else _SMALL_WIDTH)

    def derived(self, size: int) -> int:
        """Returns a dimension that was computed from a guessed one, and notes it as guessed."""
        self.sizes.add(size)
        notes.report(SizeGuessed(size, self._last_line))
        return size

    def is_guessed(self, size: int) -> bool:
        return size > 0 and any(size % guess == 0 for guess in tuple(self.sizes))


GUESSES = Guesses()
