"""No function of NumPy or PyTorch whose result's size follows its values is taken for safe."""

import json
import os
import subprocess
import sys

from absl.testing import absltest, parameterized

from tests.support import base


class FunctionsTest(base.TestCase):
    @parameterized.parameters(
        ("numpy", 400, "numpy.unique numpy.repeat numpy.linalg.eig numpy.ndarray.nonzero"),
        ("torch", 800, "torch.repeat_interleave torch.topk torch.Tensor.to_sparse torch.where"),
    )
    def test(self, library, least_called, known_to_differ):
        shown = subprocess.run(
            [sys.executable, "-m", "tests.support.function_walk", library],
            env=os.environ | {"PYTHONPATH": str(base.ROOT), "OMP_NUM_THREADS": "1"},
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(shown.returncode, 0, shown.stderr[-2000:])
        found = json.loads(shown.stdout.splitlines()[-1])
        self.assertEmpty(found["wrong"])
        self.assertGreater(found["called"], least_called)
        self.assertContainsSubset(known_to_differ.split(), found["differed"])


if __name__ == "__main__":
    absltest.main()
