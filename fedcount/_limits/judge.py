"""Holds a value to a budget. What is unknown never passes."""

from fedcount._core import adjusting
from fedcount._core import run as runs
from fedcount._core.basis import Basis
from fedcount._core.errors import FedcountError
from fedcount._core.run import Run
from fedcount._limits import figures, growth, later_rounds, refusals
from fedcount._limits.budget import Budget
from fedcount._limits.measures import Measure
from fedcount._limits.results import Figure, Outcome, Result, Verdict
from fedcount._limits.subject import Subject, Value
from fedcount._limits.table import Extent, Limit


def judge(
    value: Value, budget: Budget, baseline: Value | None = None, *, check_globs: bool = True
) -> Outcome:
    """Returns a result for each limit, with what they rest on.

    Args:
      value: It has the budget's `assume` and `bits` already, and so has `baseline`.
      check_globs: False where the caller holds the globs to several values together.

    Raises:
      FedcountError: If a limit doesn't apply to `value`, or could never fail.
    """
    subject = Subject(value, budget)
    refusals.check_applies(subject)
    if check_globs and (faults := refusals.unmatched_globs(subject)):
        raise FedcountError("; ".join(faults))
    refusals.check_can_fail(subject)
    results = [_result(subject, limit, bound) for limit, bound in budget.limits.items()]
    warnings, notes = _warnings_and_notes(subject)
    if baseline is not None:
        earlier = Subject(baseline, budget)
        if earlier.is_model != subject.is_model:
            raise FedcountError(
                f"the baseline is {refusals.kind(earlier)}, and the source is"
                f" {refusals.kind(subject)}"
            )
        grown = list(growth.results(subject, earlier))
        for result in grown:
            refusals.check_is_counted(subject, result.limit, result.key)
        results += grown
        notes += growth.notes(subject, earlier)
    return Outcome(
        results,
        tuple(warnings),
        tuple(notes),
        subject.run,
        assumed=bool(adjusting.assumed_in(subject.kept)),
        has_declared_width=subject.basis is Basis.PACKED and not budget.packed,
    )


def _result(subject: Subject, limit: Limit, bound: int) -> Result:
    measure, wire_bytes = subject.measure(limit), None
    if limit.is_on_messages and measure is not Measure.WIRE and subject.has_wire:
        on_the_wire = figure_of(subject, limit, Measure.WIRE)
        wire_bytes = on_the_wire.least if on_the_wire.most is not None else None
    figure = figure_of(subject, limit, measure)
    return Result(limit, bound, figure, figures.left_out(subject, limit), wire_bytes)


def figure_of(subject: Subject, limit: Limit, measure: Measure) -> Figure:
    """Returns the figure, as a lower bound if the rounds that weren't rehearsed may exceed it."""
    figure, run = figures.of(subject, limit, measure), subject.run
    if run is None or limit.extent in (Extent.CLEAR, Extent.SERVER):  # Neither grows with a size.
        return figure
    if limit.is_minimum and figure.verdict(low=subject.budget.limits[limit]) is Verdict.BROKEN:
        return figure  # A round that was seen broke it, whatever comes later.
    return later_rounds.weighed(figure, run, limit)


def _warnings_and_notes(subject: Subject) -> tuple[list[str], list[str]]:
    """Returns the source's warnings, and what of those and beside them bears on a verdict."""
    whole = subject.whole
    if not isinstance(whole, Run):
        return list(whole.warnings), list(whole.warnings)
    # A result gives this as its doubt, unless the globs leave out what is unsteady.
    unsteady = runs.why_unsteady(whole)
    warnings = [warning for warning in whole.warnings if warning != unsteady]
    notes = [warning for warning in warnings if warning not in runs.provenance(whole).advice]
    if subject.budget.is_on_whole_run:
        notes += [
            f"the Meter counted nothing going {direction}, so the total has none of that"
            for direction in refusals.uncounted(subject)
        ]
    return warnings, notes
