"""Rehearses without data the reference apps in the folder that FEDCOUNT_CASES names, if any."""

import json
import os
from pathlib import Path

from absl.testing import absltest

import fedcount

FOLDER = os.environ.get("FEDCOUNT_CASES")


@absltest.skipUnless(FOLDER, "FEDCOUNT_CASES names no folder")
class CasesTest(absltest.TestCase):
    def test_apps(self):
        cases = json.loads(Path(FOLDER, "apps", "expected.json").read_text())
        self.assertNotEmpty(cases)
        for name, case in cases.items():
            with self.subTest(name):
                loaders = [case["loader"]] if case["loader"] else []
                app = Path(FOLDER, "apps", name)
                run = fedcount.rehearse(app, nodes=case["nodes"], data=False, loaders=loaders)
                report = run.to_dict()
                self.assertEqual(report["rounds"], case["rounds"])
                for direction, exact in (("down", True), ("up", case["up_exact_without_data"])):
                    self.assertEqual(report["total"][direction]["exact"], exact)
                    self.assertIsNone(report["total"][direction]["wire_bytes"])
                    for scope in ("total", "heaviest") if exact else ():
                        for figure, expected in case[scope][direction].items():
                            found, delta = report[scope][direction][figure], case["tolerance"]
                            self.assertAlmostEqual(found, expected, delta=expected * delta)


if __name__ == "__main__":
    absltest.main()
