"""Runs the snippets of the manual that need PyTorch, JAX or Flower."""

import jax
import numpy as np
import torch
from absl.testing import absltest, parameterized

from tests.support import manual


class DocsTest(manual.TestCase):
    @parameterized.parameters(manual.pages("current"))
    def test_page(self, name):
        self.run_page(name, "current")

    def test_docstrings(self):
        self.run_docstrings("current", np=np, jax=jax, torch=torch)


if __name__ == "__main__":
    absltest.main()
