"""The two ways to take a size."""

import enum
from collections.abc import Iterable

from fedcount._core.inventory import Inventory
from fedcount._core.tensor import Tensor, packed_bits, weight, whole_bytes


class Basis(enum.Enum):
    """Whole dtypes, or a secure sum's declared width. The value is the key in JSON."""

    BYTES = "bytes"
    PACKED = "packed_bytes"

    @classmethod
    def of_flag(cls, packed: bool) -> "Basis":
        """Reads the `packed` that users give."""
        return cls.PACKED if packed else cls.BYTES

    def size(self, tensor: Tensor) -> int | None:
        return whole_bytes(packed_bits(tensor), 1) if self is Basis.PACKED else tensor.bytes

    def total(self, inventory: Inventory) -> int:
        return inventory.packed_bytes if self is Basis.PACKED else inventory.bytes

    def heaviest(self, tensors: Iterable[Tensor]) -> list[Tensor]:
        """Sorts by size. An unknown size comes first, as it may be the largest."""
        return sorted(tensors, key=lambda tensor: -weight(self.size(tensor)))

    def marked(self, words: str, pattern: str = "packed {}") -> str:
        """Says that a figure is packed, where it is."""
        return pattern.format(words) if self is Basis.PACKED else words
