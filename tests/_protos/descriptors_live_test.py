"""Holds each declared field to the real one of the same number."""

import importlib

import tensorflow as tf
from absl.testing import absltest, parameterized
from tensorflow.core.framework import types_pb2

from fedcount._core import dtypes
from fedcount._protos import data_types, federated, tensorflow
from tests.support import live

_FEDERATED = "tensorflow_federated.proto.v0" if live.IS_TFF else "federated_language.proto"
# Parsed later, read as a plain number, or gone from today's protos.
_LOOSER = {"Computation.type", "BundleHeaderProto.endianness", "Selection.name"}


def is_repeated(field):
    return (
        field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED
    )


class DescriptorsTest(parameterized.TestCase):
    @parameterized.parameters(
        (federated.schema, "Computation0", f"{_FEDERATED}.computation_pb2"),
        (federated.schema, "Type0", f"{_FEDERATED}.computation_pb2"),
        (tensorflow.graphs, "SavedModel", "tensorflow.core.protobuf.saved_model_pb2"),
        (tensorflow.graphs, "VariableDef", "tensorflow.core.framework.variable_pb2"),
        (tensorflow.checkpoints, "BundleHeaderProto", "tensorflow.core.protobuf.tensor_bundle_pb2"),
        (tensorflow.checkpoints, "BundleEntryProto", "tensorflow.core.protobuf.tensor_bundle_pb2"),
        (
            tensorflow.checkpoints,
            "SavedTensorSlices",
            "tensorflow.core.util.saved_tensor_slice_pb2",
        ),
        (
            tensorflow.checkpoints,
            "CheckpointState",
            "tensorflow.python.training.checkpoint_state_pb2",
        ),
        (
            tensorflow.checkpoints,
            "TrackableObjectGraph",
            "tensorflow.core.protobuf.trackable_object_graph_pb2",
        ),
    )
    def test_fields(self, schema, name, module):
        real_root = getattr(importlib.import_module(module), name.rstrip("0")).DESCRIPTOR
        pairs = [(schema()[name].DESCRIPTOR, real_root)]
        for ours, real in pairs:
            for field in ours.fields:
                label = f"{real.name}.{field.name}"
                if label in _LOOSER:
                    continue
                theirs = real.fields_by_number[field.number]
                self.assertEqual(
                    (field.name, is_repeated(field)), (theirs.name, is_repeated(theirs)), label
                )
                if not (field.type == field.TYPE_BYTES and theirs.message_type is real_root):
                    self.assertEqual(field.type, theirs.type, label)
                if field.message_type and (field.message_type, theirs.message_type) not in pairs:
                    pairs.append((field.message_type, theirs.message_type))

    def test_every_kind_of_computation_and_type_is_declared(self):
        real = importlib.import_module(f"{_FEDERATED}.computation_pb2")
        for name in ("Computation", "Type"):
            ours = federated.schema()[f"{name}0"].DESCRIPTOR
            self.assertCountEqual(
                ours.fields_by_name, getattr(real, name).DESCRIPTOR.fields_by_name
            )

    def test_every_dtype_has_its_name_and_size(self):
        ours = tensorflow.graphs()["TensorProto"].DESCRIPTOR.fields_by_name["dtype"].enum_type
        for constant, number in types_pb2.DataType.items()[1:]:
            self.assertEqual(ours.values_by_name[constant].number, number)
            if (
                number < data_types.REFERENCE_OFFSET
                and dtypes.BITS[name := data_types.dtype_of(number)]
            ):
                real = tf.dtypes.DType(number)
                # TensorFlow gives a 2-bit or 4-bit value a whole byte in memory.
                self.assertEqual((name, max(1, dtypes.BITS[name] // 8)), (real.name, real.size))


if __name__ == "__main__":
    absltest.main()
