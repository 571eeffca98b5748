"""A figure beside its limit."""

import dataclasses
from typing import Literal, NamedTuple

from fedcount._core.basis import Basis
from fedcount._core.inventory import Inventory
from fedcount._core.run import Run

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
      projected: Whether the figure has rounds in it that were not rehearsed.
      doubt: Why the figure proves nothing even if it is within the limit, and what to do.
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
    projected: bool = False
    doubt: str | None = None

    @property
    def passed(self) -> bool:
        return self.exact and not self.doubt and self.figure <= self.limit

    @property
    def headroom(self) -> int | None:
        return self.limit - self.figure if self.exact and not self.doubt else None


@dataclasses.dataclass(frozen=True)
class Outcome:
    """All the limits of one budget.

    Attributes:
      warnings: All of the source's warnings.
      notes: Whatever bears on a verdict, which includes some of `warnings`.
      run: The source, if it is a run.
    """

    name: str
    results: list[Result]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    run: Run | None
