"""Finds the largest value of a range that fits, by bisection."""

import itertools
from collections.abc import Callable

from fedcount._limits.results import Verdict
from fedcount._sweeps import answers
from fedcount._sweeps.answers import Tried

# Above a value that failed or has no known size, the search gives up after this many more such.
_MOST_STRAY_TRIALS = 3


def search(length: int, attempt: Callable[[int], Tried]) -> list[Tried]:
    """Bisects the positions 0 to `length` - 1, and returns those that were tried, in order.

    Both ends come first, so that a size which falls is seen. A value of unknown size says nothing
    of those above it, so once the values below it are settled, some above it are tried too.
    """
    tried: dict[int, Tried] = {}
    strays = 0

    def with_verdict(verdict: Verdict) -> list[int]:
        return [at for at, one in tried.items() if one.trial.verdict is verdict]

    def in_order() -> list[Tried]:
        return [tried[at] for at in sorted(tried)]

    for at in sorted({0, length - 1}):
        tried[at] = attempt(at)
    while strays < _MOST_STRAY_TRIALS and not answers.shrinks(in_order()):
        low = max(with_verdict(Verdict.HELD), default=-1)
        high = min(with_verdict(Verdict.BROKEN), default=length)
        posts = [low, *sorted(at for at in tried if low < at < high), high]
        gaps = [(below, above) for below, above in itertools.pairwise(posts) if above - below > 1]
        if not gaps:
            break
        below, above = gaps[0]
        middle = (below + above) // 2
        tried[middle] = attempt(middle)
        strays += below != low and tried[middle].trial.verdict is Verdict.UNKNOWN
    return in_order()
