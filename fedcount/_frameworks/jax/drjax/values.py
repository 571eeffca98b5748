"""What is known of a value in a jaxpr: its type and what it came from, not what it is."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

from fedcount._core.payload import Direction


class Value:
    """An array.

    Attributes:
      aval: JAX's record of its shape and dtype. The decision of a `cond` or a `while` has none.
      after: The values that it can't be had without.
      depth: How many calls of `map_fn` it is computed in, or more: the gradient of a `remat`
        repeats the scopes around it.
      uploads: The longest chain of uploads that it needs.
      literal: The number that it is, if the jaxpr spells that out.
      crossing: The transfer whose result it is, if any.
    """

    __slots__ = ("after", "aval", "crossing", "depth", "literal", "uploads")

    def __init__(
        self, aval: Any, after: Iterable[Value] = (), depth: int = 0, literal: Any = None
    ) -> None:
        self.aval, self.after, self.depth, self.literal = aval, tuple(after), depth, literal
        self.uploads: int = max([value.uploads for value in self.after], default=0)
        self.crossing: Crossing | None = None

    @property
    def shape(self) -> tuple[Any, ...]:
        return getattr(self.aval, "shape", ())


class Branch(NamedTuple):
    """Branch `number` of the `total` that one run of a `cond` chooses from."""

    choice: Value
    number: int
    total: int


class Scope(NamedTuple):
    """Where an equation is, and how often it runs."""

    site: tuple[int, ...] = ()
    depth: int = 0
    times: int | None = 1
    branches: tuple[Branch, ...] = ()
    conditions: tuple[Value, ...] = ()
    open_in: str | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Crossing:
    """One of DrJAX's transfers, of one array.

    Attributes:
      site: Its place in the program, which the steps of a scan share.
      times: How many runs it stands for, or `None` if that is unknown.
      branches: The branches that it lies in, from the outermost.
      open_in: What it lies in that makes `times` unknown.
    """

    intrinsic: str
    direction: Direction
    phase: int
    placement: str
    result: Value
    site: tuple[int, ...]
    times: int | None
    branches: tuple[Branch, ...]
    open_in: str | None

    @property
    def operand(self) -> Value:
        return self.result.after[0]

    @property
    def placed(self) -> Value:
        """The value at the clients: a broadcast's result, or a reduction's operand."""
        return self.result if self.direction == "down" else self.operand


def users_among(values: Iterable[Value]) -> dict[Value, list[Value]]:
    """Returns, for each of `values`, those of them that are computed directly from it."""
    users: dict[Value, list[Value]] = {value: [] for value in values}
    for value in users:
        for source in value.after:
            users[source].append(value)
    return users
