"""Rehearses the reference programs in the folder that FEDCOUNT_CASES names, if it names one."""

import os
import shutil
from pathlib import Path

from absl.testing import absltest, parameterized

import fedcount
from tests.support import base

FOLDER = os.environ.get("FEDCOUNT_CASES")


@absltest.skipUnless(FOLDER, "FEDCOUNT_CASES names no folder")
class CasesTest(base.TestCase):
    def setUp(self):
        super().setUp()
        shutil.copytree(Path(FOLDER, "programs"), "programs", copy_function=shutil.copyfile)
        os.chmod("programs", 0o755)
        os.chdir("programs")

    @parameterized.parameters(
        ("by_cid.py", {}, 1_600),
        ("magics.ipynb", {}, 800_000),
        ("colab.ipynb", {}, 48_000),
        ("metered.py", {"stop_after": 2, "rounds": 1000}, 12_000_000),
    )
    def test_what_goes_down(self, program, options, down):
        self.assertEqual(fedcount.rehearse(program, **options).total.down.bytes, down)

    @parameterized.parameters(
        ("capped_server.py --client capped_client.py --nodes 2", "grpc_max_message_length"),
        ("numpy_metric.py", "TypeError"),
        ("old_keyword.py", "num_rounds"),
    )
    def test_what_flower_refuses(self, command, cause):
        self.assert_refused(cause, "rehearse", *command.split())

    def test_files_stay_as_they_were(self):
        kept = [self.write(name, "mine") for name in ("best.pt", "programs/results.csv")]
        before = self.listing()
        fedcount.rehearse("saves_outside.py")
        swept = fedcount.sweep(
            "results_file.py",
            {"width": range(100, 131)},
            max_up=500,
            stop_after=2,
            args=["--width", "{width}"],
        )
        self.assertEqual(swept.largest, {"width": 119})
        self.assertEqual([file.read_text() for file in kept], ["mine", "mine"])
        self.assertEqual(self.listing(), before)

    @parameterized.parameters("growing_model.py", "growing_updates.py")
    def test_no_limit_holds_on_rounds_that_grow(self, program):
        budget = f"[[budget]]\nname = 'a'\napp = '{program}'\nstop_after = 2\nmax_up = '5 kB'"
        self.write("programs/fedcount.toml", budget)
        ran = self.run_command("check")
        self.assertEqual(ran.code, 1, ran.err)
        self.assertIn("UNKNOWN", ran.out)


if __name__ == "__main__":
    absltest.main()
