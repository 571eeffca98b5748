"""PNG and SVG charts. They use no colour, so that they read the same in grey."""

import contextlib
import io
import textwrap
import warnings
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from fedcount._comparing import figures
from fedcount._comparing.comparison import Comparison, extent, models, runs_in, scale_of, senders
from fedcount._comparing.figures import Figure
from fedcount._core import disk, units
from fedcount._core.errors import FedcountError
from fedcount._core.run import Run, is_projected
from fedcount._core.text import visible
from fedcount._core.traffic import SCOPES, Scope
from fedcount._report import amounts, comparison_columns, payloads

_KINDS = {
    "png": disk.FileKind("a PNG image", lambda path: _head(path).startswith(b"\x89PNG")),
    "svg": disk.FileKind("an SVG image", lambda path: b"<svg" in _head(path)),
}
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fedcount",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "hatch.linewidth": 0.6,
}
# A figure: its legend, its fill and its hatching.
_SERIES = {
    "down": ("down (server to client)", "0.82", ""),
    "packed_down": ("down, packed", "1.0", "...."),
    "up": ("up (client to server)", "0.25", ""),
    "packed_up": ("up, packed", "1.0", "////"),
    "bytes": ("weights", "0.55", ""),
}
_SCOPES_OF_RUNS: dict[Scope, str] = {
    "server_per_round": "of all clients, in the heaviest round",
    "client_per_run": "of the heaviest client, in the whole run",
    "server_per_run": "of all clients, in the whole run",
}


def check_can_draw(path: Path) -> None:
    """Fails before any long work is done."""
    if path.suffix[1:].lower() not in _KINDS:
        raise FedcountError(f"{path}: a chart's name must end in .png or .svg")
    disk.check_can_write(path, _KINDS[path.suffix[1:].lower()])
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise FedcountError(
            "charts need matplotlib; install it, or fedcount with its `plot` extra"
        ) from None


def draw_histogram(
    path: Path, edges: Sequence[float], counts: Sequence[int], title: str, lines: Sequence[str]
) -> list[str]:
    notes: list[str] = []
    with canvas(path, 3.6, notes) as sheet:
        axes = sheet.add_subplot()
        axes.stairs(counts, edges, fill=True, facecolor="0.55", edgecolor="0.1", linewidth=0.8)
        axes.set_title(label(title, 70))
        axes.set_xlabel("weight\n\n" + "\n".join(lines))
        axes.set_ylabel("number of weights")
        axes.yaxis.get_major_locator().set_params(integer=True)
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.grid(axis="y", color="0.9")
    return notes


def draw_comparison(
    path: Path,
    comparison: Comparison,
    columns: Sequence[str] | None = None,
    unit: str | None = None,
) -> list[str]:
    """Draws the widest total that `columns` has, or else the widest that was asked for."""
    scope = scope_of(comparison, columns)
    entries = sizes(comparison, scope)
    series = series_of(entries)
    largest = max(entry[key].amount for entry in entries for key in series)
    axis_unit = unit or unit_for(largest)
    step = amounts.UNITS[axis_unit]
    notes: list[str] = []
    with canvas(path, min(1.1 + len(entries) * (0.14 + 0.2 * len(series)), 60), notes) as sheet:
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
        axes.set_xlabel(f"{axis_unit} {caption(comparison, scope)}")
        axes.grid(axis="x", color="0.9")
        if len(series) > 1:
            axes.figure.legend(loc="outside upper center", ncols=len(series), frameon=False)
    return notes


def series_of(entries: Sequence[dict[str, Figure]]) -> list[str]:
    """Returns the figures to draw, which include a packed one only where it differs."""
    return [
        key
        for key in _SERIES
        if key in entries[0]
        and not (
            key.startswith("packed_")
            and all(entry[key] == entry[key.removeprefix("packed_")] for entry in entries)
        )
    ]


def unit_for(largest: int) -> str:
    return units.BYTE_UNITS[min((len(str(largest)) - 1) // 3, len(units.BYTE_UNITS) - 1)]


def scope_of(comparison: Comparison, columns: Sequence[str] | None) -> Scope | None:
    asked: Collection[Scope | None] = scale_of(comparison).scopes()
    if columns is not None:
        asked = [kind.scope for kind in comparison_columns.chosen(comparison, columns).values()]
    return next((scope for scope in reversed(SCOPES) if scope in asked), None)


def sizes(comparison: Comparison, scope: Scope | None) -> list[dict[str, Figure]]:
    entries = [figures.of_model(model) for model in models(comparison).values()]
    for name, value in senders(comparison).items():
        found = figures.in_scope(value, scope, scale_of(comparison))
        if found is None:
            raise FedcountError(f"{name} is one round, so its total needs --clients and --rounds")
        entries.append(found)
    return entries


def _names(comparison: Comparison, scope: Scope | None) -> Iterator[str]:
    """Beside a run, each total may be of other clients and rounds, so its name says which."""
    scale = scale_of(comparison)
    for name, value in comparison.entries.items():
        lines = [label(name, 26)]
        if isinstance(value, Run) and scope is None:
            lines.append("(heaviest)")
        elif isinstance(value, Run):
            mark = ", projected" if is_projected(value) else ", stopped" if value.stopped else ""
            lines.append(f"({extent(value)}{'' if scope == 'server_per_round' else mark})")
        elif scope and runs_in(comparison):
            lines.append(f"({extent(scale)})")
        yield "\n".join(lines)


def caption(comparison: Comparison, scope: Scope | None) -> str:
    if scope is None:
        return "of weights" if models(comparison) else "per client and round"
    if runs_in(comparison):
        return _SCOPES_OF_RUNS[scope]
    return f"({payloads.scope_label(scope, scale_of(comparison))})"


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def label(text: str, width: int) -> str:
    return "\n".join(textwrap.wrap(visible(text), width))


@contextlib.contextmanager
def canvas(path: Path, height: float, notes: list[str]) -> Iterator[Any]:
    """Yields a figure to draw on, then saves it, and adds any warnings to `notes`."""
    check_can_draw(path)
    import matplotlib
    import matplotlib.figure

    kind, output = path.suffix[1:].lower(), io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure = matplotlib.figure.Figure(figsize=(6.4, height), layout="constrained")
        yield figure
        figure.savefig(
            output, format=kind, dpi=200, metadata={"Date": None} if kind == "svg" else None
        )
    if kind == "png" and any("missing from" in str(warning.message) for warning in caught):
        notes.append("the chart's font lacks some characters; an SVG keeps them")
    disk.write_file(path, output.getvalue(), _KINDS[kind])
