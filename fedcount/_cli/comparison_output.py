"""The options that lay a comparison out, and its printing, for `compare` and `sweep`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click

from fedcount._cli import options, output
from fedcount._comparing.comparison import Comparison
from fedcount._comparing.remarks import warnings_of
from fedcount._core.errors import naming
from fedcount._report import (
    amounts,
    charts,
    comparison_charts,
    comparison_columns,
    comparison_kinds,
    comparison_records,
    comparisons,
)

_Command = TypeVar("_Command", bound=Callable[..., Any])


class Layout(NamedTuple):
    form: str
    columns: list[str] | None
    unit: str | None
    top: int | None
    chart: Path | None


def layout_options(command: _Command) -> _Command:
    """Adds the options that lay a comparison out, whose values go to `checked`."""
    added: list[Callable[[Any], Any]] = [
        click.option(
            "--columns",
            metavar="A,B,...",
            help="The table's columns, in order."
            f" Of rounds: {', '.join(comparison_kinds.OF_ROUNDS)}."
            f" Of models: {', '.join(comparison_kinds.OF_MODELS)}.",
        ),
        click.option(
            "--unit", metavar="UNIT", help="One unit for every size, such as MB, MiB or Gbit."
        ),
        options.top("tensors that differ"),
        options.chart(),
        options.forms(),
    ]
    for option in reversed(added):
        command = option(command)
    return command


def checked(
    form: str, columns: str | None, unit: str | None, top: int | None, chart: Path | None
) -> Layout:
    """Raises for what is wrong with the options, before the sources take their time."""
    with naming("--columns"):
        keys = comparison_columns.parsed(columns)
    with naming("--unit"):
        amounts.check_unit(unit)
    if chart:
        charts.check_can_draw(chart)
    return Layout(form, keys, unit, top, chart)


def show(comparison: Comparison, layout: Layout) -> None:
    """Writes the chart if one is asked for, and prints the comparison and its warnings."""
    form, keys, unit, top, chart = layout
    comparison_columns.chosen(comparison, keys)  # A wrong column must leave no chart behind.
    notes = []
    if chart and not comparison.entries:
        notes = [f"every setting failed, so {chart} is not drawn"]
    elif chart:
        notes = charts.save(comparison_charts.figure_of(comparison, keys, unit), chart)
    output.show(
        form,
        document=comparison.to_dict,
        tables=lambda: (
            [comparisons.summary_for_a_page(comparison, keys, unit)]
            if form == "latex"
            else comparisons.tables(comparison, top, keys, unit)
        ),
        records=lambda: comparison_records.as_records(comparison),
    )
    if form in ("json", "csv") and (keys or unit) and not chart:
        notes.append(f"{form.upper()} has every figure in bytes, whatever --columns and --unit say")
    output.warn([*warnings_of(comparison), *notes])
