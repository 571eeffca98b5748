import json
import os

import numpy as np
from absl.testing import absltest, parameterized

import fedcount
from fedcount import testing
from tests.support import base, wire


class Fixture(base.TestCase):
    def setUp(self):
        super().setUp()
        up = wire.struct_type({"w": wire.tensor(500_000), "n": wire.tensor()})
        self.write("round.pb", wire.one_round(wire.tensor(250), up))
        self.write(
            "secure.pb", wire.one_round(wire.tensor(), wire.tensor(800, dtype=wire.INT32), bits=4)
        )
        self.write("open.pb", wire.one_round(wire.tensor(), wire.tensor(-1)))
        wire.checkpoint(
            self.folder / "model", {"w": np.ones(100, "f4"), "w/Adam": np.ones(100, "f4")}
        )


class CheckTest(Fixture):
    def budget(self, source, settings):
        return self.write("fedcount.toml", f'[[budget]]\nsource = "{source}"\n{settings}\n')

    @parameterized.parameters(
        ("round.pb", "max_up = 2_000_004", 0),
        ("round.pb", "max_up = 2_000_003", 1),
        ("round.pb", 'max_down = "1 kB"', 0),
        ("round.pb", "max_down = 0", 1),
        ("round.pb", 'max_tensor = "2 MB"', 0),
        ("round.pb", "max_tensor = 1_999_999", 1),
        ("round.pb", 'max_up = 4\nexclude = ["*/w"]', 0),
        ("round.pb", "secure = true", 1),
        ("secure.pb", "secure = true\nmax_up = 400\npacked = true", 0),
        ("secure.pb", "max_up = 400", 1),
        ("open.pb", 'max_up = "1 TB"', 1),
        ("open.pb", 'max_tensor = "1 TB"', 1),
        ("open.pb", "max_down = 4", 0),
        ("model", "max_parameters = 100\nmax_bytes = 400", 0),
        ("model", "max_parameters = 99", 1),
        ("str[3]", "max_parameters = 3", 0),
        ("str[3]", 'max_bytes = "1 TB"', 1),
    )
    def test_limits_are_inclusive_and_unknown_fails(self, source, settings, code):
        self.budget(source, settings)
        ran = self.run_command("check", "--json")
        self.assertEqual((ran.code, json.loads(ran.out)["passed"]), (code, code == 0), ran.err)

    def test_every_budget_gets_its_rows(self):
        self.write(
            "fedcount.toml",
            '[[budget]]\nname = "fedavg"\nsource = "round.pb"\nmax_up = "2 MB"\nmax_down = "2 kB"\n'
            '[[budget]]\nsource = "model"\nmax_parameters = 150\n',
        )
        self.assertEqual(
            self.run_command("check")[:2],
            (
                1,
                """\
budget  check                figure        limit  headroom  result
------------------------------------------------------------------
fedavg  max_down            1.00 kB      2.00 kB   1.00 kB  ok
fedavg  max_up          2,000,004 B  2,000,000 B      -4 B  BROKEN
model   max_parameters          100          150        50  ok

fedavg: max_up: up per client and round is 2,000,004 B, over the limit of
2,000,000 B by 4 B.

fedavg: the heaviest
tensor    type              max_up
----------------------------------
update/w  float32[500000]  2.00 MB
update/n  float32              4 B
----------------------------------
total                      2.00 MB

1 of 3 limits broken. Up and down are per client and round.
""",
            ),
        )

    @parameterized.parameters(
        ("round.pb", "", "no limit is set"),
        ("round.pb", "secure = false\npacked = true", "no limit is set"),
        ("round.pb", "max_parameters = 1", "max_parameters doesn't apply to a round"),
        ("model", "max_up = 1", "max_up doesn't apply to a model"),
        ("model", 'max_bytes = 1\nvalue_type = "int8"', "only for an aggregator factory"),
        ("<>", "max_bytes = 1", "gives no tensor"),
        ("gone.pb", "max_up = 1", "no such file"),
        ("round.pb", 'max_up = 1\ninclude = ["*", "typo"]', "'typo' matches no tensor"),
        ("round.pb", 'max_up = 1\nexclude = "*"', "leave no tensor"),
        ("round.pb", 'max_up = 1\ninclude = "model"', "no tensor going up"),
        ("round.pb", "max_upp = 1", "unknown key 'max_upp'; did you mean 'max_up'"),
        ("round.pb", 'max_up = "2 Mb"', "max_up: .*bits or bytes"),
        ("round.pb", "max_up = true", "max_up: expected"),
        ("round.pb", 'secure = "no"', "true or false"),
        ("round.pb", "max_up = 2 MB", "line 3.*needs quotes"),
        ("round.pb", "max_up = “2 MB”", "curly quotes"),
        ("round.pb", 'max_growth = "5%"', "go together"),
        ("round.pb", 'max_growth = "5%"\nbaseline = "model"', "the baseline is a model"),
        ("round.pb", "max_up = 1\n[[budgets]]", "did you mean 'budget'"),
    )
    def test_nothing_passes_by_accident(self, source, settings, message):
        self.budget(source, settings)
        self.assert_refused(message, "check")

    def test_growth(self):
        self.write("base.json", self.output("count", "<a=int8[100],b=int8[7]>", "--json"))
        for size, code in [(105, 0), (106, 1)]:
            self.budget(
                f"<a=int8[{size}],b=int8[999]>",
                'baseline="base.json"\nmax_growth="5%"\nexclude="b"',
            )
            self.assertEqual(self.run_command("check").code, code)

    def test_the_nearest_file_and_paths_relative_to_it(self):
        self.write("deep/er/pyproject.toml", "[project]")
        os.chdir("deep/er")
        self.assert_refused("no budgets found", "check")
        self.assert_refused("no budgets found", "check", "pyproject.toml")
        self.write("deep/pyproject.toml", "[[budget]]")
        self.assert_refused("heading is .*tool.fedcount.budget", "check")
        self.write(
            "deep/pyproject.toml",
            "[[tool.fedcount.budget]]\nsource = '..\\round.pb'\nmax_down = 999",
        )
        self.assertEqual(self.run_command("check").code, 1)

    @parameterized.parameters("utf-8-sig", "utf-16")
    def test_a_file_saved_on_windows(self, encoding):
        file = self.budget("round.pb", '\tname = "予算"\n\tmax_up = "3 MB"')
        expected = self.output("check")
        file.write_bytes(file.read_bytes().decode().replace("\n", "\r\n").encode(encoding))
        self.assertEqual(self.output("check"), expected)


class AssertPayloadTest(Fixture):
    def test_returns_the_payload(self):
        sent = testing.assert_payload("secure.pb", max_up="400 B", packed=True, secure=True)
        self.assertEqual(sent, fedcount.payload("secure.pb"))

    def test_reports_every_broken_limit(self):
        with self.assertRaises(AssertionError) as caught:
            testing.assert_payload("round.pb", max_up="1.5 MB", max_down=1000, secure=True)
        self.assertEqual(
            str(caught.exception),
            """\
max_up: up per client and round is 2.00 MB, over the limit of 1.50 MB by 500.00 kB; the heaviest:
  update/w  float32[500000]  2.00 MB
  update/n  float32  4 B
secure: 2 tensors sent up in the clear:
  update/w  float32[500000]  2.00 MB
  update/n  float32  4 B""",
        )

    @parameterized.product(
        role=["optimizer", "state", "duplicate"],
        limit=[{"max_up": 4}, {"secure": True}, {"max_tensor": 4}, {"max_down": 4}],
    )
    def test_what_is_sent_counts_in_every_role(self, role, limit):
        tensors = [
            fedcount.Tensor("w", (), "float32", secure=True),
            fedcount.Tensor("m", (1_000_000,), "float32", role=role),
        ]
        sent = fedcount.Payload([fedcount.Transfer(d, "any", 1, tensors) for d in ("down", "up")])
        with self.assertRaisesRegex(AssertionError, r"m  float32\[1000000\]  4.00 MB"):
            testing.assert_payload(sent, **limit)

    def test_an_unknown_size_is_unprovable(self):
        with self.assertRaisesRegex(AssertionError, r"unprovable:\n  update  float32\[\?\]"):
            testing.assert_payload("open.pb", max_up="1 GB")

    def test_a_pass_does_not_hide_what_is_left_out(self):
        with self.assertWarnsRegex(UserWarning, "size of update is unknown"):
            testing.assert_payload("open.pb", max_down=4)

    def test_an_assertion_that_cannot_fail_is_an_error(self):
        with self.assertRaisesRegex(fedcount.FedcountError, "no limit"):
            testing.assert_payload("round.pb")


if __name__ == "__main__":
    absltest.main()
