"""The messages of ONNX that hold tensors, or lead to them."""

import functools

from fedcount._protos import skimming
from fedcount._protos.schema import Schema

_MESSAGES = {
    "ModelProto": """int64 ir_version=1; GraphProto graph=7;
        repeated OperatorSetIdProto opset_import=8;
        repeated TrainingInfoProto training_info=20; repeated FunctionProto functions=25""",
    "OperatorSetIdProto": "int64 version=2",
    "TrainingInfoProto": "GraphProto initialization=1; GraphProto algorithm=2",
    "FunctionProto": """string name=1; repeated NodeProto node=7; string domain=10;
        repeated AttributeProto attribute_proto=11; string overload=13""",
    "GraphProto": """repeated NodeProto node=1; repeated TensorProto initializer=5;
        repeated SparseTensorProto sparse_initializer=15""",
    "NodeProto": """repeated string input=1; repeated string output=2; string name=3;
        string op_type=4; repeated AttributeProto attribute=5; string domain=7;
        string overload=8""",
    "AttributeProto": """string name=1; float f=2; int64 i=3; TensorProto t=5; GraphProto g=6;
        repeated float floats=7; repeated int64 ints=8; repeated TensorProto tensors=10;
        repeated GraphProto graphs=11; int32 type=20; string ref_attr_name=21;
        SparseTensorProto sparse_tensor=22""",
    "TensorProto": f"""repeated int64 dims=1; int32 data_type=2; repeated float float_data=4;
        repeated int32 int32_data=5; repeated int64 int64_data=7; string name=8;
        bytes raw_data=9; repeated double double_data=10; repeated uint64 uint64_data=11;
        repeated StringStringEntryProto external_data=13; int32 data_location=14;
        {skimming.DECLARATION}""",
    "SparseTensorProto": "TensorProto values=1; repeated int64 dims=3",
    "StringStringEntryProto": "string key=1; string value=2",
}
# A packed list of floats or doubles has the same bytes as `raw_data`.
BULK_FIELDS = frozenset(["raw_data", "float_data", "double_data"])
# The fields that hold a tensor, if they have these bytes. A node's are its `op_type`.
TENSOR_FIELDS = {"initializer": b"", "sparse_initializer": b"", "node": b"\x22\x08Constant"}


@functools.cache
def schema() -> Schema:
    return Schema(_MESSAGES)
