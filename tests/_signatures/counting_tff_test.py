import random

import tensorflow as tf
from absl.testing import absltest
from tensorflow_federated.python.core.impl.types import type_analysis

import fedcount
from tests.support.live import random_type


class OriginalTest(absltest.TestCase):
    def test_counts_and_calls_the_filter_as_the_original_does(self):
        for seed in range(1000):
            type_spec = random_type(random.Random(seed))
            results = []
            for count in (fedcount.count_tensors_in_type, type_analysis.count_tensors_in_type):
                seen = []

                def is_float(tensor, seen=seen):
                    seen.append(id(tensor))
                    return tensor.dtype == tf.float32

                results.append((count(type_spec), count(type_spec, tensor_filter=is_float), seen))
            self.assertEqual(*results, type_spec)


if __name__ == "__main__":
    absltest.main()
