"""What a reviewer sees: one short report, whose rows add up."""

import json

import numpy as np
from absl.testing import absltest

import fedcount
from tests.support import base
from tests.support.runs import played


def metered(width):
    """Two clients get and return 40 layers of `width` bytes, in one round."""
    meter, model = fedcount.Meter(), {f"layer{at}": np.ones(width, "int8") for at in range(40)}
    for client in range(2):
        meter.up(meter.down(model, round=1, client=client), round=1, client=client)
    return meter.recorded


class ReportTest(base.TestCase):
    def checked(self, run, settings, *options):
        self.write("run.json", json.dumps(run.to_dict()))
        self.write("fedcount.toml", settings.replace("[]", '[[budget]]\nsource = "run.json"\n'))
        return self.run_command("check", *options)

    def test_what_grew_is_one_table_that_adds_up(self):
        self.write("base.json", json.dumps(metered(2).to_dict()))
        ran = self.checked(metered(5), '[]baseline = "base.json"\nmax_growth = "5%"', "--markdown")
        rows = [line.strip("| ").split(" | ") for line in ran.out.splitlines() if "+" in line]
        layers = [[f"train/layer{at}", "+3 B", "+3 B", "+12 B"] for at in range(5)]
        rest = ["35 more tensors", "+105 B", "+105 B", "+420 B"]
        total = ["total", "+120 B", "+120 B", "+480 B"]
        self.assertEqual(
            [[cell.strip("*\\") for cell in (row[0], *row[2:])] for row in rows],
            [*layers, rest, total],
        )

    def test_a_message_has_a_line_for_the_rest(self):
        report = json.loads(self.checked(metered(5), "[]max_total = 1", "--json").out)
        message = report["budgets"][0]["limits"][0]["message"]
        self.assertEndsWith(message, "train/layer4  int8[5]  20 B\n  35 more tensors  700 B")

    def test_each_warning_is_said_once(self):
        run = played({0: (100, 10)}, source="default", data=False)
        budgets = '[]name = "a"\nmax_up = 10\n[]name = "b"\nmax_down = 100'
        for form in ([], ["--markdown"], ["--latex"]):
            ran = self.checked(run, budgets, *form)
            both = " ".join(f"{ran.out} {ran.err}".split())
            self.assertEqual(both.count("a, b: nothing says how many nodes"), 1, both)
            self.assertEqual((both.count("nothing says"), both.count("predicted")), (1, 1), both)

    def test_a_doubt_of_several_limits_is_said_once(self):
        run = played({0: (100, 10)}, {0: (100, 20)}, {0: (100, 0)}, stopped=True, length=9)
        ran = self.checked(run, "[]max_up = 15\nmax_down = 100\nmax_total = 5000")
        said = " ".join(f"{ran.out} {ran.err}".split())
        self.assertEqual(said.count("later rounds are unknown"), 1)
        self.assertIn("1 of 3 limits broken, and 2 unknown.", said)


if __name__ == "__main__":
    absltest.main()
