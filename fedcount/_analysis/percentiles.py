"""Exact percentiles of more values than fit in memory.

Each float has an integer key of the same order. A pass over the values counts the keys
by their next 16 bits, which narrows down where a rank lies. Once few enough values are
left there, the next pass keeps and sorts them.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
_DIGIT_BITS = 16
_MOST_KEPT = 1 << 18
_SIGN = 1 << 63


@dataclasses.dataclass(frozen=True)
class _Range:
    """The `size` keys that start with the `bits` bits of `prefix`, after `below` others."""

    prefix: int = 0
    bits: int = 0
    below: int = 0
    size: float = math.inf


class _Tally:
    def __init__(self, span: _Range) -> None:
        self.span = span
        self.counts = np.zeros(1 << _DIGIT_BITS, np.int64)
        self._kept: list[NDArray[np.uint64]] = []
        self._least, self._most = 1 << 64, -1

    def add(self, keys: NDArray[np.uint64]) -> None:
        span = self.span
        if span.bits:
            keys = keys[keys >> np.uint64(64 - span.bits) == np.uint64(span.prefix)]
        if span.size <= _MOST_KEPT:
            self._kept.append(keys)
        elif keys.size:
            digits = keys >> np.uint64(64 - span.bits - _DIGIT_BITS) & np.uint64(0xFFFF)
            self.counts += np.bincount(digits.astype(np.intp), minlength=self.counts.size)
            self._least = min(self._least, int(keys.min()))
            self._most = max(self._most, int(keys.max()))

    def narrow(self, rank: int) -> _Range | float:
        """Returns the value of `rank`, or a smaller range that holds it."""
        span = self.span
        if self._kept:
            return _value(int(np.sort(np.concatenate(self._kept))[rank - span.below]))
        if self._least == self._most:
            return _value(self._least)
        ends = np.cumsum(self.counts)
        digit = int(np.searchsorted(ends, rank - span.below, side="right"))
        size = int(self.counts[digit])
        prefix, bits = span.prefix << _DIGIT_BITS | digit, span.bits + _DIGIT_BITS
        if bits == 64:
            return _value(prefix)
        return _Range(prefix, bits, span.below + int(ends[digit]) - size, size)


def percentiles(
    passes: Callable[[], Iterable[Floats]], wanted: Sequence[float]
) -> list[float] | None:
    """Returns `np.percentile` of all that `passes()` yields, or `None` if that is nothing."""
    tallies = _tally(passes, [_Range()])
    count = int(tallies[_Range()].counts.sum())
    if not count:
        return None
    positions = [(count - 1) * (percent / 100) for percent in wanted]
    ranks = [(math.floor(at), min(math.floor(at) + 1, count - 1)) for at in positions]
    found: dict[int, Any] = {rank: _Range() for pair in ranks for rank in pair}
    while tallies:
        for rank, span in found.items():
            if isinstance(span, _Range):
                found[rank] = tallies[span].narrow(rank)
        spans = {span for span in found.values() if isinstance(span, _Range)}
        tallies = _tally(passes, spans) if spans else {}
    return [
        _between(found[lower], found[upper], at - lower)
        for at, (lower, upper) in zip(positions, ranks, strict=True)
    ]


def _tally(passes: Callable[[], Iterable[Floats]], spans: Iterable[_Range]) -> dict[_Range, _Tally]:
    tallies = {span: _Tally(span) for span in spans}
    for values in passes():
        signed = values.view(np.int64)
        # Flip every bit of a negative number, and only the sign of the others.
        keys = (signed ^ ((signed >> 63) | np.int64(-_SIGN))).view(np.uint64)
        for tally in tallies.values():
            tally.add(keys)
    return tallies


def _value(key: int) -> float:
    bits = key ^ _SIGN if key & _SIGN else key ^ (2 * _SIGN - 1)
    return float(np.array(bits, np.uint64).view(np.float64))


def _between(lower: float, upper: float, fraction: float) -> float:
    """Interpolates from the nearer end, which rounds as NumPy does."""
    gap = upper - lower
    return lower + gap * fraction if fraction < 0.5 else upper - gap * (1 - fraction)
