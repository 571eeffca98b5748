"""Runs the reference cases in the folder that FEDCOUNT_CASES names, if it names one.

It holds `rounds/`, `models/`, `more_models/`, `quantized/`, `more_packed/` and `old_tff/`, each
with its inputs and an `expected.json`.
"""

import json
import os
from pathlib import Path

from absl.testing import absltest

import fedcount

FOLDER = os.environ.get("FEDCOUNT_CASES")


@absltest.skipUnless(FOLDER, "FEDCOUNT_CASES names no folder")
class CasesTest(absltest.TestCase):
    def cases(self, kind):
        found = json.loads(Path(FOLDER, kind, "expected.json").read_text())
        self.assertNotEmpty(found)
        return found.items()

    def assert_totals(self, report, case, keys):
        for key in keys:
            totals = report[key] and {name: report[key][name] for name in case[key] or report[key]}
            self.assertEqual(totals, case[key], key)

    def test_rounds(self):
        for name, case in self.cases("rounds"):
            with self.subTest(name):
                sent = fedcount.payload(Path(FOLDER, "rounds", f"{name}.pb"))
                self.assert_totals(sent.to_dict(), case, ["down", "up"])
                self.assertEqual(
                    (sent.phases, sent.down.exact and sent.up.exact),
                    (case["phases"], case["exact"]),
                )

    def test_models(self):
        for kind in ("models", "more_models"):
            for name, case in self.cases(kind):
                with self.subTest(name):
                    report = fedcount.read(Path(FOLDER, kind, case["path"])).to_dict()
                    self.assert_totals(report, case, ["total", "model", "trainable"])

    def test_quantized(self):
        for name, case in self.cases("quantized"):
            with self.subTest(name):
                held = fedcount.read(Path(FOLDER, "quantized", name))
                self.assertEqual({"parameters": held.parameters, "bytes": held.bytes}, case)
                self.assertEqual((held.exact, held.warnings), (True, ()))

    def test_more_packed(self):
        for name, case in self.cases("more_packed"):
            with self.subTest(name):
                held = fedcount.read(Path(FOLDER, "more_packed", name))
                self.assertEqual((held.parameters, held.exact), (case["parameters"], True))

    def test_rounds_that_old_releases_of_tff_saved(self):
        cases = dict(self.cases("old_tff"))
        files = list(Path(FOLDER, "old_tff").glob("*.pb"))
        self.assertNotEmpty(files)
        for file in files:
            with self.subTest(file.name):
                sent, case = fedcount.payload(file), cases[file.stem.rsplit("_", 2)[0]]
                figures = (sent.down.bytes, sent.up.bytes, sent.up.packed_bytes)
                self.assertEqual(figures, (case["down"], case["up"], case["packed_up"]))
                self.assertEmpty(sent.warnings)


if __name__ == "__main__":
    absltest.main()
