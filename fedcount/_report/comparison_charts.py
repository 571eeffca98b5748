"""Chooses the chart of a comparison."""

from collections.abc import Iterable
from typing import Any

from fedcount._comparing.comparison import Comparison, asked_scoring, scoring_of, swept
from fedcount._core.errors import FedcountError
from fedcount._report import (
    amounts,
    comparison_bars,
    comparison_columns,
    comparison_curves,
    sweep_chart,
)


def figure_of(comparison: Comparison, columns: str | Iterable[str] | None, unit: str | None) -> Any:
    """Returns a sweep's lines, the curves where there are scores, and else bars.

    Scores that the entries only happen to have give way to the user's `columns`.
    """
    amounts.check_unit(unit)
    keys = comparison_columns.parsed(columns)
    if not comparison.entries:
        raise FedcountError("every setting failed, so there is nothing to draw")
    if swept(comparison).trials:
        return sweep_chart.figure_of(comparison, keys, unit)
    scoring = scoring_of(comparison) if keys is None else asked_scoring(comparison)
    if scoring:
        return comparison_curves.figure_of(comparison, scoring, unit)
    return comparison_bars.figure_of(comparison, keys, unit)
