"""A list of tensors, with its totals."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, overload

from fedcount._core import dtypes, paths, widths
from fedcount._core.display import Displayed
from fedcount._core.errors import (
    FedcountError,
    WrongKindError,
    check_all,
    check_choice,
    suggestion,
    type_name,
)
from fedcount._core.tensor import CHOICES, FIELDS, Tensor, row_of

SCHEMA = 1

_ANY: Any = ...

# Whether an inventory is all of a model, or of a type or a nest. It decides what the
# inventory means as a value type.
Origin = Literal["model", "values"]


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class Inventory(Displayed, Sequence[Tensor]):
    """A sequence of `Tensor`.

        >>> held = fedcount.describe("<w=float32[784,10]@SERVER,n={int64}@CLIENTS>")
        >>> held.where(placement="server").bytes
        31360

    Totals are ints. Where `exact` is false they leave out what is unknown, and so are
    lower bounds.

    Attributes:
      warnings: What the figures assume or leave out.
    """

    _tensors: tuple[Tensor, ...]
    warnings: tuple[str, ...]
    _origin: Origin | None = dataclasses.field(default=None, compare=False)
    # Whether its roles but "state" are just what a PyTorch module's `state_dict()` holds.
    _is_module: bool = dataclasses.field(default=False, compare=False)

    def __init__(self, tensors: Iterable[Tensor] = (), *, warnings: Iterable[str] = ()) -> None:
        unique = paths.made_unique(check_all("tensors", tensors, Tensor))
        if warnings != ():
            warnings = tuple(dict.fromkeys(check_all("warnings", warnings, str)))
        object.__setattr__(self, "_tensors", unique)
        object.__setattr__(self, "warnings", warnings)

    def __len__(self) -> int:
        return len(self._tensors)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._tensors)

    @overload
    def __getitem__(self, index: int) -> Tensor: ...
    @overload
    def __getitem__(self, index: slice) -> Inventory: ...
    def __getitem__(self, index: int | slice) -> Tensor | Inventory:
        if isinstance(index, slice):
            return part_of(self, self._tensors[index])
        return self._tensors[index]

    @functools.cached_property
    def parameters(self) -> int:
        """The elements of role "model"."""
        return sum(t.elements or 0 for t in self if t.role == "model")

    @functools.cached_property
    def elements(self) -> int:
        """The elements of every role."""
        return sum(t.elements or 0 for t in self)

    @functools.cached_property
    def bytes(self) -> int:
        """Each tensor's `bytes`, added up. A dtype in doubt counts at its narrowest."""
        return sum(t.bytes or widths.least_bytes(t) for t in self)

    @functools.cached_property
    def packed_bytes(self) -> int:
        """⌈Σ elements × bits ÷ 8⌉: a floor, which a secure protocol adds to."""
        return (sum(map(widths.least_packed_bits, self)) + 7) // 8

    @functools.cached_property
    def secure_elements(self) -> int:
        """The elements that go up through a secure sum."""
        return sum(t.elements or 0 for t in self if t.secure)

    @functools.cached_property
    def unspecified_tensors(self) -> int:
        """How many tensors have an unknown number of elements."""
        return sum(t.elements is None for t in self)

    @functools.cached_property
    def exact(self) -> bool:
        """Whether the elements and bytes of every tensor are known."""
        return all(t.bytes is not None and t.elements is not None for t in self)

    @functools.cached_property
    def _has_declared_width(self) -> bool:
        return any(map(widths.has_declared_width, self))

    def where(
        self,
        predicate: Callable[[Tensor], object] | None = None,
        *,
        placement: str | None = _ANY,
        role: str | None = _ANY,
        trainable: bool | None = _ANY,
        dtype: object = _ANY,
        path: str | None = _ANY,
    ) -> Inventory:
        """Returns the tensors that meet every condition given.

        `None` selects the unknown: `where(trainable=None)` gives the tensors of which
        the source doesn't say. `path` is a glob, with `*`, which crosses "/", and `?`.
        `dtype` is a name, or a dtype of NumPy, TensorFlow or JAX.
        """
        if predicate is not None and not callable(predicate):
            raise WrongKindError(
                f"predicate must be a function of a Tensor, not {type_name(predicate)};"
                " for a glob, pass path=..."
            )
        kept = list(filter(predicate, self) if predicate else self)
        wanted = {"placement": placement, "role": role, "trainable": trainable}
        for field, value in wanted.items():
            if value is _ANY:
                continue
            if value is not None:
                check_choice(field, value, CHOICES[field])
            kept = [t for t in kept if getattr(t, field) == value]
        if dtype is not _ANY:
            name = dtypes.name_of(dtype)
            if dtype is not None and name not in {*dtypes.BITS, *(t.dtype for t in self)}:
                raise FedcountError(f"{name!r} is no dtype{suggestion(name, dtypes.BITS)}")
            kept = [t for t in kept if t.dtype == name]
        if path is not _ANY:
            if not isinstance(path, str | None):
                raise WrongKindError(f"path must be a glob, not {type_name(path)}")
            matches = paths.matcher([] if path is None else [path])
            kept = [t for t in kept if matches(t.path) or t.path == paths.UNREAD]
        return part_of(self, kept)

    def group_by(self, key: str | Callable[[Tensor], Any]) -> dict[Any, Inventory]:
        """Splits by a field of `Tensor`, or by a function of one, keeping the order."""
        if isinstance(key, str):
            if key not in FIELDS:
                raise FedcountError(f"a Tensor has no field {key!r}; it has {', '.join(FIELDS)}")
            key = operator.attrgetter(key)
        groups: dict[Any, list[Tensor]] = {}
        for tensor in self:
            groups.setdefault(key(tensor), []).append(tensor)
        return {name: part_of(self, group) for name, group in groups.items()}

    def to_dict(self) -> dict[str, Any]:
        """Returns what `fedcount count --json` prints."""
        model = self.where(role="model")
        trainable = None
        if knows_trainable(self):
            trainable = totals(model.where(trainable=True))
            trainable["exact"] &= not model.where(trainable=None)
        return {
            "schema": SCHEMA,
            "kind": "inventory",
            "origin": self._origin,
            "is_module": self._is_module,
            "total": totals(self),
            "model": totals(model),
            "trainable": trainable,
            "tensors": [row_of(tensor) for tensor in self],
            "warnings": list(self.warnings),
        }


def has_exact_bytes(tensors: Iterable[Tensor]) -> bool:
    """Whether the bytes of every tensor are known, even if its elements are not."""
    return all(tensor.bytes is not None for tensor in tensors)


def has_declared_width(inventory: Inventory) -> bool:
    """Whether the user declared the width of any of its tensors, with `bits` or to a `Meter`."""
    return inventory._has_declared_width


def origin_of(inventory: Inventory) -> Origin | None:
    return inventory._origin


def is_module(inventory: Inventory) -> bool:
    return inventory._is_module


def with_origin(inventory: Inventory, origin: Origin | None, is_module: bool = False) -> Inventory:
    marked = object.__new__(Inventory)
    vars(marked).update(vars(inventory), _origin=origin, _is_module=is_module)
    return marked


def part_of(whole: Inventory, kept: Iterable[Tensor], *warnings: str) -> Inventory:
    """Returns `kept` as an inventory, with the warnings of `whole` and these.

    It is marked as a model only if nothing was left out, as a model's optimizer is no model.
    """
    part = Inventory(kept, warnings=(*whole.warnings, *warnings))
    if whole._origin == "values" or len(part) == len(whole):
        object.__setattr__(part, "_origin", whole._origin)
    object.__setattr__(part, "_is_module", whole._is_module and len(part) == len(whole))
    return part


def knows_trainable(inventory: Inventory) -> bool:
    """Whether the source says which of the model's weights are trainable.

    That an optimizer's state isn't trainable says nothing of the model beside it.
    """
    model = [tensor for tensor in inventory if tensor.role == "model"]
    return any(tensor.trainable is not None for tensor in model or inventory)


def totals(inventory: Inventory) -> dict[str, Any]:
    return {
        "tensors": len(inventory),
        "parameters": inventory.parameters,
        "elements": inventory.elements,
        "bytes": inventory.bytes,
        "packed_bytes": inventory.packed_bytes,
        "secure_elements": inventory.secure_elements,
        "unspecified_tensors": inventory.unspecified_tensors,
        "exact": inventory.exact,
    }
