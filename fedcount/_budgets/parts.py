"""The tensors that a budget is about, out of a model, a round or a whole run."""

import re
from typing import NamedTuple

from fedcount._budgets.budget import Budget
from fedcount._core import paths
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction, Payload, sides
from fedcount._core.run import Run, distinct_payloads
from fedcount._core.tensor import MODEL_ROLES, Tensor

Value = Inventory | Payload | Run


class Part(NamedTuple):
    """One direction of the round `whole`, or all of the model `whole`, split by the globs."""

    whole: Inventory | Payload
    direction: Direction | None
    kept: Inventory
    left_out: Inventory


def parts_of(value: Value, budget: Budget) -> list[Part]:
    """Whatever is sent counts, in any role. Of a model, only what inference needs does."""
    is_selected = paths.selector(budget.include, budget.exclude)
    is_excluded = paths.matcher(budget.exclude)

    def is_kept(tensor: Tensor) -> bool:
        return is_selected(tensor) or (
            not is_excluded(tensor.path) and _may_stand_for(tensor, budget.include)
        )

    if isinstance(value, Inventory):
        value = value.where(lambda tensor: tensor.role in MODEL_ROLES)
    parts = []
    for whole in (distinct_payloads(value) or [Payload(())]) if isinstance(value, Run) else [value]:
        for direction, tensors in sides(whole).items():
            has_globs = budget.include or budget.exclude
            split = tensors.group_by(is_kept) if has_globs else {True: tensors}
            kept, left_out = (split.get(choice, Inventory()) for choice in (True, False))
            parts.append(Part(whole, direction, kept, left_out))
    return parts


def _may_stand_for(tensor: Tensor, globs: tuple[str, ...]) -> bool:
    """Where not even the names are known, one tensor of unknown size is `PREFIX*`."""
    if tensor.bytes is not None or not tensor.path.endswith("*"):
        return False
    prefix = tensor.path.removesuffix("*")
    starts = (re.split(r"[*?]", glob)[0] for glob in globs)
    return any(start.startswith(prefix) or prefix.startswith(start) for start in starts)
