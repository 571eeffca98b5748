"""How an `Inventory`, a `Payload` and a `Comparison` show themselves."""

from fedcount._core.comparison import Comparison, warnings_of
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Payload
from fedcount._core.traffic import Scale
from fedcount._report import comparisons, inventories, markup, payloads
from fedcount._report.table import Table

_SHORT_ROWS = 20
_Value = Inventory | Payload | Comparison


def as_text(value: _Value, short: bool) -> str:
    from fedcount._report import terminal

    return terminal.render(_tables(value, short))


def as_html(value: _Value) -> str:
    return markup.as_html(_tables(value, short=True))


def _tables(value: _Value, short: bool) -> list[Table]:
    top = _SHORT_ROWS if short else None
    if isinstance(value, Comparison):
        tables, warnings = comparisons.tables(value, Scale(), top), warnings_of(value)
    elif isinstance(value, Payload):
        tables, warnings = (
            payloads.tables(value, Scale(), top and top * 3 // 5),
            list(value.warnings),
        )
    else:
        tables = inventories.tables(value, top=top if len(value) > _SHORT_ROWS else None)
        warnings = list(value.warnings)
    return [*tables, Table("", notes=[f"warning: {warning}" for warning in warnings])]
