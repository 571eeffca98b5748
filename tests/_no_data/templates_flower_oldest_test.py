"""The apps that `flwr new` writes, unchanged. Only release 1.22 writes them offline."""

import os
import subprocess
import sys
from unittest import mock

from absl.testing import absltest, parameterized

import fedcount
from tests.support import base

_CNN = 3 * 6 * 25 + 6 + 6 * 16 * 25 + 16 + 401 * 120 + 121 * 84 + 85 * 10
_KERAS_CNN = 3 * 32 * 9 + 32 + 32 * 64 * 9 + 64 + (6 * 6 * 64 + 1) * 10


class TemplatesTest(base.TestCase):
    @parameterized.named_parameters(
        ("pytorch", "PyTorch", _CNN),
        ("keras", "TensorFlow", _KERAS_CNN),
        ("scikit_learn", "sklearn", 785 * 10),
        ("jax", "JAX", 3 + 1),
    )
    def test_each_sends_its_models_own_count(self, framework, elements):
        command = ["new", "made", "--framework", framework, "--username", "me"]
        subprocess.run(
            [sys.executable, "-c", "from flwr.cli.app import app; app()", *command],
            env=os.environ | {"FLWR_TELEMETRY_ENABLED": "0"},
            check=True,
            capture_output=True,
        )
        self.enter_context(mock.patch.dict(os.environ, KERAS_BACKEND="jax"))
        loaders = ["made.task:load_data"] if framework == "JAX" else []
        run = fedcount.rehearse("made", nodes=2, stop_after=1, data=False, loaders=loaders)
        total = run.to_dict()["total"]
        # To each of two clients for training and for evaluation, and back after training.
        found = [total[way]["parameters"] for way in ("down", "up")]
        self.assertEqual(found, [4 * elements, 2 * elements])
        # scikit-learn's coefficients take the dtype of the features.
        self.assertEqual(total["up"]["exact"], framework != "sklearn")


if __name__ == "__main__":
    absltest.main()
