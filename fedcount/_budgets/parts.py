"""The tensors that a budget is about, out of a model, a round or a whole run."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fedcount._budgets.budget import Budget
from fedcount._core import paths
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction, Payload, sides
from fedcount._core.run import Run, distinct_payloads
from fedcount._core.tensor import MODEL_ROLES, Tensor

Value = Inventory | Payload | Run


class Part(NamedTuple):
    """A model, or one direction of a client's round that occurs `times` in the run."""

    direction: Direction | None
    kept: Inventory
    left_out: Inventory
    times: int


def parts_of(value: Value, budget: Budget) -> list[Part]:
    is_selected = paths.selector(budget.include, budget.exclude)
    is_excluded = paths.matcher(budget.exclude)

    def is_kept(tensor: Tensor) -> bool:
        return is_selected(tensor) or (
            not is_excluded(tensor.path) and _may_stand_for(tensor, budget.include)
        )

    parts = []
    for direction, tensors, times in _counted(value, budget):
        split = tensors.group_by(is_kept) if budget.include or budget.exclude else {True: tensors}
        kept, left_out = (split.get(choice, Inventory()) for choice in (True, False))
        parts.append(Part(direction, kept, left_out, times))
    return parts


def _counted(value: Value, budget: Budget) -> Iterator[tuple[Direction | None, Inventory, int]]:
    """Whatever is sent counts, in any role. Of a file, only what inference needs does."""
    if isinstance(value, Inventory):
        yield None, value.where(lambda tensor: tensor.role in MODEL_ROLES), 1
        return
    if isinstance(value, Run):
        payloads = distinct_payloads(value) or [(Payload(()), 0)]
    else:
        payloads = [(value, (budget.clients or 1) * (budget.rounds or 1))]
    for payload, times in payloads:
        for direction, tensors in sides(payload).items():
            yield direction, tensors, times


def _may_stand_for(tensor: Tensor, globs: tuple[str, ...]) -> bool:
    """Where not even the names are known, one tensor of unknown size is `PREFIX*`."""
    if tensor.bytes is not None or not tensor.path.endswith("*"):
        return False
    prefix = tensor.path.removesuffix("*")
    starts = (re.split(r"[*?]", glob)[0] for glob in globs)
    return any(start.startswith(prefix) or prefix.startswith(start) for start in starts)
