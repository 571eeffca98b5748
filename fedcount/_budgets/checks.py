"""Readies a source and its baseline for the judge, for a budget file and `assert_payload` alike."""

import dataclasses
import os
from collections.abc import Hashable, Iterable
from pathlib import Path

from fedcount._core import adjusting, assumptions
from fedcount._core.adjustments import Adjustments
from fedcount._core.basis import Basis
from fedcount._core.errors import FedcountError
from fedcount._formats.locating import folders
from fedcount._frameworks import flower_messages
from fedcount._limits.budget import Budget
from fedcount._limits.judge import judge
from fedcount._limits.results import Outcome
from fedcount._limits.subject import Value
from fedcount._sources import references

_OWN_BASELINE = (
    "the source is its own baseline, so max_growth could never fail; let the baseline be a stored"
    " report of the source as it once was"
)


def check(
    value: Value, budget: Budget, baseline: Value | None = None, *, is_own_baseline: bool = False
) -> Outcome:
    """Returns the judged limits. `value` has the budget's `assume` and `bits` already.

    Raises:
      FedcountError: If a limit doesn't apply to `value`, or the budget could never fail.
    """
    if is_own_baseline and not budget.limits:
        raise FedcountError(_OWN_BASELINE)
    if baseline is not None:
        baseline = _with_what_it_lacks(baseline, budget.assumptions)
    budget = dataclasses.replace(budget, is_bookkeeping=flower_messages.is_bookkeeping)
    outcome = judge(value, budget, baseline)
    return outcome.with_note(_OWN_BASELINE) if is_own_baseline else outcome


def without_own_assumptions(warnings: Iterable[str], given: Value, sent: Value) -> tuple[str, ...]:
    """Returns `warnings` but the one on what was assumed, if a call itself assumed all of that.

    `given` is the call's source, and `sent` is that with the call's `assume` and `bits`.
    """
    assumed = adjusting.assumed_in(sent)
    if not assumed or adjusting.assumed_in(given):
        return tuple(warnings)
    return tuple(one for one in warnings if not one.endswith(assumptions.in_words(assumed)))


def identity(source: object, folder: Path = Path()) -> Hashable:
    """Returns what is equal for two names of one file or function, and for one object."""
    if not isinstance(source, str | os.PathLike):
        return id(source)
    text = os.fspath(source)
    path = folder / os.path.expanduser(text)
    if folders.exists(path):
        return os.path.realpath(folders.locate(path).path)
    return references.locate(text, folder) if references.is_reference(text) else text


def _with_what_it_lacks(baseline: Value, given: Adjustments) -> Value:
    """Returns a baseline with the budget's `assume` and `bits`, but for those stored with it.

    So it is growth too where the budget comes to assume more than it did.
    """
    if not given:
        return baseline
    messages = adjusting.messages(baseline)
    unknown = [(side, t) for side, tensors in messages for t in tensors if t.bytes is None]

    def settles_any(glob: str) -> bool:
        alone = Adjustments(assume={glob: given.assume[glob]})
        return any(alone.apply_to_tensor(side, tensor) != tensor for side, tensor in unknown)

    assume = {glob: given.assume[glob] for glob in filter(settles_any, given.assume)}
    bits = given.bits if adjusting.basis_of([baseline], False) is Basis.BYTES else {}
    return adjusting.applied(baseline, Adjustments(assume=assume, bits=bits), check=False)
