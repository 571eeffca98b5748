"""The figure that each limit is on. Every result here still has a limit of 0."""

import collections
from collections.abc import Callable, Iterable, Iterator

from fedcount._budgets.budget import Budget
from fedcount._budgets.parts import Part, Value
from fedcount._core.basis import Basis
from fedcount._core.inventory import Inventory
from fedcount._core.paths import is_unnamed
from fedcount._core.payload import DIRECTIONS
from fedcount._core.results import LeftOut, Result
from fedcount._core.run import Run, add_up, is_projected
from fedcount._core.tensor import Tensor, weight
from fedcount._frameworks import flower_messages


def totals(value: Value, parts: list[Part], budget: Budget) -> list[Result]:
    """Returns the figures that may grow: a model's, or each direction's and the whole run's."""
    if isinstance(value, Inventory):
        return list(_of_model(parts[0]))
    results = list(_of_each_direction(parts, budget.basis))
    if isinstance(value, Run) or budget.is_set("max_total"):
        results.append(_of_whole_run(value, parts, budget))
    return results


def _of_model(model: Part) -> Iterator[Result]:
    held, weights = model.kept, model.kept.where(role="model")
    rest = Basis.BYTES, _left_out([model], Basis.BYTES)
    count = weights.elements, not weights.unspecified_tensors
    yield Result(
        "max_parameters", "the number of parameters", "parameters", *count, 0, weights, *rest
    )
    yield Result("max_bytes", "the model", "bytes", held.bytes, held.exact, 0, held, *rest)


def _of_each_direction(parts: list[Part], basis: Basis) -> Iterator[Result]:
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


def _of_whole_run(value: Value, parts: list[Part], budget: Budget) -> Result:
    basis = budget.basis

    def in_all(tensors_of: Callable[[Part], Inventory]) -> int:
        sizes: collections.Counter[int] = collections.Counter()
        for part in parts:
            sizes[id(part.whole)] += basis.total(tensors_of(part))
        if isinstance(value, Run):
            return add_up(value, lambda payload: sizes[id(payload)])
        return sizes.total() * (budget.clients or 1) * (budget.rounds or 1)

    heaviest: dict[str, Tensor] = {}
    for tensor in (tensor for part in parts for tensor in part.kept):
        other = heaviest.get(tensor.path, tensor)
        heaviest[tensor.path] = max(other, tensor, key=lambda one: weight(one.bytes))
    extent = "the whole run"
    if isinstance(value, Run) and value.stopped:
        extent = f"the run up to round {value.rounds:,}"
    left_out = LeftOut(in_all(lambda part: part.left_out), all(p.left_out.exact for p in parts))
    return Result(
        "max_total",
        f"the {basis.marked('total')} of {extent}",
        "bytes",
        in_all(lambda part: part.kept),
        all(part.kept.exact for part in parts),
        0,
        Inventory(heaviest.values()),
        basis,
        left_out if any(part.left_out for part in parts) else None,
        projected=isinstance(value, Run) and is_projected(value),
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
    """Counts the paths that go up outside a secure sum, but for a protocol's own bookkeeping."""
    going = [part for part in parts if part.direction == "up"]
    exposed = {
        tensor.path: tensor
        for part in going
        for tensor in part.kept
        if not tensor.secure and not flower_messages.is_bookkeeping(tensor.path)
    }.values()
    clear = [tensor for tensor in exposed if not is_unnamed(tensor)]
    count = len(clear), len(clear) == len(exposed)
    return Result(
        "secure",
        "what is sent up in the clear",
        "tensors",
        *count,
        0,
        Inventory(clear or exposed),
        left_out=_left_out(going, basis),
    )


def _distinct(tensors: Iterable[Tensor]) -> Inventory:
    return Inventory(dict.fromkeys(tensors))


def _left_out(parts: list[Part], basis: Basis) -> LeftOut | None:
    if not any(part.left_out for part in parts):
        return None
    most = max(basis.total(part.left_out) for part in parts)
    return LeftOut(most, all(part.left_out.exact for part in parts))
