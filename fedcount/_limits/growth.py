"""Holds a value's figures to those of its baseline."""

import dataclasses
import math
from collections.abc import Iterator
from fractions import Fraction

from fedcount._core import units
from fedcount._core.run import Run
from fedcount._limits import figures, later_rounds
from fedcount._limits.results import Figure, Result
from fedcount._limits.subject import Subject
from fedcount._limits.table import LIMITS, Extent, Limit

_STORE_ANEW = "store the baseline anew (`fedcount check --update`)"


def results(subject: Subject, baseline: Subject) -> Iterator[Result]:
    """Yields a result for each figure that may grow. Only two runs have totals to compare."""
    allowed = subject.budget.max_growth
    assert allowed is not None
    for limit in _that_may_grow(subject, baseline):
        is_total = limit.extent is Extent.RUN
        source = _stopped_like(baseline, subject) if is_total else subject
        now = figures.of(source, limit, source.measure(limit))
        before = figures.of(baseline, limit, baseline.measure(limit))
        bound = _bound(before, limit, allowed)
        if bound is None or not any(tensors for tensors, _ in (*now.parts, *before.parts)):
            continue
        objection = _mismatch(source.run, baseline.run) if is_total else None
        if not before.exact and now.least > bound:
            objection = objection or f"the baseline's figure is only a lower bound; {_STORE_ANEW}"
        if source.run and (now.projected or not is_total):
            now = now.doubted(later_rounds.why_unknown(source.run))
        left_out = figures.left_out(source, limit)
        yield Result(limit, bound, now, left_out, baseline=before, objection=objection)


def notes(subject: Subject, baseline: Subject) -> list[str]:
    """Returns a note where growth is not checked for the whole run."""
    if (subject.run is None) != (baseline.run is None):
        return ["max_growth doesn't cover a total, as only one of source and baseline is a run"]
    if baseline.run and baseline.run.stopped:
        rounds = units.plural(baseline.run.rounds, "round")
        return [f"the baseline was stopped early, so its total is only of {rounds}"]
    return []


def _that_may_grow(subject: Subject, baseline: Subject) -> list[Limit]:
    keys = ["max_parameters", "max_bytes"] if subject.is_model else ["max_down", "max_up"]
    if subject.run and baseline.run:
        keys.append("max_total")
    return [LIMITS[key] for key in keys]


def _bound(before: Figure, limit: Limit, allowed: Fraction | int) -> int | None:
    """Returns how far a figure may grow, or `None` for a count where a size is allowed."""
    if isinstance(allowed, Fraction):
        return math.floor(before.least * (1 + allowed))
    return before.least + allowed if limit.unit == "bytes" else None


def _stopped_like(baseline: Subject, subject: Subject) -> Subject:
    """Returns the subject without its projection, if the baseline stopped at the same round."""
    earlier, run = baseline.whole, subject.whole
    assert isinstance(earlier, Run) and isinstance(run, Run)
    if earlier.stopped and not subject.budget.rounds and earlier.rounds == run.rehearsed_rounds:
        return Subject(
            dataclasses.replace(run, rounds=earlier.rounds, stopped=True), subject.budget
        )
    return subject


def _mismatch(run: Run | None, baseline: Run | None) -> str | None:
    """Returns why the baseline's total is no measure of the run's, if it isn't."""
    assert run and baseline
    plans = run.planned_rounds, baseline.planned_rounds
    if (run.clients, run.rounds) != (baseline.clients, baseline.rounds):
        stopped = ", as it was stopped early" if baseline.stopped else ""
        difference = f"the run has {_size(run)}, and the baseline {_size(baseline)}{stopped}"
    elif None not in plans and plans[0] != plans[1]:
        difference = f"the program now plans {plans[0]:,} rounds, and in the baseline {plans[1]:,}"
    else:
        return None
    return f"{difference}; if that is meant, {_STORE_ANEW}"


def _size(run: Run) -> str:
    return f"{units.plural(run.clients, 'client')} and {units.plural(run.rounds, 'round')}"
