"""Finds an ONNX graph's quantized weights and their scales, by how its operators use them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from fedcount._core import dtypes
from fedcount._core.tensor import Role, Tensor
from fedcount._roles.packing.weights import Original, rounded_up, sizes

_BOOL = 9
_Attributes = Mapping[str, int]
# Takes a weight's stored shape and its node's attributes.
_Packing = Callable[[tuple[int, ...], _Attributes], Original]


def _matrix(columns: str = "N") -> _Packing:
    """Returns the packing of a matrix whose node states its shape, and pads it to whole blocks."""

    def packing(shape: tuple[int, ...], given: _Attributes) -> Original:
        inputs, outputs, bits = given.get("K", 0), given.get(columns, 0), given.get("bits", 4)
        block = given.get("block_size") or (8 * shape[-1] // max(bits, 1) if shape[2:] else 1)
        padded = (rounded_up(inputs, max(block, 1)), outputs)
        return Original((inputs, outputs), f"uint{bits}", padded)

    return packing


def _flat_matrix(shape: tuple[int, ...], given: _Attributes) -> Original:
    return Original((given.get("K", 0), given.get("N", 0)), "uint4")


def _rows(*widths: str, dtype: str = "uint{}") -> _Packing:
    """Returns a packing along the last axis, at the first of the attributes `widths` set."""

    def packing(shape: tuple[int, ...], given: _Attributes) -> Original:
        bits = next((given[name] for name in widths if given.get(name, 0) > 0), 4)
        return Original((*shape[:-1], math.prod(shape[-1:]) * 8 // bits), dtype.format(bits))

    return packing


def _experts(layer: str) -> _Packing:
    return _rows(f"{layer}_expert_weight_bits", "expert_weight_bits")


def _unknown(shape: tuple[int, ...], given: _Attributes) -> Original:
    return Original(None, "uint8")


class _Operator(NamedTuple):
    """What an operator's inputs are, by their positions.

    Attributes:
      scales: Scales, zero points and the like.
      quantized: Weights with one value to an element. A bias of 32 bits is one too.
      packed: Weights that are packed where their dtype is uint8, and how.
      triples_from: Where any number of inputs start, each followed by its scale and zero point.
    """

    scales: tuple[int, ...]
    quantized: tuple[int, ...] = ()
    packed: Mapping[int, _Packing] = {}
    triples_from: int | None = None

    def scales_among(self, inputs: Sequence[str]) -> list[str]:
        found = [inputs[at] for at in self.scales if at < len(inputs)]
        if self.triples_from is not None:
            found += [name for at, name in enumerate(inputs[self.triples_from :]) if at % 3]
        return found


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
    "MatMulBnb4": _Operator((2,), packed={1: _flat_matrix}),
    "MatMulFpQ4": _Operator((2,), packed={1: _unknown}),
    "GatherBlockQuantized": _Operator((2, 3), (0,), {0: _rows("bits")}),
    "DynamicQuantizeLSTM": _Operator((8, 9, 10, 11)),
    "QAttention": _Operator((3, 4, 6, 7)),
    "QEmbedLayerNormalization": _Operator(tuple(range(8, 18))),
    "MulInteger": _Operator((1, 3)),
    "GemmFloat8": _Operator((3, 4, 5)),
    "QLinearAdd": _Operator((1, 2, 4, 5, 6, 7)),
    "QLinearMul": _Operator((1, 2, 4, 5, 6, 7)),
    "QLinearWhere": _Operator((2, 3, 5, 6, 7, 8)),
    **dict.fromkeys(
        (
            *("QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearLeakyRelu"),
            *("QLinearReduceMean", "QLinearSigmoid", "QLinearSoftmax"),
        ),
        _Operator((1, 2, 3, 4)),
    ),
    "QLinearConcat": _Operator((0, 1), triples_from=2),
    "QuantizeWithOrder": _Operator((1,)),
    "DequantizeWithOrder": _Operator((1,)),
    "QOrderedGelu": _Operator((1, 2)),
    "QOrderedLayerNormalization": _Operator((1, 4)),
    "QOrderedMatMul": _Operator((1, 3, 4, 7)),
    "QOrderedAttention": _Operator((1, 2, 3, 4, 8, 9, 10, 14, 15, 16)),
    "QOrderedLongformerAttention": _Operator((1, 3, 5, 6, 9, 11, 13)),
    # The scales of a quantized cache.
    "GroupQueryAttention": _Operator((12, 13)),
    "PagedAttention": _Operator((14, 15)),
    "SparsePagedAttention": _Operator((19, 20)),
    "DynamicSparseAttention": _Operator((18, 19)),
    # These keep scales among the weights, in blocks of many formats.
    "MatMulPacked": _Operator((2,), packed={1: _unknown}),
    "GatherPacked": _Operator((), packed={0: _unknown}),
    "MoEPacked": _Operator((), packed=dict.fromkeys((2, 3, 4), _unknown)),
    "DequantizeBFP": _Operator((), packed={0: _unknown}),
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
        """Returns a tensor's role. Integers under 16 bits are weights, as no index is so narrow."""
        if not shape or self.kind == "scale":
            return "buffer" if shape else "state"
        kind = dtypes.kind(dtype)
        is_narrow = kind == "int" and (dtypes.BITS[dtype] or 0) <= 8 and self.kind != "mask"
        is_weight = kind not in ("int", "bool") or is_narrow or self.kind == "weight"
        return "model" if is_weight else "state"

    def original(self, stored: Tensor) -> Original | None:
        """Returns what its node says is packed in a tensor, or `None` if nothing is."""
        if not self.packing or stored.dtype != "uint8":
            return None
        packing, attributes = self.packing
        return packing(sizes(stored), attributes)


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
                scales += operator.scales_among(inputs)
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
