"""Applies `Adjustments` to a value of any kind: a model, a round or a run."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import TypeVar, cast

from fedcount._core import assumptions, run_options
from fedcount._core import run as runs
from fedcount._core.adjustments import Adjustments, Side
from fedcount._core.basis import Basis
from fedcount._core.errors import naming
from fedcount._core.inventory import Inventory, part_of
from fedcount._core.payload import Assumption, Payload, everything_in
from fedcount._core.run import Run

Value = Inventory | Payload | Run
_Value = TypeVar("_Value", bound=Value)


def messages(value: Value) -> list[tuple[Side, Inventory]]:
    """Returns all the tensors of `value`, as `Adjustments.check` takes them."""
    if isinstance(value, Inventory):
        return [(None, value)]
    return [*(everything_in(value) if isinstance(value, Payload) else run_options.messages(value))]


def applied(value: _Value, adjustments: Adjustments, *, check: bool = True) -> _Value:
    """Returns `value` as the options have it. With `check=False`, a glob may match nothing."""
    if not adjustments:
        return value
    if isinstance(value, Payload):
        return cast(_Value, adjustments.apply_to_round(value, check=check))
    if isinstance(value, Run):
        return cast(_Value, run_options.applied(value, adjustments, check=check))
    notes = adjustments.check(messages(value)) if check else []
    kept = adjustments.apply_to_message(None, value)
    if len(kept) < len(value):
        notes.append(f"this is only a part: globs keep {len(kept):,} of {len(value):,} tensors")
    if assumed := assumed_in(kept):
        notes.append(f"the figures assume that {assumptions.in_words(assumed)}")
    return cast(_Value, part_of(kept, kept, *notes))


def applied_to_each(values: Mapping[str, _Value], adjustments: Adjustments) -> dict[str, _Value]:
    """Returns each value adjusted, where a glob needs to match in only one of them.

    The first value gets the warnings about globs that match in none.
    """
    if not adjustments:
        return dict(values)
    notes = adjustments.check(message for value in values.values() for message in messages(value))
    adjusted = {}
    for name, value in values.items():
        with naming(name):
            adjusted[name] = _with_warnings(applied(value, adjustments, check=False), notes)
        notes = []
    return adjusted


def _with_warnings(value: _Value, notes: list[str]) -> _Value:
    if not notes:
        return value
    if isinstance(value, Inventory):
        return cast(_Value, part_of(value, value, *notes))
    if isinstance(value, Run):
        return cast(_Value, runs.with_warnings(value, notes))
    return cast(_Value, dataclasses.replace(value, warnings=(*value.warnings, *notes)))


def basis_of(values: Iterable[Value], packed: bool = False) -> Basis:
    """Returns the one basis for figures of `values` that are shown or judged together."""
    return Basis.of((tensors for value in values for _, tensors in messages(value)), packed)


def assumed_in(value: Value) -> tuple[Assumption, ...]:
    """Returns what `assume` and `bits` said of `value`. A model's tensors count as held."""
    return assumptions.made_in((side or "held", tensors) for side, tensors in messages(value))
