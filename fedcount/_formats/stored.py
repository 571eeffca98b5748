"""What every format's reader returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from fedcount._core import limits
from fedcount._core.errors import some
from fedcount._core.inventory import Inventory, knows_trainable, with_origin
from fedcount._core.paths import UNREAD, unread_beside
from fedcount._core.sources import Source
from fedcount._core.tensor import Tensor, changed, with_a_byte_each
from fedcount._signatures import walk

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Chunks = Iterator[NDArray[Any]]


# Starts a task of a label and a total, and returns a function that advances it.
Progress = Callable[[str, int], Callable[[int], None]]


class Piece(NamedTuple):
    """A box within a tensor, and its values as flat chunks. No `box` means all of it."""

    chunks: Chunks
    box: tuple[slice, ...] | None = None


class Fingerprint(NamedTuple):
    digest: bytes
    is_constant: bool


class Stored(NamedTuple):
    """A tensor, under the file's own `key`, with a way to read its values.

    `pieces` is `None` where the file declares a tensor but doesn't hold its values.
    """

    key: str
    tensor: Tensor
    pieces: Callable[[], Iterator[Piece]] | None

    def fingerprint(self) -> Fingerprint:
        """Reads all the values, to check a suspected tie."""
        import hashlib

        assert self.pieces
        digest, firsts, is_constant = hashlib.sha256(), set(), True
        for chunk in (chunk for piece in self.pieces() for chunk in piece.chunks):
            data = chunk.tobytes()
            digest.update(data)
            firsts.add(data[: chunk.itemsize])
            is_constant &= len(firsts) == 1 and data == data[: chunk.itemsize] * chunk.size
        return Fingerprint(digest.digest(), is_constant)


@dataclasses.dataclass
class Contents:
    """A file's tensors.

    Attributes:
      is_module: Whether it is a whole PyTorch module, whose buffers are known.
      ranks: Sorts the keys into the model's own order, where the file records that.
      has_layers: Whether its keys may be a `state_dict`'s, which show packed weights.
      has_sizes: Whether each tensor has its stored size. If not, a value of a dtype such as int4
        takes a whole byte, as it does in NumPy.
      metadata: What a safetensors file keeps beside its tensors.
    """

    stored: list[Stored]
    warnings: list[str] = dataclasses.field(default_factory=list)
    is_module: bool = False
    _: dataclasses.KW_ONLY
    ranks: dict[str, tuple[int, ...]] = dataclasses.field(default_factory=dict)
    has_layers: bool = False
    has_sizes: bool = False
    metadata: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def tensors(self) -> list[Tensor]:
        return [item.tensor for item in self.stored]

    def with_tensors(self, tensors: Sequence[Tensor], warnings: Iterable[str] = ()) -> Contents:
        """Replaces the tensors. One whose shape changes is packed, so its values can't be read."""
        stored = [
            item
            if tensor is item.tensor
            else Stored(
                item.key, tensor, item.pieces if tensor.shape == item.tensor.shape else None
            )
            for item, tensor in zip(self.stored, tensors, strict=True)
        ]
        return dataclasses.replace(self, stored=stored, warnings=[*self.warnings, *warnings])

    def as_lower_bound(self, cause: str) -> Contents:
        """Adds a weight of unknown size, which stands for all that couldn't be read."""
        if any(item.key == UNREAD for item in self.stored):
            return self
        unread = Stored(UNREAD, unread_beside(self.tensors), None)
        warning = f"{cause}, so the total is a lower bound"
        stored, warnings = [*self.stored, unread], [*self.warnings, warning]
        return dataclasses.replace(
            self, stored=stored, warnings=warnings, is_module=False, ranks={}
        )

    def inventory(self) -> Inventory:
        """Lists `stored`, in the same order."""
        limits.TENSORS.check(len(self.stored))
        tensors, warnings = self.tensors, list(self.warnings)
        inventory = Inventory(tensors if self.has_sizes else map(with_a_byte_each, tensors))
        unflagged = [t.path for t in tensors if t.role == "model" and t.trainable is None]
        if unflagged and knows_trainable(inventory):
            # Half an answer would pass for the whole of it.
            inventory = Inventory(changed(t, trainable=None) for t in inventory)
            warnings.append(
                f"the file doesn't say whether {some(unflagged, 3)} can be trained, so no"
                " tensor is marked either way"
            )
        warnings += walk.unknown_dtypes(tensors) if tensors else [walk.NO_TENSORS]
        return with_origin(Inventory(inventory, warnings=warnings), "model", self.is_module)


GraphKind = Literal["SavedModel", "MetaGraphDef", "GraphDef"]


class Graphs(NamedTuple):
    """A file of TensorFlow's, as meta graphs."""

    file: Path
    kind: GraphKind
    metas: list[Any]
    is_whole: bool  # False if its text had fields that aren't declared.


Found = Contents | Graphs | Source


class Expansion:
    """Holds to a limit the values that a file declares, but that reading would make up."""

    def __init__(self) -> None:
        self._counted: set[str] = set()
        self._total = 0

    def add(self, key: str, unstored_bytes: int) -> None:
        if key not in self._counted:
            self._counted.add(key)
            self._total += max(0, unstored_bytes)
        limits.EXPANSION.check(self._total)
