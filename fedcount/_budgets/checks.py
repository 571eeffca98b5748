"""Holds a value to a budget. What is unknown never passes."""

import dataclasses
import math
from collections.abc import Iterator

from fedcount._budgets.budget import Budget
from fedcount._core import paths, units
from fedcount._core.errors import FedcountError
from fedcount._core.inventory import Inventory, total_size
from fedcount._core.payload import Payload, noun, sides
from fedcount._core.tensor import heaviest, size_of, type_text
from fedcount._core.text import visible

_FOR_ROUNDS = ("max_up", "max_down", "secure", "packed")
_FOR_MODELS = ("max_parameters", "max_bytes")
_HEAVIEST = 5


@dataclasses.dataclass(frozen=True)
class Result:
    """One figure against its limit. `unit` is "bytes", "parameters" or "tensors"."""

    key: str
    what: str
    unit: str
    figure: int
    exact: bool
    limit: int
    tensors: Inventory
    packed: bool = False

    @property
    def passed(self) -> bool:
        return self.exact and self.figure <= self.limit

    @property
    def headroom(self) -> int | None:
        return self.limit - self.figure if self.exact else None

    def written(self) -> tuple[str, str]:
        """Writes the figure and the limit, in whole bytes where rounding would hide the gap."""
        if self.unit != "bytes":
            return units.count(self.figure, self.exact), units.count(self.limit)
        if self.figure != self.limit and units.size(self.figure) == units.size(self.limit):
            return f"{units.count(self.figure, self.exact)} B", f"{self.limit:,} B"
        return units.size(self.figure, self.exact), units.size(self.limit)

    def amount(self, number: int) -> str:
        return units.size(number) if self.unit == "bytes" else units.count(number)

    def headline(self) -> str:
        """Says why it fails."""
        figure, limit = self.written()
        excess = self.figure - self.limit
        if self.key == "secure":
            reason = f"{units.plural(self.figure, 'tensor')} sent up in the clear"
        elif excess > 0:
            by = units.bound(self.amount(excess), self.exact)
            reason = f"{self.what} is {figure}, over the limit of {limit} by {by}; the heaviest"
        else:
            reason = (
                f"{self.what} is {figure}; an unknown size makes the limit of {limit} unprovable"
            )
        return f"{self.key}: {reason}:"

    def culprits(self) -> list[list[str]]:
        """Gives the path, type and size of the tensors to look at."""
        shown = heaviest(self.tensors, self.packed)[: None if self.key == "secure" else _HEAVIEST]
        return [[t.path, type_text(t), units.size(size_of(t, self.packed))] for t in shown]

    def message(self) -> str:
        lines = (visible("  " + "  ".join(culprit)) for culprit in self.culprits())
        return "\n".join([self.headline(), *lines])


def check(
    value: Inventory | Payload, budget: Budget, baseline: Inventory | Payload | None = None
) -> list[Result]:
    """Raises `FedcountError` where a limit could only pass by accident."""
    for key in _FOR_MODELS if isinstance(value, Payload) else _FOR_ROUNDS:
        if budget.is_set(key):
            raise FedcountError(f"{key} doesn't apply to {noun(value)}")
    everything = [tensor for side in _counted(value).values() for tensor in side]
    if not everything:
        raise FedcountError("the source gives no tensor, so no limit could fail")
    if faults := paths.unmatched([*budget.include, *budget.exclude], everything):
        raise FedcountError("; ".join(faults))
    selected = _selected(value, budget)
    if not any(selected.values()):
        raise FedcountError("include and exclude leave no tensor")
    for key, direction in (("max_down", "down"), ("max_up", "up"), ("secure", "up")):
        if budget.is_set(key) and sides(value)[direction] and not selected[direction]:
            raise FedcountError(f"include and exclude leave no tensor going {direction} for {key}")
    results = list(_absolute(selected, budget))
    if baseline is not None:
        if noun(baseline) != noun(value):
            raise FedcountError(
                f"the baseline is {noun(baseline)}, and the source is {noun(value)}"
            )
        results += _growth(selected, _selected(baseline, budget), budget)
    return results


def _counted(value: Inventory | Payload) -> dict[str | None, Inventory]:
    return {direction: side.where(role="model") for direction, side in sides(value).items()}


def _selected(value: Inventory | Payload, budget: Budget) -> dict[str | None, Inventory]:
    is_selected = paths.selector(budget.include, budget.exclude)
    return {direction: side.where(is_selected) for direction, side in _counted(value).items()}


def _totals(selected: dict[str | None, Inventory], packed: bool) -> Iterator[Result]:
    """Yields each total under the key of its limit, with a limit of 0."""
    for direction, side in selected.items():
        if direction:
            what = f"{'packed ' * packed}{direction} per client and round"
            yield Result(
                f"max_{direction}",
                what,
                "bytes",
                total_size(side, packed),
                side.exact,
                0,
                side,
                packed,
            )
        else:
            is_exact = not side.unspecified_tensors
            yield Result(
                "max_parameters",
                "the number of parameters",
                "parameters",
                side.elements,
                is_exact,
                0,
                side,
            )
            yield Result("max_bytes", "the model", "bytes", side.bytes, side.exact, 0, side)


def _absolute(selected: dict[str | None, Inventory], budget: Budget) -> Iterator[Result]:
    for total in _totals(selected, budget.packed):
        if budget.is_set(total.key):
            yield dataclasses.replace(total, limit=getattr(budget, total.key))
    if budget.max_tensor is not None:
        tensors = [tensor for side in selected.values() for tensor in side]
        sizes = [size_of(tensor, budget.packed) for tensor in tensors]
        over = (
            t
            for t, size in zip(tensors, sizes, strict=True)
            if size is None or size > budget.max_tensor
        )
        yield Result(
            "max_tensor",
            f"the largest {'packed ' * budget.packed}tensor",
            "bytes",
            max(size or 0 for size in sizes),
            None not in sizes,
            budget.max_tensor,
            Inventory(over),
            budget.packed,
        )
    if budget.secure:
        clear = selected["up"].where(lambda tensor: not tensor.secure)
        yield Result("secure", "sent up in the clear", "tensors", len(clear), True, 0, clear)


def _growth(
    selected: dict[str | None, Inventory], baseline: dict[str | None, Inventory], budget: Budget
) -> Iterator[Result]:
    """A baseline that is a lower bound only makes the limit stricter."""
    assert budget.max_growth is not None
    pairs = zip(_totals(selected, budget.packed), _totals(baseline, budget.packed), strict=True)
    for now, before in pairs:
        if not now.tensors and not before.tensors:
            continue
        yield dataclasses.replace(
            now,
            key=f"max_growth ({now.key.removeprefix('max_')})",
            limit=math.floor(before.figure * (1 + budget.max_growth)),
        )
