"""TensorFlow's messages. Fields that aren't declared survive a binary round trip."""

import functools

from fedcount._protos.schema import Schema

_TENSOR = {
    "TensorShapeProto": "repeated Dim dim=2; bool unknown_rank=3",
    "Dim": "int64 size=1; string name=2",
    "TensorProto": """DataType dtype=1; TensorShapeProto tensor_shape=2;
        int32 version_number=3; bytes tensor_content=4; repeated float float_val=5;
        repeated double double_val=6; repeated int32 int_val=7;
        repeated bytes string_val=8; repeated float scomplex_val=9;
        repeated int64 int64_val=10; repeated bool bool_val=11;
        repeated double dcomplex_val=12; repeated int32 half_val=13;
        repeated uint32 uint32_val=16; repeated uint64 uint64_val=17;
        bytes float8_val=18""",
    "ObjectReference": "int32 node_id=1; string local_name=2",
    "SlotVariableReference": """int32 original_variable_node_id=1; string slot_name=2;
        int32 slot_variable_node_id=3""",
}
_CHECKPOINT = {
    "BundleHeaderProto": "int32 num_shards=1; int32 endianness=2",
    "BundleEntryProto": """DataType dtype=1; TensorShapeProto shape=2; int32 shard_id=3;
        int64 offset=4; int64 size=5; fixed32 crc32c=6;
        repeated TensorSliceProto slices=7""",
    "TensorSliceProto": "repeated Extent extent=1",
    "Extent": "int64 start=1; has_length: int64 length=2",
    "SavedTensorSlices": "SavedTensorSliceMeta meta=1; SavedSlice data=2",
    "SavedTensorSliceMeta": "repeated SavedSliceMeta tensor=1",
    "SavedSliceMeta": """string name=1; TensorShapeProto shape=2; DataType type=3;
        repeated TensorSliceProto slice=4""",
    "SavedSlice": "string name=1; TensorSliceProto slice=2; TensorProto data=3",
    "CheckpointState": "string model_checkpoint_path=1",
    "TrackableObjectGraph": "repeated TrackableObject nodes=1",
    "TrackableObject": """repeated ObjectReference children=1;
        repeated SerializedTensor attributes=2;
        repeated SlotVariableReference slot_variables=3""",
    "SerializedTensor": "string name=1; string full_name=2; string checkpoint_key=3",
}
# More than counting needs, so that a graph read from text can be written as binary.
_GRAPH = {
    "GraphDef": """repeated NodeDef node=1; FunctionDefLibrary library=2; int32 version=3;
        VersionDef versions=4""",
    "VersionDef": "int32 producer=1; int32 min_consumer=2; repeated int32 bad_consumers=3",
    "NodeDef": """string name=1; string op=2; repeated string input=3; string device=4;
        map<string,AttrValue> attr=5; ExperimentalDebugInfo experimental_debug_info=6""",
    "ExperimentalDebugInfo": """repeated string original_node_names=1;
        repeated string original_func_names=2""",
    "AttrValue": """value: ListValue list=1; value: bytes s=2; value: int64 i=3;
        value: float f=4; value: bool b=5; value: DataType type=6;
        value: TensorShapeProto shape=7; value: TensorProto tensor=8;
        value: string placeholder=9; value: NameAttrList func=10""",
    "ListValue": """repeated bytes s=2; repeated int64 i=3; repeated float f=4;
        repeated bool b=5; repeated DataType type=6; repeated TensorShapeProto shape=7;
        repeated TensorProto tensor=8; repeated NameAttrList func=9""",
    "NameAttrList": "string name=1; map<string,AttrValue> attr=2",
    "FunctionDefLibrary": """repeated FunctionDef function=1;
        repeated GradientDef gradient=2; repeated RegisteredGradient registered_gradients=3""",
    "GradientDef": "string function_name=1; string gradient_func=2",
    "RegisteredGradient": "string gradient_func=1; string registered_op_type=2",
    "FunctionDef": """OpDef signature=1; repeated NodeDef node_def=3;
        map<string,string> ret=4; map<string,AttrValue> attr=5;
        map<string,string> control_ret=6; map<uint32,ArgAttrs> arg_attr=7;
        map<uint32,uint32> resource_arg_unique_id=8""",
    "ArgAttrs": "map<string,AttrValue> attr=1",
    "OpDef": """string name=1; repeated ArgDef input_arg=2; repeated ArgDef output_arg=3;
        repeated AttrDef attr=4; string summary=5; string description=6;
        bool is_aggregate=16; bool is_stateful=17; bool is_commutative=18;
        bool allows_uninitialized_input=19; repeated string control_output=20;
        bool is_distributed_communication=21""",
    "ArgDef": """string name=1; string description=2; DataType type=3; string type_attr=4;
        string number_attr=5; string type_list_attr=6; repeated DtypeAndShape handle_data=7;
        bool is_ref=16""",
    "DtypeAndShape": "DataType dtype=1; TensorShapeProto shape=2",
    "AttrDef": """string name=1; string type=2; AttrValue default_value=3;
        string description=4; bool has_minimum=5; int64 minimum=6;
        AttrValue allowed_values=7""",
    "SavedModel": "int64 saved_model_schema_version=1; repeated MetaGraphDef meta_graphs=2",
    "MetaGraphDef": """MetaInfoDef meta_info_def=1; GraphDef graph_def=2;
        map<string,CollectionDef> collection_def=4; map<string,SignatureDef> signature_def=5;
        SavedObjectGraph object_graph_def=7""",
    "MetaInfoDef": "repeated string tags=4",
    "CollectionDef": "kind: NodeList node_list=1; kind: BytesList bytes_list=2",
    "NodeList": "repeated string value=1",
    "BytesList": "repeated bytes value=1",
    "VariableDef": "string variable_name=1; SaveSliceInfoDef save_slice_info_def=4",
    "SaveSliceInfoDef": "string full_name=1; repeated int64 full_shape=2",
    "SignatureDef": """map<string,TensorInfo> inputs=1; map<string,TensorInfo> outputs=2;
        string method_name=3""",
    "TensorInfo": "encoding: string name=1; DataType dtype=2; TensorShapeProto tensor_shape=3",
    "SavedObjectGraph": "repeated SavedObject nodes=1",
    "SavedObject": """repeated ObjectReference children=1;
        repeated SlotVariableReference slot_variables=3; kind: SavedUserObject user_object=4;
        kind: SavedVariable variable=7""",
    "SavedUserObject": "string identifier=1; string metadata=3",
    # keras_metadata.pb, which Keras 2 writes beside saved_model.pb.
    "SavedMetadata": "repeated KerasObject nodes=1",
    "KerasObject": "int32 node_id=2; string metadata=5",
    "SavedVariable": "bool trainable=3; string name=6",
}


@functools.cache
def checkpoints() -> Schema:
    return Schema(_TENSOR | _CHECKPOINT)


@functools.cache
def graphs() -> Schema:
    return Schema(_TENSOR | _GRAPH)
