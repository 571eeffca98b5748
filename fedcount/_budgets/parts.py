"""The tensors that a budget is about, out of a model, a round or a whole run."""

import re
from collections.abc import Callable
from typing import NamedTuple

from fedcount._budgets.budget import Budget
from fedcount._core import paths
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction, Payload, sides
from fedcount._core.run import Run, distinct_payloads, grounds
from fedcount._core.tensor import MODEL_ROLES, Tensor

Value = Inventory | Payload | Run


class Part(NamedTuple):
    """One direction of the round `whole`, or all of the model `whole`, split by the globs.

    Of a run that was stopped, each message that opens the next round is a part too.
    """

    whole: Inventory | Payload
    direction: Direction | None
    kept: Inventory
    left_out: Inventory


def keeper(budget: Budget) -> Callable[[Tensor], bool]:
    """Returns the test of whether the budget's globs keep a tensor."""
    is_selected = paths.selector(budget.include, budget.exclude)
    is_excluded = paths.matcher(budget.exclude)

    def is_kept(tensor: Tensor) -> bool:
        return is_selected(tensor) or (
            not is_excluded(tensor.path) and may_stand_for(tensor, budget.include)
        )

    return is_kept


def parts_of(value: Value, budget: Budget) -> list[Part]:
    """Whatever is sent counts, in any role. Of a model, only what inference needs does."""
    is_kept, parts = keeper(budget), []
    for whole in _wholes(value):
        for direction, tensors in sides(whole).items():
            has_globs = budget.include or budget.exclude
            split = tensors.group_by(is_kept) if has_globs else {True: tensors}
            kept, left_out = (split.get(choice, Inventory()) for choice in (True, False))
            parts.append(Part(whole, direction, kept, left_out))
    return parts


def _wholes(value: Value) -> list[Inventory | Payload]:
    if isinstance(value, Inventory):
        return [value.where(lambda tensor: tensor.role in MODEL_ROLES)]
    if isinstance(value, Payload):
        return [value]
    seen = grounds(value).next_round
    opening = [Payload((message,)) for message in seen.opening] if seen else []
    return [*(distinct_payloads(value) or [Payload(())]), *opening]


def may_stand_for(tensor: Tensor, globs: tuple[str, ...]) -> bool:
    """Whether it is unnamed, and one of the globs may match what it stands for."""
    if not paths.is_unnamed(tensor):
        return False
    prefix = tensor.path.removesuffix("*")
    starts = (re.split(r"[*?]", glob)[0] for glob in globs)
    return any(start.startswith(prefix) or prefix.startswith(start) for start in starts)
