"""The ways to store a quantized weight. Each is a function that says what it was, and a row."""

import contextlib
import json
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from fedcount._core import dtypes
from fedcount._roles.packing.weights import Original, Weight, ratio, rounded_up, sizes, tiled

_INTEGERS = r"u?int(?:8|16|32|64)"
QUANTIZED = r"u?int(?:8|16|32)|float8_\w+"
# A scale's dtype: how many weights share one scale in the MX formats, and in NVFP4.
_BLOCK_SIZES = {"uint8": 32, "float8_e8m0fnu": 32, "float8_e4m3fn": 16}
_FLOATS = {4: "float4_e2m1fn", 6: "float6_e2m3fn", 8: "float8_e4m3fn"}
# The settings in which quantizers give the weights' width: as a number, or as a name.
_WIDTHS = ("bits", "nbits", "w_bit", "num_bits", "quantization_bit", "quantization_bits")
_WIDTH_NAMES = ("weights", "weight_dtype", "quant_algo", "quant_method", "quantization")
_EIGHT_BITS = re.compile(r"q?int8|w8a\d+\w*", re.IGNORECASE)


def _as_shape(value: Any) -> tuple[int, ...] | None:
    is_shape = isinstance(value, list | tuple) and 0 < len(value) <= 8
    return tuple(value) if is_shape and all(type(n) is int and n > 0 for n in value) else None


def _bitsandbytes_4(weight: Weight) -> Original | None:
    """Reads the shape from the JSON in `quant_state`. A packed value indexes `quant_map`."""
    if weight.tensor.dtype == "uint4" and weight.part("{}.absmax"):  # The tensor itself told.
        return Original(weight.shape, "uint4")
    state = weight.values(*(f"{{}}.quant_state.bitsandbytes__{kind}" for kind in ("nf4", "fp4")))
    with contextlib.suppress(ValueError, TypeError, LookupError, RecursionError):
        if state and (shape := _as_shape(json.loads(bytes(state))["shape"])):
            return Original(shape, "uint4")
    return unknown(weight) if weight.part("{}.absmax") else None


def _gptq_or_awq(weight: Weight) -> Original | None:
    """Takes the width from the zero points: one for each scale, packed as the weights are."""
    scales, zeros, groups = weight.part("scales"), weight.part("qzeros"), weight.part("g_idx")
    if not scales or len(weight.shape) != 2 or len(sizes(scales)) != 2:
        return None
    bits = None
    if zeros and dtypes.kind(zeros.dtype) == "int":
        bits = ratio(8 * (zeros.bytes or 0), scales.elements)
    bits = bits or weight.setting("bits", "w_bit")
    # Only AWQ's kernel for vectors has a row of scales for each output.
    rows, columns = sizes(scales)
    outputs = rows if rows == weight.shape[0] and columns != weight.shape[1] else columns
    inputs = (groups and groups.elements) or ratio(ratio(weight.stored_bits, bits), outputs)
    if not (bits and inputs):
        return None
    # The inputs are padded to whole elements.
    per_element = math.lcm(dtypes.BITS[weight.tensor.dtype] or 8, bits) // bits
    return Original((outputs, inputs), f"uint{bits}", (outputs, rounded_up(inputs, per_element)))


def _compressed_tensors(weight: Weight) -> Original | None:
    """Reads the shape from `weight_shape`, and finds the width that packs it as it is stored."""
    if not (shape := _as_shape(weight.values("{}_shape"))):
        return None
    *rows, columns = shape
    declared = weight.setting("num_bits")
    for bits in [declared] if declared and declared <= 8 else range(8, 0, -1):
        # A row is padded to a whole element. Older releases let no value span two elements.
        for elements in (math.ceil(columns * bits / 32), math.ceil(columns / (32 // bits))):
            if weight.shape == (*rows, elements):
                return Original(shape, f"int{bits}", (32 * math.prod(weight.shape) // bits,))
    return Original(shape, "")


def _microscaled(weight: Weight) -> Original | None:
    """Takes the shape from the scales, each of which stands for a block of a fixed length."""
    scales = weight.part("{}_scales", "{}_scale", "{}_scale_inv", "scales", "scale")
    if not scales or scales.dtype not in _BLOCK_SIZES or weight.part("{}_codebook"):
        return None
    *rows, blocks = sizes(scales) or (0,)
    shape = (*rows, blocks * _BLOCK_SIZES[scales.dtype])
    bits = ratio(weight.stored_bits, math.prod(shape))
    if bits not in (4, 6) or list(weight.shape[: len(rows)]) != rows:
        return None
    return Original(shape, _FLOATS[bits])


def _mlx(weight: Weight) -> Original | None:
    """Unpacks MLX's rows at the width in the settings, if the number of scales agrees."""
    scales, bits = weight.part("scales"), weight.setting("bits")
    if not (scales and bits and weight.shape and scales.shape):
        return None
    columns = ratio(32 * weight.shape[-1], bits)
    group = ratio(columns, scales.shape[-1])
    if not group or weight.setting("group_size") not in (group, None):
        return None
    dtype = _FLOATS.get(bits, "") if scales.dtype == "uint8" else f"uint{bits}"
    return Original((*weight.shape[:-1], columns), dtype)


def _torchao(weight: Weight) -> Original | None:
    """Reads the shape from a safetensors file's metadata, which describes each subclass."""
    with contextlib.suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
        described = json.loads(weight.settings["metadata"][weight.layer + weight.stem[1:]])
        kind, attributes = described["_type"], described["_data"]
        if kind.startswith("Int4") and (shape := _as_shape(attributes["shape"])):
            return Original(shape, "uint4", tiled(shape) if "Tile" in kind else None)
        if kind == "NVFP4Tensor" or "float4" in str(attributes.get("elem_dtype")):
            return Original((*weight.shape[:-1], 2 * weight.shape[-1]), _FLOATS[4])
        if kind.startswith(("Int8", "IntxUnpacked", "Float8")) or "float8" in weight.tensor.dtype:
            return Original(weight.shape, weight.tensor.dtype)
    return None


def _glm(weight: Weight) -> Original | None:
    """Unpacks GLM's rows of `int8`, at the width in the settings. Each row has one scale."""
    bits = weight.setting("quantization_bit")
    if len(weight.shape) != 2 or sizes(weight.part("weight_scale")) != weight.shape[:1]:
        return None
    if bits in (4, 8):
        return Original((weight.shape[0], weight.shape[1] * 8 // bits), f"int{bits}")
    # Its 4 bits and its 8 bits look alike, so without the settings either may be meant.
    return None if weight.settings or weight.evidence.is_message else unknown(weight)


def _one_to_a_byte(weight: Weight) -> Original | None:
    """Takes the bytes beside a scale for whole weights, unless they may hold narrower ones."""
    dtype, parts = weight.tensor.dtype, weight.own_parts
    if len(weight.shape) < 2 or not (parts or weight.setting("quantization_bit") == 8):
        return None
    # A subclass, whose parts lie below its path, has declared its shape.
    is_subclass = any(key.startswith(f"{weight.stem}/") for key in parts)
    if dtype.startswith("float") or "SCB" in parts or is_subclass:
        is_whole = True
    elif weight.settings:
        is_whole = _declares_whole_bytes(weight)
    elif dtype == "uint8":
        # Libraries pack into uint8. A whole weight in one needs a zero point.
        is_whole = "weight_scale" not in parts or any("zero" in key for key in parts)
    else:
        # A scale for each channel shows where two channels share a byte.
        doubled = {(2 * size,) for size in weight.shape} - {(size,) for size in weight.shape}
        is_whole = weight.evidence.is_message or doubled.isdisjoint(map(sizes, parts.values()))
    return Original(weight.shape, dtype) if is_whole else None


def _declares_whole_bytes(weight: Weight) -> bool:
    """Whether the settings say that each weight takes a byte."""
    settings = weight.settings
    # compressed-tensors gives a byte to a value of any width, unless the key ends in "_packed".
    if settings.get("quant_method") == "compressed-tensors" or "config_groups" in settings:
        return weight.tensor.dtype == "int8"
    if bits := weight.setting(*_WIDTHS):
        return bits == 8
    return any(_EIGHT_BITS.fullmatch(str(settings.get(key))) for key in _WIDTH_NAMES)


def unknown(weight: Weight) -> Original:
    return Original(None, weight.tensor.dtype)


def _unknown_if_quantized(weight: Weight) -> Original | None:
    """Claims the integers that no other row did, if a scale or the settings show a quantizer."""
    is_model = weight.tensor.role != "buffer" and weight.stem != "bias"
    is_weight = bool(weight.shape) and (is_model or "weight" in weight.stem)
    has_scales = len(weight.shape) > 1 and weight.own_parts
    return unknown(weight) if is_weight and (has_scales or weight.settings) else None


def _unknown_if_coded(weight: Weight) -> Original | None:
    return unknown(weight) if weight.part("codebooks", "codebook", "{}_codebook") else None


def _unknown_if_masked(weight: Weight) -> Original | None:
    return unknown(weight) if weight.part("bitmask") else None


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
    original: Callable[[Weight], Original | None]


LAYOUTS = (
    Layout("bitsandbytes, 4 bits", r"(.+)", r".+", _bitsandbytes_4),
    Layout("GPTQ and AWQ", r"(qweight)", r"int\d+", _gptq_or_awq),
    Layout("compressed-tensors", r"(.+)_packed", r"int32", _compressed_tensors),
    Layout("torchao in safetensors", r"(_.+)_qdata", QUANTIZED, _torchao),
    Layout("MXFP4, MXFP6 and NVFP4", r"(.+?)(?:_blocks|_packed)?", r"u?int8", _microscaled),
    Layout("MLX", r"(weight)", r"uint32", _mlx),
    Layout("GLM", r"(weight)", r"int8", _glm),
    Layout("unknown, by its key", r"(q_?weight|W_q|trellis|_data\._data)", _INTEGERS, unknown),
    Layout("unknown, by its ending", r"(.*weight)_(?:packed|qdata)", _INTEGERS, unknown),
    Layout("unknown, with its zeros left out", r"(compressed)", r".+", _unknown_if_masked),
    Layout(
        "unknown, as indices into a codebook", r"(codes|.*weight)", _INTEGERS, _unknown_if_coded
    ),
    Layout("bitsandbytes in 8 bits, FP8 and others", r"(.+)", r"u?int8|float8_.+", _one_to_a_byte),
    Layout("unknown, by its neighbours or the config", r"(.+)", _INTEGERS, _unknown_if_quantized),
)
