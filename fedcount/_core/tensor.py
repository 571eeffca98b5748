"""One tensor."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

from fedcount._core import dtypes, limits

Shape = tuple[int | None, ...] | None

ROLES = ("model", "optimizer", "state", "duplicate")
PLACEMENTS = ("server", "clients")
# The order of a row in JSON and CSV.
FIELDS = (
    *("path", "shape", "dtype", "elements", "bytes", "bits", "secure"),
    *("placement", "role", "trainable", "device"),
)


@dataclasses.dataclass(frozen=True, slots=True)
class Tensor:
    """A tensor's name, size and use. Whatever is unknown is `None`, never 0.

    Attributes:
      path: Its names and positions, joined by "/". Unique in its `Inventory`.
      shape: Its dimensions; `None` if even their number is unknown. In a sequence,
        the sequence's unknown length comes first.
      dtype: The dtype's name.
      bits: The width of one element as it is sent: the dtype's, or the declared
        width of a secure sum.
      secure: Whether it goes up through a secure sum.
      placement: "server", "clients" or `None`. In a payload, the side that sends it.
      role: "model", "optimizer", "state" or "duplicate".
      trainable: Whether training changes it, where the source says.
      device: Its device in a TF1 graph.
      elements: The product of `shape`.
      bytes: `elements` × the dtype's size, rounded up to a whole byte.
    """

    path: str
    shape: Shape
    dtype: str
    _: dataclasses.KW_ONLY
    bits: int | None = None
    secure: bool = False
    placement: str | None = None
    role: str = "model"
    trainable: bool | None = None
    device: str | None = None
    elements: int | None = dataclasses.field(init=False)
    bytes: int | None = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        elements = count_elements(self.shape)
        width = dtypes.BITS.get(self.dtype)
        object.__setattr__(self, "elements", elements)
        object.__setattr__(self, "bytes", whole_bytes(elements, width))
        if self.bits is None:
            object.__setattr__(self, "bits", width)


def count_elements(shape: Shape) -> int | None:
    if shape is None:
        return None
    if len(shape) > limits.RANK.most:
        raise limits.RANK.error()
    if None in shape:
        return None
    elements: int = math.prod(shape)  # type: ignore[arg-type]
    if elements.bit_length() > limits.ELEMENT_BITS.most:
        raise limits.ELEMENT_BITS.error()
    return elements


def whole_bytes(elements: int | None, bits: int | None) -> int | None:
    return None if elements is None or bits is None else (elements * bits + 7) // 8


def size_of(tensor: Tensor, packed: bool = False) -> int | None:
    return whole_bytes(tensor.elements, tensor.bits) if packed else tensor.bytes


def heaviest(tensors: Iterable[Tensor], packed: bool = False) -> list[Tensor]:
    """Sorts by size. An unknown size comes first, as it may be the largest."""
    return sorted(tensors, key=lambda tensor: -weight(size_of(tensor, packed)))


def weight(size: int | None) -> float:
    return math.inf if size is None else size


def shape_text(shape: Shape) -> str:
    if shape is None:
        return "?"
    return f"[{','.join('?' if size is None else str(size) for size in shape)}]"


def type_text(tensor: Tensor) -> str:
    if tensor.shape is None:
        return f"{tensor.dtype}[...]"
    return tensor.dtype + (shape_text(tensor.shape) if tensor.shape else "")


def row_of(tensor: Tensor) -> dict[str, Any]:
    row = {field: getattr(tensor, field) for field in FIELDS}
    if tensor.shape is not None:
        row["shape"] = list(tensor.shape)
    return row
