"""What a layout is asked about, and what it answers."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from fedcount._core import dtypes
from fedcount._core.tensor import Shape, Tensor

# No description of a layout is longer, so reading one never costs much.
_MOST_VALUES = 4096
# The keys under which a layer keeps its one weight.
_ONLY_WEIGHT = re.compile(r"(?:q_?|_)?weight|blocks|W_q|trellis|compressed|(?:\.?_data)+")


class Evidence(NamedTuple):
    """What a source knows beyond its tensors' names and shapes.

    Attributes:
      values: Returns the integers in the tensor at a path, or `None` if they aren't at hand.
      settings: Returns the quantizer's settings, such as `bits`, for the path of a layer.
        They are empty unless the model declares that it is quantized.
      is_state_dict: Whether it is a whole `state_dict`, in which bitsandbytes writes its state.
      is_message: Whether it is what a program sends, where an array that nothing shows to be
        packed counts as it is.
      has_bitsandbytes: Whether it is a live object, in a process that has loaded that library.
    """

    values: Callable[[str], Sequence[int] | None]
    settings: Callable[[str], Mapping[str, Any]]
    is_state_dict: bool = False
    is_message: bool = False
    has_bitsandbytes: bool = False


class Original(NamedTuple):
    """A weight before it was packed.

    Attributes:
      shape: `None` where it can't be told.
      dtype: That of one packed value.
      padded: The shape that the layout pads it to before packing, if it does.
    """

    shape: Shape
    dtype: str
    padded: tuple[int, ...] | None = None

    def fits(self, stored: Tensor) -> bool:
        """Whether packing it gives `stored`'s bytes, to the next whole element."""
        bits, element_bits = dtypes.BITS.get(self.dtype) or 0, dtypes.BITS.get(stored.dtype) or 0
        if not self.shape or min(size or 0 for size in self.shape) <= 0 or not 0 < bits <= 8:
            return False
        needed = math.prod(size or 0 for size in self.padded or self.shape) * bits
        return 0 <= 8 * (stored.bytes or 0) - needed < max(element_bits, 8)


class Weight(NamedTuple):
    """A tensor that a layout may have packed.

    Attributes:
      tensor: As it is stored.
      layer: The path of its layer, with the "." or "/" that follows.
      stem: Its key, less what the layout adds.
      parts: Its layer's scales and the like, by their keys.
      evidence: Its source's.
    """

    tensor: Tensor
    layer: str
    stem: str
    parts: dict[str, Tensor]
    evidence: Evidence

    @property
    def shape(self) -> tuple[int, ...]:
        return sizes(self.tensor)

    @property
    def stored_bits(self) -> int:
        return 8 * (self.tensor.bytes or 0)

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.evidence.settings(self.layer[:-1])

    @property
    def own_parts(self) -> dict[str, Tensor]:
        """All the scales of a layer's only weight; of one of several, those named after it."""
        if _ONLY_WEIGHT.fullmatch(self.stem) or (self.stem == "codes" and self.part("codebooks")):
            return self.parts
        return {key: part for key, part in self.parts.items() if key.startswith(self.stem)}

    def part(self, *keys: str) -> Tensor | None:
        """Returns the first of these parts that the layer has. "{}" stands for the stem."""
        found = (self.parts.get(key.replace("{}", self.stem)) for key in keys)
        return next(filter(None, found), None)

    def values(self, *keys: str) -> Sequence[int] | None:
        """Returns the values of that part, if they are a few integers."""
        part = self.part(*keys)
        if part is None or not 0 < (part.elements or 0) <= _MOST_VALUES:
            return None
        return self.evidence.values(part.path) if dtypes.kind(part.dtype) == "int" else None

    def setting(self, *keys: str) -> int | None:
        """Returns the first of these settings that is a whole number above 0."""
        found = map(self.settings.get, keys)
        return next((value for value in found if type(value) is int and value > 0), None)


def sizes(tensor: Tensor | None) -> tuple[int, ...]:
    """Returns a tensor's shape, with 0 for an unknown dimension."""
    return tuple(size or 0 for size in tensor.shape or ()) if tensor else ()


def ratio(whole: int | None, part: int | None) -> int | None:
    """Returns `whole` ÷ `part`, if that is a whole number above 0."""
    return whole // part if whole and part and not whole % part else None


def rounded_up(size: int, step: int) -> int:
    return -(-size // step) * step


def tiled(shape: Sequence[int]) -> tuple[int, ...]:
    """Returns a matrix's shape as torchao pads it for its tiled 4-bit kernel."""
    *outer, rows, columns = (1, *shape)
    return (*outer, rounded_up(rows, 8), rounded_up(columns, 1024))
