"""The figure that each limit is on. Every result here still has a limit of 0."""

import collections
from collections.abc import Callable, Iterable, Iterator

from fedcount._budgets.budget import Budget
from fedcount._budgets.parts import Part, Value
from fedcount._core.basis import Basis
from fedcount._core.inventory import Inventory
from fedcount._core.payload import DIRECTIONS
from fedcount._core.results import LeftOut, Result
from fedcount._core.run import Run, add_up
from fedcount._core.tensor import Tensor


def of_model(model: Part) -> Iterator[Result]:
    held, weights = model.kept, model.kept.where(role="model")
    rest = Basis.BYTES, _left_out([model], Basis.BYTES)
    count = weights.elements, not weights.unspecified_tensors
    yield Result(
        "max_parameters", "the number of parameters", "parameters", *count, 0, weights, *rest
    )
    yield Result("max_bytes", "the model", "bytes", held.bytes, held.exact, 0, held, *rest)


def of_each_direction(parts: list[Part], basis: Basis) -> Iterator[Result]:
    """In a run, each is the most of any client in any round."""
    for direction in DIRECTIONS:
        going = [part for part in parts if part.direction == direction]
        most = max(going, key=lambda part: basis.total(part.kept)).kept
        unknown = _distinct(t for part in going for t in part.kept if t.bytes is None)
        yield Result(
            f"max_{direction}",
            basis.marked(f"{direction} per client and round"),
            "bytes",
            basis.total(most),
            not unknown,
            0,
            Inventory([*most, *unknown]) if unknown and most.exact else most,
            basis,
            _left_out(going, basis),
        )


def of_whole_run(value: Value, parts: list[Part], budget: Budget) -> Result:
    basis = budget.basis

    def in_all(tensors_of: Callable[[Part], Inventory]) -> int:
        sizes: collections.Counter[int] = collections.Counter()
        for part in parts:
            sizes[id(part.whole)] += basis.total(tensors_of(part))
        if isinstance(value, Run):
            return add_up(value, lambda payload: sizes[id(payload)])
        return sizes.total() * (budget.clients or 1) * (budget.rounds or 1)

    left_out = LeftOut(in_all(lambda part: part.left_out), all(p.left_out.exact for p in parts))
    return Result(
        "max_total",
        f"the {basis.marked('total')} of the whole run",
        "bytes",
        in_all(lambda part: part.kept),
        all(part.kept.exact for part in parts),
        0,
        _distinct(tensor for part in parts for tensor in part.kept),
        basis,
        left_out if any(part.left_out for part in parts) else None,
    )


def of_largest_tensor(parts: list[Part], budget: Budget) -> Result:
    basis, limit = budget.basis, budget.max_tensor or 0
    sizes = {tensor: basis.size(tensor) for part in parts for tensor in part.kept}
    return Result(
        "max_tensor",
        f"the largest {basis.marked('tensor')}",
        "bytes",
        max((size or 0 for size in sizes.values()), default=0),
        None not in sizes.values(),
        0,
        Inventory(tensor for tensor, size in sizes.items() if size is None or size > limit),
        basis,
        _left_out(parts, basis),
    )


def of_clear_uploads(parts: list[Part], basis: Basis) -> Result:
    going = [part for part in parts if part.direction == "up"]
    clear = Inventory({t.path: t for part in going for t in part.kept if not t.secure}.values())
    left_out = _left_out(going, basis)
    return Result(
        "secure", "sent up in the clear", "tensors", len(clear), True, 0, clear, left_out=left_out
    )


def _distinct(tensors: Iterable[Tensor]) -> Inventory:
    return Inventory(dict.fromkeys(tensors))


def _left_out(parts: list[Part], basis: Basis) -> LeftOut | None:
    if not any(part.left_out for part in parts):
        return None
    most = max(basis.total(part.left_out) for part in parts)
    return LeftOut(most, all(part.left_out.exact for part in parts))
