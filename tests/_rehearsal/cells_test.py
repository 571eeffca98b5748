"""A notebook's cell becomes the Python that IPython would run, with each line at its number."""

import json

from absl.testing import absltest, parameterized

import fedcount
from fedcount._rehearsal import cells
from tests.support import base


class CellsTest(base.TestCase):
    def read(self, source, **fields):
        found = [{"cell_type": "raw", "source": "!"}, {"cell_type": "code", "source": source}]
        return cells.read(self.write("a.ipynb", json.dumps({"cells": found} | fields)))

    @parameterized.parameters(
        ("\n\n!a 'b' \\\n  c\nx = 1", "\n\n@system(\"a 'b'    c\")\n\nx = 1"),
        ("if x:\n    %env A=1\r\n", "if x:\n    @run_line_magic('env', 'A=1')"),
        ("files = !ls", "files = @getoutput('ls')"),
        ('x = (5\n  % 2)\ny = """\n!a"""', 'x = (5\n  % 2)\ny = """\n!a"""'),
        ("%time history = run()\né = %time f(1)", "history = run()\né = f(1)"),
        ("# Timed.\n%%capture out\n%%time\n!a", "\nout = @captured()\n\n@system('a')"),
        ("%%HTML\n<b>", "@run_cell_magic('HTML', '', '<b>\\n')"),
        ("pip install flwr", "@run_line_magic('pip', 'install flwr')"),
        ("ls -l", "if not @run_unless_hidden('ls', '-l'): ls -l"),
        ("env = 3", "env = 3"),
        ("def broken(:", "def broken(:"),
    )
    def test_cell(self, source, expected):
        found = {number: python.rstrip() for number, python in self.read(source).items()}
        self.assertEqual(found, {2: expected.replace("@", "get_ipython().")})

    def test_stored_outputs_may_be_large(self):
        self.assertEqual(self.read("x", outputs="o" * 40_000_000), {2: "x\n"})

    def test_another_language_is_refused(self):
        with self.assertRaisesRegex(fedcount.FedcountError, "language is 'R', not Python"):
            self.read("x <- 1", metadata={"kernelspec": {"language": "R"}})


if __name__ == "__main__":
    absltest.main()
