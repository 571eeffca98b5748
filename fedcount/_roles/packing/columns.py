"""Finds the 4-bit weights of bitsandbytes that have been parted from their state.

Each is one column of its `quant_storage`, which is `uint8` or any floating-point dtype. Among
detached parameters nothing else marks it, and a weight such as `Embedding(n, 1)`'s looks alike.
"""

import re
from collections.abc import Sequence

from fedcount._core import dtypes
from fedcount._core.tensor import Tensor
from fedcount._roles.packing.weights import Evidence, sizes

# A parametrized weight is "original", and one in a list has a number.
_KEY = re.compile(r"(?:.*[./])?(weight|original|\d+)")
_BLOCK_BYTES = 32  # Of 64 weights. A real layer is a whole number of them.
_MOST_ORDINARY = 2


def doubtful(tensors: Sequence[Tensor], evidence: Evidence) -> set[str]:
    """Returns the paths of the columns that may be packed."""
    columns = [t for t in tensors if t.shape and t.shape[1:] == (1,) and t.role == "model"]
    of_bytes = {t.path for t in columns if t.dtype == "uint8" and _key(t) == "weight"}
    if not columns or evidence.is_message or evidence.is_state_dict:
        return of_bytes
    columns = [t for t in columns if _key(t) and t.bytes and not t.bytes % _BLOCK_BYTES]
    of_bytes.update(t.path for t in columns if t.dtype == "uint8")
    # A Parameter, which has a flag, would carry the state if it were packed.
    floats = [t for t in columns if dtypes.kind(t.dtype) == "float" and t.trainable is None]
    # A true column's length is its bias's or a neighbour's too, or else it gives one output.
    others = [sizes(t) for t in tensors if t.role == "model" and sizes(t)[1:] != (1,)]
    lengths = {size for shape in others for size in shape}
    unexplained = [t for t in floats if sizes(t)[0] not in lengths and (1,) not in others]
    # An ordinary model may have a few, such as a linear part's, but hardly in bfloat16.
    is_ordinary = len(unexplained) <= _MOST_ORDINARY and not evidence.has_bitsandbytes
    return of_bytes | {t.path for t in unexplained if t.dtype == "bfloat16" or not is_ordinary}


def _key(tensor: Tensor) -> str | None:
    match = _KEY.fullmatch(tensor.path)
    return match[1] if match else None
