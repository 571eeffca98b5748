"""A figure beside its limit."""

import dataclasses
from typing import Literal, NamedTuple

from fedcount._core.basis import Basis
from fedcount._core.inventory import Inventory

Unit = Literal["bytes", "parameters", "tensors"]


class LeftOut(NamedTuple):
    bytes: int
    exact: bool


@dataclasses.dataclass(frozen=True)
class Result:
    """One limit of a budget. `tensors` are the ones to look at if it is broken.

    Attributes:
      left_out: What the globs kept out of the figure, if anything.
      baseline: Of a limit on growth, the tensors that `tensors` are held against.
    """

    key: str
    what: str
    unit: Unit
    figure: int
    exact: bool
    limit: int
    tensors: Inventory
    basis: Basis = Basis.BYTES
    left_out: LeftOut | None = None
    baseline: Inventory | None = None

    @property
    def passed(self) -> bool:
        return self.exact and self.figure <= self.limit

    @property
    def headroom(self) -> int | None:
        return self.limit - self.figure if self.exact else None


@dataclasses.dataclass(frozen=True)
class Outcome:
    """All the limits of one budget."""

    name: str
    results: list[Result]
    warnings: tuple[str, ...]
