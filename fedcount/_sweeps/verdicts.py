"""Holds each trial to the limits, and says which settings are the largest that fit."""

import enum
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fedcount._comparing import figures
from fedcount._comparing.figures import Compared, Figure
from fedcount._comparing.trials import SizeLimit, Swept, Trial, is_number
from fedcount._core import quantities, units
from fedcount._core import run as runs
from fedcount._core.errors import FedcountError, naming, some
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Payload
from fedcount._core.sources import METER
from fedcount._core.traffic import Scale, Scope

# Each option's figure, and what that adds up.
_LIMITS: dict[str, tuple[str, Scope | None]] = {
    "max_up": ("up", None),
    "max_down": ("down", None),
    "max_total": ("both", "server_per_run"),
}


class Verdict(enum.Enum):
    FITS = enum.auto()
    TOO_LARGE = enum.auto()
    UNKNOWN = enum.auto()  # It failed, or what is known of its size is within the limits.


class Outcome(NamedTuple):
    """A trial, its value unless it failed, and its size under each limit."""

    trial: Trial
    value: Compared | None
    sizes: tuple[Figure, ...] = ()
    verdict: Verdict = Verdict.UNKNOWN


def limits_of(given: Mapping[str, object], packed: bool) -> tuple[SizeLimit, ...]:
    found = []
    for option, (key, scope) in _LIMITS.items():
        if given[option] is not None:
            with naming(option):
                most = quantities.parse_size(given[option])
            found.append(SizeLimit(option, most, f"packed_{key}" if packed else key, scope))
    return tuple(found)


def judged(
    trial: Trial, value: Compared | None, limits: Sequence[SizeLimit], scale: Scale
) -> Outcome:
    """Limits are inclusive, and an unknown size never fits."""
    if not limits:
        return Outcome(trial, value)
    if value is None:
        return Outcome(trial._replace(fits=False), None)
    if isinstance(value, Inventory):
        raise FedcountError(f"a limit is on what is sent, and this is a model or a type; {METER}")
    sizes = tuple(_size(limit, value, scale) for limit in limits)
    if any(size.amount > limit.most for size, limit in zip(sizes, limits, strict=True)):
        verdict = Verdict.TOO_LARGE
    else:
        verdict = Verdict.FITS if all(size.exact for size in sizes) else Verdict.UNKNOWN
    return Outcome(trial._replace(fits=verdict is Verdict.FITS), value, sizes, verdict)


def of_list(outcomes: Sequence[Outcome], limits: tuple[SizeLimit, ...]) -> Swept:
    """The largest is the greatest number where one alone varies, and else what sends most."""
    swept = Swept(tuple(one.trial for one in outcomes), limits, warnings=_no_effect(outcomes))
    if not limits:
        return swept
    fitting = [one for one in outcomes if one.trial.fits]
    keys = swept.varying
    if len(keys) == 1 and all(is_number(one.trial.settings[keys[0]]) for one in outcomes):
        largest = max(fitting, key=lambda one: one.trial.settings[keys[0]], default=None)
    else:
        largest = max(reversed(fitting), key=lambda one: one.sizes, default=None)
    finding = f"None of these is known to fit {_in_words(limits)}."
    if largest:
        finding = f"Of these, {largest.trial.name} is the largest that fits {_in_words(limits)}."
    return swept._replace(
        largest=largest and largest.trial, findings=(finding, *_of_unknown(outcomes))
    )


def of_search(outcomes: Sequence[Outcome], limits: tuple[SizeLimit, ...], key: str) -> Swept:
    """Takes the trials of a search in the order of their values."""
    swept = Swept(tuple(one.trial for one in outcomes), limits, warnings=_no_effect(outcomes))
    if shrinking := shrinks(outcomes):
        refusal = (
            f"a search takes size to grow with {key}, but {shrinking}; list the values to try"
            f" instead, as in {key}=1,2,4"
        )
        return swept._replace(findings=(f"There is no answer: {refusal}.",), refusal=refusal)
    at = max((at for at, one in enumerate(outcomes) if one.trial.fits), default=-1)
    after = outcomes[at + 1] if at + 1 < len(outcomes) else None
    is_settled = after is None or after.verdict is Verdict.TOO_LARGE
    fits = f"{'fits' if is_settled else 'is known to fit'} {_in_words(limits)}"
    if at < 0:
        findings = [f"No {key} in the range {fits}."]
    else:
        findings = [f"The largest {key} that {fits} is {outcomes[at].trial.settings[key]}."]
        if after is None:
            findings[0] += " That is the end of the range, so a larger one may fit too."
        elif is_settled:
            findings[0] += f" The first that doesn't is {after.trial.settings[key]}."
        else:
            findings[0] += f" The size of {after.trial.name} is unknown, so more may fit."
    findings.append(f"This takes size to grow with {key}, as only these values were tried.")
    return swept._replace(
        largest=outcomes[at].trial if at >= 0 else None,
        findings=(*findings, *_of_unknown(outcomes)),
    )


def shrinks(outcomes: Sequence[Outcome]) -> str | None:
    """Names two trials of which the later is known to be the smaller, if there are any."""
    for earlier, later in itertools.combinations(outcomes, 2):
        for before, after in zip(earlier.sizes, later.sizes, strict=False):
            if after.exact and after.amount < before.amount:
                return (
                    f"{later.trial.name} has {after.amount:,} bytes, and {earlier.trial.name} has"
                    f" {units.count(before.amount, before.exact)}"
                )
    return None


def _size(limit: SizeLimit, value: figures.Sender, scale: Scale) -> Figure:
    size = limit.figure(value, scale)
    if size is None:
        raise FedcountError(
            "max_total is on the whole run, so one round needs clients and rounds"
            " (--clients and --rounds in the command)"
        )
    # Where a run was stopped, the messages that open its next round were seen too.
    seen = runs.grounds(value).next_round if isinstance(value, runs.Run) else None
    if seen and limit.option == "max_down":
        opening = (figures.of_round(Payload((one,)))[limit.key] for one in seen.opening)
        return size._replace(amount=max([size.amount, *(one.amount for one in opening)]))
    return size


def _in_words(limits: Sequence[SizeLimit]) -> str:
    return " and ".join(limit.in_words() for limit in limits)


def _of_unknown(outcomes: Sequence[Outcome]) -> Iterator[str]:
    unknown = [o for o in outcomes if o.value is not None and o.verdict is Verdict.UNKNOWN]
    if unknown:
        names = some([one.trial.name for one in unknown], 3)
        yield f"Only a lower bound (≥) is known for {names}, and an unknown size never fits."
    if any(getattr(one.value, "stopped", False) and not one.sizes[-1].exact for one in unknown):
        yield "For the total of a run that is stopped early, give its length with --rounds."


def _no_effect(outcomes: Sequence[Outcome]) -> tuple[str, ...]:
    """Warns of each key whose values all gave the same, as when the program ignores it."""
    done = [one for one in outcomes if one.value is not None]
    warnings = []
    for key in done[0].trial.settings if done else ():
        # For each combination of the other keys, what the values of this one gave.
        groups: dict[str, list[Compared | None]] = {}
        for one in done:
            others = {name: value for name, value in one.trial.settings.items() if name != key}
            groups.setdefault(repr(others), []).append(one.value)
        if len(groups) < len(done) and all(g.count(g[0]) == len(g) for g in groups.values()):
            warnings.append(f"every value of {key} gave the same figures; check that it is used")
    return tuple(warnings)
