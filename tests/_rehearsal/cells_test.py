"""A notebook's cell loses its shell lines and magics, and nothing else."""

import json

from absl.testing import absltest, parameterized

from fedcount._rehearsal import cells
from tests.support import base


class CellsTest(base.TestCase):
    @parameterized.parameters(
        ("!pip install 'a[b]' \\\n  c\nx = 1", "pass\n\nx = 1"),
        ("if x:\n    %matplotlib inline\n    !echo it's (", "if x:\n    pass\n    pass"),
        ("files = !ls\npip install flwr\nnp.ones?", "pass\npass\npass"),
        ('x = (5\n  % 2)\ny = """\n!a\n%b"""\n!c', 'x = (5\n  % 2)\ny = """\n!a\n%b"""\npass'),
        ("%time history = run()\nx = %time f(1)", "history = run()\nx = f(1)"),
        ("# Timed.\n%%capture out\n%%time\nrun()", "# Timed.\n\n\nrun()"),
        ("%%bash\nls", ""),
        ("%%writefile client.py\nrun()", ""),
        ("!ls\ndef broken(:\n!ls", "pass\ndef broken(:\n!ls"),
    )
    def test_cell(self, source, expected):
        found = [{"cell_type": "raw", "source": "!"}, {"cell_type": "code", "source": source}]
        path = self.write("a.ipynb", json.dumps({"cells": found}))
        self.assertEqual(cells.read(path), {2: expected})


if __name__ == "__main__":
    absltest.main()
