"""Older releases of TFF in this process, whose dtypes are TensorFlow's."""

import tensorflow as tf
import tensorflow_federated as tff
from absl.testing import absltest, parameterized
from tensorflow_federated.python.core.impl.types import type_analysis

import fedcount
import fedcount.testing
from tests.support import base, old_rounds

TRAINABLE, FROZEN = 10 * 6 + 6, 6 * 2 + 2


class OldTffTest(base.TestCase):
    @parameterized.parameters((None,), (lambda tensor: tensor.dtype == tf.float32,))
    def test_a_type_counts_as_tff_counts_it(self, tensor_filter):
        for type_spec in (old_rounds.MIXED, old_rounds.bitwidth().type_signature):
            self.assertEqual(
                fedcount.count_tensors_in_type(type_spec, tensor_filter),
                type_analysis.count_tensors_in_type(type_spec, tensor_filter),
            )

    def test_unknown_ranks_and_dimensions(self):
        type_spec = tff.to_type([tf.TensorSpec(None), tf.TensorSpec([0, None]), tf.TensorSpec([0])])
        self.assertEqual(
            fedcount.count_tensors_in_type(type_spec),
            type_analysis.count_tensors_in_type(type_spec),
        )
        self.assertEqual([t.shape for t in fedcount.describe(type_spec)], [None, (0, None), (0,)])

    def test_a_model(self):
        for model in (old_rounds.model_fn, old_rounds.model_fn(), old_rounds.network):
            self.assertEqual(fedcount.parameter_count_from_model(model)["parameters"], TRAINABLE)
            self.assertEqual(fedcount.describe(model).parameters, TRAINABLE + FROZEN)

    def test_the_assertions(self):
        for value_type in ("float32[1000]", tff.TensorType(tf.float32, [1000])):
            form = fedcount.testing.assert_aggregated_scalar_count(
                old_rounds.mean(), 1002, 1001, value_type=value_type
            )
            self.assertIsInstance(form, tff.backends.mapreduce.MapReduceForm)
        fedcount.testing.assert_payload(old_rounds.mean(), value_type="bfloat16[10]", max_up=24)
        with self.assertRaises(AssertionError):
            fedcount.testing.assert_payload(old_rounds.mean(), value_type="float32[10]", max_up=43)

    def test_a_process_agrees_with_its_form_and_with_its_file(self):
        process = old_rounds.fed_avg()
        sent = fedcount.payload(process)
        self.assertEqual(sent.down.elements, TRAINABLE + FROZEN)
        self.assertEqual(sent.up.elements, fedcount.aggregated_scalar_count(process))
        fedcount.save_computation(process, "round.pb")
        self.assertEqual(fedcount.payload("round.pb"), sent)

    @parameterized.parameters(
        ("bitwidth", [12, 12]),
        ("widths_in_a_struct", [2, 16]),
        ("widths_from_one_function", [2, 16]),
        ("max_input", [8, 8]),
        ("modulus", [10]),
    )
    def test_a_secure_sums_width(self, name, bits):
        sent = fedcount.payload(getattr(old_rounds, name))
        self.assertEqual(([tensor.bits for tensor in sent.up], sent.warnings), (bits, ()))

    def test_a_width_that_is_computed_stays_unknown(self):
        sent = fedcount.payload(old_rounds.computed_width)
        self.assertEqual(sent.up.packed_bytes, 400)
        self.assertIn("is not a constant", sent.warnings[0])

    def test_files(self):
        network = old_rounds.network()
        network.save("m.h5")
        network.save_weights("checkpoint/m")
        tf.saved_model.save(network, "saved")
        self.write("m.tflite", tf.lite.TFLiteConverter.from_saved_model("saved").convert())
        for path in ("m.h5", "checkpoint", "saved"):
            self.assertEqual(fedcount.read(path).parameters, TRAINABLE + FROZEN, path)
        # The converter drops biases that are all 0.
        self.assertEqual(fedcount.read("m.tflite").parameters, 10 * 6 + 6 * 2)


if __name__ == "__main__":
    absltest.main()
