"""A quantized weight that is a subclass of PyTorch's `Tensor`, as torchao's are."""

import math
from collections.abc import Mapping

from fedcount._core.tensor import Shape, Tensor
from fedcount._roles.packing.weights import ratio, tiled


def in_subclass(
    shape: Shape, dtype: str, inner: Mapping[str, Tensor]
) -> tuple[str, Shape, str] | None:
    """Returns which inner tensor holds the quantized values, their shape, and the dtype of one.

    `shape` and `dtype` are what the subclass declares. Returns `None` if it isn't quantized.
    """
    if not inner or shape is None or any(tensor.bytes is None for tensor in inner.values()):
        return None
    key = max(sorted(inner), key=lambda key: ("scale" not in key, inner[key].bytes))
    sizes, data = [size or 0 for size in shape], inner[key]
    elements, stored_bits = math.prod(sizes), 8 * (data.bytes or 0)
    if data.dtype == dtype:
        return None
    if data.elements == elements:
        return key, shape, data.dtype
    if (bits := ratio(stored_bits, elements)) in (1, 2, 4):
        return key, shape, f"uint{bits}"
    # Padding hides the width, but a value takes from a bit to a byte.
    fits = bool(sizes) and elements <= stored_bits <= 8 * math.prod(tiled(sizes))
    return (key, shape, "packed") if fits else (key, None, data.dtype)
