"""Finds the largest value of a range that fits, by bisection."""

import itertools
from collections.abc import Callable

from fedcount._sweeps import verdicts
from fedcount._sweeps.verdicts import Outcome, Verdict

# How many more values may fail, or have no known size, in a look for one that fits above such.
_MOST_STRAY_TRIALS = 3


def search(length: int, attempt: Callable[[int], Outcome]) -> list[Outcome]:
    """Tries places from 0 to `length` - 1, and returns their outcomes in that order.

    Both ends come first, so that a size which falls is seen. A value of unknown size says nothing
    of those above it, so once the values below it are settled, some above it are tried too.
    """
    tried: dict[int, Outcome] = {}
    strays = 0

    def with_verdict(verdict: Verdict) -> list[int]:
        return [at for at, outcome in tried.items() if outcome.verdict is verdict]

    def in_order() -> list[Outcome]:
        return [tried[at] for at in sorted(tried)]

    for at in sorted({0, length - 1}):
        tried[at] = attempt(at)
    while strays < _MOST_STRAY_TRIALS and not verdicts.shrinks(in_order()):
        low = max(with_verdict(Verdict.FITS), default=-1)
        high = min(with_verdict(Verdict.TOO_LARGE), default=length)
        posts = [low, *sorted(at for at in tried if low < at < high), high]
        gaps = [(below, above) for below, above in itertools.pairwise(posts) if above - below > 1]
        if not gaps:
            break
        below, above = gaps[0]
        middle = (below + above) // 2
        tried[middle] = attempt(middle)
        strays += below != low and tried[middle].verdict is Verdict.UNKNOWN
    return in_order()
