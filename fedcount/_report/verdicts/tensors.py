"""The one table of tensors that stands under a budget's failed limits. Each column adds up."""

from typing import NamedTuple

from fedcount._comparing import alignment
from fedcount._core import units
from fedcount._core.tensor import Tensor, size_sort_key, type_text
from fedcount._limits.measures import Measure
from fedcount._limits.results import Result, Verdict
from fedcount._limits.table import Extent
from fedcount._report.table import Column, Table, numbers

_SHOWN = 5


class _Share(NamedTuple):
    """A tensor's part of a figure, or of its growth. `amount` is `None` if it is unknown."""

    type: str
    amount: int | None


class _Breakdown(NamedTuple):
    """One column: a limit's `total`, and the tensors that make it up, by name."""

    result: Result
    shares: dict[str, _Share]
    total: int
    is_growth: bool

    def cell(self, amount: int | None, exact: bool = True) -> str:
        if amount is None or not (amount or exact):
            return "?"
        write = units.count if self.result.figure.measure is Measure.ELEMENTS else units.size
        sign = "-" if amount < 0 else "+" if self.is_growth else ""
        return units.bound(sign + write(abs(amount)), exact)


def listing(failed: list[Result]) -> Table:
    """Returns the heaviest tensors of the limits that failed, with a column for each limit.

    It has no rows where no tensor is to blame, as where the later rounds are unknown.
    """
    columns = [one for one in map(_breakdown, filter(_blames_tensors, failed)) if one.shares]
    if not columns:
        return Table("")
    names = _heaviest(columns)
    rows = [[name, _types(name, columns), *(_cell(name, one) for one in columns)] for name in names]
    others = {name for one in columns for name in one.shares} - set(names)
    if others or any(one.result.figure.measure is Measure.WIRE for one in columns):
        title = units.plural(len(others), "more tensor") if others else "the rest"
        rows.append([title, "", *(_rest(names, one) for one in columns)])
    is_growth = all(one.is_growth for one in columns)
    return Table(
        "what grew" if is_growth else "the heaviest",
        [
            Column("tensor"),
            Column("type", is_detail=True),
            *numbers(*(one.result.key for one in columns)),
        ],
        rows,
        [["total", "", *(one.cell(one.total, one.result.figure.exact) for one in columns)]],
    )


def _blames_tensors(result: Result) -> bool:
    return result.verdict is Verdict.BROKEN or not result.doubt


def _breakdown(result: Result) -> _Breakdown:
    if result.baseline is not None and result.verdict is Verdict.BROKEN:
        grown = _growth(result.baseline.shares(), result.figure.shares())
        return _Breakdown(result, grown, result.figure.least - result.baseline.least, True)
    shares = {_name(t): _Share(type_text(t), n) for t, n in result.figure.shares().items()}
    # The figure of these is the size of one tensor, or a number of tensors.
    is_no_sum = result.limit.extent in (Extent.TENSOR, Extent.CLEAR)
    total = sum(one.amount or 0 for one in shares.values()) if is_no_sum else result.figure.least
    return _Breakdown(result, shares, total, False)


def _growth(before: dict[Tensor, int | None], after: dict[Tensor, int | None]) -> dict[str, _Share]:
    """Returns the change in each tensor that was added, removed or changed in size."""
    earlier = {new: old for old, new in alignment.pairs(before, after)}
    changes = {}
    for tensor, now in after.items():
        old = earlier.get(tensor)
        then = 0 if old is None else before[old]
        if now is None or now != then:
            types = dict.fromkeys((type_text(old) if old else "new", type_text(tensor)))
            more = None if now is None or then is None else now - then
            changes[_name(tensor)] = _Share(" -> ".join(types), more)
    kept = set(earlier.values())
    for tensor, then in before.items():
        if tensor not in kept:
            less = None if then is None else -then
            changes[f"{_name(tensor)}, removed"] = _Share(type_text(tensor), less)
    return changes


def _heaviest(columns: list[_Breakdown]) -> list[str]:
    """Returns the names to show: each column's heaviest, then each one's second, and so on."""
    places: dict[str, int] = {}
    for one in columns:
        amounts = {name: size_sort_key(share.amount) for name, share in one.shares.items()}
        for place, name in enumerate(sorted(amounts, key=amounts.__getitem__, reverse=True)):
            places[name] = min(place, places.get(name, place))
    ordered = sorted(places, key=places.__getitem__)
    # A row for the rest would be as long as the one row that it stands for.
    return ordered if len(ordered) == _SHOWN + 1 else ordered[:_SHOWN]


def _types(name: str, columns: list[_Breakdown]) -> str:
    return ", ".join(dict.fromkeys(one.shares[name].type for one in columns if name in one.shares))


def _cell(name: str, column: _Breakdown) -> str:
    return column.cell(column.shares[name].amount) if name in column.shares else ""


def _rest(shown: list[str], column: _Breakdown) -> str:
    """Writes what the shown rows leave of the total. On the wire, that has the framing in it."""
    in_rows = sum(column.shares[name].amount or 0 for name in shown if name in column.shares)
    others = [share for name, share in column.shares.items() if name not in shown]
    if not others and column.result.figure.measure is not Measure.WIRE:
        return ""
    return column.cell(column.total - in_rows, all(one.amount is not None for one in others))


def _name(tensor: Tensor) -> str:
    return f"{tensor.path} ({tensor.label})" if tensor.label else tensor.path
