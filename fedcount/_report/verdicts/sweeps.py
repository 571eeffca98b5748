"""The columns that a sweep's limits add to the table of its comparison."""

from fedcount._comparing import figures
from fedcount._comparing.trials import Swept, Trial
from fedcount._core import units
from fedcount._limits.results import Figure, Verdict
from fedcount._limits.table import Limit
from fedcount._report import amounts
from fedcount._report.table import Column, Table

_WORDS = {None: "ok", Verdict.HELD: "yes", Verdict.BROKEN: "no", Verdict.UNKNOWN: "unknown"}


def add_outcome(table: Table, sweep: Swept, unit: str | None, *, with_figures: bool) -> None:
    """Adds whether each row fits, or failed, to a table that has a row for each trial.

    With `with_figures`, each figure that was judged comes first, unless a column has it already.
    """
    for at, stated in enumerate(sweep.limits if with_figures else ()):
        cells = [
            _written(trial.figures[at], stated.limit, unit) if trial.figures else "?"
            for trial in sweep.trials
        ]
        shown = (list(column) for column in zip(*table.rows, strict=True))
        if cells not in list(shown)[len(sweep.keys) :]:
            has_unit = unit and stated.limit.unit == "bytes"
            title = f"{stated.title} ({unit})" if has_unit else stated.title
            _add(table, Column(title, is_number=True), cells)
    if sweep.limits or any(trial.error for trial in sweep.trials):
        _add(table, Column("fits" if sweep.limits else "result"), list(map(_word, sweep.trials)))


def _add(table: Table, column: Column, cells: list[str]) -> None:
    table.columns.append(column)
    for row, cell in zip(table.rows, cells, strict=True):
        row.append(cell)


def _word(trial: Trial) -> str:
    return "failed" if trial.error else _WORDS[trial.verdict]


def _written(figure: Figure, limit: Limit, unit: str | None) -> str:
    if figure.most is None and not figure.least:
        return "?"
    if limit.unit != "bytes":
        return units.count(figure.least, figure.exact)
    if figure.most is not None and not figure.exact:
        ends = (amounts.size(figures.Figure(n, True), unit) for n in (figure.least, figure.most))
        return " to ".join(ends)
    is_projected = figure.projected and figure.exact
    return amounts.size(figures.Figure(figure.least, figure.exact, is_projected), unit)
