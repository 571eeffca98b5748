"""Quantized weights under PyTorch's kind of names, for live objects and files alike.

A layout keeps a weight under one key of its layer, often several values to an element, and its
scales under others. The weight gets the shape that it had before, and keeps its stored bytes.
A new layout is a row in `layouts.LAYOUTS`.
"""

import re
from collections.abc import Iterator, Sequence

from fedcount._core import dtypes
from fedcount._core.errors import some
from fedcount._core.tensor import Role, Tensor, changed, unpacked
from fedcount._roles.packing import columns, layouts
from fedcount._roles.packing.weights import Evidence, Original, Weight

# The keys of a layer's scales, zero points and tables, and of what describes its packing.
_QUANTIZER_KEY = re.compile(
    r"(?:^|_)(?:scales?|q?zeros?|absmax|quant_map|codebooks?|bitmask|row_offsets)(?:_|$)"
    r"|(?:^|_)(?:g_idx|shape|format)$|^(?:SCB|q?biases|workspace|_shift|bitsandbytes__\w+)$"
)
# The scales of activations and of an attention's cache, which may lie in a layer of their own.
_ACTIVATION_KEY = re.compile(r"(?:[qkv]|kv|prob|input|output)_(?:scale|zero_point)")
_QUANTIZED_DTYPES = frozenset(name for name in dtypes.BITS if re.fullmatch(layouts.QUANTIZED, name))


def counted(tensors: Sequence[Tensor], evidence: Evidence) -> tuple[list[Tensor], list[str]]:
    """Returns `tensors` with their packed weights unpacked and the scales as buffers; and warnings.

    A weight whose layout isn't known, or whose stated shape doesn't fit its bytes, keeps its
    bytes and gets an unknown shape.
    """
    weights: dict[str, Tensor] = {}
    roles: dict[str, Role] = {}
    misfits: dict[str, None] = {}
    for weight, original in _found(tensors, evidence):
        stored = weight.tensor
        if original.fits(stored):
            weights[stored.path] = unpacked(stored, original.shape, original.dtype)
        else:
            weights[stored.path] = unpacked(stored, None, stored.dtype)
            if original.shape is not None:
                misfits[stored.path] = None
        roles |= dict.fromkeys((part.path for part in weight.own_parts.values()), "buffer")
        # A layer of GPTQ or AWQ registers its weight and its bias as buffers.
        roles |= dict.fromkeys((stored.path, f"{weight.layer}bias"), "model")
    result = list(tensors)
    if weights:
        scales = (t.path for t in tensors if _ACTIVATION_KEY.fullmatch(_split(t.path)[1]))
        roles |= dict.fromkeys(scales, "buffer")
        result = [_with_role(weights.get(t.path, t), roles.get(t.path)) for t in tensors]
    # A live weight, or a subclass, states its shape itself, and was checked when it was listed.
    misfits |= dict.fromkeys(t.path for t in tensors if t.shape is None and _is_packed(t))
    if parted := columns.doubtful(result, evidence) - weights.keys():
        result = [unpacked(t, None, t.dtype) if t.path in parted else t for t in result]
    unknown = [path for path, t in weights.items() if t.shape is None and path not in misfits]
    lone_columns = [t.path for t in result if t.path in parted]
    return result, warnings(unknown, [*misfits], lone_columns)


def warnings(
    unknown: Sequence[str], misfits: Sequence[str] = (), lone_columns: Sequence[str] = ()
) -> list[str]:
    """Warns of the packed weights, by their paths, whose shapes are unknown for each cause."""
    causes = {
        "are packed, and fedcount can't tell how": unknown,
        "are packed, and the shape that is stated for them doesn't fit": misfits,
        "are one column each, as bitsandbytes packs 4 bits, and only the module or its"
        " state_dict() has their shapes": lone_columns,
    }
    return [
        f"the weights in {some(paths, 3)} {cause}, so their bytes are exact but the parameters"
        " are a lower bound"
        for cause, paths in causes.items()
        if paths
    ]


def _is_packed(tensor: Tensor) -> bool:
    """Whether a tensor of unknown shape is a weight whose stored bytes are known."""
    return tensor.role == "model" and bool(tensor.bytes) and dtypes.kind(tensor.dtype) != "opaque"


def _may_be_quantized(tensor: Tensor) -> bool:
    # Nearly every 64-bit integer is a counter or an index.
    is_wide_weight = tensor.dtype in ("int64", "uint64") and "weight" in _split(tensor.path)[1]
    return is_wide_weight or tensor.dtype in _QUANTIZED_DTYPES


def _split(path: str) -> tuple[str, str]:
    """Returns the path of a tensor's layer, with its last "." or "/", and its key there."""
    outer = path.removesuffix("._data") if path.endswith("._data._data") else path  # Of Quanto.
    cut = max(outer.rfind("."), outer.rfind("/")) + 1
    return path[:cut], path[cut:]


def _found(tensors: Sequence[Tensor], evidence: Evidence) -> Iterator[tuple[Weight, Original]]:
    """Yields each tensor that a layout claims, with what the first such layout says of it."""
    if not any(map(_may_be_quantized, tensors)):
        return
    parts: dict[str, list[Tensor]] = {}
    others = []
    for tensor in tensors:
        layer, key = _split(tensor.path)
        if _QUANTIZER_KEY.search(key):
            parts.setdefault(layer, []).append(tensor)
        elif tensor.role != "state" and tensor.bytes and tensor.elements:
            others.append((tensor, layer, key))
    by_key = {layer: {t.path[len(layer) :]: t for t in held} for layer, held in parts.items()}
    for tensor, layer, key in others:
        below = [t for end in (".", "/", ".quant_state.") for t in parts.get(tensor.path + end, ())]
        near = {t.path[len(layer) :]: t for t in below} or by_key.get(layer, {})
        if not near and not _may_be_quantized(tensor):
            continue
        for layout in layouts.LAYOUTS:
            if re.fullmatch(layout.dtype, tensor.dtype) and (stem := re.fullmatch(layout.key, key)):
                weight = Weight(tensor, layer, stem[1], near, evidence)
                if original := layout.original(weight):
                    yield weight, original
                    break


def _with_role(tensor: Tensor, role: Role | None) -> Tensor:
    if role in (None, tensor.role) or tensor.role not in ("model", "buffer"):
        return tensor
    return changed(tensor, role=role, trainable=tensor.trainable and False)
