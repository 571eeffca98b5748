"""Quantized weights under PyTorch's kind of names, for live objects and files alike.

A layout keeps a weight under one key of its layer, often several values to an element, and its
scales under others. The weight gets the shape that it had before, and keeps its stored bytes.
A new layout is a row in `LAYOUTS`.
"""

import contextlib
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fedcount._core import dtypes
from fedcount._core.errors import some
from fedcount._core.tensor import Role, Shape, Tensor, changed, unpacked

# The keys of a layer's scales, zero points and tables, and of what describes its packing.
_QUANTIZER_KEY = re.compile(
    r"(?:^|_)(?:scales?|q?zeros?|absmax|quant_map|codebooks?|bitmask|row_offsets)(?:_|$)"
    r"|(?:^|_)(?:g_idx|shape|format)$|^(?:SCB|q?biases|workspace|_shift|bitsandbytes__\w+)$"
)
# The scales of activations and of an attention's cache, which may lie in a layer of their own.
_ACTIVATION_KEY = re.compile(r"(?:[qkv]|kv|prob|input|output)_(?:scale|zero_point)")
_INTEGERS = r"u?int(?:8|16|32)"
_QUANTIZED_DTYPE = re.compile(rf"{_INTEGERS}|float8_\w+")
# A scale's dtype: how many weights share one scale in the MX formats, and in NVFP4.
_BLOCK_SIZES = {"uint8": 32, "float8_e8m0fnu": 32, "float8_e4m3fn": 16}
_FLOATS = {4: "float4_e2m1fn", 6: "float6_e2m3fn", 8: "float8_e4m3fn"}
# No description of a layout is longer, so reading one never costs much.
_MOST_VALUES = 4096


class Evidence(NamedTuple):
    """What a source knows beyond its tensors' names and shapes.

    Attributes:
      values: Returns the integers in the tensor at a path, or `None` if they aren't at hand.
      settings: Returns the quantizer's settings, such as `bits`, for the path of a layer.
        They are empty unless the model declares that it is quantized.
    """

    values: Callable[[str], Sequence[int] | None]
    settings: Callable[[str], Mapping[str, Any]]


class _Original(NamedTuple):
    """A weight's shape before it was packed, and the dtype of one of its packed values."""

    shape: Shape
    dtype: str


class _Weight(NamedTuple):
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
        return _sizes(self.tensor)

    @property
    def stored_bits(self) -> int:
        return 8 * (self.tensor.bytes or 0)

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.evidence.settings(self.layer[:-1])

    def part(self, *keys: str) -> Tensor | None:
        """Returns the first that the layer has. "{}" in a key stands for the stem."""
        found = (self.parts.get(key.replace("{}", self.stem)) for key in keys)
        return next(filter(None, found), None)

    def values(self, *keys: str) -> Sequence[int] | None:
        part = self.part(*keys)
        if part is None or not 0 < (part.elements or 0) <= _MOST_VALUES:
            return None
        return self.evidence.values(part.path) if dtypes.kind(part.dtype) == "int" else None

    def setting(self, *keys: str) -> int | None:
        found = map(self.settings.get, keys)
        return next((value for value in found if type(value) is int and value > 0), None)


def _sizes(tensor: Tensor | None) -> tuple[int, ...]:
    return tuple(size or 0 for size in tensor.shape or ()) if tensor else ()


def _ratio(whole: int | None, part: int | None) -> int | None:
    """Returns `whole` ÷ `part`, if that is a whole number above 0."""
    return whole // part if whole and part and not whole % part else None


def _as_shape(value: Any) -> tuple[int, ...] | None:
    is_shape = isinstance(value, list | tuple) and 0 < len(value) <= 8
    return tuple(value) if is_shape and all(type(n) is int and n > 0 for n in value) else None


def _bitsandbytes_4(weight: _Weight) -> _Original | None:
    """The bytes of one tensor are JSON, which has the shape. A value indexes `quant_map`."""
    if weight.tensor.dtype == "uint4" and weight.part("{}.absmax"):  # The tensor itself told.
        return _Original(weight.shape, "uint4")
    state = weight.values(*(f"{{}}.quant_state.bitsandbytes__{kind}" for kind in ("nf4", "fp4")))
    with contextlib.suppress(ValueError, TypeError, LookupError, RecursionError):
        if state and (shape := _as_shape(json.loads(bytes(state))["shape"])):
            return _Original(shape, "uint4")
    # Without its state, as among detached parameters, it is one column of bytes.
    is_column = (weight.stem, weight.tensor.dtype, weight.shape[1:]) == ("weight", "uint8", (1,))
    return _unknown(weight) if is_column or weight.part("{}.absmax") else None


def _gptq_or_awq(weight: _Weight) -> _Original | None:
    """There is a zero point for each scale, packed as the weights are. That shows the width."""
    scales, zeros, groups = weight.part("scales"), weight.part("qzeros"), weight.part("g_idx")
    if not scales or len(weight.shape) != 2 or len(_sizes(scales)) != 2:
        return None
    bits = None
    if zeros and dtypes.kind(zeros.dtype) == "int":
        bits = _ratio(8 * (zeros.bytes or 0), scales.elements)
    bits = bits or weight.setting("bits", "w_bit")
    # Only AWQ's kernel for vectors has a row of scales for each output.
    rows, columns = _sizes(scales)
    outputs = rows if rows == weight.shape[0] and columns != weight.shape[1] else columns
    inputs = (groups and groups.elements) or _ratio(_ratio(weight.stored_bits, bits), outputs)
    return _Original((outputs, inputs), f"uint{bits}") if bits and inputs else None


def _compressed_tensors(weight: _Weight) -> _Original | None:
    """The values of one tensor are the shape. Each row is padded to a whole element."""
    if not (shape := _as_shape(weight.values("{}_shape"))):
        return None
    room = min(8, weight.stored_bits // math.prod(shape))
    return _Original(shape, f"int{min(room, weight.setting('num_bits') or room)}")


def _microscaled(weight: _Weight) -> _Original | None:
    """Each scale stands for a block whose length the format fixes."""
    scales = weight.part("{}_scales", "{}_scale", "{}_scale_inv", "scales", "scale")
    if not scales or scales.dtype not in _BLOCK_SIZES or weight.part("{}_codebook"):
        return None
    *rows, blocks = _sizes(scales) or (0,)
    shape = (*rows, blocks * _BLOCK_SIZES[scales.dtype])
    bits = _ratio(weight.stored_bits, math.prod(shape))
    if bits not in (4, 6) or list(weight.shape[: len(rows)]) != rows:
        return None
    return _Original(shape, _FLOATS[bits])


def _mlx(weight: _Weight) -> _Original | None:
    """Only the settings have the width. The number of scales must bear them out."""
    scales, bits = weight.part("scales"), weight.setting("bits")
    if not (scales and bits and weight.shape and scales.shape):
        return None
    columns = _ratio(32 * weight.shape[-1], bits)
    group = _ratio(columns, scales.shape[-1])
    if not group or weight.setting("group_size") not in (group, None):
        return None
    dtype = _FLOATS.get(bits, "") if scales.dtype == "uint8" else f"uint{bits}"
    return _Original((*weight.shape[:-1], columns), dtype)


def _torchao(weight: _Weight) -> _Original | None:
    """The metadata of a safetensors file describes the subclass that was taken apart."""
    with contextlib.suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
        described = json.loads(weight.settings["metadata"][weight.layer + weight.stem[1:]])
        kind, attributes = described["_type"], described["_data"]
        if kind.startswith("Int4") and (shape := _as_shape(attributes["shape"])):
            return _Original(shape, "uint4")
        if kind == "NVFP4Tensor" or "float4" in str(attributes.get("elem_dtype")):
            return _Original((*weight.shape[:-1], 2 * weight.shape[-1]), _FLOATS[4])
        if kind.startswith(("Int8", "IntxUnpacked", "Float8")) or "float8" in weight.tensor.dtype:
            return _Original(weight.shape, weight.tensor.dtype)
    return None


def _one_to_a_byte(weight: _Weight) -> _Original | None:
    """Bytes beside a scale are whole weights, unless something hints at narrower ones."""
    dtype, bits, parts = weight.tensor.dtype, weight.setting("bits", "nbits"), _own_parts(weight)
    if len(weight.shape) < 2 or not parts:
        return None
    if dtype == "uint8" and not bits:
        # Libraries pack into uint8. A whole weight in one needs a zero point.
        is_whole = not weight.settings and (
            "weight_scale" not in parts or any("zero" in key for key in parts)
        )
    else:
        is_whole = bits in (8, None) or dtype.startswith("float")
    return _Original(weight.shape, dtype) if is_whole else None


def _unknown(weight: _Weight) -> _Original:
    return _Original(None, weight.tensor.dtype)


def _unknown_if_quantized(weight: _Weight) -> _Original | None:
    is_weight = weight.tensor.role != "buffer" or "weight" in weight.stem
    is_quantized = is_weight and len(weight.shape) > 1 and (_own_parts(weight) or weight.settings)
    return _unknown(weight) if is_quantized else None


def _unknown_if_masked(weight: _Weight) -> _Original | None:
    return _unknown(weight) if weight.part("bitmask") else None


class Layout(NamedTuple):
    """A way to store a weight.

    Attributes:
      name: Who stores weights so.
      key: Matches the weight's key in its layer. Its group is the stem.
      dtype: Matches the dtype that it is stored in.
      original: Returns what the weight was, or `None` to leave it to the later rows.
    """

    name: str
    key: str
    dtype: str
    original: Callable[[_Weight], _Original | None]


LAYOUTS = (
    Layout("bitsandbytes, 4 bits", r"(.+)", r".+", _bitsandbytes_4),
    Layout("GPTQ and AWQ", r"(qweight)", r"int\d+", _gptq_or_awq),
    Layout("compressed-tensors", r"(.+)_packed", r"int32", _compressed_tensors),
    Layout("torchao in safetensors", r"(_.+)_qdata", _QUANTIZED_DTYPE.pattern, _torchao),
    Layout("MXFP4, MXFP6 and NVFP4", r"(.+?)(?:_blocks|_packed)?", r"u?int8", _microscaled),
    Layout("MLX", r"(weight)", r"uint32", _mlx),
    Layout("unknown, by its key", r"(q_?weight|W_q|trellis|_data\._data)", _INTEGERS, _unknown),
    Layout("unknown, by its ending", r"(.*weight)_(?:packed|qdata)", _INTEGERS, _unknown),
    Layout("unknown, with its zeros left out", r"(compressed)", r".+", _unknown_if_masked),
    Layout("bitsandbytes in 8 bits, FP8 and others", r"(.+)", r"u?int8|float8_.+", _one_to_a_byte),
    Layout("unknown, by its neighbours or the config", r"(.+)", _INTEGERS, _unknown_if_quantized),
)


def counted(tensors: Sequence[Tensor], evidence: Evidence) -> tuple[list[Tensor], list[str]]:
    """Returns `tensors` with their packed weights unpacked and the scales as buffers; and warnings.

    A weight whose layout isn't known keeps its bytes, and gets an unknown shape.
    """
    if not any(map(_QUANTIZED_DTYPE.fullmatch, {tensor.dtype for tensor in tensors})):
        return list(tensors), []
    weights: dict[str, Tensor] = {}
    roles: dict[str, Role] = {}
    for weight, original in _found(tensors, evidence):
        weights[weight.tensor.path] = _unpacked(weight, original)
        roles |= dict.fromkeys((part.path for part in _own_parts(weight).values()), "buffer")
        # A layer of GPTQ or AWQ registers its weight and its bias as buffers.
        roles |= dict.fromkeys((weight.tensor.path, f"{weight.layer}bias"), "model")
    if weights:
        scales = (t.path for t in tensors if _ACTIVATION_KEY.fullmatch(_split(t.path)[1]))
        roles |= dict.fromkeys(scales, "buffer")
    result = [_with_role(weights.get(t.path, t), roles.get(t.path)) for t in tensors]
    return result, warnings([path for path, weight in weights.items() if weight.shape is None])


def warnings(unknown: Sequence[str]) -> list[str]:
    """Warns of the weights at these paths, whose layout isn't known."""
    warning = (
        f"the weights in {some(unknown, 3)} are packed, and fedcount can't tell how, so their"
        " bytes are exact but the parameters are a lower bound"
    )
    return [warning] if unknown else []


def _split(path: str) -> tuple[str, str]:
    """Returns the path of a tensor's layer, with its last "." or "/", and its key there."""
    outer = path.removesuffix("._data") if path.endswith("._data._data") else path  # Of Quanto.
    cut = max(outer.rfind("."), outer.rfind("/")) + 1
    return path[:cut], path[cut:]


def _found(tensors: Sequence[Tensor], evidence: Evidence) -> Iterator[tuple[_Weight, _Original]]:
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
        if not near and not _QUANTIZED_DTYPE.fullmatch(tensor.dtype):
            continue
        for layout in LAYOUTS:
            if re.fullmatch(layout.dtype, tensor.dtype) and (stem := re.fullmatch(layout.key, key)):
                weight = _Weight(tensor, layer, stem[1], near, evidence)
                if original := layout.original(weight):
                    yield weight, original
                    break


def _own_parts(weight: _Weight) -> dict[str, Tensor]:
    """A layer's only weight has all its scales. One of several has those named after it."""
    if re.fullmatch(r"(?:q_?|_)?weight|blocks|W_q|trellis|compressed|(?:\.?_data)+", weight.stem):
        return weight.parts
    return {key: part for key, part in weight.parts.items() if key.startswith(weight.stem)}


def _unpacked(weight: _Weight, original: _Original) -> Tensor:
    """A description that the stored bytes can't bear out is not believed."""
    shape, dtype = original
    bits = dtypes.BITS.get(dtype) or 0
    needed = math.prod(size or 0 for size in shape) * bits if shape else 0
    if not (0 < needed <= weight.stored_bits and bits <= 8):
        shape, dtype = _unknown(weight)
    return unpacked(weight.tensor, shape, dtype)


def _with_role(tensor: Tensor, role: Role | None) -> Tensor:
    if role in (None, tensor.role) or tensor.role not in ("model", "buffer"):
        return tensor
    return changed(tensor, role=role, trainable=tensor.trainable and False)


def in_subclass(shape: Shape, dtype: str, inner: Mapping[str, Tensor]) -> tuple[str, str] | None:
    """Returns which inner tensor holds a subclass's quantized values, and the dtype of one.

    `shape` and `dtype` are what the subclass declares. Returns `None` if it isn't quantized.
    """
    if not inner or shape is None or any(tensor.bytes is None for tensor in inner.values()):
        return None
    key = max(sorted(inner), key=lambda key: ("scale" not in key, inner[key].bytes))
    elements, data = math.prod(size or 0 for size in shape), inner[key]
    if data.dtype == dtype:
        return None
    if data.elements == elements:
        return key, data.dtype
    bits = _ratio(8 * (data.bytes or 0), elements)
    return key, f"uint{bits}" if bits in (1, 2, 4) else "packed"


def settings_in(config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the quantizer's settings in a model's config, as transformers and MLX keep them."""
    for holder in (config, config.get("text_config")):
        for key in ("quantization", "quantization_config", "compression_config"):
            if isinstance(holder, Mapping) and isinstance(found := holder.get(key), Mapping):
                return dict(found) | _common_width(found.get("config_groups"))
    return {}


def _common_width(groups: Any) -> dict[str, int]:
    """compressed-tensors gives a width to each group of layers."""
    with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
        (bits,) = {group["weights"]["num_bits"] for group in groups.values()}
        return {"num_bits": bits}
    return {}
