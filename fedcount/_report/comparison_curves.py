"""Draws each entry's score against its cumulative bytes, at the width of a paper's column."""

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from fedcount._comparing.comparison import Comparison, curves_of
from fedcount._comparing.figures import Figure
from fedcount._comparing.remarks import by_text
from fedcount._comparing.scores.curves import Curve
from fedcount._comparing.scores.scoring import Scoring
from fedcount._core.errors import FedcountError
from fedcount._report import amounts, charts, comparison_notes

_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)))
_MARKERS = "os^DvPXhp"
_GREYS = ("0", "0.35", "0.15")
# Where one method ends at this many times the bytes of another, the axis is logarithmic.
_FAR_APART = 8
_PLOT_HEIGHT = 2.25
_LEGEND_LINE_HEIGHT = 0.14
_LEGEND_CHARACTERS = 44


class _Line(NamedTuple):
    """A curve whose bytes are known."""

    sizes: list[Figure]
    curve: Curve


def figure_of(comparison: Comparison, scoring: Scoring, unit: str | None) -> Any:
    """Returns the chart. Its x values are bytes, or else in `unit`."""
    lines = {name: _line(name, curve) for name, curve in curves_of(comparison).items()}
    is_log = _are_far_apart(list(lines.values()))
    step = amounts.UNITS[unit or "B"]
    labels = [_legend_label(name, line.curve, scoring, unit) for name, line in lines.items()]
    legend_lines = sum(label.count("\n") + 1 for label in labels)
    height = min(_PLOT_HEIGHT + _LEGEND_LINE_HEIGHT * legend_lines, 60)
    with charts.new_figure(charts.COLUMN_WIDTH, height) as figure:
        axes = figure.add_subplot()
        handles = [
            _draw(axes, name, line, _style(at), step, is_log)
            for at, (name, line) in enumerate(lines.items())
        ]
        if scoring.target:
            _draw_target(axes, scoring.target.value, f"target {scoring.target.in_words()}")
        _label_axes(axes, scoring.name, unit, is_log)
        _add_legend(figure, handles, labels)
        notes = [*comparison_notes.footnotes(comparison), *_marks(comparison, lines)]
        charts.add_notes(figure, notes)
    return figure


def _line(name: str, curve: Curve) -> _Line:
    sizes = [size for point in curve.points if (size := point.both)]
    if len(sizes) < len(curve.points):
        raise FedcountError(
            f"{name} is one client's round, so its curve needs clients (--clients in the command)"
        )
    return _Line(sizes, curve)


def _are_far_apart(lines: Sequence[_Line]) -> bool:
    """Whether some curve would be squeezed against the left of a linear axis."""
    ends = [line.sizes[-1].amount for line in lines]
    costs = [line.curve.cost.amount for line in lines if line.curve.cost]
    return any(
        min(sizes) > 0 and max(sizes) >= _FAR_APART * min(sizes) for sizes in (ends, costs) if sizes
    )


def _style(number: int) -> dict[str, Any]:
    """Returns a look that differs from that of the 35 lines before it, with no colour."""
    return {
        "linestyle": _DASHES[number % len(_DASHES)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "color": _GREYS[number % len(_GREYS)],
    }


def _draw(
    axes: Any, name: str, line: _Line, style: dict[str, Any], step: Fraction, is_log: bool
) -> Any:
    """Draws a curve, with a filled marker where it reaches the target, and returns its line."""
    # A logarithmic axis has no place for the score before any traffic.
    points = [
        (float(size.amount / step), point.score)
        for size, point in zip(line.sizes, line.curve.points, strict=True)
        if size.amount or not is_log
    ]
    (drawn,) = axes.plot(
        [x for x, _ in points],
        [y for _, y in points],
        label=name,
        linewidth=1.1,
        markersize=3.5,
        markerfacecolor="white",
        markeredgewidth=0.7,
        markevery=0.15 if len(points) > 10 else None,
        **style,
    )
    reached, cost = line.curve.reached, line.curve.cost
    if reached and cost and (cost.amount or not is_log):
        place = [float(cost.amount / step)], [reached.score]
        axes.scatter(*place, s=24, marker=style["marker"], color="0", zorder=3)
    return drawn


def _draw_target(axes: Any, level: float, words: str) -> None:
    axes.axhline(level, color="0.55", linewidth=0.7, zorder=1)
    # In the margin, where no curve can cross it.
    axes.annotate(
        words.replace(" ", "\n", 1),
        (1, level),
        (2, 0),
        xycoords=("axes fraction", "data"),
        textcoords="offset points",
        verticalalignment="center",
        fontsize=7,
    )


def _label_axes(axes: Any, score: str, unit: str | None, is_log: bool) -> None:
    from matplotlib import ticker

    if is_log:
        axes.set_xscale("log")
        decades = math.log10(axes.get_xlim()[1] / axes.get_xlim()[0])
        steps = (1, 3) if decades < 2 else (1,)
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=steps, numticks=6))
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    else:
        axes.set_xlim(left=0)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter("{x:,.10g}" if unit else ticker.EngFormatter("B"))
    scale = " (log scale)" if is_log else ""
    axes.set_xlabel(f"cumulative {unit or 'bytes'}, down and up{scale}", fontsize=8)
    axes.set_ylabel(charts.label(score, 30), fontsize=8)
    axes.tick_params(labelsize=7.5)
    axes.grid(color="0.92", linewidth=0.6)


def _legend_label(name: str, curve: Curve, scoring: Scoring, unit: str | None) -> str:
    """Writes an entry's name, with its cost to the target if there is one."""
    if scoring.target is None or curve.best is None:
        return charts.label(name, _LEGEND_CHARACTERS)
    missed = f"not by round {curve.points[-1].round:,}" if curve.is_cut_short else "never"
    outcome = f"{missed} (best {scoring.target.written(curve.best)})"
    if curve.reached:
        outcome = f"{amounts.size(curve.cost, unit)} {unit or ''}".strip() + " to target"
    return charts.label(f"{name}: {outcome}", _LEGEND_CHARACTERS)


def _add_legend(figure: Any, handles: Sequence[Any], labels: Sequence[str]) -> None:
    # matplotlib would drop a label that starts with an underscore, so the texts are set after.
    legend = figure.legend(
        handles,
        ["-"] * len(labels),
        loc="outside upper left",
        frameon=False,
        fontsize=7.5,
        handlelength=3.2,
        labelspacing=0.25,
        borderaxespad=0.2,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def _marks(comparison: Comparison, lines: Mapping[str, _Line]) -> Iterator[str]:
    """Says which curves have bytes that are projected or only lower bounds, and from where."""
    remarks = []
    for name, line in lines.items():
        rounds = [point.round for point in line.curve.points]
        for what, marked in {
            "projected": [size.projected for size in line.sizes],
            "lower bounds": [not size.exact for size in line.sizes],
        }.items():
            if any(marked):
                start = marked.index(True)
                remarks.append((name, what + (f" from round {rounds[start]:,}" if start else "")))
    for text, names in by_text(comparison, remarks).items():
        yield f"The bytes of {names} are {text}."
