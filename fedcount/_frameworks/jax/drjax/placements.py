"""Which axes of an array run over clients, and where data moves by no transfer."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fedcount._core.errors import some
from fedcount._core.iterables import reach
from fedcount._frameworks.jax.drjax.values import Crossing, Value


class Placements:
    """The sizes of a program's placements, from all its transfers, dead ones included."""

    def __init__(self, crossings: Sequence[Crossing]) -> None:
        self._inner_depths: dict[str, int] = {}
        for crossing in crossings:
            if depth := crossing.result.depth:
                known = self._inner_depths.get(crossing.placement, depth)
                self._inner_depths[crossing.placement] = min(known, depth)
        self._sizes: dict[int, set[Any]] = {}
        for crossing in crossings:
            self._sizes.setdefault(self._depth(crossing), set()).add(crossing.placed.shape[0])

    def _depth(self, crossing: Crossing) -> int:
        return self._inner_depths[crossing.placement] if crossing.result.depth else 0

    def sizes_at(self, depth: int) -> set[Any]:
        """Returns the sizes of the placements that lie inside `depth` others."""
        return self._sizes.get(depth, set())

    def share_of(self, shape: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """Returns one client's part of an argument, or `None` if no axis runs over the clients."""
        share, sizes = list(shape), self.sizes_at(0)
        axis = next((at for at, length in enumerate(share) if length in sizes), None)
        if axis is None:  # The program reshapes it, as all the examples into a batch for each.
            if len(sizes) != 1 or not shape or shape[0] % min(sizes):
                return None
            return (shape[0] // min(sizes), *shape[1:])
        for depth in range(len(shape)):
            if axis >= len(share) or share[axis] not in self.sizes_at(depth):
                break
            del share[axis]
        return tuple(share)

    def share(self, crossing: Crossing) -> tuple[Any, ...] | None:
        """Returns the shape that one client sends or receives, or `None` if it is in doubt.

        Inside `map_fn`, a transfer also has the axis of each outer placement. DrJAX moves
        that axis to the end for a reduction; in a broadcast, or under `grad`, it is anywhere.
        """
        shape = list(crossing.placed.shape[1:])
        for depth in range(self._depth(crossing)):
            sizes = self._mapped_sizes(crossing, depth)
            axes = [axis for axis, size in enumerate(shape) if size in sizes]
            if axes and depth and depth not in self._sizes:
                return None
            if crossing.direction == "up" and len(shape) - 1 in axes:
                shape.pop()
            elif len({shape[axis] for axis in axes}) > 1:
                return None
            elif axes:
                del shape[axes[0]]
        return tuple(shape)

    def _mapped_sizes(self, crossing: Crossing, depth: int) -> set[Any]:
        """Returns what the length may be of the `map_fn` that is called at `depth`.

        A value that is made from nothing that is mapped over has no such axis.
        """
        sources = reach([crossing.result], lambda value: value.after if value.depth > depth else ())
        entering = (value for value in sources if value.depth <= depth)
        sizes = {
            size
            for value in entering
            for size in (value.shape if value.depth else value.shape[: depth + 1])
        }
        return sizes & self._sizes.get(depth, sizes)

    def warnings(
        self, users: Mapping[Value, list[Value]], arguments: Mapping[Value, str]
    ) -> Iterator[str]:
        """Warns of what crosses between the server and the clients by no transfer."""
        # An axis of 1 comes and goes with any reshape.
        sizes = self._sizes.get(0, set()) - {1}
        if not sizes:
            return

        def is_placed(value: Value) -> bool:
            if value.depth:  # A mapped convolution merges the clients with its channels.
                return any(axis % size == 0 for axis in value.shape for size in sizes)
            axes = value.shape[:1] if value in arguments else value.shape
            return not sizes.isdisjoint(axes)

        entering = [v for v in users if not v.depth and any(user.depth for user in users[v])]
        closed_over = [
            value for value in entering if value.aval is not None and not is_placed(value)
        ]
        sources = list(reach(closed_over, lambda v: () if v.crossing or v.depth else v.after))
        names = [arguments[value] for value in sources if value in arguments]
        if any(value.crossing for value in sources):
            names.append("a reduction's result")
        if names:
            yield f"{some(names)} reaches the clients by no broadcast; it is not counted"

        def still_placed(value: Value) -> Iterator[Value]:
            return (user for user in users[value] if is_placed(user))

        def is_upload(value: Value) -> bool:
            return value.crossing is not None and value.crossing.direction == "up"

        mapped = (user for v in entering if is_placed(v) for user in still_placed(v) if user.depth)
        received = (v for v in users if v.crossing and not is_upload(v) and is_placed(v))
        held = reach(
            [*mapped, *received], lambda v: (u for u in still_placed(v) if not is_upload(u))
        )
        if any(not (is_upload(u) or is_placed(u)) for value in held for u in users[value]):
            yield (
                "the clients' values are combined or picked from by no DrJAX reduction, as"
                " `jnp.mean(x, 0)` or `psum` would do; that is not counted"
            )
