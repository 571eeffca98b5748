"""Says, from the judged trials, which settings are the largest that fit."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fedcount._comparing.figures import Compared
from fedcount._comparing.trials import StatedLimit, Swept, Trial, is_number
from fedcount._core import units
from fedcount._core.errors import some
from fedcount._limits.results import Result, Verdict


class Tried(NamedTuple):
    """A trial, and unless it failed, its value and its result under each limit."""

    trial: Trial
    value: Compared | None = None
    results: Sequence[Result] = ()


def of_list(tried: Sequence[Tried], limits: tuple[StatedLimit, ...]) -> Swept:
    """Returns the sweep of listed values.

    The largest is the greatest number where one alone varies, and else what sends most.
    """
    swept = Swept(tuple(one.trial for one in tried), limits, warnings=_no_effect(tried))
    if not limits:
        return swept
    fitting, keys = [one for one in tried if one.trial.fits], swept.varying
    if len(keys) == 1 and all(is_number(one.trial.settings[keys[0]]) for one in tried):
        largest = max(fitting, key=lambda one: one.trial.settings[keys[0]], default=None)
    else:
        largest = max(reversed(fitting), key=_upper_bounds, default=None)
    finding = f"None of these is known to fit {_in_words(limits)}."
    if largest:
        finding = f"Of these, {largest.trial.name} is the largest that fits {_in_words(limits)}."
    return swept._replace(
        largest=largest and largest.trial,
        findings=(finding, *_on_the_wire(largest), *_why_unknown(tried)),
    )


def of_search(tried: Sequence[Tried], limits: tuple[StatedLimit, ...], key: str) -> Swept:
    """Returns the sweep of a searched range. `tried` is in the order of the values of `key`."""
    swept = Swept(tuple(one.trial for one in tried), limits, warnings=_no_effect(tried))
    if shrinking := shrinks(tried):
        refusal = (
            f"a search takes size to grow with {key}, but {shrinking}; list the values to try"
            f" instead, as in {key}=1,2,4"
        )
        return swept._replace(findings=(f"There is no answer: {refusal}.",), refusal=refusal)
    at = max((at for at, one in enumerate(tried) if one.trial.fits), default=-1)
    largest = tried[at] if at >= 0 else None
    after = tried[at + 1].trial if at + 1 < len(tried) else None
    is_settled = after is None or after.verdict is Verdict.BROKEN
    fits = f"{'fits' if is_settled else 'is known to fit'} {_in_words(limits)}"
    answer = f"No {key} in the range {fits}."
    if largest:
        answer = f"The largest {key} that {fits} is {largest.trial.settings[key]}."
        if after is None:
            answer += " That is the end of the range, so a larger one may fit too."
        elif is_settled:
            answer += f" The first that doesn't is {after.settings[key]}."
        else:
            answer += f" The size of {after.name} is unknown, so more may fit."
    premise = f"This takes size to grow with {key}, as only these values were tried."
    return swept._replace(
        largest=largest and largest.trial,
        findings=(answer, *_on_the_wire(largest), premise, *_why_unknown(tried)),
    )


def shrinks(tried: Sequence[Tried]) -> str | None:
    """Names two trials of which the later is known to be the smaller, if there are any."""
    for earlier, later in itertools.combinations(tried, 2):
        for before, after in zip(earlier.results, later.results, strict=False):
            most = after.figure.most
            if most is not None and most < before.figure.least:
                return (
                    f"{later.trial.name} has {most:,} {after.limit.unit}, and {earlier.trial.name}"
                    f" has {units.count(before.figure.least, before.figure.exact)}"
                )
    return None


def _upper_bounds(one: Tried) -> list[int]:
    return [result.figure.most or 0 for result in one.results]


def _in_words(limits: Sequence[StatedLimit]) -> str:
    return " and ".join(limit.in_words() for limit in limits)


def _on_the_wire(largest: Tried | None) -> Iterator[str]:
    """Yields a sentence for each limit that `largest` keeps on its tensors but not on the wire."""
    for result in largest.results if largest else ():
        if result.is_broken_on_the_wire:
            yield (
                f"That is on the tensors. On the wire it has {units.size(result.wire_bytes)}"
                f" {result.limit.after_size}, which doesn't fit; to limit that, add --wire."
            )


def _why_unknown(tried: Sequence[Tried]) -> Iterator[str]:
    """Yields a sentence on the rows that can't be judged, with the reason for the first."""
    unknown = [one for one in tried if one.results and one.trial.verdict is Verdict.UNKNOWN]
    if not unknown:
        return
    yield (
        f"The size of {some([one.trial.name for one in unknown], 3)} is not known well enough, and"
        " an unknown size never fits."
    )
    first = unknown[0]
    warned = () if first.value is None else first.value.warnings
    for doubt, key in {result.doubt: result.key for result in first.results}.items():
        if doubt and doubt not in warned:
            yield f"For {first.trial.name}, {key} is unprovable, as {doubt}."


def _no_effect(tried: Sequence[Tried]) -> tuple[str, ...]:
    """Returns a warning for each key whose values all gave the same, as if it were ignored."""
    done = [one for one in tried if one.value is not None]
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
