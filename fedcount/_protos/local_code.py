"""As much of a computation's TensorFlow code as shows where each of its results comes from."""

import functools

from fedcount._protos.schema import Schema

# A block of TensorFlow code. Each schema adds as much of `GraphDef` and `AttrValue` as it reads.
BLOCK = {
    "TensorFlow": "PackedGraph graph_def=1; Binding parameter=2; Binding result=3",
    "PackedGraph": "GraphDef value=2",
    "Binding": "binding: StructBinding struct=1; binding: TensorBinding tensor=2",
    "StructBinding": "repeated Binding element=1",
    "TensorBinding": "string tensor_name=1",
    "NodeDef": """string name=1; string op=2; repeated string input=3;
        map<string,AttrValue> attr=5""",
}


@functools.cache
def schema() -> Schema:
    return Schema(
        {
            **BLOCK,
            "GraphDef": "repeated NodeDef node=1",
            "AttrValue": "TensorProto tensor=8",
            "TensorProto": """TensorShapeProto tensor_shape=2; repeated float float_val=5;
                repeated double double_val=6; repeated int32 int_val=7;
                repeated int64 int64_val=10; repeated uint32 uint32_val=16;
                repeated uint64 uint64_val=17""",
            "TensorShapeProto": "repeated Dim dim=2",
            "Dim": "",
        }
    )
