"""The example that trains three methods writes its table and its figure."""

import runpy
import sys
from unittest import mock

from absl.testing import absltest

from tests.support import base, manual


class ExampleTest(base.TestCase):
    def test_it_writes_the_table_and_the_figure(self):
        script = str(base.ROOT / "examples/accuracy_against_bytes.py")
        with mock.patch.object(sys, "argv", [script]):
            manual.printed_by(runpy.run_path, script, run_name="__main__")
        table = (self.folder / "paper/accuracy.tex").read_text()
        # 4,736 weights: at 32 bits each, and at 1 bit each with two scales of 4 bytes.
        self.assertRegex(
            table, r"FedAvg & 18.94 kB & 18.94 kB & \d+ & .*\n.*\nsigns & 600 B & 600 B"
        )
        self.assertNotIn("never", table)
        self.assertStartsWith((self.folder / "paper/accuracy.pdf").read_bytes(), b"%PDF")
        self.assertIn("log scale", (self.folder / "paper/accuracy.svg").read_text())


if __name__ == "__main__":
    absltest.main()
