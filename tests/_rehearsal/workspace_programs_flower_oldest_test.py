"""Whole rehearsals and sweeps change no file, and report to no tracker."""

import json
import os
import sys
import tempfile
from unittest import mock

from absl.testing import absltest, parameterized

from fedcount._rehearsal import workspace
from tests.support import flower_scripts, workspaces

_LOOP = """
import os, sys, fedcount, numpy as np
shape = np.load("best.npy").shape if os.path.exists("best.npy") else int(sys.argv[1])
np.save("best.npy", np.zeros(shape))
with open("results.csv", "w"):
    fedcount.Meter().up(np.zeros(shape, "uint8"), client=0, round=1)
"""


class ProgramsTest(flower_scripts.TestCase):
    def setUp(self):
        super().setUp()
        self.write("results.csv", "old")
        self.temporary = self.enter_context(tempfile.TemporaryDirectory())
        self.enter_context(mock.patch.dict(os.environ, TMPDIR=self.temporary))
        self.enter_context(mock.patch.object(tempfile, "tempdir", self.temporary))

    def report(self, mode, *arguments):
        """Returns the command's JSON, having checked that it left no trace."""
        if not workspaces.is_granted(mode):
            self.skipTest(f"this system grants no {mode}")
        state = workspaces.state(self.folder)
        with mock.patch.object(workspace, "KERNEL_HELP", workspaces.MODES[mode]):
            report = json.loads(self.output(arguments[0], "--json", *arguments[1:]))
        self.assertEqual(workspaces.state(self.folder), state)
        self.assertEqual(os.listdir(self.temporary), [])
        return report

    @parameterized.parameters(*workspaces.MODES)
    def test_each_setting_of_a_sweep_starts_from_the_same_files(self, mode):
        self.write("loop.py", _LOOP)
        report = self.report(mode, "sweep", "loop.py", "--vary", "width=30,7", "--", "{width}")
        self.assertEqual([entry["up"]["bytes"] for entry in report["entries"]], [30, 7])
        text = json.dumps(report)
        self.assertIn("wrote best.npy, results.csv, which the rehearsal threw away", text)
        self.assertEqual("neither overlays nor Landlock" in text, mode == "python")

    def test_a_library_that_writes_as_it_is_imported_is_not_preloaded(self):
        # A sweep would import this once for all settings, as it has the name of a slow library.
        writes = "import tempfile; tempfile.mkdtemp(); open('results.csv', 'w')"
        self.enter_context(mock.patch("sys.path", [str(self.folder / "libraries"), *sys.path]))
        self.write("libraries/peft.py", writes)
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
        self.write("loop.py", f"import peft\n{_LOOP}")
        report = self.report("python", "sweep", "loop.py", "--vary", "width=3", "--", "{width}")
        self.assertEqual(report["entries"][0]["up"]["bytes"], 3)

    def test_a_server_reads_what_its_client_processes_wrote(self):
        client = """
            class Saving(Echo):
                def fit(self, parameters, config):
                    with open(os.path.abspath("results.csv"), "a") as file:
                        file.write("+")
                    return parameters, 1, {}
            connect(Saving())
        """
        server = """
            class Reading(FedAvg):
                def aggregate_fit(self, *arguments):
                    return ndarrays_to_parameters([zeros(os.path.getsize("results.csv"))]), {}
            serve(fed_avg(Reading))
        """
        self.script(client, "client.py")
        options = "--client", "client.py --key secret", "--nodes", 2
        report = self.report("landlock", "rehearse", self.script(server), *options)
        self.assertEqual(report["total"]["down"]["parameters"], 2 * 10 + 2 * len("old++"))
        self.assertEqual((report["discarded"], report["protection"]), (["results.csv"], "kernel"))
        self.assertNotIn("secret", json.dumps(report))

    def test_a_program_cannot_turn_its_tracker_on(self):
        self.write("wandb/__init__.py", "from wandb.sdk.wandb_init import init")
        self.write("wandb/sdk/wandb_init.py", "def init(project, mode=None): return mode")
        check = """
import os, wandb
os.environ.update(WANDB_MODE="online", MLFLOW_TRACKING_URI="elsewhere")
assert wandb.init("p", "online") == os.environ["WANDB_MODE"] == "disabled"
assert os.environ["MLFLOW_TRACKING_URI"].startswith("file:")
"""
        self.write("loop.py", check + _LOOP)
        report = self.report("python", "rehearse", "loop.py", "--", 4)
        self.assertEqual(report["total"]["up"]["bytes"], 4)


if __name__ == "__main__":
    absltest.main()
