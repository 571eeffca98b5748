"""As much of a computation's TensorFlow code as shows which inputs reach which results."""

import functools

from fedcount._protos.local_code import BLOCK
from fedcount._protos.schema import Schema


@functools.cache
def schema() -> Schema:
    return Schema(
        {
            **BLOCK,
            "GraphDef": "repeated NodeDef node=1; FunctionDefLibrary library=2",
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
