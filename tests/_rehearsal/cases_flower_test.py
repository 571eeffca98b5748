"""Rehearses the reference apps in the folder that FEDCOUNT_CASES names, if it names one."""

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
                report = fedcount.rehearse(
                    Path(FOLDER, "apps", name), nodes=case["nodes"]
                ).to_dict()
                self.assertEqual(report["rounds"], case["rounds"])
                for direction in ("down", "up"):
                    for scope in ("total", "heaviest"):
                        for figure, expected in case[scope][direction].items():
                            found = report[scope][direction][figure]
                            self.assertAlmostEqual(
                                found, expected, delta=expected * case["tolerance"]
                            )
                    wire = case["wire_bytes"][direction]
                    self.assertAlmostEqual(
                        report["total"][direction]["wire_bytes"], wire, delta=max(500, wire * 0.02)
                    )


if __name__ == "__main__":
    absltest.main()
