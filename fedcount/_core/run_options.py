"""Applies `include`, `exclude`, `assume` and `bits` to every message of a run."""

import dataclasses

from fedcount._core import assumptions, units
from fedcount._core import run as runs
from fedcount._core.adjustments import Adjustments
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction, with_tensors
from fedcount._core.run import Run
from fedcount._core.run_totals import Traffic
from fedcount._core.tensor import Tensor

_ONLY_A_PART = "this is only a part of the run: globs leave out "


def messages(run: Run) -> list[tuple[Direction, Inventory]]:
    """Returns what each different round of a client moves, and what opens the next round."""
    seen = runs.provenance(run).next_round
    opening = [(one.direction, one.tensors) for one in seen.opening] if seen else []
    return [*runs.sent_tensors(run), *opening]


def applied(run: Run, options: Adjustments, *, check: bool = True) -> Run:
    """Returns `run` as the options have it. Whether its rounds are steady is judged anew.

    With `check=False`, the caller has checked the options against this run and others together.
    """
    if not options:
        return run
    notes = options.check(messages(run)) if check else []

    def kept(direction: Direction, tensor: Tensor) -> Tensor | None:
        return (
            options.apply_to_tensor(direction, tensor) if options.keeps(direction, tensor) else None
        )

    def left_out(direction: Direction, tensor: Tensor) -> Tensor | None:
        return (
            None if options.keeps(direction, tensor) else options.apply_to_tensor(direction, tensor)
        )

    part = runs.with_messages(run, lambda sent: with_tensors(sent, kept))
    if options.include or options.exclude:
        rest = runs.with_messages(run, lambda sent: with_tensors(sent, left_out))
        if any(tensors for _, tensors in messages(rest)):
            down, up = map(_in_bytes, rest.total)
            notes.append(f"{_ONLY_A_PART}{down} bytes down and {up} bytes up")
    return runs.with_warnings(_restated(part), notes)


def _in_bytes(traffic: Traffic) -> str:
    return units.count(traffic.bytes, traffic.exact_bytes)


def _restated(run: Run) -> Run:
    """Drops the warnings whose figures the options have outdated, and says what is assumed."""
    known, sent = runs.provenance(run), runs.sent_tensors(run)
    outdated = {*known.advice, *known.unknown_sizes}
    if any(tensor.bytes is None for _, tensors in sent for tensor in tensors):
        outdated = set(known.advice)
    else:
        known = known._replace(unknown_sizes=())
    warnings = [warning for warning in run.warnings if warning not in outdated]
    return dataclasses.replace(
        run, warnings=assumptions.restate(warnings, sent), _provenance=known._replace(advice=())
    )
