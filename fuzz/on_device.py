"""Small ONNX and TFLite models to start from, written without either library."""

import struct

import flatbuffers

from tests.support.wire import field

_FLOAT, _INT8, _INT32, _FLOAT16, _INT4 = 1, 3, 6, 10, 22


def _tensor(name: str, dtype: int, size: int, values: bytes) -> bytes:
    return field(1, size) + field(2, dtype) + field(8, name) + values


def _node(op: str, *attributes: bytes, name: str = "q") -> bytes:
    rest = b"".join(field(5, attribute) for attribute in attributes)
    return field(1, name) + field(2, f"{name}_out") + field(4, op) + rest


def onnx_seeds() -> list[bytes]:
    floats = _tensor("w", _FLOAT, 2, field(9, struct.pack("<2f", 1, 2)))
    external = field(13, field(1, "location") + field(2, "input")) + field(14, 1)
    initializers = [
        floats,
        _tensor("q", _INT32, 2, field(5, 1) + field(5, 2)),
        _tensor("h", _FLOAT16, 1, field(5, 0x3C00)),
        _tensor("n", _INT4, 3, field(9, b"\x7f\x01")),
        _tensor("e", _INT8, 4, external + field(13, field(1, "offset") + field(2, "2"))),
    ]
    constant = _node("Constant", field(1, "value") + field(5, floats))
    nodes = [
        _node("DequantizeLinear"),
        _node("Constant", field(1, "value_ints") + field(8, 3) + field(20, 7), name="c"),
        _node("If", field(1, "then_branch") + field(6, field(1, constant))),
        _node("F", field(1, "a") + field(7, bytes(4))),
    ]
    graph = b"".join([*(field(1, node) for node in nodes), *(field(5, t) for t in initializers)])
    graph += field(15, field(1, floats) + field(3, 9))
    function = field(1, "F") + field(7, _node("Constant", field(1, "value") + field(21, "a")))
    # Values this long are left in the file when it is parsed.
    long = field(5, _tensor("long", _INT8, 4096, field(9, bytes(4096))))
    return [
        field(1, 10) + field(7, body) + field(8, field(2, 21)) + field(25, function)
        for body in (graph, long)
    ]


def tflite_seeds() -> list[bytes]:
    builder = flatbuffers.Builder(0)

    def table(offsets: dict[int, int], numbers: dict[int, int] | None = None) -> int:
        builder.StartObject(11)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, number in (numbers or {}).items():
            builder.PrependUint64Slot(slot, number, 0)
        return builder.EndObject()

    def vector(items: list[int], prepend=builder.PrependUOffsetTRelative) -> int:
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            prepend(item)
        # Before 2.0, flatbuffers wants the length again.
        return (
            builder.EndVector()
            if hasattr(builder, "vectorNumElems")
            else builder.EndVector(len(items))
        )

    def tensor(name: str, dtype: int, size: int, buffer: int) -> int:
        scaled = table({2: vector([1], builder.PrependFloat32)})
        shape = vector([size], builder.PrependInt32)
        return table({0: shape, 3: builder.CreateString(name), 4: scaled}, {1: dtype, 2: buffer})

    float32, int8, int4 = 0, 9, 17
    values = builder.CreateByteVector(struct.pack("<2f", 1, 2))
    buffers = vector([table({}), table({0: values}), table({}, {1: 4, 2: 2})])
    tensors = [tensor("w", float32, 2, 1), tensor("same", int8, 8, 1), tensor("n", int4, 3, 2)]
    subgraph = table({0: vector(tensors), 4: builder.CreateString("main")})
    codes = vector([table({1: builder.CreateString("op")})])
    builder.Finish(table({1: codes, 2: vector([subgraph, subgraph]), 4: buffers}), b"TFL3")
    return [bytes(builder.Output())]
