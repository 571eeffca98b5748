"""Scores against bytes, and the cost to a target, in every form."""

import csv
import dataclasses
import io
import json
import pickle
from xml.etree import ElementTree

import numpy as np
from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, wire
from tests.support.runs import exchange, run_of

FAST, SLOW = {1: 0.5, 2: 0.9, 3: 0.8}, {2: 0.5, 4: 0.7, 6: 0.95}


def metered(size, scores, **options):
    """Two clients each receive and send `size` float32 in rounds that are named from 0."""
    meter, weights = fedcount.Meter(), np.ones(size, "float32")
    for name, score in enumerate(scores):
        for client in "ab":
            meter.down(weights, round=name, client=client)
            meter.up(weights, round=name, client=client, **options)
        meter.score(round=name, **score)
    return meter.recorded


def rehearsed(second="int8[100]", **details):
    """Round 0 moves 10 bytes, and round 1 moves 100 down and 50 up."""
    return run_of(
        exchange(0, 0, "int8[5]", "int8[5]", kind="query"),
        exchange(1, 0, "int8[100]", "int8[50]"),
        exchange(2, 0, second, "int8[50]"),
        clients=1,
        **details,
    )


def texts(figure):
    output = io.StringIO()
    figure.savefig(output, format="svg")
    return " ".join(" ".join(ElementTree.fromstring(output.getvalue()).itertext()).split())


class TestCase(base.TestCase):
    def setUp(self):
        super().setUp()
        self.write("full", wire.one_round(wire.tensor(250), wire.tensor(250)))
        self.write("half", wire.one_round(wire.tensor(125), wire.tensor(100)))

    def compared(self, half=SLOW, **options):
        options = {"clients": 10, "target": 0.9, "scores": {"full": FAST, "half": half}} | options
        return fedcount.compare({"full": "full", "half": "half"}, **options)

    def log(self, name, scores, header="round,accuracy"):
        self.write(name, "\n".join([header, *(f"{at},{score}" for at, score in scores.items())]))
        return f"--scores={name}"


class TargetTest(TestCase):
    def test_lighter_messages_may_cost_more_in_every_form(self):
        command = "compare", "full", "half", "--clients=10", "--target=90%"
        command += self.log("a.csv", FAST), self.log("b.csv", SLOW)
        # 2 rounds of 10 × 2,000 bytes, and 6 rounds of 10 × 900.
        self.assertEqual(
            self.output(*command),
            "Per client and round, and all 10 clients both ways until accuracy ≥ 0.9\n"
            "name     down       up  rounds to target  bytes to target  ratio\n"
            "----------------------------------------------------------------\n"
            "full  1.00 kB  1.00 kB                 2         40.00 kB  1.00×\n"
            "half    500 B    400 B                 6         54.00 kB  1.35×\n",
        )
        self.assertIn("| 6 | 54.00 kB | 1.35× |", self.output(*command, "--markdown"))
        self.assertIn(r"& 6 & 54.00 & 1.35$\times$", self.output(*command, "--latex", "--unit=kB"))
        self.assertRegex(self.compared()._repr_html_(), ">6<.*>54.00 kB<.*>1.35×<")
        report = self.json(*command)
        self.assertEqual((report["score"], report["target"]), ("accuracy", {"at_least": 0.9}))
        self.assert_holds(
            report["entries"][1]["to_target"],
            {"rounds": 6, "down": 30_000, "up": 24_000, "both": 54_000, "ratio": 1.35},
        )
        self.assertEqual([at["both"] for at in report["entries"][0]["curve"]], [2e4, 4e4, 6e4])
        _, row = csv.DictReader(io.StringIO(self.output(*command, "--csv")))
        keys = "rounds_to_target", "run_to_target", "run_to_target_ratio", "best_score"
        self.assertEqual([row[key] for key in keys], ["6", "54000", "1.35", "0.95"])
        from_python = self.compared(scores={"full": "a.csv", "half": self.folder / "b.csv"})
        self.assertEqual(pickle.loads(pickle.dumps(from_python)).to_dict(), report)

    def test_a_method_that_never_gets_there(self):
        compared = self.compared({1: 0.3, 2: 0.89996, 3: float("nan")})
        self.assertRegex(str(compared), r"never +never +-\n\nThe best score of half is 0.89996 by")
        self.assertRegex(compared.to_latex(), r"(?m)^\\multicolumn.* of half is 0.89996 by round 2")
        self.assertIn("half: never (best 0.89996)", texts(compared.plot()))
        self.assert_holds(
            compared.to_dict()["entries"][1], {"to_target": None, "best_score": 0.89996}
        )

    @parameterized.parameters(
        ("<=0.3", {1: 2.0, 2: 0.3, 3: 0.1}, 2),
        (">= 0.5", [(3, 0.7), (1, 0.1), (2, np.float32(0.5))], 2),
        (0.9, {1: 0.8999, 2: float(np.float32(0.9))}, 2),
        (0, {0: 0.1}, 0),
    )
    def test_the_first_round_that_reaches_it(self, target, scores, rounds):
        found = self.compared(scores, target=target).to_dict()["entries"][1]["to_target"]
        self.assertEqual((found["rounds"], found["both"]), (rounds, rounds * 9000))

    def test_a_target_that_is_met_from_the_start_is_doubted(self):
        (warning,) = self.compared({1: 0.95, 2: 0.2}).to_dict()["warnings"]
        self.assertStartsWith(warning, "half: its first score, 0.95, is ≥ 0.9 already")
        with self.assertRaisesRegex(fedcount.FedcountError, "half: its first score, 41, is"):
            self.compared({1: 41.0, 2: 92.0})

    def test_the_column_that_was_used_is_named(self):
        self.log("a.csv", FAST, "round,train/accuracy")
        compared = self.compared(scores={"full": "a.csv", "half": "a.csv"}, score="accuracy")
        self.assertIn("until train/accuracy ≥", str(compared))
        compared = self.compared(scores={"full": "a.csv", "half": SLOW}, score="accuracy")
        self.assertIn("The score of full is train/accuracy.", texts(compared.plot()))
        self.assertEqual(compared.to_dict()["entries"][0]["score"], "train/accuracy")

    def test_without_clients_the_bytes_are_unknown(self):
        compared = self.compared(clients=None)
        self.assertRegex(str(compared), r"6 +\? +\?\n\nThe bytes .* need the number of clients")
        self.assertIsNone(compared.to_dict()["entries"][1]["to_target"]["both"])
        with self.assertRaisesRegex(fedcount.FedcountError, "curve needs clients"):
            compared.plot()

    @parameterized.parameters(
        ({"scores": {"full": FAST}}, "half: it has no scores"),
        ({"scores": {"ful": FAST}}, "'ful', which is no entry"),
        ({"half": [0.1, 0.2]}, "a dict by round"),
        ({"half": {1: "0.5"}}, "must be one number"),
        ({"half": {1.5: 0.5}}, "must be a whole number"),
        ({"half": [(1, 0.5), (1, 0.6)]}, "round 1 has two scores"),
        ({"half": {}}, "scores of half: there are none"),
        ({"rounds": 5}, "half: there is a score at round 6, past the end of its 5 rounds"),
        ({"target": "0,9"}, "target: expected a score"),
        ({"target": float("nan")}, "target: expected a finite"),
        ({"round_column": "step"}, "no log is given"),
    )
    def test_bad_options(self, options, message):
        with self.assertRaisesRegex((fedcount.FedcountError, TypeError), message):
            self.compared(**options)

    def test_logs_of_different_scores_are_compared_only_if_named(self):
        logs = self.log("a.csv", FAST), self.log("b.csv", SLOW, "step,f1")
        command = "compare", "full", "half", "--target=0.9", *logs
        self.assert_refused("different scores, 'accuracy', 'f1'", *command)
        self.assertIn("of half is f1", self.output(*command, "--score=accuracy", "--score=f1"))

    def test_a_log_that_counts_from_0(self):
        logs = self.log("a.csv", FAST), self.log("b.csv", {0: 0.1, 1: 0.5, 2: 0.9})
        command = "compare", "full", "half", "--target=0.9", *logs

        def outcome(*flags):
            report = self.json(*command, *flags)
            return report["entries"][1]["to_target"]["rounds"], len(report["warnings"])

        self.assertEqual(outcome(), (2, 1))
        self.assert_refused(r"from 0 to 2 and the run has 3 .*'round\+1'", *command, "--rounds=3")
        counters = "--round-column=round", "--round-column=round+1"
        self.assertEqual(outcome("--rounds=3", *counters), (3, 0))
        (warning,) = self.compared({0: 0.1, 2: 0.9}, rounds=3).to_dict()["warnings"]
        self.assertStartsWith(warning, "half: its scores go from round 0 to 2 and the run has 3")


class RunsTest(TestCase):
    def to_target(self, run, number):
        scores = {"a": {1: 0.9}, "b": {0: 0.1, number: 0.9}}
        compared = fedcount.compare({"a": rehearsed(), "b": run}, scores=scores, target=0.9)
        cells = compared.to_markdown(columns="run_to_target,run_to_target_ratio")
        return cells.split("| b | ")[1].split(" |\n")[0].removesuffix(" |"), compared

    @parameterized.parameters(
        ({"rounds": 5}, 2, "310 B | 1.94×", "projected", False),
        ({"rounds": 5}, 4, "≈ 610 B | ≈ 3.81×", "projected from round 4", True),
        ({"rounds": 5}, 6, "≈ 910 B | ≈ 5.69×", "projected from round 6", True),
        ({"rounds": 5, "second": "int8[200]"}, 2, "410 B | 2.56×", "lower bounds", False),
        ({"rounds": 5, "second": "int8[200]"}, 4, "≥ 410 B | ?", "lower bounds from round 4", True),
        ({"complete": False}, 1, "≥ 160 B | ?", "lower bounds", True),
    )
    def test_bytes_are_marked_where_they_are_not_sure(self, details, number, cells, mark, is_said):
        found, compared = self.to_target(rehearsed(**details), number)
        self.assertEqual(found, cells)
        self.assertEqual(mark in texts(compared.plot()), is_said)

    @parameterized.parameters(({}, "of this run"), ({"stopped": True}, "with --rounds 3"))
    def test_a_score_past_the_end(self, details, advice):
        with self.assertRaisesRegex(fedcount.FedcountError, f"^b: .* past the end.*{advice}"):
            self.to_target(rehearsed(**details), 3)

    def test_a_prediction_says_so_once_in_every_form(self):
        run = dataclasses.replace(rehearsed(), data=False)
        _, compared = self.to_target(run, 2)
        printed = [line for line in compared.to_latex().split("\n") if not line.startswith("%")]
        bars = fedcount.compare(compared.entries).plot()
        forms = str(compared), compared.to_markdown(), compared._repr_html_(), "".join(printed)
        for form in (*forms, texts(compared.plot()), texts(bars)):
            self.assertEqual((form.count("of b are predicted"), form.count("predict")), (1, 1))
            self.assertNotIn("exact", form)
        self.assertEqual([one["predicted"] for one in compared.to_dict()["entries"]], [False, True])
        with self.assertRaisesRegex(fedcount.FedcountError, "without data has no scores"):
            fedcount.compare({"b": run, "c": run}, target=0.9)

    @parameterized.parameters(
        (range(5, 105, 5), {0: 0.1, 5: 0.3, 15: 0.9}, 3, 0),
        (range(5, 105, 5), {1: 0.3, 15: 0.9}, 15, 0),
        (range(10), {2: 0.3, 7: 0.9}, 7, 1),
        (range(10), {2: 0.3, 10: 0.9}, 10, 0),
    )
    def test_scores_by_a_meters_own_labels(self, labels, scores, rounds, warnings):
        meter = fedcount.Meter()
        for label in labels:
            meter.up(b"1", round=label, client=0)
        runs = {"a": meter.recorded, "b": meter.recorded}
        report = fedcount.compare(runs, scores=dict.fromkeys(runs, scores), target=0.9).to_dict()
        self.assertEqual(report["entries"][0]["to_target"]["both"], rounds)
        self.assertLen(report["warnings"], 2 * warnings)

    def test_a_run_that_was_stopped_may_yet_get_there(self):
        run = metered(1, [{"accuracy": 0.4}, {"accuracy": 0.5}])
        runs = {"whole": run, "stopped": dataclasses.replace(run, stopped=True)}
        self.assertRegex(str(fedcount.compare(runs, target=0.9)), r"never +never +-\n.* > 2 +\? +-")

    def test_own_scores_serve_where_none_are_given(self):
        scores = [{"accuracy": 0.5, "loss": 2}, {"accuracy": 0.9, "loss": 1}]
        run = metered(100, scores, bits=8)
        self.write("run", json.dumps(run.to_dict()))
        command = "compare", "full", "run", "--clients=2", "--target=0.9", self.log("a.csv", FAST)
        found = self.json(*command, "--score=accuracy")["entries"][1]["to_target"]
        self.assert_holds(found, {"rounds": 2, "down": 1600, "up": 400})
        self.assertEqual(found["both"], run.series()[-1]["cumulative_bytes"])
        self.assert_refused("run: the score is in doubt.*'accuracy', 'loss'", *command)
        self.assert_refused("once for each of the 3 sources", *command, "half")


class ChartTest(TestCase):
    def test_lines_and_the_target(self):
        figure = self.compared(score="accuracy").plot()
        (axes,) = figure.axes
        full, half, target = axes.lines
        self.assertEqual(full.get_xydata().tolist(), [[2e4, 0.5], [4e4, 0.9], [6e4, 0.8]])
        self.assertEqual(list(half.get_xdata()), [18_000, 36_000, 54_000])
        self.assertEqual(list(target.get_ydata()), [0.9, 0.9])
        self.assertNotEqual(full.get_linestyle(), half.get_linestyle())
        self.assertEqual((axes.get_xscale(), axes.get_ylabel()), ("linear", "accuracy"))
        self.assertLess(figure.get_figwidth(), 3.5)

    def test_own_scores_that_are_far_apart_and_names_that_stay_text(self):
        scores = [{"$a$": 0.5}, {"$a$": 0.9}]
        runs = {"_big": metered(1000, scores), r"$\oops$ <b>": metered(10, scores)}
        figure = fedcount.compare(runs).plot()
        self.assertEqual(figure.axes[0].get_xscale(), "log")
        for text in (*runs, "$a$"):
            self.assertIn(text, texts(figure))

    def test_a_pdf_replaces_a_chart_and_never_a_paper(self):
        command = "compare", "full", "half", "--clients=10", self.log("a.csv", FAST)
        command += self.log("b.csv", SLOW), "--output"
        self.output("compare", "full", "half", "--output", "c.pdf")
        self.output(*command, "c.pdf")
        self.compared(target=None, score="accuracy").plot().savefig("same.pdf")
        chart = (self.folder / "c.pdf").read_bytes()
        self.assertEqual(chart, (self.folder / "same.pdf").read_bytes())
        self.assertNotIn(b"/Type3", chart)
        paper = self.write("paper.pdf", b"%PDF-1.4\n%\xd0\xd4\xc5\xd8\n" + chart)
        self.assert_refused("is not a chart in PDF, so it was left", *command, paper)


if __name__ == "__main__":
    absltest.main()
