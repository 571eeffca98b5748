"""How a value shows itself."""

from collections.abc import Iterable
from typing import Any

from fedcount._comparing.comparison import Comparison
from fedcount._comparing.remarks import warnings_of
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Payload
from fedcount._core.run import Run
from fedcount._core.tensor import FIELDS
from fedcount._report import (
    comparison_records,
    comparisons,
    inventories,
    latex,
    markup,
    payloads,
    rows,
    runs,
)
from fedcount._report.table import Table

_SHORT_ROWS = 20
_Columns = str | Iterable[str] | None
_Value = Inventory | Payload | Run | Comparison


def as_text(value: _Value, short: bool) -> str:
    from fedcount._report import terminal

    return terminal.render([*_tables(value, short), _warnings(value)])


def as_html(value: _Value) -> str:
    return markup.as_html([*_tables(value, short=True), _warnings(value)])


def as_markdown(value: _Value, columns: _Columns = None, unit: str | None = None) -> str:
    if isinstance(value, Comparison):
        return markup.as_markdown(comparisons.tables(value, columns=columns, unit=unit))
    return markup.as_markdown(_tables(value, short=False, is_on_screen=False))


def as_latex(value: _Value, columns: _Columns = None, unit: str | None = None) -> str:
    if isinstance(value, Comparison):
        return latex.as_latex([comparisons.summary_for_a_page(value, columns, unit)])
    return latex.as_latex(_tables(value, short=False, is_on_screen=False))


def as_csv(value: _Value) -> str:
    if isinstance(value, Comparison):
        return markup.as_csv(*comparison_records.as_records(value))
    if isinstance(value, Payload):
        return markup.as_csv(payloads.CSV_HEADER, payloads.records(value))
    if isinstance(value, Run):
        return markup.as_csv(runs.CSV_HEADER, runs.records(value))
    return markup.as_csv(FIELDS, rows.records(rows.fold(value)))


def as_figure(comparison: Comparison, columns: _Columns, unit: str | None) -> Any:
    from fedcount._report import comparison_charts

    return comparison_charts.figure_of(comparison, columns, unit)


def _tables(value: _Value, short: bool, is_on_screen: bool = True) -> list[Table]:
    """Returns a value's tables. On a screen, the scalars of a round share a row."""
    top = _SHORT_ROWS if short else None
    if isinstance(value, Comparison):
        return comparisons.tables(value, top)
    if isinstance(value, Payload):
        return payloads.tables(value, top=top and top * 3 // 5, fold_scalars=is_on_screen)
    if isinstance(value, Run):
        return runs.tables(value)
    return inventories.tables(value, top=top if len(value) > _SHORT_ROWS else None)


def _warnings(value: _Value) -> Table:
    warnings = warnings_of(value) if isinstance(value, Comparison) else value.warnings
    return Table("", notes=[f"warning: {warning}" for warning in warnings])
