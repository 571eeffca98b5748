"""Holds the reader's table of quantized operators to ONNX Runtime's own schemas."""

import re

import numpy as np
from absl.testing import absltest
from onnx import helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

import fedcount
from tests.support import base

OF_A_QUANTIZER = re.compile("scale|zero_point|absmax|^g_idx", re.IGNORECASE)
# These have "scale" in their names, but are learned, or are no quantizer's.
LEARNED = re.compile(r"[Ss]cale|(\w+_)?norm_scale|decay_scale|scale_grad_by_freq")
RESIZING = ("Resize", "Upsample")


def newest_schemas():
    by_age = sorted(get_all_operator_schema(), key=lambda schema: schema.since_version)
    return {(schema.domain, schema.name): schema for schema in by_age}.values()


class SchemasTest(base.TestCase):
    def read(self, operator, names, dtype="f4"):
        arrays = [numpy_helper.from_array(np.ones([4, 4], dtype), name) for name in names]
        graph = helper.make_graph([helper.make_node(operator, names, ["y"])], "g", [], [], arrays)
        return fedcount.read(self.write("m.onnx", helper.make_model(graph).SerializeToString()))

    def test_each_scale_and_zero_point_is_a_buffer_and_nothing_else_is(self):
        checked = set()
        for schema in newest_schemas():
            names = [one.name for one in schema.inputs]
            expected = {n for n in names if OF_A_QUANTIZER.search(n) and not LEARNED.fullmatch(n)}
            # Its shape is a tensor, which describes the packing.
            expected |= {"B_shape"} if schema.name == "MatMulFpQ4" else set()
            if any(map(OF_A_QUANTIZER.search, names)) and schema.name not in RESIZING:
                with self.subTest(schema.name):
                    buffers = self.read(schema.name, names).where(role="buffer")
                    self.assertEqual({tensor.path for tensor in buffers}, expected)
                checked.add(schema.name)
        self.assertContainsSubset({"DynamicQuantizeLSTM", "QAttention", "QMoE"}, checked)

    def test_no_input_that_is_described_as_packed_counts_as_it_is_stored(self):
        checked = set()
        for schema in newest_schemas():
            for one in schema.inputs:
                is_packed = re.search("packed .*weight|weight.* packed", one.description, re.I)
                if is_packed and set(one.types) == {"tensor(uint8)"} and "zero" not in one.name:
                    with self.subTest(f"{schema.name}.{one.name}"):
                        held = self.read(schema.name, [i.name for i in schema.inputs], "u1")
                        self.assertNotEqual(held.where(path=one.name)[0].shape, (4, 4))
                    checked.add(schema.name)
        self.assertContainsSubset({"MatMulPacked", "GatherPacked"}, checked)

    def test_any_number_of_inputs_each_with_its_scale(self):
        names = ["y_scale", "y_zero", "a", "a_scale", "a_zero", "b", "b_scale", "b_zero"]
        weights = self.read("QLinearConcat", names, "u1").where(role="model")
        self.assertEqual([tensor.path for tensor in weights], ["a", "b"])


if __name__ == "__main__":
    absltest.main()
