"""The two ways to take a size."""

import enum
from collections.abc import Iterable

from fedcount._core.inventory import Inventory, has_declared_width
from fedcount._core.tensor import Tensor, size_sort_key, whole_bytes
from fedcount._core.widths import packed_bits

# What a table, a chart or a verdict says where `Basis.of` chose packed bytes by itself.
DECLARED_WIDTH = "Sizes are packed bytes, as a width was declared."
# What they say of a rehearsal without data.
PREDICTED = "These figures are predicted, as the program was rehearsed without its data."


class Basis(enum.Enum):
    """Whole dtypes, or each tensor's `bits`. The value is the key in JSON."""

    BYTES = "bytes"
    PACKED = "packed_bytes"

    @classmethod
    def of_flag(cls, packed: bool) -> "Basis":
        """Reads the `packed` that users give."""
        return cls.PACKED if packed else cls.BYTES

    @classmethod
    def of(cls, inventories: Iterable[Inventory], packed: bool = False) -> "Basis":
        """Returns PACKED if the user asked for it, or declared the width of any tensor.

        `inventories` are all the messages whose figures are shown or judged together.
        """
        return cls.of_flag(packed or any(map(has_declared_width, inventories)))

    def size(self, tensor: Tensor) -> int | None:
        return whole_bytes(packed_bits(tensor), 1) if self is Basis.PACKED else tensor.bytes

    def total(self, inventory: Inventory) -> int:
        return inventory.packed_bytes if self is Basis.PACKED else inventory.bytes

    def heaviest(self, tensors: Iterable[Tensor]) -> list[Tensor]:
        """Sorts by size. An unknown size comes first, as it may be the largest."""
        return sorted(tensors, key=lambda tensor: -size_sort_key(self.size(tensor)))

    def marked(self, words: str, pattern: str = "packed {}") -> str:
        """Returns `words` inside `pattern` if this basis is packed, and else as they are."""
        return pattern.format(words) if self is Basis.PACKED else words
