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
    """Writes bytes with their marks, as "≥ 1.50 MB". With a `unit`, it writes the number alone."""
    if figure is None:
        return "?"
    if unit is None:
        return _marked(units.size(figure.amount, figure.exact), figure.projected)
    value = figure.amount / UNITS[unit]
    if UNITS[unit] > 1:
        return decimal(value, figure)
    return _marked(units.count(int(value), figure.exact), figure.projected)


def decimal(value: Fraction | float, like: Figure) -> str:
    """Writes a number with decimals, and with the marks of the figure that it comes from."""
    return _marked(
        units.bound(_with_decimals(Fraction(value), like.exact), like.exact), like.projected
    )


def ratio(figure: Figure | None, baseline: Figure | None) -> str:
    """Writes "0.25×"; "?" if either figure is unknown or a bound, and "-" for a ratio to 0."""
    if not (figure and baseline and figure.exact and baseline.exact):
        return "?"
    value = figures.ratio(figure, baseline)
    if value is None:
        return "-"
    text = f"{value:,.2f}×" if value >= 0.01 or not value else f"{value:.2g}×"
    return _marked(text, figure.projected or baseline.projected)


def _marked(text: str, is_projected: bool) -> str:
    return f"≈ {text}" if is_projected else text


def _with_decimals(value: Fraction, is_exact: bool) -> str:
    """Writes two decimals, or two significant digits where those would read 0.00."""
    places = 2
    if 0 < value < Fraction(1, 100):
        while value * 10**places < 10:
            places += 1
    # A lower bound rounds down, or it would no longer be one.
    digits = math.floor(value * 10**places + (Fraction(1, 2) if is_exact else 0))
    whole, decimals = divmod(digits, 10**places)
    return f"{whole:,}.{decimals:0{places}}"
