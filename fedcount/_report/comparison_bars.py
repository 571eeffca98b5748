"""Draws each entry's sizes as bars."""

from collections.abc import Iterator, Sequence
from typing import Any

from fedcount._comparing import figures
from fedcount._comparing.comparison import Comparison, extent, runs_in, scale_of
from fedcount._core.run import Run
from fedcount._core.traffic import Scope
from fedcount._report import amounts, charts, comparison_notes

# A figure: its legend, its fill and its hatching.
_SERIES = {
    "down": ("down (server to client)", "0.82", ""),
    "packed_down": ("down, packed", "1.0", "...."),
    "up": ("up (client to server)", "0.25", ""),
    "packed_up": ("up, packed", "1.0", "////"),
    "bytes": ("weights", "0.55", ""),
}


def figure_of(comparison: Comparison, columns: Sequence[str] | None, unit: str | None) -> Any:
    """Returns a chart of the widest total that `columns` has, or that was asked for."""
    scope = charts.scope_of(comparison, columns)
    entries = charts.sizes(comparison, scope)
    series = charts.series_of(entries)
    largest = max(entry[key].amount for entry in entries for key in series)
    axis_unit = unit or charts.unit_for(largest)
    step = amounts.UNITS[axis_unit]
    height = min(1.1 + len(entries) * (0.14 + 0.2 * len(series)), 60)
    with charts.new_figure(charts.PAGE_WIDTH, height) as sheet:
        axes = sheet.add_subplot()
        thickness = 0.8 / len(series)
        for at, key in enumerate(series):
            legend, fill, hatch = _SERIES[key]
            scaled = [entry[key] for entry in entries]
            bars = axes.barh(
                [row + (at - (len(series) - 1) / 2) * thickness for row in range(len(entries))],
                [float(figure.amount / step) for figure in scaled],
                thickness,
                label=legend,
                color=fill,
                hatch=hatch,
                edgecolor="0.1",
                linewidth=0.6,
            )
            axes.bar_label(
                bars, [amounts.size(figure, unit) for figure in scaled], padding=3, fontsize=8
            )
        axes.set_yticks(range(len(entries)), list(_names(comparison, scope)))
        axes.tick_params(axis="y", length=0)
        axes.invert_yaxis()
        axes.set_xlim(0, float((largest or 1) / step) * 1.15)
        axes.set_xlabel(f"{axis_unit} {charts.caption(comparison, scope)}")
        axes.grid(axis="x", color="0.9")
        if len(series) > 1:
            axes.figure.legend(loc="outside upper center", ncols=len(series), frameon=False)
        charts.add_notes(sheet, comparison_notes.footnotes(comparison))
    return sheet


def _names(comparison: Comparison, scope: Scope | None) -> Iterator[str]:
    """Yields each bar's name, with its clients and rounds where those may differ between bars."""
    scale = scale_of(comparison)
    for name, value in comparison.entries.items():
        lines = [charts.label(name, 26)]
        if isinstance(value, Run) and scope is None:
            lines.append("(heaviest)")
        elif isinstance(value, Run):
            mark = (
                ", projected"
                if figures.is_projected(value)
                else ", stopped"
                if value.stopped
                else ""
            )
            lines.append(f"({extent(value)}{'' if scope == 'server_per_round' else mark})")
        elif scope and runs_in(comparison):
            lines.append(f"({extent(scale)})")
        yield "\n".join(lines)
