"""Holds a value to a budget. What is unknown never passes."""

import dataclasses
from collections.abc import Iterator

from fedcount._budgets import baselines, figures
from fedcount._budgets.budget import Budget
from fedcount._budgets.parts import Part, Value, keeper, may_stand_for, parts_of
from fedcount._core import paths, projection, units
from fedcount._core.errors import FedcountError
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction
from fedcount._core.results import Outcome, Result
from fedcount._core.run import Run, grounds

_FOR_ROUNDS = ("max_up", "max_down", "max_total", "secure", "packed", "clients", "rounds")
_FOR_MODELS = ("max_parameters", "max_bytes")
_DIRECTION_OF: dict[str, Direction] = {"max_down": "down", "max_up": "up", "secure": "up"}


def check(name: str, value: Value, budget: Budget, baseline: Value | None = None) -> Outcome:
    """Returns a result for each limit, with what they rest on.

    Raises:
      FedcountError: Where a limit could never fail.
    """
    _check_keys(value, budget)
    run = value if isinstance(value, Run) else None
    parts = parts_of(value, budget)
    if run is None or run.complete:
        _check_selection(parts, budget)
    results = list(_absolute(value, parts, budget))
    notes = [text for text in value.warnings if run is None or text not in grounds(run).advice]
    if baseline is not None:
        if _kind(baseline) != _kind(value):
            raise FedcountError(
                f"the baseline is {_kind(baseline)}, and the source is {_kind(value)}"
            )
        results += baselines.growth(value, baseline, budget)
        notes += baselines.notes(value, baseline)
    if run is not None:
        results = list(_doubted(results, run, budget))
    return Outcome(name, results, value.warnings, tuple(notes), run)


def _doubted(results: list[Result], run: Run, budget: Budget) -> Iterator[Result]:
    """Makes a lower bound of each figure that the rounds which were not rehearsed may exceed."""
    seen, is_kept = grounds(run).next_round, keeper(budget)
    than_the_last = projection.heavier_opening(run, is_kept)
    than_all = projection.heavier_opening(run, is_kept, than_all=True)
    for result in results:
        doubt = None
        if result.key == "max_total" and seen and run.rounds < seen.least_rounds:
            doubt = (
                f"it is of {units.plural(run.rounds, 'round')}, but the program runs"
                f" {'' if run.planned_rounds else 'at least '}{seen.least_rounds:,}; raise rounds,"
                " or leave it out"
            )
        elif result.key not in ("secure", "max_growth (total)") or result.projected:
            heavier = than_the_last if result.projected else than_all
            doubt = heavier and f"{heavier}; rehearse more rounds"
        is_exact = result.exact and run.complete and not doubt
        yield dataclasses.replace(result, exact=is_exact, doubt=result.doubt or doubt)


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
                + (f" rounds = {value.planned_rounds}" if value.planned_rounds else " rounds")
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
    globs = [*budget.include, *budget.exclude]
    sure = [glob for glob in globs if not any(may_stand_for(t, (glob,)) for t in everything)]
    if faults := paths.unmatched(sure, everything):
        raise FedcountError("; ".join(faults))
    if not any(part.kept for part in parts):
        raise FedcountError("include and exclude leave no tensor")
    for key, direction in _DIRECTION_OF.items():
        going = [part for part in parts if part.direction == direction]
        is_emptied = any(part.left_out for part in going) and not any(part.kept for part in going)
        if budget.is_set(key) and is_emptied:
            raise FedcountError(f"include and exclude leave no tensor going {direction} for {key}")


def _absolute(value: Value, parts: list[Part], budget: Budget) -> Iterator[Result]:
    largest = [figures.of_largest_tensor(parts, budget)] if budget.is_set("max_tensor") else []
    for result in (*figures.totals(value, parts, budget), *largest):
        if budget.is_set(result.key):
            yield dataclasses.replace(result, limit=getattr(budget, result.key))
    if budget.secure:
        yield figures.of_clear_uploads(parts, budget.basis)
