"""A script with a `Meter` is a program. This suite has an environment that lacks fedcount."""

import json
import textwrap

from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, flower_scripts

IMPORTS = "import sys\nimport numpy as np\nimport fedcount\n"
LOOP = """
meter, model = fedcount.Meter(), np.zeros(int(sys.argv[1]) if sys.argv[1:] else 100, "float32")
for number in range(ROUNDS):
    assert number < 3
    for site in ("north", "south"):
        received = meter.down(model, round=number, client=site)
        meter.up({"update": received, "examples": 7}, round=number, client=site, bits=8)
    meter.score(round=number, accuracy=number / 4)
"""


class MeteredTest(base.TestCase):
    def script(self, code, rounds=3, name="main.py"):
        self.write(name, IMPORTS + textwrap.dedent(code).replace("ROUNDS", str(rounds)))
        return name

    def test_the_run_is_what_the_meter_recorded_where_fedcount_is_not_installed(self):
        script = self.script(LOOP + "print(meter.recorded)")
        run = fedcount.rehearse(script, python=flower_scripts.environment("1.5"), args=[10])
        self.assertEqual((run.total.down.bytes, run.total.up.packed_bytes), (6 * 40, 6 * (10 + 8)))
        self.assertEqual(run.client_names, ("north", "south"))
        self.assertEqual([row["scores"]["accuracy"] for row in run.series()], [0, 0.25, 0.5])

    def test_it_is_stopped_and_projected(self):
        run = fedcount.rehearse(self.script(LOOP, 1000), stop_after=2, rounds=1000)
        self.assertEqual((run.rehearsed_rounds, run.total.down.bytes), (2, 1000 * 2 * 400))

    def test_globs_and_widths(self):
        arguments = "--exclude", "*examples", "--bits", "down:*=2"
        total = self.json("rehearse", self.script(LOOP), *arguments)["total"]
        self.assertEqual((total["down"]["packed_bytes"], total["up"]["bytes"]), (6 * 25, 6 * 400))

    def test_a_sweep(self):
        limit = "--vary", "width=1..16", "--max-down", "50B"
        script = self.script(LOOP, 1000)
        out = self.output("sweep", script, "--stop-after", 2, *limit, "--", "{width}")
        self.assertRegex(out, r"largest.*\b12\b")

    def test_a_budget(self):
        budget = '[[budget]]\napp = "main.py"\nstop_after = 2\nrounds = 10\nmax_total = "9 kB"'
        self.script(LOOP, 1000), self.write("fedcount.toml", budget)
        ran = self.run_command("check")
        self.assertEqual(ran.code, 1, ran.err)
        self.assertIn("10.16 kB", ran.out)  # 10 rounds of 2 clients, 400 B down and 108 B up.

    def test_a_notebook(self):
        cells = [IMPORTS, "%%time" + LOOP.replace("ROUNDS", "2")]
        notebook = {"cells": [{"cell_type": "code", "source": cell} for cell in cells]}
        run = fedcount.rehearse(self.write("study/loop.ipynb", json.dumps(notebook)))
        self.assertEqual(run.total.down.bytes, 4 * 400)

    def test_the_meter_may_be_in_a_module_and_one_of_several(self):
        code = """
        def train(size):
            fedcount.Meter().up(np.zeros(size, "int8"), round=1, client=1)
        """
        self.script(code, name="methods/loop.py")
        self.write("other.py", "import flwr\nflwr.simulation.start_simulation()")
        self.write("main.py", "from methods import loop\nfor size in (3, 5, 7): loop.train(size)")
        run = fedcount.rehearse("main.py", run=2)
        self.assertEqual(run.total.up.bytes, 5)
        self.assertIn("--run 3 takes the next", " ".join(run.warnings))
        self.assert_refused(
            "made 3 Meters, so there is no --run 4", "rehearse", "main.py", "--run", 4
        )

    @parameterized.named_parameters(
        ("no_message", "fedcount.Meter()", "told it of no message"),
        ("no_meter", "if 0: fedcount.Meter()", "without starting a run.*fedcount.Meter"),
        ("error", LOOP, r"failed in round 3 at main.py:7 .*AssertionError"),
        (
            "thread",
            "import threading\nfedcount.Meter()\nthreading.Thread(target=lambda: 1 / 0).start()",
            "ZeroDivisionError",
        ),
        (
            "flower_by_a_hidden_name",
            "import flwr\nfedcount.Meter(), getattr(flwr.server, 'start_' + 'server')(wrong=1)",
            "starts Flower, which its text doesn't show",
        ),
        (
            "fork",
            "import os\nos.wait() if os.fork() else fedcount.Meter()",
            "only in the script's first process",
        ),
    )
    def test_failure(self, code, message):
        self.assert_refused(message, "rehearse", self.script(code, 4))

    def test_an_argument_is_shown_and_not_stored(self):
        script = self.script("open(sys.argv[2], 'w')" + LOOP)
        arguments = "--", 5, "s3cr3t.txt"
        self.assertIn("wrote s3cr3t.txt", self.run_command("rehearse", script, *arguments).err)
        self.assertNotIn("s3cr3t", self.output("rehearse", script, "--json", *arguments))

    def test_its_clients_are_its_own(self):
        self.assert_refused("its own clients", "rehearse", self.script(LOOP), "--nodes", 2)


if __name__ == "__main__":
    absltest.main()
