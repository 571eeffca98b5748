"""`include`, `exclude`, `assume` and `bits`, on a whole run."""

import json

from absl.testing import absltest

import fedcount
from fedcount._core import run_options
from fedcount._core.adjustments import Adjustments
from fedcount._formats import reports
from tests.support.runs import exchange, run_of

WHY = "app.py:3 makes the size of train/arrays/w unknown"


def with_unknown_upload():
    exchanges = (exchange(n, c, "float32[80]", "float32[?,10]") for n in (1, 2) for c in (0, 1))
    return run_of(*exchanges, rounds=5, data=False, warnings=(WHY,), unknown_sizes=(WHY,))


def applied(run, **options):
    return run_options.applied(run, Adjustments.of(**options))


class OptionsTest(absltest.TestCase):
    def test_the_table_gives_the_assume_that_settles_it(self):
        run = with_unknown_upload()
        self.assertEqual(" ".join(str(run).split()).count("--assume 'train/arrays/w=N'"), 1)
        settled = applied(run, assume={"train/arrays/w": 3})
        self.assertEqual((settled.total.up.bytes, settled.total.up.exact), (10 * 120, True))
        self.assertNotRegex(str(settled), "--assume|≥|app.py")
        self.assertRegex(settled.to_latex(), r"footnotesize The figures assume that")
        self.assertIn("float32[3,10] (assumed)", settled.to_markdown().replace("\\", ""))

    def test_bits_change_only_the_packed_bytes(self):
        run = applied(with_unknown_upload(), bits={"down:train/*": 1.5})
        self.assertEqual((run.total.down.bytes, run.total.down.packed_bytes), (3200, 150))
        self.assertEqual(run.series()[-1]["cumulative_bytes"], 150)

    def test_all_of_it_is_stored(self):
        run = applied(with_unknown_upload(), assume={"*": 3}, bits={"*": 2}, exclude="down:*")
        report = json.loads(json.dumps(run.to_dict()))
        self.assertEqual(report["left_out"], {"down": 3200, "up": 0, "exact": True})
        self.assertEqual([one["bits"] for one in report["assumed"]], [2])
        self.assertEqual(reports.from_dict(report), run)
        self.assertIn("leave out 3,200 bytes down", run.to_markdown())

    def test_a_glob_that_fits_nothing(self):
        run = with_unknown_upload()
        self.assertRegex(applied(run, exclude="x").warnings[-1], "'x' matches no tensor")
        with self.assertRaisesRegex(fedcount.FedcountError, "'x' matches no tensor"):
            applied(run, assume={"x": 1})


if __name__ == "__main__":
    absltest.main()
