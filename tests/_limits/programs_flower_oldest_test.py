"""Limits on programs that are really rehearsed, in `check` and in `sweep`."""

import json
import os
import sys

from absl.testing import absltest

import fedcount
from tests.support import base, flower_apps

_PLANNED = """
@server.main()
def main(grid, context):
    start = ArrayRecord([np.ones(100, "float32")])
    FedAvg(fraction_evaluate=0.0).start(grid, start, num_rounds=context.run_config["length"])
@client.train()
def train(message, context):
    return answer(message, np.ones(100, "float32"))
"""
_LOOP = """
import sys
import fedcount, numpy as np
width, growth, key = int(sys.argv[1]), int(sys.argv[2]), sys.argv[-1]
open("result", "w").write("new")
if width == 13:
    print("connecting with", key)
    raise ValueError(f"unlucky for {key}")
meter = fedcount.Meter()
for number in range(100):
    for site in ("north", "south"):
        meter.down(np.ones(width, "int8"), round=number, client=site)
        meter.up(np.ones(10 + growth * number, "int8"), round=number, client=site)
"""


class ProgramsTest(base.TestCase):
    def verdicts(self, *budgets):
        self.write("fedcount.toml", "".join(f"[[budget]]\n{one}\n" for one in budgets))
        ran = self.run_command("check", "--json")
        self.assertLess(ran.code, 2, ran.err)
        checked = json.loads(ran.out)["budgets"]
        return [(limit["figure"], limit["verdict"]) for one in checked for limit in one["limits"]]

    def test_a_sweep_follows_the_length_that_the_program_plans(self):
        app = flower_apps.write(self, _PLANNED, project="[tool.flwr.app.config]\nlength = 3")
        options = {"stop_after": 2, "nodes": 2, "max_total": "20 kB"}
        # A round is 2 clients × 2 ways × 408 B, so 12 rounds fit.
        swept = fedcount.sweep(app, {"length": [12, 13]}, **options)
        self.assertEqual(swept.largest, {"length": 12})
        stale = fedcount.sweep(app, {"length": [1000]}, rounds=10, **options)
        self.assertEqual(
            (stale.largest, stale.to_dict()["entries"][0]["verdict"]), (None, "unknown")
        )

    def test_a_script_with_a_meter_as_an_app(self):
        self.write("loop.py", _LOOP)
        self.write("result", "old")
        app = 'app = "loop.py"\nstop_after = 2\nrounds = 100\n'
        self.assertEqual(
            self.verdicts(
                f"{app}args = [50, 0]\nmax_client_total = 6000",
                f"{app}args = [50, 0]\nmax_down = 6\nbits = {{'*' = 1}}",
                f"{app}args = [50, 1]\nmax_up = 20",
                f"{app}args = [50, 1]\nmax_total = 10_000\nexclude = 'up:*'",
            ),
            [(100 * 60, "held"), (7, "broken"), (11, "unknown"), (100 * 2 * 50, "held")],
        )
        self.assertEqual((self.folder / "result").read_text(), "old")
        self.verdicts(f"{app}args = [50, 0]\nmax_up = 10\nin_place = true")
        self.assertEqual((self.folder / "result").read_text(), "new")

    def test_each_setting_starts_from_the_same_files_unless_in_place(self):
        self.write("log", "")
        self.write(
            "resumes.py",
            "import fedcount\n"
            "with open('log', 'a') as log: log.write('x')\n"
            "fedcount.Meter().up(open('log', 'rb').read(), round=1, client=0)",
        )
        for options, sizes in {(): [1, 1], ("--in-place",): [1, 2]}.items():
            ran = self.run_command("sweep", "resumes.py", "--vary=n=1,2", "--json", *options, "{n}")
            self.assertEqual([one["up"]["bytes"] for one in json.loads(ran.out)["entries"]], sizes)

    def test_a_failed_setting_stores_no_argument_and_no_output(self):
        self.write("loop.py", _LOOP)
        options = "--vary=width=12,13 --stop-after=2 --max-down=12 --json"
        ran = self.run_command(
            "sweep", "loop.py", *options.split(), "--", "{width}", 0, "s3cret-key"
        )
        fine, failed = json.loads(ran.out)["entries"]
        self.assertEqual((ran.code, fine["fits"], failed["fits"]), (2, True, False))
        self.assertIn("unlucky", failed["error"])
        self.assertNotRegex(ran.out, "s3cret|connecting")
        self.assertIn("connecting with s3cret-key", ran.err)

    def test_a_function_is_built_in_another_interpreter(self):
        self.write(
            "f.py",
            "import os, numpy\n"
            "def model(width=7):\n"
            f"    assert os.getpid() != {os.getpid()}\n"
            "    return {'w': numpy.ones(width, 'int8')}",
        )
        budget = f"source = 'f.py:model'\npython = '{sys.executable}'\nmax_parameters = 7"
        self.assertEqual(self.verdicts(budget), [(7, "held")])
        options = ["--vary=width=1..99", "--max-parameters=41", f"--python={sys.executable}"]
        self.assertEqual(self.json("sweep", "f.py:model", *options)["largest"], {"width": 41})


if __name__ == "__main__":
    absltest.main()
