"""No budget on a run passes by accident, and each says what it rests on."""

import csv
import io
import json

from absl.testing import absltest, parameterized

import fedcount
from fedcount import testing
from fedcount._runs.exchanges import Measured
from tests.support import base, wire
from tests.support.runs import played

BOTH = {0: (100, 10), 1: (100, 10)}
ERROR = Measured((), error="'no data'")
HUGE = '"1 TB"'


def message(**sizes):
    """`a__b=3` is a tensor a/b of 3 bytes. It is secure if it is masked, and a model's if w."""
    return Measured(
        tuple(
            fedcount.Tensor(
                name.replace("__", "/"),
                (size,),
                "int8",
                secure="masked" in name,
                role="model" if name.endswith("w") else "state",
            )
            for name, size in sizes.items()
        )
    )


class Fixture(base.TestCase):
    def store(self, run, settings, baseline=None):
        self.write("run.json", json.dumps(run.to_dict()))
        if baseline is not None:
            self.write("base.json", json.dumps(baseline.to_dict()))
            settings += '\nbaseline = "base.json"\nmax_growth = "5%"'
        self.write("fedcount.toml", f'[[budget]]\nsource = "run.json"\n{settings}\n')

    def assert_verdicts(self, expected, words="2 nodes"):
        ran = self.run_command("check", "--markdown")
        rows = [line.split(" | ") for line in ran.out.splitlines() if line.startswith("| run")]
        self.assertEqual({row[1]: row[-1].split()[0] for row in rows}, expected, ran.err)
        self.assertEqual(ran.code, set(expected.values()) != {"ok"})
        self.assertRegex(ran.out, words)


class RunsTest(Fixture):
    @parameterized.parameters(
        ({1: 1000}, 10, "UNKNOWN", "of 10 rounds, but the program runs 1,000"),
        ({1: 1000}, 1000, "ok", r"1,000 rounds \(as the program plans\)"),
        ({1: 1000}, 2000, "ok", r"2,000 rounds \(the program plans 1,000\)"),
        ({}, 2, "UNKNOWN", "of 2 rounds, but the program runs at least 3"),
        ({1: 1, 2: 50}, 10, "UNKNOWN", "runs at least 51"),
        ({}, 10, "ok", "the program's own number is unknown"),
    )
    def test_a_stale_length(self, plans, length, verdict, words):
        run = played(BOTH, BOTH, BOTH, plans=plans, stopped=True, length=length)
        self.store(run, f"max_total = {HUGE}\nmax_up = 10")
        self.assert_verdicts({"max_up": "ok", "max_total": verdict}, words)

    @parameterized.parameters("", 'include = "*/arrays/*"', 'exclude = "*/metrics/*"')
    def test_errors_for_replies(self, globs):
        run = played({0: (100, ERROR), 1: (100, ERROR)})
        self.store(run, f"max_up = {HUGE}\nmax_down = 100\nsecure = true\n{globs}")
        verdicts = {"max_down": "ok", "max_up": "UNKNOWN", "secure": "UNKNOWN"}
        self.assert_verdicts(verdicts, "2 messages got an error")

    @parameterized.named_parameters(
        ("over_the_limit", 8000, "", "BROKEN", "UNKNOWN"),
        ("within_the_limit", 101, "", "UNKNOWN", "UNKNOWN"),
        ("compressed", message(arrays__zip=1500), "", "UNKNOWN", "UNKNOWN"),
        ("as_before", 100, "", "ok", "ok"),
        ("a_new_tensor", message(arrays__w=100, config__n=1), "", "UNKNOWN", "UNKNOWN"),
        ("excluded", message(arrays__w=100, config__log=8000), 'exclude = "*/log"', "ok", "ok"),
    )
    def test_a_round_that_was_seen_to_open(self, opening, globs, down, others):
        run = played(BOTH, {0: (opening, 0)}, stopped=True, length=9)
        self.store(run, f'max_down = "2 kB"\nmax_up = 10\nmax_total = {HUGE}\n{globs}')
        self.assert_verdicts({"max_down": down, "max_up": others, "max_total": others})

    def test_a_heavy_round_that_comes_again_is_unsteady(self):
        heavy = {0: (900, 10)}
        run = played(heavy, BOTH, heavy, stopped=True, length=9)
        self.store(run, f"max_down = 900\nmax_total = {HUGE}")
        self.assert_verdicts({"max_down": "UNKNOWN", "max_total": "UNKNOWN"}, "later rounds are")

    @parameterized.named_parameters(
        ("alike", {}, {}, "ok", "3 rounds"),
        ("more_nodes", {}, {"clients": 100}, "UNKNOWN", "has 2 clients .* baseline 100 clients"),
        ("longer", {}, {"length": 50}, "UNKNOWN", "3 rounds, and the baseline .* 50 rounds"),
        ("shorter", {"length": 50}, {}, "BROKEN", "50 rounds, and the baseline .* 3 rounds"),
        ("baseline_stopped", {}, {"stopped": True}, "BROKEN", "as it was stopped early"),
        ("source_stopped", {"stopped": True}, {}, "UNKNOWN", "2 rounds, and the baseline"),
        ("both_stopped", {"stopped": True, "length": 50}, {"stopped": True}, "ok", "only of 2"),
        (
            "another_plan",
            {"stopped": True, "plans": {1: 1000}, "to_planned": True},
            {"stopped": True, "plans": {1: 10}},
            "UNKNOWN",
            "now plans 1,000 rounds, and in the baseline 10",
        ),
    )
    def test_a_baseline_of_another_size(self, now, then, total, words):
        self.store(played(BOTH, BOTH, BOTH, **now), "", played(BOTH, BOTH, BOTH, **then))
        each = {"max_growth (down)": "ok", "max_growth (up)": "ok"}
        self.assert_verdicts(each | {"max_growth (total)": total}, words)

    def test_a_round_for_a_baseline_has_no_total(self):
        self.store(played(BOTH), "", played(BOTH).heaviest)
        each = {"max_growth (down)": "ok", "max_growth (up)": "ok"}
        self.assert_verdicts(each, "doesn't cover a total")

    def test_the_advice_and_the_check_agree_on_what_is_in_the_clear(self):
        masked = message(secaggplus_configs__masked_w=80, secaggplus_configs__dsts=16)
        run = played({0: (1, masked)}, {0: (1, message(metrics__loss=8))})
        self.assertRegex(run.warnings[0], "sum, train/metrics/loss goes up in the clear")
        with self.assertRaisesRegex(
            AssertionError, "1 tensor .*\n  train/metrics/loss .*\n2 nodes"
        ):
            testing.assert_payload(run, secure=True)
        with self.assertWarns(UserWarning):
            testing.assert_payload(run, secure=True, exclude="*/metrics/*")

    def test_every_form_says_what_the_figures_rest_on(self):
        options = {"plans": {1: 9}, "source": "default", "data": False, "to_planned": True}
        self.store(played(BOTH, BOTH, clients=5, stopped=True, **options), "max_total = 2000")
        self.assertRegex(self.output("check", "--latex"), "(?m)^[^%]*predicted")
        for form in ([], ["--markdown"]):
            self.assertContainsInOrder(
                [
                    "1.98 kB",
                    "5 nodes (only the default), of which only 2 took part",
                    "9 rounds (as the program plans), projected (≈) from the first 1",
                    "predicted",
                    "nothing says how many nodes",
                    "whether a reply grows",
                ],
                " ".join(self.output("check", *form).split()),
            )
        self.assertIn("≈ 1.98 kB", self.output("check"))
        (budget,) = self.json("check")["budgets"]
        expected = {"clients": 5, "clients_from": "default", "clients_that_ran": 2, "rounds": 9}
        expected |= {"rehearsed_rounds": 1, "planned_rounds": 9, "data": False}
        self.assertEqual((budget["run"], budget["limits"][0]["projected"]), (expected, True))
        (row,) = csv.DictReader(io.StringIO(self.output("check", "--csv")))
        self.assertContainsSubset([(k, str(v).lower()) for k, v in expected.items()], row.items())
        for notes in (row["notes"], budget["notes"][-1]):
            self.assertIn("nothing says how many nodes", notes)

    def test_advice_stays_out_of_the_verdict(self):
        sent = Measured(message(arrays__w=9).tensors, 9, (("arrays/w", 1),))
        self.store(played({0: (sent, sent)}), "max_up = 9")
        ran = self.run_command("check")
        self.assertEqual(("unchanged" in ran.out, "unchanged" in ran.err), (False, True))


class HeadingsTest(base.TestCase):
    BUDGET = 'source = "int8"\nmax_bytes = 1\n'

    @parameterized.parameters(
        "[[fedcount.budget]]",
        "[[tool.fedcont.budget]]",
        "[[tools.fedcount.budget]]",
        "[[tool.flwr.limits]]",
        "[[budgets]]",
        "[tool.FedCount]",
    )
    def test_a_mistyped_heading_is_an_error(self, heading):
        for right in ("", f"[[tool.fedcount.budget]]\n{self.BUDGET}"):
            self.write("pyproject.toml", f"{right}{heading}\n{self.BUDGET}")
            ran = self.run_command("check")
            self.assertEqual(ran.code, 2)
            self.assertIn(f"{heading} would not be checked", ran.err)

    def test_other_tools_tables_are_left_alone(self):
        self.write(
            "pyproject.toml",
            f"[[tool.fedcount.budget]]\n{self.BUDGET}[tool.flwr.app.config]\n{self.BUDGET}"
            '[tool.poetry.dependencies.fedcount]\nsource = "private"\n',
        )
        self.assertIn("1 limit held", self.output("check"))

    def test_budgets_that_are_passed_over_are_named_in_the_table(self):
        self.write("pyproject.toml", f"[[tool.fedcount.budget]]\n{self.BUDGET}")
        self.write("fedcount.toml", f"[[budget]]\n{self.BUDGET}")
        self.assertIn("are not checked", self.output("check", "--markdown"))


class UpdateTest(Fixture):
    def budgets(self, *pairs):
        table = '[[budget]]\nsource = "{}"\nbaseline = "{}"\nmax_growth = "0%"\n'
        self.write("fedcount.toml", "".join(table.format(*pair) for pair in pairs))

    def test_it_writes_what_the_commands_would(self):
        self.write("a.pb", wire.one_round(wire.tensor(), wire.tensor(9)))
        first, *rest = self.output("count", "int8", "--json").splitlines(keepends=True)
        conflict = ["<<<<<<< ours\n", *rest[:4], "=======\n", *rest[:4], ">>>>>>> theirs\n"]
        self.write("model.json", "".join([first, *conflict, *rest[4:]]))
        self.budgets(("a.pb", "new/a.json"), ("int8[5]", "model.json"), ("a.pb", "b.pb"))
        self.write("b.pb", wire.one_round(wire.tensor(), wire.tensor(9)))
        self.assert_refused("new/a.json: no such file; .*--update", "check")
        self.assertRegex(self.output("check", "--update"), "(?s)a.json was written.*b.pb was left")
        for name, command in {"new/a": ("payload", "a.pb"), "model": ("count", "int8[5]")}.items():
            self.assertEqual(
                (self.folder / f"{name}.json").read_text(), self.output(*command, "--json")
            )
        self.assertIn("limits held", self.output("check"))

    @parameterized.parameters(
        ([("int8", "new.json"), ("int8", "config.json")], "is not a JSON report"),
        ([("int8", "new.json"), ("int16", "./new.json")], "has the same baseline"),
        ([("int8", "new.json"), ("gone.pb", "other.json")], "no such file"),
        ([("int8", "new.json"), ("int8", "own.json")], "is not a JSON report"),
        ([("int8", "new.json"), ("int8", "sweep.json")], "is not a JSON report"),
        ([("int8", "new.json"), ("int8", "run.json")], "is not a JSON report of a model"),
        ([("int8", "int8")], "nothing to update"),
    )
    def test_nothing_is_written_after_an_error(self, pairs, message):
        self.write("config.json", '{"hidden": 3}')
        self.write("own.json", '{"schema": 1, "kind": "inventory", "apples": 3}')
        self.write("run.json", json.dumps(played(BOTH).to_dict()))
        swept = fedcount.sweep(lambda n: played(BOTH), {"n": [1]})
        self.write("sweep.json", json.dumps(swept.to_dict()))
        self.budgets(*pairs)
        before = {path: path.read_bytes() for path in self.folder.iterdir()}
        self.assert_refused(message, "check", "--update")
        self.assertEqual({path: path.read_bytes() for path in self.folder.iterdir()}, before)

    def test_a_baseline_is_not_replaced_by_unknown_figures(self):
        self.store(played({0: (100, ERROR)}), "", played(BOTH))
        before = (self.folder / "base.json").read_text()
        ran = self.run_command("check", "--update")
        self.assertEqual((ran.code, (self.folder / "base.json").read_text()), (1, before))
        self.assertIn("was not written", ran.out)


if __name__ == "__main__":
    absltest.main()
