"""A matplotlib figure that keeps its style, whoever saves it. Import this only to draw."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import Any

import matplotlib
import matplotlib.figure

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fedcount",
    # Publishers refuse the default, Type 3 fonts.
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "savefig.dpi": 200,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "hatch.linewidth": 0.6,
}
# With no date in it, the same chart is the same file.
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class ChartFigure(matplotlib.figure.Figure):
    """A figure that needs no pyplot. It is saved in its own style, and shows in a notebook."""

    def savefig(self, fname: Any, **options: Any) -> None:
        """Does what `Figure.savefig` does."""
        name = os.fspath(fname) if isinstance(fname, str | os.PathLike) else ""
        form = (options.get("format") or name.rpartition(".")[2]).lower()
        if form in _UNDATED:
            options.setdefault("metadata", _UNDATED[form])
        with matplotlib.rc_context(_STYLE):
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        output = io.BytesIO()
        self.savefig(output, format="png", dpi=150)
        return output.getvalue()


@contextlib.contextmanager
def drawing(width: float, height: float) -> Iterator[ChartFigure]:
    """Yields a new figure. No text that is put on it inside is read as mathematics or TeX."""
    with matplotlib.rc_context(_STYLE):
        yield ChartFigure(figsize=(width, height), layout="constrained")
