"""A notebook counts as Jupyter runs it. Each width here is right only if its magic has run."""

import json
import os

from absl.testing import absltest, parameterized

import fedcount
from tests.support import base

_CELLS = [
    "import fedcount, os, numpy as np\nwidths, n = [], 5\nassert 'Shell' in str(get_ipython())",
    "!WANDB_API_KEY=secret pip install secret\n%matplotlib inline\n%env WIDTH={n + 1}$n",
    "%%HTML\n<b>",
    "pwd",
    "%%writefile part/settings.py\nWIDTH = 3",
    "%%writefile -a part/settings.py\nWIDTH += 4",
    "cd part",
    "%%time\nimport settings\nwidths += [int(os.environ['WIDTH']), settings.WIDTH]",
    "%run script 9\n%run ../other.ipynb\nwidths += [from_script, from_notebook]",
    "import asyncio\ntask = asyncio.create_task(asyncio.sleep(0, 13))\nwidths.append(await task)",
    "from IPython import get_ipython\nget_ipython().run_line_magic('env', 'LAST 15')",
    "names = !echo a; echo b\nwidths += [int(os.environ['LAST'])]",
    "meter = fedcount.Meter()\nfor client, width in enumerate(widths):\n"
    "    meter.up(np.zeros(width), client=client, round=1)",
]


class NotebookTest(base.TestCase):
    def notebook(self, name, *cells):
        found = [{"cell_type": "markdown", "source": "Text."}]
        found += [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]
        return self.write(name, json.dumps({"cells": found}))

    @parameterized.parameters(True, False)
    def test_what_changes_pythons_state_runs(self, data):
        check = ["assert names == ['a', 'b'] and names.s == 'a b'"] if data else []
        notebook = self.notebook("study/Tutorial.IPYNB", *_CELLS, *check)
        self.notebook(
            "study/other.ipynb",
            "%env OTHER=11",
            "from_notebook = %env OTHER\n" + "from_notebook = int(from_notebook)",
        )
        self.write("study/part/script.py", "import sys\nfrom_script = int(sys.argv[1])\nsys.exit()")
        before = self.listing()
        run = fedcount.rehearse(notebook, data=data)
        widths = [sent.up.elements for sent in run.payloads.values()]
        self.assertEqual(widths, [65, 7, 9, 11, 13, 15])
        skipped = [text for text in run.warnings if text.startswith("skipped")]
        places = {"!pip": "3:1", "%matplotlib": "3:2", "%%HTML": "4:1"}
        expected = [f"skipped `{what}` at Tutorial.IPYNB:cell {at}" for what, at in places.items()]
        self.assertEqual(skipped, expected)
        self.assertNotIn("secret", json.dumps(run.to_dict()))
        self.assertEqual((self.listing(), os.environ.get("WIDTH")), (before, None))

    def test_a_size_that_the_data_hands_to_a_magic_is_not_made_up(self):
        cells = [_CELLS[0], "def load(): pass", "n = len(load())\n%env WIDTH={n}"]
        cells += ["widths = [len(os.environ['WIDTH'])]", _CELLS[-1]]
        notebook = self.notebook("a.ipynb", *cells)
        options = "--no-data", "--loader", "a:load"
        self.assert_refused(r"hands a magic \{n\}, which the data", "rehearse", notebook, *options)


if __name__ == "__main__":
    absltest.main()
