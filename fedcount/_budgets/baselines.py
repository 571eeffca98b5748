"""Holds a value's figures to those of its baseline."""

import dataclasses
import math
from collections.abc import Iterator
from fractions import Fraction

from fedcount._budgets import figures
from fedcount._budgets.budget import Budget
from fedcount._budgets.parts import Value, parts_of
from fedcount._core import units
from fedcount._core.results import Result
from fedcount._core.run import Run


def growth(value: Value, baseline: Value, budget: Budget) -> Iterator[Result]:
    """Yields a result for each figure that both have. Only two runs have totals to compare.

    A baseline that is a lower bound only makes the limit stricter.
    """
    allowed = budget.max_growth
    assert allowed is not None
    mismatch = None
    if has_total := isinstance(value, Run) and isinstance(baseline, Run):
        assert isinstance(value, Run) and isinstance(baseline, Run)
        if baseline.stopped and not budget.rounds and baseline.rounds == value.rehearsed_rounds:
            value = dataclasses.replace(value, rounds=baseline.rounds, stopped=True)
        mismatch = _mismatch(value, baseline)
    current, earlier = (figures.totals(v, parts_of(v, budget), budget) for v in (value, baseline))
    for now, before in zip(current, earlier, strict=False):
        if not (now.tensors or before.tensors) or (now.key == "max_total" and not has_total):
            continue
        if isinstance(allowed, Fraction):
            limit = math.floor(before.figure * (1 + allowed))
        elif now.unit == "bytes":
            limit = before.figure + allowed
        else:
            continue
        yield dataclasses.replace(
            now,
            key=f"max_growth ({now.key.removeprefix('max_')})",
            limit=limit,
            baseline=before.tensors,
            doubt=mismatch if now.key == "max_total" else None,
        )


def notes(value: Value, baseline: Value) -> list[str]:
    """Says where growth is not checked for the whole run."""
    if isinstance(value, Run) != isinstance(baseline, Run):
        return ["max_growth doesn't cover a total, as only one of source and baseline is a run"]
    if isinstance(baseline, Run) and baseline.stopped:
        rounds = units.plural(baseline.rounds, "round")
        return [f"the baseline was stopped early, so its total is only of {rounds}"]
    return []


def _mismatch(run: Run, baseline: Run) -> str | None:
    """Says why the baseline's total is no measure of the run's, if it isn't."""
    plans = run.planned_rounds, baseline.planned_rounds
    if (run.clients, run.rounds) != (baseline.clients, baseline.rounds):
        stopped = ", as it was stopped early" if baseline.stopped else ""
        difference = f"the run has {_size(run)}, and the baseline {_size(baseline)}{stopped}"
    elif None not in plans and plans[0] != plans[1]:
        difference = f"the program now plans {plans[0]:,} rounds, and in the baseline {plans[1]:,}"
    else:
        return None
    return f"{difference}; if that is meant, store the baseline anew (`fedcount check --update`)"


def _size(run: Run) -> str:
    return f"{units.plural(run.clients, 'client')} and {units.plural(run.rounds, 'round')}"
