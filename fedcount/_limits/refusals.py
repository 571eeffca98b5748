"""Refuses a limit that doesn't apply to its source, or that could never fail."""

from fedcount._core import adjusting
from fedcount._core import run as runs
from fedcount._core.errors import FedcountError
from fedcount._core.payload import Direction
from fedcount._core.run import Run
from fedcount._core.sources import METER
from fedcount._limits.subject import Subject
from fedcount._limits.table import Extent, Limit


def check_applies(subject: Subject) -> None:
    """Raises `FedcountError` for a key that means nothing for this kind of source."""
    budget = subject.budget
    if subject.is_model:
        given = {key: getattr(budget, key) for key in ("packed", "wire", "clients", "rounds")}
        keys = [one.key for one in budget.limits if one.extent not in (Extent.MODEL, Extent.TENSOR)]
        if keys := [*keys, *(key for key, value in given.items() if value)]:
            raise FedcountError(f"{keys[0]} doesn't apply to {kind(subject)}; {METER}")
    elif keys := [one.key for one in budget.limits if one.extent is Extent.MODEL]:
        raise FedcountError(f"{keys[0]} doesn't apply to {kind(subject)}")
    elif subject.run:
        _check_run_has_that_size(subject.run, subject)
    else:
        _check_round_is_multiplied(subject)


def kind(subject: Subject) -> str:
    return "a model or type" if subject.is_model else "a round"


def _check_run_has_that_size(run: Run, subject: Subject) -> None:
    for key in ("clients", "rounds"):
        given, own = getattr(subject.budget, key), getattr(run, key)
        if given not in (None, own):
            raise FedcountError(
                f"{key} is {given:,}, but the run has {own:,}; leave it out, or rehearse again"
            )


def _check_round_is_multiplied(subject: Subject) -> None:
    budget = subject.budget
    for limit in budget.limits:
        if limit.extent is Extent.RUN and not (budget.clients and budget.rounds):
            raise FedcountError(f"{limit.key} of a round needs clients and rounds")
        if limit.extent is Extent.CLIENT and not budget.rounds:
            raise FedcountError(f"{limit.key} of a round needs rounds")
    if (budget.clients or budget.rounds) and not budget.is_on_whole_run:
        raise FedcountError(
            "clients and rounds are only for max_total and max_client_total; the other limits are"
            " per client and round"
        )


def unmatched_globs(subject: Subject) -> list[str]:
    """Returns a message for each glob that matches nothing, unless the run was cut short."""
    if not subject.budget.globs or (subject.run and not subject.run.complete):
        return []
    return subject.budget.globs.check(adjusting.messages(subject.whole))


def check_can_fail(subject: Subject) -> None:
    """Raises `FedcountError` if a limit is on no tensor."""
    if subject.run and not subject.run.complete:
        return
    whole, kept = (
        {side for side, tensors in adjusting.messages(value) if tensors}
        for value in (subject.whole, subject.kept)
    )
    if not whole:
        raise FedcountError("the source gives no tensor, so no limit could fail")
    if not kept - {"held"} and whole - {"held"}:
        raise FedcountError("include and exclude leave no tensor")
    for limit in subject.budget.limits:
        check_is_counted(subject, limit, limit.key)
        if len(limit.directions) == 1 and limit.directions[0] in whole - kept:
            raise FedcountError(
                f"include and exclude leave no tensor going {limit.directions[0]} for {limit.key}"
            )


def check_is_counted(subject: Subject, limit: Limit, key: str) -> None:
    """Raises `FedcountError` if `limit` is on a direction in which a `Meter` counted nothing."""
    for direction in uncounted(subject):
        if limit.directions == (direction,):
            raise FedcountError(
                f"the Meter counted nothing going {direction}, so {key} could never fail; pass"
                f" what goes {direction} to `meter.{direction}`"
            )


def uncounted(subject: Subject) -> list[Direction]:
    """Returns the directions of which a `Meter` was told nothing."""
    run = subject.whole
    if not (isinstance(run, Run) and runs.provenance(run).metered):
        return []
    return [way for way in ("down", "up") if way not in runs.directions_counted(run)]
