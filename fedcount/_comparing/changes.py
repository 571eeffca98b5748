"""What differs between two inventories."""

from collections.abc import Iterable
from typing import NamedTuple

from fedcount._comparing import alignment
from fedcount._core.basis import Basis
from fedcount._core.payload import Direction
from fedcount._core.tensor import Tensor, size_sort_key


class Change(NamedTuple):
    """A tensor that was added (`before` is `None`), removed or changed.

    `path` is that of `after`, if there is one. `before` may have had another position.
    """

    direction: Direction | None
    path: str
    before: Tensor | None
    after: Tensor | None


def between(
    before: Iterable[Tensor], after: Iterable[Tensor], direction: Direction | None = None
) -> list[Change]:
    """Lists what was removed, changed and added. A tensor that has only moved is left out."""
    old, added = list(before), {tensor.path: tensor for tensor in after}
    counterparts = {a.path: b for a, b in alignment.pairs(old, added.values())}
    changes = []
    for tensor in old:
        counterpart = counterparts.get(tensor.path)
        if counterpart is None:
            changes.append(Change(direction, tensor.path, tensor, None))
            continue
        del added[counterpart.path]
        if _differ(tensor, counterpart):
            changes.append(Change(direction, counterpart.path, tensor, counterpart))
    return changes + [Change(direction, path, None, tensor) for path, tensor in added.items()]


def heaviest_first(changes: Iterable[Change], basis: Basis = Basis.BYTES) -> tuple[Change, ...]:
    """Sorts changes by the larger of their two sizes."""

    def larger_size(change: Change) -> float:
        return max(size_sort_key(basis.size(t)) for t in (change.before, change.after) if t)

    return tuple(sorted(changes, key=larger_size, reverse=True))


def _differ(before: Tensor, after: Tensor) -> bool:
    # A flag that one source doesn't give is not a change.
    frozen_or_thawed = {before.trainable, after.trainable} == {True, False}
    return frozen_or_thawed or alignment.form_of(before) != alignment.form_of(after)
