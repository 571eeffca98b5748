"""A figure beside its limit, and the verdict."""

import dataclasses
import enum
import math
from typing import NamedTuple

from fedcount._core.inventory import Inventory
from fedcount._core.run import Run
from fedcount._core.tensor import Tensor, size_sort_key
from fedcount._limits.measures import Measure
from fedcount._limits.table import Limit


class Verdict(enum.Enum):
    HELD = "held"
    BROKEN = "broken"
    UNKNOWN = "unknown"


class Figure(NamedTuple):
    """What is known of the number that a limit is on.

    Attributes:
      least, most: Its bounds. `most` is `None` where there is none.
      projected: Whether it has rounds in it that were not rehearsed.
      place: Where a run has it, as "client 3 in round 2".
      doubt: Why it isn't exact, and what to do, if that isn't a tensor's unknown size.
      parts: The tensors that it is made of, each with how often they count.
    """

    least: int
    most: int | None
    measure: Measure = Measure.BYTES
    projected: bool = False
    place: str = ""
    doubt: str | None = None
    parts: tuple[tuple[Inventory, int], ...] = ()

    @property
    def exact(self) -> bool:
        return self.least == self.most

    def doubted(self, doubt: str | None) -> "Figure":
        """Returns it as a lower bound, if there is a doubt."""
        return self._replace(most=None, doubt=doubt) if doubt else self

    def verdict(self, low: float = 0, high: float = math.inf) -> Verdict:
        """Returns the verdict on `low <= figure <= high`. An unknown size never passes."""
        if self.least > high or (self.most is not None and self.most < low):
            return Verdict.BROKEN
        if self.most is not None and low <= self.least and self.most <= high:
            return Verdict.HELD
        return Verdict.UNKNOWN

    def shares(self) -> dict[Tensor, int | None]:
        """Returns how much of it each path has, by the heaviest tensor at that path."""
        heaviest: dict[str, tuple[float, Tensor]] = {}
        amounts: dict[str, int | None] = {}
        for tensors, times in self.parts:
            for tensor in tensors:
                size, so_far = self.measure.of_tensor(tensor), amounts.get(tensor.path, 0)
                amounts[tensor.path] = (
                    None if size is None or so_far is None else so_far + size * times
                )
                rank = size_sort_key(size)
                if tensor.path not in heaviest or rank > heaviest[tensor.path][0]:
                    heaviest[tensor.path] = rank, tensor
        return {tensor: amounts[path] for path, (_, tensor) in heaviest.items()}


class LeftOut(NamedTuple):
    bytes: int
    exact: bool


@dataclasses.dataclass(frozen=True)
class Result:
    """One limit of a budget, judged.

    Attributes:
      left_out: What the globs kept out of the figure, if anything.
      wire_bytes: The same figure on the wire, where the limit is on tensors and that is known.
      baseline: Of a limit on growth, the figure that `bound` follows from.
      objection: Why `bound` is no measure of the figure, and what to do.
    """

    limit: Limit
    bound: int
    figure: Figure
    left_out: LeftOut | None = None
    wire_bytes: int | None = None
    baseline: Figure | None = None
    objection: str | None = None

    @property
    def key(self) -> str:
        key = self.limit.key
        return key if self.baseline is None else f"max_growth ({key.removeprefix('max_')})"

    @property
    def verdict(self) -> Verdict:
        if self.limit.is_minimum:
            return self.figure.verdict(low=self.bound)
        verdict = self.figure.verdict(high=self.bound)
        if verdict is Verdict.HELD and self.objection:
            return Verdict.UNKNOWN
        # A baseline that is a lower bound gives a bound that may be too strict.
        if verdict is Verdict.BROKEN and self.baseline and not self.baseline.exact:
            return Verdict.UNKNOWN
        return verdict

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.HELD

    @property
    def doubt(self) -> str | None:
        """Why it fails, or may be further over its limit, if that isn't a tensor's size."""
        return None if self.passed else self.objection or self.figure.doubt

    @property
    def headroom(self) -> int | None:
        """How far the figure is inside its limit, or `None` if that isn't known."""
        least, most = self.figure.least, self.figure.most
        if most is None or self.objection or not (self.passed or self.figure.exact):
            return None
        return least - self.bound if self.limit.is_minimum else self.bound - most

    @property
    def is_broken_on_the_wire(self) -> bool:
        """Whether the limit holds on the tensors, and wouldn't with `wire`."""
        return self.passed and self.wire_bytes is not None and self.wire_bytes > self.bound


@dataclasses.dataclass(frozen=True)
class Outcome:
    """All the limits of one budget, judged.

    Attributes:
      name: The budget's, in a budget file.
      warnings: The source's warnings.
      notes: Whatever bears on a verdict, which includes some of `warnings`.
      run: The source, if it is a run.
      assumed: Whether a figure rests on `assume` or `bits`.
      has_declared_width: Whether sizes are packed bytes because a width was declared.
    """

    results: list[Result]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    run: Run | None
    assumed: bool
    has_declared_width: bool
    name: str = ""

    def with_note(self, note: str) -> "Outcome":
        return dataclasses.replace(self, notes=(*self.notes, note))

    @property
    def verdict(self) -> Verdict:
        """Broken if any limit is, and else unknown if any is."""
        verdicts = {result.verdict for result in self.results}
        return next((v for v in (Verdict.BROKEN, Verdict.UNKNOWN) if v in verdicts), Verdict.HELD)

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.HELD
