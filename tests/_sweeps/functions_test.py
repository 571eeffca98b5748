"""Sweeps of functions, which need no framework."""

import contextlib
import csv
import importlib.util
import io
import json
import os
import pickle
import re
from unittest import mock

import numpy as np
from absl.testing import absltest, parameterized

import fedcount
from fedcount._cli import progress
from tests.support import base

_FUNCTIONS = """
import fedcount

def sends(up, down=5, **ignored):
    if up == 13:
        raise ValueError("unlucky")
    sizes, secure = {"down": down, "up": up}, {"bits": 4, "secure": True}
    return fedcount.Payload(tuple(
        fedcount.Transfer(way, "sum", 1, [fedcount.Tensor("w", (size,), "int8", **secure)])
        for way, size in sizes.items()
    ))

def strict(up, extra=None):
    return sends(up)

def falls(up):
    return sends(100 - up)

def predicted(up):
    from tests.support.runs import played
    return played({0: (5, up)}, data=False)

def model(width):
    return f"float32[{width}]"
"""


def sends(up):
    return fedcount.Payload((fedcount.Transfer("up", "sum", 1, [tensor(up)]),))


def tensor(size):
    return fedcount.Tensor("w", (size,), "int8")


class SearchTest(parameterized.TestCase):
    def search(self, size_of, values, limit):
        return fedcount.sweep(lambda n: sends(size_of(n)), {"n": values}, max_up=limit)

    def test_every_limit_gets_the_true_answer_in_few_trials(self):
        for limit in range(75):
            swept = self.search(lambda n: n // 2 * 3, range(2, 48), limit)
            fitting = [n for n in range(2, 48) if n // 2 * 3 <= limit]
            self.assertEqual(swept.largest, {"n": fitting[-1]} if fitting else None)
            self.assertLessEqual(len(swept.entries), 2 + 6)
            if 0 < len(fitting) < 46:
                self.assertIs(swept.fits[f"n={fitting[-1] + 1}"], False)

    @parameterized.parameters((range(10**25), 1000), (range(64, 0, -8), 64), (range(3, 4), 3))
    def test_any_range(self, values, largest):
        self.assertEqual(self.search(int, values, 1000).largest, {"n": largest})

    @parameterized.parameters((lambda n: 100 - n,), (lambda n: 90 if n == 5 else n,))
    def test_no_answer_where_size_falls(self, size_of):
        swept = self.search(size_of, range(1, 10), 95 if size_of(1) > 1 else 7)
        self.assertIsNone(swept.largest)
        self.assertIn("takes size to grow with n, but", swept.to_dict()["refusal"])

    @parameterized.parameters(
        ({8}, 12, "The first that doesn't is 13"),
        ({1}, 12, "The first that doesn't is 13"),
        (set(range(7, 17)), 6, "n=7 is unknown, so more may fit"),
    )
    def test_a_failure_says_nothing_of_the_values_above_it(self, failing, largest, words):
        swept = self.search(lambda n: 1 // 0 if n in failing else n, range(1, 17), 12)
        self.assertEqual(swept.largest, {"n": largest})
        self.assertIn(words, " ".join(str(swept).split()))
        self.assertEqual(swept.errors[f"n={min(failing)}"][:24], "raised ZeroDivisionError")

    def test_an_unknown_size_never_fits(self):
        swept = self.search(lambda n: None, range(1, 10**6), "1 GB")
        self.assertEqual((swept.largest, set(swept.fits.values())), (None, {False}))
        self.assertLessEqual(len(swept.entries), 5)


class PythonTest(parameterized.TestCase):
    def test_values_of_any_kind(self):
        swept = fedcount.sweep(
            lambda size, dtype: np.ones(size, dtype),
            {"size": np.array([1, 2]), "dtype": [np.int8, np.float32]},
        )
        self.assertEqual([one.bytes for one in swept.entries.values()], [1, 4, 2, 8])
        self.assertEqual(swept.to_dict()["entries"][1]["settings"], {"size": 1, "dtype": "float32"})
        self.assertIs(swept.settings["size=2, dtype=int8"]["dtype"], np.int8)
        self.assertEqual(pickle.loads(pickle.dumps(swept)).to_dict(), swept.to_dict())

    def test_the_largest_of_a_list(self):
        def largest(function, **vary):
            return fedcount.sweep(function, vary, max_up=10).largest

        self.assertEqual(largest(lambda n: sends(20 // n), n=[4, 1, 2]), {"n": 4})
        self.assertEqual(largest(lambda a, b: sends(a * b), a=[2, 3], b=[3, 5]), {"a": 2, "b": 5})

    @parameterized.parameters(
        (TypeError, "vary must be a dict", (sends, "up=1,2"), {}),
        (TypeError, "must be a list or a range", (sends, {"up": 3}), {}),
        (TypeError, "nodes is no option", (sends, {"up": [1]}), {"nodes": 2}),
        (TypeError, "sweep takes the path", (3, {"up": [1]}), {}),
        (ValueError, "no setting", (sends, {}), {}),
        (ValueError, "1,001 combinations", (sends, {"up": iter(int, 1)}), {}),
    )
    def test_refused(self, error, words, arguments, options):
        with self.assertRaisesRegex(error, words):
            fedcount.sweep(*arguments, **options)


class CommandTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.write("f.py", _FUNCTIONS)

    def sweep(self, line):
        return self.run_command("sweep", *f"f.py:{line}".split())

    def test_a_row_for_each_combination(self):
        ran = self.sweep("sends --vary up=10,20 --vary down=1..2 --columns both")
        rows = [line.split() for line in ran.out.splitlines()]
        self.assertEqual((ran.code, rows[1]), (0, ["up", "down", "both"]))
        self.assertEqual(
            [" ".join(row) for row in rows[3:]],
            ["10 1 11 B", "10 2 12 B", "20 1 21 B", "20 2 22 B"],
        )

    @parameterized.parameters(
        ("sends --vary up=1..12 --max-up 7", 0, "is 7. The first that doesn't is 8."),
        ("sends --vary up=1..12 --max-up 3 --packed", 0, "fits 3 B packed up is 6."),
        ("sends --vary up=1..12 --max-total 60 --clients 2 --rounds 3", 0, "whole run is 5."),
        ("sends --vary up=1..12 --max-up 1kB", 0, "is 12. That is the end of the range"),
        ("sends --vary up=1..12 --max-up 9 --max-down 4", 1, "No up in the range fits"),
        ("sends --vary up=5,6 --max-up 4", 1, "None of these is known to fit 4 B up."),
        ("falls --vary up=1..12 --max-up 95", 2, "There is no answer"),
        ("sends --vary up=13", 2, "Error in up=13: raised ValueError at f.py, line 6: unlucky"),
        ("predicted --vary up=1,2 --max-up 9", 0, "are predicted"),
        ("model --vary width=1..9 --max-bytes 20", 0, "fits 20 B in the model is 5."),
        ("model --vary width=1,3", 0, "3 3 3.00× 12 B"),
    )
    def test_findings_and_exit_codes(self, line, code, words):
        ran = self.sweep(line)
        self.assertEqual(ran.code, code, ran.err)
        self.assertIn(words, " ".join(ran.out.split()))

    def test_a_failure_has_its_row_in_every_form(self):
        line = "sends --vary up=13,2,40 --max-up 30 --"
        report = self.sweep(line + "json")
        self.assertEqual((report.code, report.err), (2, "error: 1 of 3 settings failed: up=13\n"))
        report = json.loads(report.out)
        self.assertEqual(
            [(e["settings"], e["fits"], e["up"] and e["up"]["bytes"]) for e in report["entries"]],
            [({"up": 13}, False, None), ({"up": 2}, True, 2), ({"up": 40}, False, 40)],
        )
        self.assertEqual((report["kind"], report["largest"]), ("comparison", {"up": 2}))
        failed, fine, _ = csv.DictReader(io.StringIO(self.sweep(line + "csv").out))
        self.assertEqual((failed["up"], failed["up_bytes"], fine["fits"]), ("13", "", "true"))
        self.assertIn("unlucky", failed["error"])
        for form in ("markdown", "latex"):
            self.assertRegex(self.sweep(line + form).out, r"(?s)13 . \? .*failed.*unlucky")

    def test_the_table_has_each_figure_that_was_judged(self):
        ran = self.sweep("sends --vary up=None,20,21 --max-up-elements 20 --max-up 99")
        header, _, *rows = (" ".join(line.split()) for line in ran.out.splitlines()[1:6])
        self.assertEndsWith(header, "secure up up elements fits")
        self.assertEqual(
            [row.split()[-2:] for row in rows], [["?", "unknown"], ["20", "yes"], ["21", "no"]]
        )

    def test_a_glob_needs_to_match_in_only_one_setting(self):
        line = "sends --vary up=None,20 --max-up 8 --assume up:w=8 --json"
        self.assertEqual(
            [one["fits"] for one in json.loads(self.sweep(line).out)["entries"]], [True, False]
        )
        self.assertIn("'typo' matches no tensor", self.sweep(f"{line} --exclude typo").err)

    def test_values_as_typed(self):
        values = "1e-3,true,None,small,'7',[1,2],'a,b',007"
        entries = self.json("sweep", "f.py:strict", "--vary=up=1", f"--vary=extra={values}")
        self.assertEqual(
            [entry["settings"]["extra"] for entry in entries["entries"]],
            [0.001, True, None, "small", "7", [1, 2], "a,b", 7],
        )
        self.assertIn("every value of extra gave the same figures", entries["warnings"][-1])

    @parameterized.parameters(
        ("strict --vary up=1 --vary exta=2", "no keyword argument 'exta'; did you mean 'extra'"),
        ("strict --vary extra=1,2", "missing a required argument: 'up'"),
        ("absent --vary up=1", "there is no name 'absent'"),
        ("sends --vary up", "neither KEY=A,B,C"),
        ("sends --vary up=1,,2", "up: a value is empty"),
        ("sends --vary up=9..1", "from low to high"),
        ("sends --vary up=0.1..0.5", "two whole numbers"),
        ("sends --vary up=1 --vary up=2", "given twice"),
        ("sends --vary up=1..100 --vary down=1..11", "1,100 combinations .* limit of 1,000"),
        ("sends --vary up=1..9 --vary down=1,2 --max-up 5", "each other key takes one value"),
        ("sends --vary up=1..9 --max-up 5Mb", "--max-up: .*ambiguous"),
        ("sends --vary up=1..9 --max-total 5", "needs clients and rounds"),
        ("sends --vary up=1 --no-data", "--no-data is for a program"),
        ("sends --vary up=1 --value-type int8", "only for an aggregator factory"),
        ("model --vary width=1,2 --max-up 5", "fedcount.Meter"),
    )
    def test_refused(self, line, words):
        self.assert_refused(words, "sweep", *f"f.py:{line}".split())

    def test_progress_in_a_log_and_in_a_terminal(self):
        self.enter_context(
            mock.patch.multiple(progress, _QUIET_SECONDS=0, _SECONDS_BETWEEN_LINES=0)
        )
        self.assertEqual(
            self.sweep("sends --vary up=1,2").err,
            "progress: up=1, 1 of 2: 0%\nprogress: up=2, 2 of 2: 50%\n",
        )
        terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
        with (
            mock.patch.dict(os.environ, TERM="xterm"),
            contextlib.redirect_stderr(terminal),
            progress.shown() as show,
        ):
            show("size=[red]\a", 0.5)
        self.assertIn("size=[red]\\x07", terminal.getvalue())

    def test_the_chart(self):
        line = "sends --vary up=4,13,40 --vary down=1,2 --max-up 30 --output c.svg"
        if not importlib.util.find_spec("matplotlib"):
            self.assertIn("charts need matplotlib", self.sweep(line).err)
            return
        self.assertEqual(self.sweep(line).code, 2)
        texts = re.findall(r">([^<>]+)</text>", (self.folder / "c.svg").read_text())
        self.assertContainsSubset(["up", "limit: 30 B up", "up, down=1", "up, down=2"], texts)
        self.assertEqual(self.sweep("predicted --vary up=1,2 --max-up 9 --output c.svg").code, 0)
        self.assertEqual((self.folder / "c.svg").read_text().count("predicted"), 1)
        self.sweep("sends --vary up=1,2 --output c.pdf")
        self.assertEqual((self.folder / "c.pdf").read_bytes()[:4], b"%PDF")


if __name__ == "__main__":
    absltest.main()
