"""Writes a comparison's figures, each in the unit that suits it or all in one."""

import math
from fractions import Fraction

from fedcount._comparing import figures
from fedcount._comparing.figures import Figure
from fedcount._core import units
from fedcount._core.errors import FedcountError, WrongKindError, excerpt, type_name

_PREFIXES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "P": 10**15}
_PREFIXES |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
# Each unit's bytes.
UNITS = {
    prefix + name: Fraction(multiple * bits, 8)
    for name, bits in (("B", 8), ("bit", 1))
    for prefix, multiple in _PREFIXES.items()
}


def check_unit(unit: object) -> None:
    if not isinstance(unit, str | None):
        raise WrongKindError(f'unit must be text, such as "MB", not {type_name(unit)}')
    if unit is not None and unit not in UNITS:
        raise FedcountError(f"{excerpt(unit)} is no unit; use one of {', '.join(UNITS)}")


def size(figure: Figure | None, unit: str | None = None) -> str:
    """With a `unit`, it writes the number alone."""
    if figure is None:
        return "?"
    if unit is None:
        return _marked(units.size(figure.amount, figure.exact), figure.projected)
    return _marked(units.bound(_number(figure, UNITS[unit]), figure.exact), figure.projected)


def ratio(figure: Figure | None, baseline: Figure | None) -> str:
    if not (figure and baseline and figure.exact and baseline.exact):
        return "?"
    value = figures.ratio(figure, baseline)
    if value is None:
        return "-"
    text = f"{value:,.2f}×" if value >= 0.01 or not value else f"{value:.2g}×"
    return _marked(text, figure.projected or baseline.projected)


def _marked(text: str, is_projected: bool) -> str:
    return f"≈ {text}" if is_projected else text


def _number(figure: Figure, unit: Fraction) -> str:
    """Has two decimals. What is too small for them gets two significant digits, and not 0.00."""
    value = figure.amount / unit
    if unit <= 1:
        return f"{int(value):,}"
    places = 2
    if 0 < value < Fraction(1, 100):
        while value * 10**places < 10:
            places += 1
    # A lower bound rounds down, or it would no longer be one.
    digits = math.floor(value * 10**places + (Fraction(1, 2) if figure.exact else 0))
    whole, decimals = divmod(digits, 10**places)
    return f"{whole:,}.{decimals:0{places}}"
