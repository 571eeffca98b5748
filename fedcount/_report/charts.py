"""What charts have in common. They use no colour, so that they read the same in print."""

import contextlib
import io
import textwrap
import warnings
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from fedcount._comparing import figures
from fedcount._comparing.comparison import Comparison, models, runs_in, scale_of, senders
from fedcount._comparing.figures import Figure
from fedcount._core import disk, units
from fedcount._core.errors import FedcountError
from fedcount._core.text import visible
from fedcount._core.traffic import SCOPES, Scope
from fedcount._report import comparison_columns, payloads

PAGE_WIDTH = 6.4
# One column of a paper that has two, in inches.
COLUMN_WIDTH = 3.3
_SIZES = ("down", "packed_down", "up", "packed_up", "bytes")
# How many bytes every chart of a format starts with. In a PDF they are matplotlib's own, so that a
# paper is never taken for a chart and replaced.
_SIGNATURE_BYTES = {"pdf": 16, "svgz": 2}
_SCOPES_OF_RUNS: dict[Scope, str] = {
    "server_per_round": "of all clients, in the heaviest round",
    "client_per_run": "of the heaviest client, in the whole run",
    "server_per_run": "of all clients, in the whole run",
}


def check_can_draw(path: Path) -> None:
    """Raises if no chart can be written to `path`, so that no long work is done in vain."""
    disk.check_can_write(path, _file_kind(path))


@contextlib.contextmanager
def new_figure(width: float, height: float) -> Iterator[Any]:
    """Yields a matplotlib figure to draw on, with its size in inches."""
    _check_has_matplotlib()
    from fedcount._report import chart_figure

    with chart_figure.drawing(width, height) as figure:
        yield figure


def save(figure: Any, path: Path) -> list[str]:
    """Writes a figure of `new_figure`, whole or not at all, and returns any warnings."""
    kind, form, output = _file_kind(path), _format_of(path), io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(output, format=form)
    disk.write_file(path, output.getvalue(), kind)
    if not form.startswith("svg") and any("missing from" in str(one.message) for one in caught):
        return ["the chart's font lacks some characters; an SVG keeps them"]
    return []


def add_notes(figure: Any, notes: Sequence[str]) -> None:
    """Writes sentences in small print below a chart, and makes the figure higher by them."""
    if not notes:
        return
    text = label(" ".join(notes), int(figure.get_figwidth() * 19))
    figure.set_figheight(figure.get_figheight() + 0.11 * (text.count("\n") + 1))
    figure.supxlabel(text, x=0.01, horizontalalignment="left", fontsize=6.5)


def draw_histogram(
    path: Path, edges: Sequence[float], counts: Sequence[int], title: str, lines: Sequence[str]
) -> list[str]:
    """Writes a histogram of weights, with `lines` below it, and returns any warnings."""
    with new_figure(PAGE_WIDTH, 3.6) as sheet:
        axes = sheet.add_subplot()
        axes.stairs(counts, edges, fill=True, facecolor="0.55", edgecolor="0.1", linewidth=0.8)
        axes.set_title(label(title, 70))
        axes.set_xlabel("weight\n\n" + "\n".join(lines))
        axes.set_ylabel("number of weights")
        axes.yaxis.get_major_locator().set_params(integer=True)
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.grid(axis="y", color="0.9")
    return save(sheet, path)


def series_of(entries: Sequence[dict[str, Figure]]) -> list[str]:
    """Returns the figures to draw, which include a packed one only where it differs."""
    return [
        key
        for key in _SIZES
        if key in entries[0]
        and not (
            key.startswith("packed_")
            and all(entry[key] == entry[key.removeprefix("packed_")] for entry in entries)
        )
    ]


def unit_for(largest: int) -> str:
    """Returns the unit in which `largest` bytes are from 1 to 999."""
    return units.BYTE_UNITS[min((len(str(largest)) - 1) // 3, len(units.BYTE_UNITS) - 1)]


def scope_of(comparison: Comparison, columns: Sequence[str] | None) -> Scope | None:
    """Returns the widest total that `columns` has, or else the widest that was asked for."""
    asked: Collection[Scope | None] = scale_of(comparison).scopes()
    if columns is not None:
        asked = [kind.scope for kind in comparison_columns.chosen(comparison, columns).values()]
    return next((scope for scope in reversed(SCOPES) if scope in asked), None)


def sizes(comparison: Comparison, scope: Scope | None) -> list[dict[str, Figure]]:
    """Returns each entry's figures, in packed bytes where the table has those."""
    scale = scale_of(comparison)
    entries = [figures.of_model(model, scale.basis) for model in models(comparison).values()]
    for name, value in senders(comparison).items():
        found = figures.headline(value, scope, scale)
        if found is None:
            raise FedcountError(f"{name} is one round, so its total needs --clients and --rounds")
        entries.append(found)
    return entries


def caption(comparison: Comparison, scope: Scope | None) -> str:
    """Says what an axis of sizes adds up, in words that follow its unit."""
    if scope is None:
        return "of weights" if models(comparison) else "per client and round"
    if runs_in(comparison):
        return _SCOPES_OF_RUNS[scope]
    return f"({payloads.scope_label(scope, scale_of(comparison))})"


def label(text: str, width: int) -> str:
    """Returns text with its control characters spelled out, in lines of `width` characters."""
    return "\n".join(textwrap.wrap(visible(text), width))


def _check_has_matplotlib() -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise FedcountError(
            "charts need matplotlib; install it, or fedcount with its `plot` extra"
        ) from None


def _format_of(path: Path) -> str:
    _check_has_matplotlib()
    from matplotlib.backend_bases import FigureCanvasBase

    # PGF has TeX run on the chart's text, and raw pixels can't be told from any other file.
    formats = sorted(set(FigureCanvasBase.get_supported_filetypes()) - {"pgf", "raw", "rgba"})
    if path.suffix[1:].lower() not in formats:
        raise FedcountError(
            f"{path}: a chart's name must end in .pdf, .png, .svg or another of matplotlib's"
            f" formats: {', '.join(formats)}"
        )
    return path.suffix[1:].lower()


def _file_kind(path: Path) -> disk.FileKind:
    form = _format_of(path)

    def is_chart(found: Path) -> bool:
        with found.open("rb") as file:
            head = file.read(4096)
        if form == "svg":
            return b"<svg" in head
        blank = io.BytesIO()
        with new_figure(1, 1) as figure:
            figure.savefig(blank, format=form)
        return head.startswith(blank.getvalue()[: _SIGNATURE_BYTES.get(form, 3)])

    return disk.FileKind(f"a chart in {form.upper()}", is_chart)
