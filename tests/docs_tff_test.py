"""Runs the examples, and the snippets of the manual that need TFF."""

import runpy

import keras
import numpy as np
from absl.testing import absltest, parameterized

from tests.support import live, manual


class DocsTest(manual.TestCase):
    @parameterized.parameters(manual.pages("tff"))
    def test_page(self, name):
        self.run_page(name, "tff")

    def test_docstrings(self):
        self.run_docstrings("tff", np=np, keras=keras, tff=live.lang)

    @parameterized.parameters(
        ("count_in_research_code", ["'parameters': 15680", "'parameters': 1663370"]),
        ("server_and_clients", ["6,653,500 bytes", "1,919,752 bytes", "3.5 times"]),
        ("pick_an_aggregator", ["pick: 4 bits"]),
        ("demo", ["1,663,370 parameters", "robust", "1,663,377", "compressed", "1.92 MB", "100%"]),
    )
    def test_example(self, name, expected):
        self.assertContainsInOrder(
            expected, manual.printed_by(runpy.run_path, f"examples/{name}.py", run_name="__main__")
        )


if __name__ == "__main__":
    absltest.main()
