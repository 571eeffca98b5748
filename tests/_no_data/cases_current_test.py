"""Rehearses the reference algorithms and faults in the folder that FEDCOUNT_CASES names, if any."""

import json
import os
import shutil
from pathlib import Path

from absl.testing import absltest, parameterized

import fedcount
from tests.support import base

FOLDER = os.environ.get("FEDCOUNT_CASES")


@absltest.skipUnless(FOLDER, "FEDCOUNT_CASES names no folder")
class CasesTest(base.TestCase):
    @parameterized.parameters("algorithms", "predictions")
    def test_apps(self, group):
        cases = json.loads(Path(FOLDER, group, "expected.json").read_text())
        self.assertNotEmpty(cases)
        for name, case in cases.items():
            app = Path(FOLDER, group, name)
            run = fedcount.rehearse(app, nodes=3, data=False, loaders=["app:load_data"])
            for direction in ("down", "up"):
                total = run.to_dict()["total"][direction]
                with self.subTest(name, direction=direction):
                    if total["exact"] or direction in case["must_be_exact"]:
                        self.assertEqual(
                            ([total["bytes"]], total["exact"]), (case[direction], True)
                        )
                    self.assertLessEqual(total["bytes"], min(case[direction]))

    @parameterized.parameters(
        ("absent_things.py", {}, 16_000),
        ("late_unknown.py", {"stop_after": 2}, 16_000),
        ("table_width.py", {"assume": {"*": 78}}, 12_480),
    )
    def test_programs(self, script, options, down):
        folder = shutil.copytree(Path(FOLDER, "programs"), self.folder / "programs")
        run = fedcount.rehearse(folder / script, data=False, **options)
        self.assertEqual((run.total.down.bytes, run.total.down.exact), (down, True))
        self.assertNotIn("totals are lower bounds", " ".join(run.warnings))

    def test_stock_recipes(self):
        for name, loaders, elements in (
            ("amp_scheduler", ["app:load"], 88 // 4),
            ("qlora_dora", [], 2304),
        ):
            with self.subTest(name):
                run = fedcount.rehearse(Path(FOLDER, "faults", name), data=False, loaders=loaders)
                for heaviest in run.to_dict()["heaviest"].values():
                    self.assertTrue(heaviest["exact"], run.warnings)
                for transfer in run.payloads[1, 0].transfers[:2]:
                    self.assertEqual(transfer.tensors.where(role="model").parameters, elements)

    def test_a_save_in_the_background_changes_no_file(self):
        app = shutil.copytree(Path(FOLDER, "faults", "background_save"), self.folder / "app")
        before = {file: file.read_bytes() for file in app.iterdir()}
        self.assertTrue(fedcount.rehearse(app, data=False).complete)
        self.assertEqual({file: file.read_bytes() for file in app.iterdir()}, before)


if __name__ == "__main__":
    absltest.main()
