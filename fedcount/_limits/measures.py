"""The ways to take the size of what a limit is on."""

import enum
from collections.abc import Iterable

from fedcount._core.basis import Basis
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction, Payload, Transfer
from fedcount._core.tensor import Tensor


class Measure(enum.Enum):
    """The value is its name in JSON. Each total is a lower bound where a size is unknown."""

    BYTES = "bytes"
    PACKED = "packed_bytes"
    WIRE = "wire_bytes"
    ELEMENTS = "elements"

    @property
    def basis(self) -> Basis:
        """How it takes a tensor's bytes. Only a whole message has a size on the wire."""
        return Basis.of_flag(self is Measure.PACKED)

    @property
    def qualifier(self) -> str:
        """What is said beside a figure that isn't in plain bytes or elements."""
        return {Measure.PACKED: "packed", Measure.WIRE: "on the wire"}.get(self, "")

    def of_tensor(self, tensor: Tensor) -> int | None:
        return tensor.elements if self is Measure.ELEMENTS else self.basis.size(tensor)

    def of_tensors(self, tensors: Inventory) -> int:
        return tensors.elements if self is Measure.ELEMENTS else self.basis.total(tensors)

    def of_round(self, payload: Payload, directions: Iterable[Direction]) -> int:
        if self is Measure.WIRE:
            return sum(message.wire_bytes or 0 for message in _going(payload, directions))
        return sum(self.of_tensors(getattr(payload, way)) for way in directions)

    def unknown_in(self, tensors: Inventory) -> list[Tensor]:
        return [] if tensors.exact else [t for t in tensors if self.of_tensor(t) is None]

    def is_known(self, payload: Payload, directions: Iterable[Direction]) -> bool:
        messages = _going(payload, directions)
        if self is Measure.WIRE:  # One that the globs left out whole has no tensors.
            return all(one.wire_bytes is not None for one in messages if one.tensors)
        return not any(self.unknown_in(one.tensors) for one in messages)


def _going(payload: Payload, directions: Iterable[Direction]) -> list[Transfer]:
    return [transfer for transfer in payload.transfers if transfer.direction in directions]
