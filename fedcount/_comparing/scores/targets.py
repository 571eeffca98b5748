"""The score that an entry is to reach."""

import math
import numbers
import re
import struct
from collections.abc import Iterable
from typing import NamedTuple

from fedcount._comparing.scores import numerals
from fedcount._core.errors import FedcountError, WrongKindError, excerpt, type_name

_TARGET = re.compile(r"\s*(>=|≥|<=|≤|)\s*(.*?)\s*", re.DOTALL)
_EXAMPLES = '0.9, or "<=0.3" for a loss'


class Target(NamedTuple):
    """A score of at least `value`, or of at most `value` if `is_ceiling`, as for a loss."""

    value: float
    is_ceiling: bool = False

    def is_reached_by(self, score: float) -> bool:
        # TensorBoard stores a score as float32, which makes 0.9 into 0.89999998.
        if score == _as_float32(self.value):
            return True
        return score <= self.value if self.is_ceiling else score >= self.value

    def best_of(self, scores: Iterable[float]) -> float:
        return min(scores) if self.is_ceiling else max(scores)

    def in_words(self) -> str:
        return f"{'≤' if self.is_ceiling else '≥'} {self.value:.10g}"

    def written(self, score: float) -> str:
        """Writes a score in 3 digits, or in as many more as keep it on its side of the target."""
        for digits in range(3, 17):
            rounded = float(f"{score:.{digits}g}")
            if self.is_reached_by(rounded) == self.is_reached_by(score):
                return f"{rounded:.16g}"
        return repr(score)


def parsed(target: object) -> Target:
    """Reads a number, or text such as "0.9", "90%" or "<=0.3"."""
    if isinstance(target, str):
        match = _TARGET.fullmatch(target)
        value = numerals.parse(match[2], ".") if match and "," not in target else None
        if match is None or value is None:
            raise FedcountError(f"expected a score such as {_EXAMPLES}, not {excerpt(target)}")
        return Target(value, is_ceiling=match[1] in ("<=", "≤"))
    if isinstance(target, bool) or not isinstance(target, numbers.Real):
        raise WrongKindError(f"target must be a score such as {_EXAMPLES}, not {type_name(target)}")
    if not math.isfinite(target):
        raise FedcountError(f"expected a finite score, not {target}")
    return Target(float(target))


def _as_float32(value: float) -> float:
    try:
        return float(struct.unpack("f", struct.pack("f", value))[0])
    except OverflowError:
        return value
