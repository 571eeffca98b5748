"""Applies `include`, `exclude`, `assume` and `bits` to every message of a run."""

import dataclasses

from fedcount._core import assumptions
from fedcount._core import run as runs
from fedcount._core.adjustments import Adjustments
from fedcount._core.inventory import Inventory, has_exact_bytes
from fedcount._core.payload import Direction, with_tensors
from fedcount._core.provenance import LeftOut
from fedcount._core.run import Run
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
            part = _beside(part, rest)
    return runs.with_warnings(_restated(part, run), notes)


def _beside(part: Run, rest: Run) -> Run:
    """Returns `part` with the size of the `rest` added to what it is known to leave out."""
    known, (down, up) = runs.provenance(part), rest.total
    before = known.left_out or LeftOut()
    is_exact = before.exact and down.exact_bytes and up.exact_bytes
    left_out = LeftOut(before.down + down.bytes, before.up + up.bytes, is_exact)
    warnings = [warning for warning in part.warnings if not warning.startswith(_ONLY_A_PART)]
    warnings.append(_ONLY_A_PART + left_out.in_words())
    known = known._replace(left_out=left_out)
    return dataclasses.replace(part, warnings=tuple(warnings), _provenance=known)


def _restated(run: Run, before: Run) -> Run:
    """Drops the warnings that the options have outdated, and says what is assumed."""
    known, sent = runs.provenance(run), runs.sent_tensors(run)
    outdated: set[str] = set()
    if [side.bytes for side in run.total] != [side.bytes for side in before.total]:
        outdated.update(known.advice)  # Each gives a cost in bytes.
        known = known._replace(advice=())
    if all(has_exact_bytes(tensors) for _, tensors in sent):
        outdated.update(known.unknown_sizes)
        known = known._replace(unknown_sizes=())
    warnings = assumptions.restate((one for one in run.warnings if one not in outdated), sent)
    return dataclasses.replace(run, warnings=warnings, _provenance=known)
