"""Draws a sweep's sizes against its setting, with each limit as a line."""

import itertools
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from fedcount._comparing.comparison import Comparison, swept
from fedcount._comparing.trials import StatedLimit, Swept, Trial, is_number, text_of
from fedcount._core.errors import some
from fedcount._limits.results import Figure
from fedcount._limits.table import Extent
from fedcount._report import amounts, charts, comparison_notes

_MARKERS = "osD^vPX*hp"
_DASHES = ("-", "--", "-.")
_MOST_TICKS = 12


class _Panel(NamedTuple):
    """One pair of axes. `series` has, for each name in its legend, the figure of each trial."""

    caption: str
    is_bytes: bool
    series: dict[str, dict[str, Figure]]
    limits: list[StatedLimit]


class _Axis(NamedTuple):
    """The setting along the x axis, and where each of its values stands, by its text."""

    key: str
    places: dict[str, Any]
    is_numeric: bool

    def place(self, trial: Trial) -> Any:
        return self.places[text_of(trial.settings[self.key])]


def figure_of(comparison: Comparison, columns: Sequence[str] | None, unit: str | None) -> Any:
    """Returns the matplotlib figure of a sweep in which some setting ran."""
    sweep = swept(comparison)
    panels, axis = _of_limits(sweep) or [_of_sizes(comparison, columns)], _axis(sweep)
    with charts.new_figure(charts.PAGE_WIDTH, 1 + 2.6 * len(panels)) as figure:
        grid = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
        for axes, panel in zip(grid, panels, strict=True):
            _draw_panel(axes, panel, sweep, axis, unit)
        _label_axis(grid[-1], *axis)
        if remarks := list(_remarks(comparison)):
            grid[0].set_title(charts.label(" ".join(remarks), 80), loc="left", fontsize=9)
        charts.add_notes(figure, comparison_notes.footnotes(comparison))
    return figure


def _of_limits(sweep: Swept) -> list[_Panel]:
    """Returns the figures that were judged. Down and up share a panel."""
    panels: dict[object, _Panel] = {}
    for at, stated in enumerate(sweep.limits):
        limit = stated.limit
        caption = "per client and round" if limit.extent is Extent.ROUND else limit.after_size
        if limit.unit == "elements":
            caption = f"elements {caption}"
        panel = panels.setdefault(caption, _Panel(caption, limit.unit == "bytes", {}, []))
        panel.series[stated.title] = {t.name: t.figures[at] for t in sweep.trials if t.figures}
        panel.limits.append(stated)
    return list(panels.values())


def _of_sizes(comparison: Comparison, columns: Sequence[str] | None) -> _Panel:
    """Returns the figures that the chart of a comparison has, for a sweep with no limit."""
    scope = charts.scope_of(comparison, columns)
    sizes = charts.sizes(comparison, scope)
    series: dict[str, dict[str, Figure]] = {}
    for key in charts.series_of(sizes):
        points = series.setdefault("weights" if key == "bytes" else key.replace("_", " "), {})
        for name, entry in zip(comparison.entries, sizes, strict=True):
            amount, is_exact, is_projected = entry[key]
            points[name] = Figure(amount, amount if is_exact else None, projected=is_projected)
    return _Panel(charts.caption(comparison, scope), True, series, [])


def _axis(sweep: Swept) -> _Axis:
    """Returns the axis of the first key that varies."""
    key = sweep.varying[0]
    values = [trial.settings[key] for trial in sweep.trials if not trial.error]
    texts = list(dict.fromkeys(map(text_of, values)))
    is_numeric = all(map(is_number, values))
    places = {text_of(v): v if is_numeric else texts.index(text_of(v)) for v in values}
    return _Axis(key, places, is_numeric)


def _groups(sweep: Swept, axis: _Axis) -> dict[str, list[Trial]]:
    """Returns the trials of each combination of the other keys, by its words in the legend."""
    groups: dict[str, list[Trial]] = {}
    for trial in sorted((trial for trial in sweep.trials if not trial.error), key=axis.place):
        label = "".join(f", {key}={text_of(trial.settings[key])}" for key in sweep.varying[1:])
        groups.setdefault(label, []).append(trial)
    return groups


def _draw_panel(axes: Any, panel: _Panel, sweep: Swept, axis: _Axis, unit: str | None) -> None:
    drawn = [figure for points in panel.series.values() for figure in points.values()]
    top = max([*map(_height, drawn), *(limit.bound for limit in panel.limits)])
    axis_unit = (unit or charts.unit_for(top)) if panel.is_bytes else ""
    step = amounts.UNITS.get(axis_unit, Fraction(1))
    groups = _groups(sweep, axis)
    for number, (label, trials) in enumerate(groups.items()):
        for at, (name, figures) in enumerate(panel.series.items()):
            # Down and up are often equal, so the first shows around the second.
            is_behind = at == 0 < len(panel.series) - 1
            style = {
                "marker": _MARKERS[(number if len(groups) > 1 else at) % len(_MARKERS)],
                "linestyle": _DASHES[at % len(_DASHES)] if axis.is_numeric else "none",
                "color": "0.65" if is_behind else "0.1",
                "markersize": 8 if is_behind else 4,
            }
            points = [(axis.place(trial), figures[trial.name]) for trial in trials]
            _line(axes, points, step, name + label, style)
    for limit in panel.limits:
        level = float(limit.bound / step)
        axes.axhline(level, color="0.1", linestyle=":", linewidth=1.2)
        _note(axes, f"limit: {limit.in_words()}", (0, level), ("axes fraction", "data"))
    if sweep.largest:
        axes.axvline(axis.place(sweep.largest), color="0.75", zorder=0)
    projected = " (projected)" if any(figure.projected for figure in drawn) else ""
    axes.set_ylabel(charts.label(f"{axis_unit} {panel.caption}{projected}".strip(), 36))
    axes.set_ylim(0, float((top or 1) / step) * 1.12)
    axes.grid(axis="y", color="0.9")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _height(figure: Figure) -> int:
    """Returns the upper bound, which is what must fit, or the lower one if there is no other."""
    return figure.least if figure.most is None else figure.most


def _line(
    axes: Any, points: list[tuple[float, Figure]], step: Fraction, label: str, style: dict[str, Any]
) -> None:
    heights = [float(_height(figure) / step) for _, figure in points]
    axes.plot([place for place, _ in points], heights, label=charts.label(label, 24), **style)
    for (place, figure), height in zip(points, heights, strict=True):
        if not figure.exact:
            _note(axes, "≥" if figure.most is None else "≤", (place, height), "data")


def _note(axes: Any, text: str, point: tuple[float, float], system: Any) -> None:
    axes.annotate(text, point, (4, 3), xycoords=system, textcoords="offset points", fontsize=8)


def _label_axis(axes: Any, key: str, places: dict[str, Any], is_numeric: bool) -> None:
    """Labels the x axis, on a log scale where the values about double, as ranks often do."""
    axes.set_xlabel(charts.label(key, 70))
    ordered = sorted(places.values())
    gaps = [after - before for before, after in itertools.pairwise(ordered)]
    is_geometric = (
        is_numeric
        and len(gaps) > 2
        and ordered[0] > 0
        and all(after >= 1.5 * before for before, after in itertools.pairwise(ordered))
    )
    if is_geometric:
        axes.set_xscale("log")
        axes.set_xlabel(f"{axes.get_xlabel()} (log scale)")
        axes.minorticks_off()
    is_spread = is_geometric or not gaps or min(gaps) * _MOST_TICKS >= sum(gaps)
    if not is_numeric or (is_spread and len(places) <= _MOST_TICKS):
        axes.set_xticks(list(places.values()), [charts.label(text, 14) for text in places])
    elif not is_geometric and all(isinstance(place, int) for place in ordered):
        axes.xaxis.get_major_locator().set_params(integer=True)


def _remarks(comparison: Comparison) -> Iterator[str]:
    if largest := swept(comparison).largest:
        yield f"Of those tried, {largest.name} is the largest that fits."
    if errors := comparison.errors:
        yield f"Failed, and not drawn: {some(list(errors), 3)}."
