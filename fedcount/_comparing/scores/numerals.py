"""Reads a log's numbers, which have a decimal point or a decimal comma."""

import math
import re
from typing import Literal

Mark = Literal[".", ","]
MARKS: tuple[Mark, ...] = (".", ",")

# What loggers, pandas and spreadsheets write where they have no finite number.
_MISSING = frozenset(
    "- – — na n/a #n/a <na> nan -nan none null inf -inf infinity -infinity".split()
)


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{other} '’\u00a0\u202f][0-9]{{3}})+"
    return re.compile(
        rf"(?P<sign>[-+−]?)(?=[{mark}]?[0-9])(?P<whole>{grouped}|[0-9]*)"
        rf"(?:[{mark}](?P<decimals>[0-9]*))?"
        r"(?:[eE](?P<exponent>[-+]?[0-9]{1,3}))?\s?(?P<percent>%?)"
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_missing(cell: str) -> bool:
    return not cell or cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def parse(cell: str, mark: Mark) -> float | None:
    """Returns the finite number in `cell`, or `None` if it has none. 91% is 0.91."""
    match = _PATTERNS[mark].fullmatch(cell)
    if not match:
        return None
    sign = "" if match["sign"] in ("", "+") else "-"
    whole = "".join(filter(str.isdigit, match["whole"]))
    # Dividing by 100 would not always give the float that 0.91 is.
    exponent = int(match["exponent"] or 0) - (2 if match["percent"] else 0)
    number = float(f"{sign}{whole or 0}.{match['decimals'] or 0}e{exponent}")
    return number if math.isfinite(number) else None
