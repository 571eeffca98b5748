"""The part of a round that some globs keep, and the part that they leave out."""

import dataclasses
from collections.abc import Callable, Iterable

from fedcount._core import assumptions, units
from fedcount._core.payload import Direction, Payload, with_tensors
from fedcount._core.tensor import Tensor


def kept_part(
    whole: Payload, keeps: Callable[[Direction, Tensor], bool], notes: Iterable[str]
) -> Payload:
    """Returns what is kept, with the rest as `left_out`, and warnings that say so."""
    kept = assumptions.restated(with_tensors(whole, lambda way, t: t if keeps(way, t) else None))
    left_out = Payload(with_tensors(whole, lambda way, t: None if keeps(way, t) else t).transfers)
    warnings = [*kept.warnings, *notes]
    if left_out.down or left_out.up:
        warnings.append(f"this is only a part of the round: globs leave out {in_words(left_out)}")
    return dataclasses.replace(kept, warnings=tuple(warnings), left_out=left_out)


def in_words(left_out: Payload) -> str:
    down, up = left_out.down, left_out.up
    return (
        f"{units.count(down.bytes, down.exact)} bytes down and {units.count(up.bytes, up.exact)}"
        f" bytes up, in {units.plural(len(down) + len(up), 'tensor')}"
    )
