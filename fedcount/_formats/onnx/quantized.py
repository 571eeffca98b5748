"""Tells an ONNX graph's quantized weights from its other integers, by how they are used."""

import re
from collections.abc import Iterable
from typing import Any

from fedcount._core import dtypes

_BOOL = 9
# An operator: its inputs that are quantized, which a bias of 32 bits is too.
_QUANTIZED_INPUTS = {
    "DequantizeLinear": (0, 2),
    "QLinearConv": (3, 5, 8),
    "QLinearConvTranspose": (3, 5, 8),
    "QGemm": (3, 5, 6),
    "MatMulNBits": (1, 3),
    "GatherBlockQuantized": (0, 3),
}
# Their second input has several weights in each element.
_PACKED_PRODUCTS = frozenset(["MatMulNBits", "MatMulBnb4", "MatMulFpQ4"])
_INTEGER_PRODUCTS = frozenset(["MatMulInteger", "ConvInteger"])
# These pass on values of their first input unchanged.
_MOVES = re.compile(r"Identity|Reshape|Transpose|Flatten|(Uns|S)queeze|Slice|Gather|Expand|Tile")


def is_narrow_integer(dtype: str) -> bool:
    """Shapes, axes and indices have 32 or 64 bits, so a narrower integer is quantized."""
    return dtypes.kind(dtype) == "int" and (dtypes.BITS[dtype] or 0) <= 8


class Uses:
    def __init__(self, nodes: Iterable[Any]) -> None:
        sources: dict[str, str] = {}
        weights: list[str] = []
        masks: list[str] = []
        products: set[str] = set()
        self.packed: list[str] = []
        for node in nodes:
            op, inputs = node.op_type, node.input
            if op in _PACKED_PRODUCTS:
                self.packed += inputs[1:2]
            if op in _QUANTIZED_INPUTS:
                weights += [inputs[at] for at in _QUANTIZED_INPUTS[op] if at < len(inputs)]
            elif op in _INTEGER_PRODUCTS:
                products.update(node.output)
            elif op == "Add" and not products.isdisjoint(inputs):
                weights += inputs
            elif op == "Cast" and any(a.name == "to" and a.i == _BOOL for a in node.attribute):
                masks += inputs
            elif inputs and node.output and _MOVES.fullmatch(op):
                sources[node.output[0]] = inputs[0]
        self._weights = _with_sources(weights, sources)
        self._masks = _with_sources(masks, sources)

    def is_quantized(self, name: str) -> bool | None:
        """Returns `None` where the value's use doesn't tell."""
        if name in self._weights:
            return True
        return False if name in self._masks else None


def _with_sources(names: list[str], sources: dict[str, str]) -> set[str]:
    found: set[str] = set()
    pending = list(names)
    while pending:
        name = pending.pop()
        if name not in found:
            found.add(name)
            pending.append(sources.get(name, name))
    return found
