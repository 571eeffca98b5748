"""The options that adjust a round or a run: `include`, `exclude`, `assume` and `bits`."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from fedcount._core import assumptions, paths, selection, user_values
from fedcount._core.errors import FedcountError, naming, some
from fedcount._core.inventory import Inventory, part_of
from fedcount._core.payload import (
    Location,
    Payload,
    Transfer,
    everything_in,
    with_other_tensors,
    with_tensors,
)
from fedcount._core.tensor import Tensor
from fedcount._core.user_values import Assume, Bits, Filling, Globs

# A model's tensors have `None`.
Side = Location | None
Messages = Iterable[tuple[Side, Inventory]]
_Value = TypeVar("_Value")


@dataclasses.dataclass(frozen=True)
class Adjustments:
    """The checked options. Make them with `of`. They are false where none was given.

    Attributes:
      dashes: "--" where the options came from a command, for the messages that name one.
    """

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    assume: Mapping[str, Filling] = dataclasses.field(default_factory=dict)
    bits: Mapping[str, float] = dataclasses.field(default_factory=dict)
    dashes: str = dataclasses.field(default="", compare=False)

    @classmethod
    def of(
        cls,
        *,
        include: Globs | None = (),
        exclude: Globs | None = (),
        assume: Assume | None = None,
        bits: Bits | None = None,
        dashes: str = "",
    ) -> "Adjustments":
        """Checks the options as a function, a budget or `options.adjustments` gives them."""
        return cls(
            user_values.checked_globs("include", include),
            user_values.checked_globs("exclude", exclude),
            user_values.checked_assume(assume),
            user_values.checked_bits(bits),
            dashes,
        )

    def __bool__(self) -> bool:
        return bool(self.include or self.exclude or self.assume or self.bits)

    def without_selection(self) -> "Adjustments":
        """Returns only `assume` and `bits`, which leave every tensor in."""
        return dataclasses.replace(self, include=(), exclude=())

    def check(self, messages: Messages) -> list[str]:
        """Returns a warning for each glob of `include` or `exclude` that matches nothing.

        `messages` are all that the options are for, such as those of every entry of a comparison.

        Raises:
          FedcountError: If a glob of `assume` or `bits` has no tensor to apply to.
        """
        tensors = [(side, tensor) for side, inventory in messages for tensor in inventory]
        with naming(f"{self.dashes}assume"):
            for glob, (sizes, dtype) in self.assume.items():
                if sizes:
                    takes = functools.partial(assumptions.takes_sizes, sizes=sizes)
                    _check_match(glob, tensors, takes, "with an unknown dimension")
                if dtype:
                    _check_match(glob, tensors, assumptions.takes_dtype, "with an unknown dtype")
        sent = [(side, tensor) for side, tensor in tensors if side != "held"]
        with naming(f"{self.dashes}bits"):
            for glob in self.bits:
                _check_match(glob, sent, assumptions.takes_bits, "of numbers")
        example = f" (a glob matches a whole path, such as {sent[0][1].path})" if sent else ""
        return [
            f"the glob {glob!r} matches no tensor{example}"
            for glob in (*self.include, *self.exclude)
            if not any(_may_match(glob, side, tensor) for side, tensor in sent)
        ]

    def keeps(self, side: Side, tensor: Tensor) -> bool:
        """Whether `include` and `exclude` keep a tensor. What is held is always kept."""
        if side == "held" or tensor.path == paths.UNREAD:
            return True
        if any(_matches(glob, side, tensor.path) for glob in self.exclude):
            return False
        return not self.include or any(_may_match(glob, side, tensor) for glob in self.include)

    def apply_to_tensor(self, side: Side, tensor: Tensor) -> Tensor:
        """Returns `tensor` with what `assume` and `bits` say of it."""
        if self.assume:
            fillings = _matching(self.assume, side, tensor)
            sizes = {
                glob: one.sizes
                for glob, one in fillings.items()
                if one.sizes and assumptions.takes_sizes(tensor, one.sizes)
            }
            dtypes = {glob: one.dtype for glob, one in fillings.items() if one.dtype}
            with naming(f"{self.dashes}assume"):
                if sizes:
                    tensor = assumptions.with_sizes(tensor, _agreed(sizes, "sizes", tensor))
                if dtypes and assumptions.takes_dtype(tensor):
                    tensor = assumptions.with_dtype(tensor, _agreed(dtypes, "dtypes", tensor))
        widths = _matching(self.bits, side, tensor)
        if widths and side != "held" and assumptions.takes_bits(tensor):
            with naming(f"{self.dashes}bits"):
                tensor = assumptions.with_bits(tensor, _agreed(widths, "widths", tensor))
        return tensor

    def apply_to_message(self, side: Side, tensors: Inventory) -> Inventory:
        """Returns the tensors that are kept, adjusted; `tensors` itself if nothing changes."""
        kept = [self.apply_to_tensor(side, t) for t in tensors if self.keeps(side, t)]
        return tensors if kept == list(tensors) else part_of(tensors, kept)

    def apply_to_transfer(self, transfer: Transfer) -> Transfer:
        """Returns `transfer` with its tensors adjusted, and no `wire_bytes` if a size changed."""
        tensors = self.apply_to_message(transfer.direction, transfer.tensors)
        return transfer if tensors is transfer.tensors else with_other_tensors(transfer, tensors)

    def apply_to_round(self, payload: Payload, *, check: bool = True) -> Payload:
        """Returns the adjusted round, with its `assumed`, `left_out` and `warnings`.

        With `check=False`, the caller has called `check` on this round and others together.
        """
        if not self:
            return payload
        notes = self.check(everything_in(payload)) if check else []
        whole = with_tensors(payload, self.apply_to_tensor)
        if whole.held is not None:
            whole = dataclasses.replace(whole, held=self.apply_to_message("held", whole.held))
        if not (self.include or self.exclude):
            return assumptions.restated(whole)
        return selection.kept_part(whole, self.keeps, notes)


@functools.lru_cache(maxsize=1024)
def _matcher(glob: str) -> Callable[[str], bool]:
    return paths.matcher([glob])


def _for_side(glob: str, side: Side) -> list[str]:
    """Returns the globs of a path that `glob` means on `side`.

    "up:GLOB" and "down:GLOB" mean one direction, as a run has the same paths in both. Only
    "held:GLOB" means what a round holds.
    """
    own = [glob.removeprefix(f"{side}:")] if side and glob.startswith(f"{side}:") else []
    return own if side == "held" else [glob, *own]


def _matches(glob: str, side: Side, path: str) -> bool:
    return any(_matcher(one)(path) for one in _for_side(glob, side))


def _may_match(glob: str, side: Side, tensor: Tensor) -> bool:
    """Whether `glob` matches `tensor`, or may match one of the unnamed tensors in a `PREFIX*`."""
    if _matches(glob, side, tensor.path):
        return True
    if not paths.is_unnamed(tensor):
        return False
    prefix = tensor.path.removesuffix("*")
    starts = (re.split(r"[*?]", one)[0] for one in _for_side(glob, side))
    return any(start.startswith(prefix) or prefix.startswith(start) for start in starts)


def _matching(by_glob: Mapping[str, _Value], side: Side, tensor: Tensor) -> dict[str, _Value]:
    return {glob: value for glob, value in by_glob.items() if _matches(glob, side, tensor.path)}


def _agreed(by_glob: Mapping[str, _Value], what: str, tensor: Tensor) -> _Value:
    """Returns the value that all the globs give `tensor`."""
    (first, value), *others = by_glob.items()
    for glob, other in others:
        if other != value:
            raise FedcountError(
                f"the globs {first!r} and {glob!r} assume different {what} for {tensor.path}"
            )
    return value


def _check_match(
    glob: str, tensors: Sequence[tuple[Side, Tensor]], takes: Callable[[Tensor], bool], kind: str
) -> None:
    open_to_it = [(side, tensor.path) for side, tensor in tensors if takes(tensor)]
    if any(_matches(glob, side, path) for side, path in open_to_it):
        return
    names = dict.fromkeys(f"held:{path}" if side == "held" else path for side, path in open_to_it)
    advice = f"it could match {some(list(names))}" if names else "there is none"
    raise FedcountError(f"the glob {glob!r} matches no tensor {kind}; {advice}")
