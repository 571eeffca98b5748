"""`compare` takes TFF's own objects."""

import numpy as np
import tensorflow_federated as tff
from absl.testing import absltest

import fedcount
from tests.support import live  # noqa: F401


class ComparisonTest(absltest.TestCase):
    def test_a_process_and_a_function_that_builds_one(self):
        values = tff.TensorType(np.int32, [1000])
        modular = tff.aggregators.SecureModularSumFactory(modulus=256)
        plain = tff.aggregators.SumFactory().create(values)
        entries = {"plain": plain, "modular": lambda: modular.create(values)}
        first, second = fedcount.compare(entries, clients=10).to_dict()["entries"]
        self.assertEqual(first["traffic"]["server_per_round"]["up"], 10 * 4000)
        self.assertEqual(second["traffic"]["secure_protocol_bytes"], 66 * 32 + 1000)
        with self.assertRaisesRegex(TypeError, r"modular: .*payload\(factory, value_type\)"):
            fedcount.compare({"plain": plain, "modular": modular})


if __name__ == "__main__":
    absltest.main()
