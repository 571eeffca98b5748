"""As much of a computation's TensorFlow code as shows which inputs reach which results."""

import functools

from fedcount._protos.schema import Schema


@functools.cache
def schema() -> Schema:
    return Schema(
        {
            "TensorFlow": "PackedGraph graph_def=1; Binding parameter=2; Binding result=3",
            "PackedGraph": "GraphDef value=2",
            "Binding": "binding: StructBinding struct=1; binding: TensorBinding tensor=2",
            "StructBinding": "repeated Binding element=1",
            "TensorBinding": "string tensor_name=1",
            "GraphDef": "repeated NodeDef node=1; FunctionDefLibrary library=2",
            "NodeDef": """string name=1; string op=2; repeated string input=3;
                map<string,AttrValue> attr=5""",
            "AttrValue": "ListValue list=1; NameAttrList func=10",
            "ListValue": "repeated NameAttrList func=9",
            "NameAttrList": "string name=1",
            "FunctionDefLibrary": "repeated FunctionDef function=1",
            "FunctionDef": """OpDef signature=1; repeated NodeDef node_def=3;
                map<string,string> ret=4""",
            "OpDef": "string name=1; repeated ArgDef input_arg=2; repeated ArgDef output_arg=3",
            "ArgDef": "string name=1",
        }
    )
