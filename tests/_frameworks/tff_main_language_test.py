"""federated-language beside a TFF that has no `types`, as its main branch has none.

That branch isn't published, and needs Bazel to build, so an empty module takes its name here.
"""

import sys
import types

import numpy as np
from absl.testing import absltest

import fedcount
from tests.support import live


class MainBranchTest(absltest.TestCase):
    def test_arrays_types_and_computations_count_as_without_it(self):
        tff = types.ModuleType("tensorflow_federated")
        sys.modules[tff.__name__] = tff
        self.addCleanup(sys.modules.pop, tff.__name__)
        vector = live.at_clients(live.tensor(10))
        summed = live.lang.federated_computation(lambda x: live.lang.federated_sum(x), vector)
        self.assertEqual(fedcount.describe({"w": np.ones([2, 3])}).parameters, 6)
        self.assertEqual(fedcount.count_tensors_in_type(vector)["parameters"], 10)
        self.assertEqual(fedcount.payload(summed).up.bytes, 40)


if __name__ == "__main__":
    absltest.main()
