"""Finds an ONNX graph's quantized weights and their scales, by how its operators use them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from fedcount._core import dtypes
from fedcount._core.tensor import Role, Tensor, unpacked

_BOOL = 9
_Attributes = Mapping[str, int]
# Takes a weight's stored shape and its node's attributes. Returns its own shape, and its dtype.
_Packing = Callable[[tuple[int, ...], _Attributes], tuple[tuple[int, ...], str]]


def _matrix(columns: str = "N") -> _Packing:
    """The node states the shape, which the stored blocks may overrun."""
    return lambda _, given: (
        (given.get("K", 0), given.get(columns, 0)),
        f"uint{given.get('bits', 4)}",
    )


def _rows(*widths: str, dtype: str = "uint{}") -> _Packing:
    """The last axis is packed. The first of the attributes `widths` that is there has the bits."""

    def packing(shape: tuple[int, ...], given: _Attributes) -> tuple[tuple[int, ...], str]:
        bits = next((given[name] for name in widths if given.get(name, 0) > 0), 4)
        return (*shape[:-1], math.prod(shape[-1:]) * 8 // bits), dtype.format(bits)

    return packing


def _experts(layer: str) -> _Packing:
    return _rows(f"{layer}_expert_weight_bits", "expert_weight_bits")


def _unknown(shape: tuple[int, ...], given: _Attributes) -> tuple[tuple[int, ...], str]:
    return (0,), ""


class _Operator(NamedTuple):
    """What an operator's inputs are, by their positions.

    Attributes:
      scales: Scales, zero points and the like.
      quantized: Weights with one value to an element. A bias of 32 bits is one too.
      packed: Weights that are packed where their dtype is uint8, and how.
    """

    scales: tuple[int, ...]
    quantized: tuple[int, ...] = ()
    packed: Mapping[int, _Packing] = {}


_OPERATORS = {
    "QuantizeLinear": _Operator((1, 2)),
    "DequantizeLinear": _Operator((1, 2), (0,)),
    "QLinearConv": _Operator((1, 2, 4, 5, 6, 7), (3, 8)),
    "QLinearConvTranspose": _Operator((1, 2, 4, 5, 6, 7), (3, 8)),
    "QLinearMatMul": _Operator((1, 2, 4, 5, 6, 7)),
    "QGemm": _Operator((1, 2, 4, 5, 7, 8), (3, 6)),
    "MatMulInteger": _Operator((2, 3)),
    "ConvInteger": _Operator((2, 3)),
    "MatMulIntegerToFloat": _Operator((2, 3, 4, 5)),
    "DynamicQuantizeMatMul": _Operator((2, 3)),
    "MatMulBlockQuantizedFp8Weight": _Operator((2, 3)),
    "MatMulBlockQuantizedFp4Weight": _Operator((2, 3, 4), packed={1: _rows(dtype="float4_e2m1fn")}),
    "MatMulNBits": _Operator((2, 3, 4), packed={1: _matrix()}),
    "MatMulNBitsMlp": _Operator((4, 7), packed={3: _matrix(), 6: _matrix()}),
    "MatMulNBitsQkv": _Operator(
        (4, 7, 10), packed={3: _matrix("Nq"), 6: _matrix("Nkv"), 9: _matrix("Nkv")}
    ),
    "MatMulNBitsQLoRA": _Operator((2, 4, 6), packed={1: _matrix(), 3: _unknown, 5: _unknown}),
    "MatMulBnb4": _Operator((2,), packed={1: _matrix()}),
    "MatMulFpQ4": _Operator((2,), packed={1: _unknown}),
    "GatherBlockQuantized": _Operator((2, 3), (0,), {0: _rows("bits")}),
    "QMoE": _Operator(
        (3, 6, 9, 11, 12, 13, *range(15, 21)),
        packed={2: _experts("fc1"), 5: _experts("fc2"), 8: _experts("fc3")},
    ),
}
_INTEGER_PRODUCTS = frozenset(["MatMulInteger", "ConvInteger"])
# These pass on values of their first input unchanged.
_MOVES = re.compile(r"Identity|Reshape|Transpose|Flatten|(Uns|S)queeze|Slice|Gather|Expand|Tile")


class Use(NamedTuple):
    """How a graph uses a tensor. `kind` is `None` where that tells nothing."""

    kind: Literal["weight", "scale", "mask"] | None = None
    packing: tuple[_Packing, _Attributes] | None = None

    def role(self, dtype: str, shape: tuple[int, ...]) -> Role:
        """Shapes, axes and indices have 32 or 64 bits, so a narrower integer is quantized."""
        if not shape or self.kind == "scale":
            return "buffer" if shape else "state"
        kind = dtypes.kind(dtype)
        is_narrow = kind == "int" and (dtypes.BITS[dtype] or 0) <= 8 and self.kind != "mask"
        is_weight = kind not in ("int", "bool") or is_narrow or self.kind == "weight"
        return "model" if is_weight else "state"

    def unpacked(self, stored: Tensor) -> Tensor | None:
        """Returns the weights that are packed in a tensor, or `None` if none are."""
        if not self.packing or stored.dtype != "uint8":
            return None
        packing, attributes = self.packing
        shape, dtype = packing(tuple(size or 0 for size in stored.shape or ()), attributes)
        bits = math.prod(shape) * (dtypes.BITS.get(dtype) or 0)
        if min(shape) > 0 and 0 < bits <= 8 * (stored.bytes or 0):
            return unpacked(stored, shape, dtype)
        return unpacked(stored, None, stored.dtype)


class Uses:
    def __init__(self, nodes: Iterable[Any]) -> None:
        sources: dict[str, str] = {}
        weights: list[str] = []
        scales: list[str] = []
        masks: list[str] = []
        products: set[str] = set()
        as_floats: set[str] = set()  # The integer products, once they are cast.
        factors: dict[str, Any] = {}
        self._packings: dict[str, tuple[_Packing, _Attributes]] = {}
        for node in nodes:
            op, inputs = node.op_type, node.input
            if operator := _OPERATORS.get(op):
                weights += [inputs[at] for at in operator.quantized if at < len(inputs)]
                scales += [inputs[at] for at in operator.scales if at < len(inputs)]
                products.update(node.output if op in _INTEGER_PRODUCTS else ())
                for at in (at for at in operator.packed if at < len(inputs)):
                    attributes = {one.name: one.i for one in node.attribute}
                    # An exporter may reshape a weight before it is used.
                    name = sources.get(inputs[at], inputs[at])
                    self._packings[name] = operator.packed[at], attributes
            elif op == "Mul" and as_floats.isdisjoint(inputs):
                factors |= dict.fromkeys(node.output, inputs)
            elif op == "Mul":  # By the input's scale times the weight's.
                scales += [one for name in inputs for one in factors.get(name, [name])]
            elif op == "Add" and not products.isdisjoint(inputs):
                weights += inputs
                products.update(node.output)
            elif op == "Cast" and not products.isdisjoint(inputs):
                as_floats.update(node.output)
            elif op == "Cast" and any(a.name == "to" and a.i == _BOOL for a in node.attribute):
                masks += inputs
            elif inputs and node.output and _MOVES.fullmatch(op):
                sources[node.output[0]] = inputs[0]
        self._uses: dict[str, Use] = {
            **dict.fromkeys(_with_sources(masks, sources), Use("mask")),
            **dict.fromkeys(_with_sources(scales, sources), Use("scale")),
            **dict.fromkeys(_with_sources(weights, sources), Use("weight")),
        }

    def of(self, name: str) -> Use:
        if name in self._packings:
            return Use("weight", self._packings[name])
        return self._uses.get(name, Use())


def _with_sources(names: list[str], sources: dict[str, str]) -> set[str]:
    found: set[str] = set()
    pending = list(names)
    while pending:
        name = pending.pop()
        if name not in found:
            found.add(name)
            pending.append(sources.get(name, name))
    return found
