"""Which of a program's arguments are the server's, and which of those nothing sends down.

A jaxpr has no placements. An argument is the clients' if it has an axis of their number, and
gets to where they compute by no broadcast. Any other is the server's.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from fedcount._core.inventory import Inventory
from fedcount._core.iterables import grouped, reach
from fedcount._core.payload import Unsent
from fedcount._core.shapes import shape_of
from fedcount._core.tensor import Placement, Tensor, with_a_byte_each
from fedcount._frameworks.jax import arrays
from fedcount._frameworks.jax.drjax.placements import Placements
from fedcount._frameworks.jax.drjax.values import Crossing, Value

_Users = Mapping[Value, list[Value]]
_IN_DOUBT = "the server's or the clients'"


def held_by(
    arguments: Mapping[Value, str], live: Sequence[Crossing], users: _Users, placements: Placements
) -> tuple[Inventory, Unsent]:
    """Returns one tensor for each of `arguments`, and the server's that are not sent."""
    sizes = placements.sizes_at(0)
    downs = [crossing for crossing in live if crossing.direction == "down"]
    ups = [crossing for crossing in live if crossing.direction == "up"]
    # A later step of a loop sends the same variable as its first step did.
    sent = [runs[0].operand for runs in grouped(downs, lambda crossing: crossing.site).values()]
    received = {crossing.result for crossing in downs}
    at_clients = _computed_from(received, users)
    at_clients |= {value for value in users if value.depth} | {up.result for up in ups}
    entering = [
        source
        for value in at_clients - received
        for source in value.after
        if source not in at_clients and not source.crossing and source.aval is not None
    ]
    placed = [value for value in entering if value.shape[:1] and value.shape[0] in sizes]
    closed_over = set(entering).difference(placed)
    surely_sent = _made_into(value for value in (*sent, *closed_over) if not value.uploads)
    maybe_sent = _made_into([*sent, *closed_over])
    of_clients = set(reach(placed, lambda value: _with_clients_axis(value, sizes)))
    of_server = _made_into(_computed_from((up.result for up in ups), users) - at_clients)

    tensors: list[Tensor] = []
    unsent: list[int] = []
    in_doubt: list[int] = []
    for value, path in arguments.items():
        if not hasattr(value.aval, "dtype"):
            continue
        if value in of_clients and value not in surely_sent:
            tensors.append(_tensor(value, path, placements.share_of(value.shape), "clients"))
        elif (
            value.shape[:1]
            and value.shape[0] in sizes
            and not (value in maybe_sent or value in of_server)
        ):
            tensors.append(_tensor(value, path, None, "server", _IN_DOUBT))
            unsent.append(len(tensors) - 1)
        else:
            tensors.append(_tensor(value, path, value.shape, "server"))
            if value not in surely_sent:
                (in_doubt if value in maybe_sent else unsent).append(len(tensors) - 1)
    held = Inventory(tensors)
    return held, Unsent(*(tuple(held[at].path for at in part) for part in (unsent, in_doubt)))


def _computed_from(roots: Iterable[Value], users: _Users) -> set[Value]:
    """Returns `roots`, and all that is computed from them before the next transfer."""
    return set(reach(roots, lambda value: (user for user in users[value] if not user.crossing)))


def _made_into(roots: Iterable[Value]) -> set[Value]:
    """Returns `roots`, and all that they are computed from since the last transfer."""
    return set(reach(roots, _sources))


def _sources(value: Value) -> Iterator[Value]:
    """Yields the arrays that `value` is computed from, but not from a loop's later steps."""
    for source in () if value.crossing else value.after:
        if source.uploads <= value.uploads and source.aval is not None:
            yield source


def _with_clients_axis(value: Value, sizes: set[Any]) -> Iterator[Value]:
    """Yields the sources of `value` that have an axis of the clients, or are it reshaped."""
    for source in _sources(value):
        if not sizes.isdisjoint(source.shape) or math.prod(source.shape) == math.prod(value.shape):
            yield source


def _tensor(
    value: Value, path: str, shape: Any, placement: Placement, label: str | None = None
) -> Tensor:
    leaf = arrays.leaf(value.aval)
    tensor = Tensor(
        path, shape_of(shape), leaf.dtype, placement=placement, role=leaf.role, label=label
    )
    return with_a_byte_each(tensor)
