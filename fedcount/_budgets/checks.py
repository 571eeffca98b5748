"""Holds a value to a budget. What is unknown never passes."""

import dataclasses
import math
from collections.abc import Iterator
from fractions import Fraction

from fedcount._budgets import figures
from fedcount._budgets.budget import Budget
from fedcount._budgets.parts import Part, Value, parts_of
from fedcount._core import paths
from fedcount._core.errors import FedcountError
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction
from fedcount._core.results import Result
from fedcount._core.run import Run

_FOR_ROUNDS = ("max_up", "max_down", "max_total", "secure", "packed", "clients", "rounds")
_FOR_MODELS = ("max_parameters", "max_bytes")
_DIRECTION_OF: dict[str, Direction] = {"max_down": "down", "max_up": "up", "secure": "up"}


def check(value: Value, budget: Budget, baseline: Value | None = None) -> list[Result]:
    """Raises `FedcountError` where a limit could only pass by accident."""
    _check_keys(value, budget)
    parts = parts_of(value, budget)
    is_cut_short = isinstance(value, Run) and not value.complete
    if not is_cut_short:
        _check_selection(parts, budget)
    totals = list(_totals(value, parts, budget))
    results = list(_absolute(totals, parts, budget))
    if baseline is not None:
        if _kind(baseline) != _kind(value):
            raise FedcountError(
                f"the baseline is {_kind(baseline)}, and the source is {_kind(value)}"
            )
        before = list(_totals(baseline, parts_of(baseline, budget), budget))
        if not _have_like_totals(value, baseline):
            before = [result for result in before if result.key != "max_total"]
        results += _growth(totals, before, budget)
    if is_cut_short:
        return [dataclasses.replace(result, exact=False) for result in results]
    return results


def _have_like_totals(value: Value, baseline: Value) -> bool:
    """A whole run is held only to a whole run, and its first rounds only to as many."""
    if not (isinstance(value, Run) and isinstance(baseline, Run)):
        return False
    return value.rounds == baseline.rounds or not (value.stopped or baseline.stopped)


def _kind(value: Value) -> str:
    return "a model or type" if isinstance(value, Inventory) else "a round"


def _check_keys(value: Value, budget: Budget) -> None:
    for key in _FOR_ROUNDS if isinstance(value, Inventory) else _FOR_MODELS:
        if budget.is_set(key):
            raise FedcountError(f"{key} doesn't apply to {_kind(value)}")
    if isinstance(value, Run):
        for key in ("clients", "rounds"):
            if getattr(budget, key) not in (None, own := getattr(value, key)):
                raise FedcountError(
                    f"{key} is {getattr(budget, key):,}, but the run has {own:,}; leave it out, or"
                    " rehearse again"
                )
        if value.stopped and budget.is_set("max_total"):
            raise FedcountError(
                "max_total needs the length of the run, which was stopped early; rehearse it with"
                " rounds"
            )
    elif budget.is_set("max_total"):
        if not (budget.clients and budget.rounds):
            raise FedcountError("max_total of a round needs clients and rounds")
    elif budget.clients or budget.rounds:
        raise FedcountError(
            "clients and rounds are only for max_total; the other limits are per client and round"
        )


def _check_selection(parts: list[Part], budget: Budget) -> None:
    everything = [tensor for part in parts for tensor in (*part.kept, *part.left_out)]
    if not everything:
        raise FedcountError("the source gives no tensor, so no limit could fail")
    if faults := paths.unmatched([*budget.include, *budget.exclude], everything):
        raise FedcountError("; ".join(faults))
    if not any(part.kept for part in parts):
        raise FedcountError("include and exclude leave no tensor")
    for key, direction in _DIRECTION_OF.items():
        going = [part for part in parts if part.direction == direction]
        is_emptied = any(part.left_out for part in going) and not any(part.kept for part in going)
        if budget.is_set(key) and is_emptied:
            raise FedcountError(f"include and exclude leave no tensor going {direction} for {key}")


def _totals(value: Value, parts: list[Part], budget: Budget) -> Iterator[Result]:
    if isinstance(value, Inventory):
        yield from figures.of_model(parts[0])
        return
    yield from figures.of_each_direction(parts, budget.basis)
    if isinstance(value, Run) or budget.is_set("max_total"):
        yield figures.of_whole_run(value, parts, budget)


def _absolute(totals: list[Result], parts: list[Part], budget: Budget) -> Iterator[Result]:
    largest = [figures.of_largest_tensor(parts, budget)] if budget.is_set("max_tensor") else []
    for result in (*totals, *largest):
        if budget.is_set(result.key):
            yield dataclasses.replace(result, limit=getattr(budget, result.key))
    if budget.secure:
        yield figures.of_clear_uploads(parts, budget.basis)


def _growth(totals: list[Result], baseline: list[Result], budget: Budget) -> Iterator[Result]:
    """A baseline that is a lower bound only makes the limit stricter."""
    growth = budget.max_growth
    assert growth is not None
    for now, before in zip(totals, baseline, strict=False):
        if not now.tensors and not before.tensors:
            continue
        if isinstance(growth, Fraction):
            limit = math.floor(before.figure * (1 + growth))
        elif now.unit == "bytes":
            limit = before.figure + growth
        else:
            continue
        key = f"max_growth ({now.key.removeprefix('max_')})"
        yield dataclasses.replace(now, key=key, limit=limit, baseline=before.tensors)
