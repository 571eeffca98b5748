"""The real array that takes an unknown's place where a library needs one.

Its shape starts with six ones, which no real array's does.
"""

from typing import Any, Literal

_ONES = (1,) * 6


def shape(last: int, *, is_many: bool = False) -> tuple[int, ...]:
    """Returns the shape of a placeholder for one array, or for a list of them."""
    return (*_ONES, 2 if is_many else 1, last)


def stands_for(dimensions: Any) -> Literal["an array", "arrays"] | None:
    """Returns what an array of this shape stands for, if it is a placeholder."""
    if dimensions is None or len(dimensions) != len(_ONES) + 2 or tuple(dimensions[:-2]) != _ONES:
        return None
    return "an array" if dimensions[-2] == 1 else "arrays"
