"""Which rows `payload` shows."""

import re

from absl.testing import absltest, parameterized

from tests.support import base, wire


class PayloadRowsTest(base.TestCase):
    def setUp(self):
        super().setUp()
        layers = {name: wire.struct_type([wire.tensor(10, 5), wire.tensor(5)]) for name in "ab"}
        counts = wire.struct_type([wire.tensor() for _ in range(6)])
        up = wire.struct_type(layers | {"counts": counts})
        self.write("round.pb", wire.one_round(wire.struct_type(layers), up))

    def rows(self, *options):
        listing = self.output("payload", "round.pb", *options).split("\n\n")[0]
        return {name: int(size) for name, size in re.findall(r"(?m)^  (\S.*?)  .* (\d+)$", listing)}

    @parameterized.parameters(
        ((), 9), (["--all"], 14), (["--depth=2"], 5), (["--depth=1"], 2), (["--top=1"], 4)
    )
    def test_rows_add_up_to_the_total(self, options, count):
        rows = self.output("payload", "round.pb", *options).split("\n\n")[0]
        sizes = [int(size) for size in re.findall(r"(?m)^  .* (\d+)$", rows)]
        self.assertEqual((len(sizes), sum(sizes)), (count, 4 * (4 * 55 + 6)))

    def test_depth_parts_a_dotted_name(self):
        names = ("h.0.weight", "h.0.bias", "h.1.weight")
        up = wire.struct_type({name: wire.tensor(5) for name in names})
        self.write("round.pb", wire.one_round(wire.tensor(5), up))
        self.assertEqual(self.rows("--depth=3"), {"model": 20, "update/h.0": 40, "update/h.1": 20})

    def test_scalars_are_folded_only_in_the_terminal(self):
        self.assertEqual(self.rows()["(scalars)"], 6 * 4)
        self.assertIn("--all lists", self.output("payload", "round.pb"))
        self.assertIn("update/counts/5", self.rows("--include=*/counts/*"))
        for options in (["--markdown"], ["--csv", "--depth=1"], ["--json", "--depth=1"]):
            self.assertIn("update/counts/5", self.output("payload", "round.pb", *options))

    def test_globs_say_what_they_leave_out(self):
        options = ("payload", "round.pb", "--include=update/*", "--exclude=*/b/*", "--clients=10")
        report = self.json(*options)
        self.assertEqual((report["down"]["bytes"], report["up"]["bytes"]), (0, 4 * 61))
        self.assertEqual(report["traffic"]["server_per_round"], {"down": 0, "up": 40 * 61})
        self.assertEqual([side["bytes"] for side in report["left_out"].values()], [440, 220])
        self.assertIn("440 bytes down and 220 bytes up, in 6 tensors", report["warnings"][0])
        self.assertRegex(
            self.output(*options), "(?s)Only the tensors that the globs keep.*leave out 440 bytes"
        )

    def test_a_glob_that_matches_nothing(self):
        ran = self.run_command("payload", "round.pb", "--include=update")
        self.assertIn("the glob 'update' matches no tensor", ran.err)
        self.assertIn("leave out 440 bytes down and 464 bytes up", ran.out)

    def test_an_unknown_size_that_is_left_out_is_a_lower_bound_there(self):
        self.write("open.pb", wire.one_round(wire.tensor(3), wire.tensor(-1)))
        report = self.json("payload", "open.pb", "--exclude=update")
        self.assertEqual((report["up"]["exact"], report["left_out"]["up"]["exact"]), (True, False))
        self.assertLen(report["warnings"], 1)
        self.assertIn("≥ 0 bytes up", report["warnings"][0])


if __name__ == "__main__":
    absltest.main()
