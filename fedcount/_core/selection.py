"""The part of a round that some globs keep, and the part that they leave out."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from fedcount._core import assumptions, paths, units
from fedcount._core.inventory import totals
from fedcount._core.payload import DIRECTIONS, Payload, with_tensors


def split(
    whole: Payload, include: Sequence[str], exclude: Sequence[str]
) -> tuple[Payload, Payload | None]:
    """Returns what is kept, whose warnings say that it is only a part, and what is left out."""
    if not (include or exclude):
        return whole, None
    is_kept = paths.selector(include, exclude)
    kept = assumptions.restated(with_tensors(whole, lambda _, t: t if is_kept(t) else None))
    left_out = with_tensors(whole, lambda _, t: None if is_kept(t) else t)
    warnings = [*kept.warnings, *paths.unmatched([*include, *exclude], [*whole.down, *whole.up])]
    if left_out.down or left_out.up:
        warnings.append(f"this is only a part of the round: globs leave out {in_words(left_out)}")
    return dataclasses.replace(kept, warnings=tuple(warnings)), left_out


def in_words(left_out: Payload) -> str:
    down, up = left_out.down, left_out.up
    return (
        f"{units.count(down.bytes, down.exact)} bytes down and {units.count(up.bytes, up.exact)}"
        f" bytes up, in {units.plural(len(down) + len(up), 'tensor')}"
    )


def to_dict(left_out: Payload | None) -> dict[str, Any]:
    """Returns the "left_out" entry of a payload's JSON, if there were globs."""
    if left_out is None:
        return {}
    return {"left_out": {way: totals(getattr(left_out, way)) for way in DIRECTIONS}}
