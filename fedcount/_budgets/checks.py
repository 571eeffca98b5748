"""Holds a value to a budget. What is unknown never passes."""

import dataclasses
import math
from collections.abc import Iterator

from fedcount._budgets.budget import Budget
from fedcount._core import paths
from fedcount._core.basis import Basis
from fedcount._core.errors import FedcountError
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction, Payload, kind_in_words, sides
from fedcount._core.results import Result
from fedcount._core.tensor import MODEL_ROLES

_FOR_ROUNDS = ("max_up", "max_down", "secure", "packed")
_DIRECTION_OF: dict[str, Direction] = {"max_down": "down", "max_up": "up", "secure": "up"}
_FOR_MODELS = ("max_parameters", "max_bytes")


def check(
    value: Inventory | Payload, budget: Budget, baseline: Inventory | Payload | None = None
) -> list[Result]:
    """Raises `FedcountError` where a limit could only pass by accident."""
    for key in _FOR_MODELS if isinstance(value, Payload) else _FOR_ROUNDS:
        if budget.is_set(key):
            raise FedcountError(f"{key} doesn't apply to {kind_in_words(value)}")
    everything = [tensor for side in _counted(value).values() for tensor in side]
    if not everything:
        raise FedcountError("the source gives no tensor, so no limit could fail")
    if faults := paths.unmatched([*budget.include, *budget.exclude], everything):
        raise FedcountError("; ".join(faults))
    selected = _selected(value, budget)
    if not any(selected.values()):
        raise FedcountError("include and exclude leave no tensor")
    for key, direction in _DIRECTION_OF.items():
        if budget.is_set(key) and sides(value)[direction] and not selected[direction]:
            raise FedcountError(f"include and exclude leave no tensor going {direction} for {key}")
    results = list(_absolute(selected, budget))
    if baseline is not None:
        if kind_in_words(baseline) != kind_in_words(value):
            raise FedcountError(
                f"the baseline is {kind_in_words(baseline)}, and the source is"
                f" {kind_in_words(value)}"
            )
        results += _growth(selected, _selected(baseline, budget), budget)
    return results


def _counted(value: Inventory | Payload) -> dict[Direction | None, Inventory]:
    """Whatever is sent counts, in any role. Of a file, only the model does."""
    return (
        sides(value)
        if isinstance(value, Payload)
        else {None: value.where(lambda tensor: tensor.role in MODEL_ROLES)}
    )


def _selected(value: Inventory | Payload, budget: Budget) -> dict[Direction | None, Inventory]:
    is_selected = paths.selector(budget.include, budget.exclude)
    return {direction: side.where(is_selected) for direction, side in _counted(value).items()}


def _totals(selected: dict[Direction | None, Inventory], basis: Basis) -> Iterator[Result]:
    """Yields each total under the key of its limit, with a limit of 0."""
    for direction, side in selected.items():
        if direction:
            what = basis.marked(f"{direction} per client and round")
            yield Result(
                f"max_{direction}",
                what,
                "bytes",
                basis.total(side),
                side.exact,
                0,
                side,
                basis,
            )
        else:
            weights = side.where(role="model")
            is_exact = not weights.unspecified_tensors
            yield Result(
                "max_parameters",
                "the number of parameters",
                "parameters",
                weights.elements,
                is_exact,
                0,
                weights,
            )
            yield Result("max_bytes", "the model", "bytes", side.bytes, side.exact, 0, side)


def _absolute(selected: dict[Direction | None, Inventory], budget: Budget) -> Iterator[Result]:
    for total in _totals(selected, budget.basis):
        if budget.is_set(total.key):
            yield dataclasses.replace(total, limit=getattr(budget, total.key))
    if budget.max_tensor is not None:
        tensors = [tensor for side in selected.values() for tensor in side]
        sizes = [budget.basis.size(tensor) for tensor in tensors]
        over = (
            t
            for t, size in zip(tensors, sizes, strict=True)
            if size is None or size > budget.max_tensor
        )
        yield Result(
            "max_tensor",
            f"the largest {budget.basis.marked('tensor')}",
            "bytes",
            max(size or 0 for size in sizes),
            None not in sizes,
            budget.max_tensor,
            Inventory(over),
            budget.basis,
        )
    if budget.secure:
        clear = selected["up"].where(lambda tensor: not tensor.secure)
        yield Result("secure", "sent up in the clear", "tensors", len(clear), True, 0, clear)


def _growth(
    selected: dict[Direction | None, Inventory],
    baseline: dict[Direction | None, Inventory],
    budget: Budget,
) -> Iterator[Result]:
    """A baseline that is a lower bound only makes the limit stricter."""
    assert budget.max_growth is not None
    pairs = zip(_totals(selected, budget.basis), _totals(baseline, budget.basis), strict=True)
    for now, before in pairs:
        if not now.tensors and not before.tensors:
            continue
        yield dataclasses.replace(
            now,
            key=f"max_growth ({now.key.removeprefix('max_')})",
            limit=math.floor(before.figure * (1 + budget.max_growth)),
        )
