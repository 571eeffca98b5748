"""A figure beside its limit."""

import dataclasses
from typing import Literal

from fedcount._core.basis import Basis
from fedcount._core.inventory import Inventory

Unit = Literal["bytes", "parameters", "tensors"]


@dataclasses.dataclass(frozen=True)
class Result:
    """One limit of a budget. `tensors` are the ones to look at if it is broken."""

    key: str
    what: str
    unit: Unit
    figure: int
    exact: bool
    limit: int
    tensors: Inventory
    basis: Basis = Basis.BYTES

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
