"""The `Computation` of TFF 0.87 and federated-language, which number it alike.

Fields and oneofs keep their real names, so the same code reads the libraries' own
messages. A field that holds a computation or a type may give either a message or bytes.
"""

import functools
from typing import Any

from fedcount._core import limits
from fedcount._protos.schema import Schema, unrolled

# Three messages make one level at most, which keeps a parse within protobuf's 100.
_COMPUTATION_LEVELS = 24
_TYPE_LEVELS = 12

_COMPUTATION = {
    "Computation": """bytes type=1; computation: Opaque tensorflow=2;
        computation: Intrinsic intrinsic=3; computation: Lambda lambda=4;
        computation: Block block=5; computation: Reference reference=6;
        computation: Call call=7; computation: Struct struct=8;
        computation: Selection selection=9; computation: Opaque data=10;
        computation: Opaque placement=11; computation: Opaque xla=12;
        computation: Literal literal=14""",
    "Lambda": "string parameter_name=1; Computation result=2",
    "Block": "repeated Named local=1; Computation result=2",
    "Call": "Computation function=1; given: Computation argument=2",
    "Struct": "repeated Named element=1",
    "Named": "string name=1; Computation value=2",
    # Early releases of TFF could select by name. It is declared so as to be refused.
    "Selection": "Computation source=1; string name=2; int32 index=3",
}
_TYPE = {
    "Type": """type: FunctionType function=1; type: StructType struct=2;
        type: SequenceType sequence=3; type: TensorType tensor=4;
        type: AbstractType abstract=5; type: Opaque placement=6;
        type: FederatedType federated=7""",
    "FunctionType": "given: Type parameter=1; Type result=2",
    "StructType": "repeated NamedType element=1",
    "NamedType": "string name=1; Type value=2",
    "SequenceType": "Type element=1",
    "FederatedType": "PlacementSpec placement=1; bool all_equal=2; Type member=3",
}
_FLAT = {
    "Opaque": "",
    "Intrinsic": "string uri=1",
    "Reference": "string name=1",
    "TensorType": "DataType dtype=1; repeated int64 dims=2; bool unknown_rank=3",
    "AbstractType": "string label=1",
    "PlacementSpec": "Placement value=2",
    "Placement": "string uri=1",
    "Literal": "Array value=1",
    "Array": """DataType dtype=1; kind: IntList int8_list=4; kind: IntList int16_list=5;
        kind: IntList int32_list=6; kind: Int64List int64_list=7;
        kind: IntList uint8_list=8; kind: IntList uint16_list=9;
        kind: Uint32List uint32_list=10; kind: Uint64List uint64_list=11;
        kind: bytes content=18""",
    "IntList": "repeated int32 value=1",
    "Int64List": "repeated int64 value=1",
    "Uint32List": "repeated uint32 value=1",
    "Uint64List": "repeated uint64 value=1",
}


@functools.cache
def schema() -> Schema:
    return Schema(
        unrolled(_COMPUTATION, "Computation", _COMPUTATION_LEVELS)
        | unrolled(_TYPE, "Type", _TYPE_LEVELS)
        | _FLAT
    )


def is_computation(data: bytes) -> bool:
    """Whether `data` is a serialized computation.

    Random bytes can parse as a message; only a computation has a body and a type.
    """
    message = schema().try_parse("Computation0", data)
    if message is None or not message.WhichOneof("computation"):
        return False
    signature = schema().try_parse("Type0", message.type)
    return signature is not None and bool(signature.function.result.WhichOneof("type"))


class Parser:
    """Parses the levels that came as bytes, and counts that work against a limit."""

    def __init__(self, size: int = 0) -> None:
        # A large file may be parsed a few times over, whatever the limit.
        self._parsed = -8 * size
        self._types: dict[bytes, Any] = {}  # A round has the same few types at many nodes.

    def computation(self, node: Any) -> Any:
        return self._parse("Computation0", node) if type(node) is bytes else node

    def type(self, node: Any) -> Any:
        if type(node) is not bytes:
            return node
        if node not in self._types:
            self._types[node] = self._parse("Type0", node)
        return self._types[node]

    def _parse(self, name: str, data: bytes) -> Any:
        self._parsed += len(data)
        limits.REPARSED_BYTES.check(self._parsed)
        return schema().parse(name, data, "a part of the computation")
