"""Draws a sweep's sizes against its setting, with each limit as a line."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fedcount._comparing.comparison import Comparison, swept
from fedcount._comparing.figures import Figure
from fedcount._comparing.trials import SizeLimit, Trial, is_number, text_of
from fedcount._core.errors import some
from fedcount._core.traffic import Scope
from fedcount._report import amounts, charts

_MARKERS = "osD^vPX*hp"
_DASHES = ("-", "--", "-.")
_MOST_TICKS = 12


def draw(
    path: Path, comparison: Comparison, columns: Sequence[str] | None, unit: str | None
) -> list[str]:
    """The axis has the first key that varies. Each combination of the others has its lines."""
    sweep = swept(comparison)
    if not comparison.entries:
        return [f"every setting failed, so {path} is not drawn"]
    key, *others = sweep.varying
    panels = _panels(comparison, columns)
    ran = [trial for trial in sweep.trials if not trial.error]
    values = [trial.settings[key] for trial in ran]
    texts = list(dict.fromkeys(map(text_of, values)))
    is_numeric = all(map(is_number, values))
    places = {text_of(v): v if is_numeric else texts.index(text_of(v)) for v in values}
    groups: dict[str, list[Trial]] = {}
    for trial in sorted(ran, key=lambda trial: places[text_of(trial.settings[key])]):
        label = "".join(f", {other}={text_of(trial.settings[other])}" for other in others)
        groups.setdefault(label, []).append(trial)
    notes: list[str] = []
    with charts.canvas(path, 1 + 2.6 * len(panels), notes) as canvas:
        grid = canvas.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
        for axes, (scope, (series, limits)) in zip(grid, panels.items(), strict=True):
            sizes = dict(zip(comparison.entries, charts.sizes(comparison, scope), strict=True))
            drawn = [size[name] for size in sizes.values() for name in series]
            top = max([*(figure.amount for figure in drawn), *(limit.most for limit in limits)])
            axis_unit = unit or charts.unit_for(top)
            step = amounts.UNITS[axis_unit]
            lines = itertools.product(enumerate(groups.items()), enumerate(series))
            for (number, (label, trials)), (at, name) in lines:
                style = {
                    "marker": _MARKERS[(number if others else at) % len(_MARKERS)],
                    "linestyle": _DASHES[at % len(_DASHES)] if is_numeric else "none",
                    # Down and up are often equal, so the first shows around the second.
                    "color": "0.65" if at == 0 < len(series) - 1 else "0.1",
                    "markersize": 8 if at == 0 < len(series) - 1 else 4,
                }
                points = [(places[text_of(t.settings[key])], sizes[t.name][name]) for t in trials]
                _line(axes, points, step, _words(name) + label, style)
            for limit in limits:
                level = float(limit.most / step)
                axes.axhline(level, color="0.1", linestyle=":", linewidth=1.2)
                _note(axes, f"limit: {limit.in_words()}", (0, level), ("axes fraction", "data"))
            if sweep.largest:
                axes.axvline(places[text_of(sweep.largest.settings[key])], color="0.75", zorder=0)
            axes.set_ylim(0, float((top or 1) / step) * 1.12)
            axes.set_ylabel(charts.label(f"{axis_unit} {_caption(comparison, scope, drawn)}", 36))
            axes.grid(axis="y", color="0.9")
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        _label_axis(grid[-1], key, places, is_numeric)
        if remarks := list(_remarks(comparison)):
            grid[0].set_title(charts.label(" ".join(remarks), 80), loc="left", fontsize=9)
    return notes


def _panels(
    comparison: Comparison, columns: Sequence[str] | None
) -> dict[Scope | None, tuple[list[str], list[SizeLimit]]]:
    """Returns the figures and the limits of each scope. A limit is drawn with what it is on."""
    panels: dict[Scope | None, tuple[list[str], list[SizeLimit]]] = {}
    for limit in swept(comparison).limits:
        series, limits = panels.setdefault(limit.scope, ([], []))
        series.append(limit.key)
        limits.append(limit)
    scope = charts.scope_of(comparison, columns)
    return panels or {scope: (charts.series_of(charts.sizes(comparison, scope)), [])}


def _line(
    axes: Any, points: list[tuple[float, Figure]], step: Any, label: str, style: dict[str, Any]
) -> None:
    heights = [float(figure.amount / step) for _, figure in points]
    places = [place for place, _ in points]
    axes.plot(places, heights, label=charts.label(label, 24), **style)
    for (place, figure), height in zip(points, heights, strict=True):
        if not figure.exact:
            _note(axes, "≥", (place, height), "data")


def _note(axes: Any, text: str, point: tuple[float, float], system: Any) -> None:
    axes.annotate(text, point, (4, 3), xycoords=system, textcoords="offset points", fontsize=8)


def _label_axis(axes: Any, key: str, places: dict[str, Any], is_numeric: bool) -> None:
    """Values that double, as ranks often do, are spread evenly."""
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


def _words(name: str) -> str:
    return {"bytes": "weights"}.get(name, name.replace("_", " "))


def _caption(comparison: Comparison, scope: Scope | None, drawn: list[Figure]) -> str:
    is_projected = any(figure.projected for figure in drawn)
    return charts.caption(comparison, scope) + (" (projected)" if is_projected else "")


def _remarks(comparison: Comparison) -> Iterator[str]:
    if largest := swept(comparison).largest:
        yield f"Of those tried, {largest.name} is the largest that fits."
    if errors := comparison.errors:
        yield f"Failed, and not drawn: {some(list(errors), 3)}."
