"""The one table of `compare`, for rounds, runs and models."""

import csv
import io
import itertools
import json
import re
from xml.etree import ElementTree

from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, wire
from tests.support.runs import exchange, run_of

RELEASED = "name down_bytes down_ratio up_bytes up_ratio packed_up_bytes packed_up_ratio".split()
RELEASED += ["up_elements", "secure_elements"]


class TestCase(base.TestCase):
    def setUp(self):
        super().setUp()
        self.write("plain", wire.one_round(wire.tensor(250_000), wire.tensor(250_000)))
        summed = wire.tensor(125_000, dtype=wire.INT32)
        self.write("secure", wire.one_round(wire.tensor(250_000), summed, bits=16))

    def table(self, *arguments):
        """Returns the first table, from its heading on."""
        lines = self.output("compare", *arguments).split("\n\n")[0].split("\n")
        start = next(at for at, line in enumerate(lines) if line.startswith("name"))
        return [re.split(" {2,}", line) for line in lines[start:] if line.strip("-")]

    def records(self, *arguments):
        return list(csv.DictReader(io.StringIO(self.output("compare", *arguments, "--csv"))))

    def chart(self, *arguments):
        self.output("compare", *arguments, "--output=c.svg")
        return list(ElementTree.parse("c.svg").getroot().itertext())


class RoundsTest(TestCase):
    def test_one_row_for_each_method(self):
        flags = "--clients=16", "--rounds=100", "--uplink=1MB/s", "--downlink=16Mbit/s"
        # The protocol is 108 × 32 + 125,000 × 20 ÷ 8 bytes.
        self.assertEqual(
            ["|".join(row) for row in self.table("plain", "secure", *flags)],
            [
                "name|down|up|both|ratio|packed up|secure|est. protocol|time|whole run",
                "plain|1.00 MB|1.00 MB|2.00 MB|1.00×|1.00 MB|0%|-|1.50 s|3.20 GB",
                "secure|1.00 MB|500.00 kB|1.50 MB|0.75×|250.00 kB|100%|315.96 kB|1.00 s|2.40 GB",
            ],
        )
        self.assertIn("is an estimate", self.output("compare", "plain", "secure", *flags))
        entry = self.json("compare", "plain", "secure", *flags)["entries"][1]
        self.assertEqual(entry["traffic"]["client_seconds_per_round"], {"down": 0.5, "up": 0.5})
        self.assertEqual(entry["traffic"]["secure_protocol_bytes"], 315_956)
        self.assertEqual((entry["ratio"]["both"], entry["ratio"]["run"]), (0.75, 0.75))

    def test_payload_has_the_same_estimate(self):
        self.assertRegex(
            self.output("payload", "secure", "--clients=16"), r"(?s)Estimate: .*315.96 kB"
        )
        traffic = self.json("payload", "secure", "--clients=16")["traffic"]
        self.assertEqual(traffic["secure_protocol_bytes"], 108 * 32 + 125_000 * 20 // 8)
        self.assertNotIn("Estimate", self.output("payload", "secure"))
        self.assertNotIn("Estimate", self.output("payload", "plain", "--clients=16"))

    @parameterized.parameters(
        ("--clients=3", "all clients", "6.00 MB"),
        ("--rounds=4", "all rounds", "8.00 MB"),
        ("--uplink=8Mbps", "time up", "1.00 s"),
        ("--downlink=4Mbps", "time down", "2.00 s"),
    )
    def test_one_flag_adds_one_column(self, flag, title, cell):
        head, row, _ = self.table("plain", "plain", flag)
        self.assertEqual((head[5:], row[5:]), ([title], [cell]))

    def test_columns_and_a_unit_for_a_paper(self):
        self.assertEqual(
            self.output(
                *("compare", "plain", "secure", "--label=Fed_Avg", "--label=50% & secure"),
                *("--clients=10", "--rounds=100", "--unit=MiB", "--latex"),
                "--columns=up,up_ratio, run-up,ratio,up_elements",
            ),
            r"""\begin{tabular}{lrrrrr}
\toprule
name & up (MiB) & ratio & whole run up (MiB) & ratio of both & elements up \\
\midrule
Fed\_Avg & 0.95 & 1.00$\times$ & 953.67 & 1.00$\times$ & 250,000 \\
50\% \& secure & 0.48 & 0.50$\times$ & 476.84 & 0.75$\times$ & 125,000 \\
\bottomrule
% Per client and round, and the whole run of 100 rounds with 10 clients
\end{tabular}
""",
        )

    @parameterized.parameters(
        ("int8[1999]", "B", "1,999"),
        ("int8[1999]", "bit", "15,992"),
        ("int8[1999]", "kB", "2.00"),
        ("int8[1999]", "kbit", "15.99"),
        ("int8[1999]", "GB", "0.0000020"),
        ("int8[0]", "GB", "0.00"),
        ("<int8[1999],int8[?]>", "kB", "≥ 1.99"),
    )
    def test_a_unit_hides_nothing(self, source, unit, cell):
        head, row, _ = self.table(source, "int8", "--columns=bytes", f"--unit={unit}")
        self.assertEqual((head[1], row[1]), (f"size ({unit})", cell))

    def test_what_is_unknown_is_marked_in_every_column(self):
        self.write("open", wire.one_round(wire.tensor(250), wire.tensor(-1, dtype=wire.INT32), 8))
        flags = "--clients=2", "--rounds=5", "--uplink=1kB/s", "--downlink=1kB/s"
        self.assertEqual(
            "|".join(self.table("plain", "open", *flags)[2]),
            "open|1.00 kB|≥ 0 B|≥ 1.00 kB|?|100%|?|≥ 1.00 s|≥ 10.00 kB",
        )

    def test_chosen_columns_come_alone(self):
        command = ("compare", "plain", "secure", "--columns=up")
        self.assertNotIn("differ", self.output(*command))
        self.assertIn("differ", self.output(*command, "--top=1"))

    def test_an_assumed_size_is_said(self):
        self.write("open", wire.one_round(wire.tensor(250), wire.tensor(-1)))
        self.write("assumed", self.output("payload", "open", "--assume=update=5", "--json"))
        self.assertIn(
            "assumed rest on assumed sizes of update", self.output("compare", "plain", "assumed")
        )

    def test_released_csv_columns_stay_in_place(self):
        flags = ("--clients=2", "--rounds=3", "--uplink=1Mbps", "--columns=up,down", "--unit=MB")
        for count in range(len(flags) + 1):
            for given in itertools.combinations(flags, count):
                clients, rounds = flags[0] in given, flags[1] in given
                scopes = {
                    "server_per_round": clients,
                    "client_per_run": rounds,
                    "server_per_run": clients and rounds,
                }
                scaled = [
                    f"{scope}_{side}_bytes"
                    for scope in filter(scopes.get, scopes)
                    for side in ("down", "up", "packed_up")
                ]
                header = [*RELEASED, *scaled, "exact"]
                first = self.records("plain", "secure", *given)[0]
                self.assertEqual(list(first)[: len(header)], header)
                self.assertEqual(first["up_bytes"], "1000000")

    def test_new_csv_columns(self):
        _, row = self.records("plain", "secure", "--clients=16", "--rounds=2", "--uplink=1MB/s")
        wanted = {"both_bytes": "1500000", "both_ratio": "0.75", "run_bytes": "48000000"}
        wanted |= {"secure_protocol_bytes": "315956", "up_seconds": "0.5", "down_seconds": ""}
        self.assertEqual({key: row[key] for key in wanted}, wanted)

    @parameterized.parameters(
        ("--columns=up,tme", "'tme' is no column; did you mean 'time'"),
        ("--columns=name", "at least one column"),
        ("--columns=time", "time needs .*--uplink or --downlink"),
        ("--columns=run", "run needs .*--clients and --rounds"),
        ("--columns=parameters", "rounds have no column parameters"),
        ("--unit=Mb", "--unit: 'Mb' is no unit"),
        ("--uplink=10", "--uplink: '10' is not a rate"),
    )
    def test_a_bad_option_draws_nothing(self, flag, message):
        self.assert_refused(message, "compare", "plain", "secure", flag, "--output=c.svg")
        self.assertEqual(self.listing(), ["plain", "secure"])


class RunsTest(TestCase):
    def setUp(self):
        super().setUp()
        # Round 1 moves 300 down and 70 up, and round 2, without client 0, 100 down and 50 up.
        self.exchanges = (
            exchange(1, 0, "int8[200]", "int8[30]"),
            exchange(1, 1, "int8[100]", "int8[40]"),
            exchange(2, 1, "int8[100]", "int8[50]"),
        )
        self.store("run")
        self.write("round", wire.one_round(wire.tensor(25), wire.tensor(5)))

    def store(self, name, **details):
        self.write(name, json.dumps(run_of(*self.exchanges, **details).to_dict()))

    def test_a_run_has_its_heaviest_round_and_its_own_total(self):
        flags = "--clients=10", "--rounds=13"
        self.assertEqual(
            ["|".join(row) for row in self.table("round", "run", *flags)],
            [
                "name|down|mean down|up|mean up|both|ratio|clients a round|rounds|whole run"
                "|whole run ratio",
                "round|100 B|100 B|20 B|20 B|120 B|1.00×|10|13|15.60 kB|1.00×",
                "run|200 B|133 B|50 B|40 B|250 B|2.08×|1 to 2 of 2|2|520 B|0.03×",
            ],
        )
        report = self.json("compare", "round", "run", *flags)
        self.assertRegex(report["warnings"][-1], "run: .* its own, of 2 rounds with 2 clients")
        self.assert_holds(
            report["entries"][1]["traffic"],
            {
                "clients": 2,
                "rounds": 2,
                "server_per_round": {"down": 300, "up": 70},
                "client_per_run": {"down": 200, "up": 90},
                "server_per_run": {"down": 400, "up": 120},
            },
        )
        _, row = self.records("round", "run", *flags)
        self.assertEqual((row["server_per_run_up_bytes"], row["run_bytes"]), ("120", "520"))

    def test_a_round_beside_a_run_has_no_total_of_its_own(self):
        self.assertEqual(self.table("run", "round")[2][7:], ["?"] * 4)
        self.assertEqual(self.records("run", "round")[1]["run_bytes"], "")
        self.assertIn("name their tensors differently", self.output("compare", "run", "round"))
        self.assert_refused(
            "needs --clients", "compare", "run", "round", "--columns=run", "--output=c.svg"
        )

    @parameterized.parameters(
        ({"rounds": 5}, "≥ 520 B", "?", "false", "true"),
        ({"complete": False}, "≥ 520 B", "?", "false", "false"),
        ({"stopped": True}, "≥ 520 B", "?", "false", "false"),
    )
    def test_an_unsteady_or_unfinished_run_is_a_lower_bound(
        self, details, total, ratio, exact, projected
    ):
        self.store("other", **details)
        self.assertEqual(self.table("run", "other")[2][-2:], [total, ratio])
        _, row = self.records("run", "other")
        self.assertEqual((row["run_exact"], row["run_projected"]), (exact, projected))

    @parameterized.parameters("--rounds=9", "--clients=2")
    def test_payload_does_not_multiply_a_runs_heaviest_round(self, flag):
        self.assert_refused("moves 520 B in 2 rounds with 2 clients", "payload", "run", flag)

    @parameterized.parameters("run", "server_per_round", "client_per_run")
    def test_the_table_itself_says_that_totals_are_of_different_runs(self, column):
        flags = "--clients=10", "--rounds=70", f"--columns={column}", "--latex"
        comments = re.findall("^% (.*)", self.output("compare", "round", "run", *flags), re.M)
        self.assertNotRegex(comments[0], "10|70")
        self.assertIn(
            "The runs differ: round has 70 rounds with 10 clients, and run has 2 rounds with 2"
            " clients.",
            comments,
        )

    def test_the_traffic_of_a_run_that_was_stopped_is_a_lower_bound(self):
        self.store("other", stopped=True)
        entries = self.json("compare", "run", "other")["entries"]
        self.assertEqual([entry["traffic"]["exact"] for entry in entries], [True, False])

    def sampled(self, name, size):
        pairs = [(1, 0), (1, 1), (2, 7), (2, 9)]
        run = run_of(*(exchange(*at, size, "int8[10]") for at in pairs), clients=20, rounds=10)
        self.write(name, json.dumps(run.to_dict()))
        return name

    def notes(self, *arguments):
        return (
            self.output("compare", *arguments, "--markdown")
            .split("**Tensors")[0]
            .strip()
            .split("\n\n")[2:]
        )

    def test_a_row_multiplies_out(self):
        names = self.sampled("a", "int8[90]"), self.sampled("b", "int8[40]")
        header, row, _ = self.table(*names)
        self.assertLen(set(header), len(header))
        self.assertEqual([row[3], *row[5:8]], ["100 B", "2 of 20", "10", "≈ 2.00 kB"])
        _, projected = self.notes(*names)
        self.assertStartsWith(projected, "The total of every row is projected")
        self.assertIn(
            "In every row, a round has 2 of the 20 clients.",
            self.notes(*names, "--columns=both,clients,rounds,run"),
        )

    def test_a_row_says_why_it_does_not_multiply_out(self):
        before = exchange(0, 0, "int8[5]", "int8[5]"), exchange(1, 0, "int8[5]", "int8[5]")
        self.write("early", json.dumps(run_of(*before).to_dict()))
        self.assertRegex(
            "\n".join(self.notes("run", "early", self.sampled("even", "int8[1]"))),
            "of run doesn't multiply .* clients differs between rounds, and some .* less than.*\n"
            ".* of early doesn't multiply out, as messages before the first round count.*\n"
            "The total of even is projected[^\n]*$",
        )

    def test_parameters_and_serialized_sizes(self):
        meter = fedcount.Meter()
        meter.up({"w": fedcount.describe("int8[7]"), "loss": [0.1, 0.2]}, round=1, client=1)
        self.write("loop", json.dumps(meter.recorded.to_dict()))
        flags = "run", "loop", "--columns=down_parameters,up_parameters,up_wire,wire,run_wire"
        self.assertEqual(
            self.table(*flags)[1:],
            [["run", "200", "50", "100 B", "200 B", "600 B"], ["loop", "0", "7", "?", "?", "?"]],
        )
        self.assertRegex(self.notes(*flags)[-1], "The serialized size of loop is unknown")
        run, loop = self.records("run", "loop")
        keys = "up_parameters", "up_wire_bytes", "run_wire_bytes", "min_clients_per_round"
        self.assertEqual([run[key] for key in keys], ["50", "100", "600", "1"])
        self.assertEqual([loop[key] for key in keys], ["7", "", "", "1"])

    def test_the_changes_between_two_runs(self):
        runs = {"a": run_of(*self.exchanges), "b": run_of(*self.exchanges[:2])}
        (change,) = fedcount.compare(runs).changes
        self.assertEqual(
            (change.direction, change.before.bytes, change.after.bytes), ("up", 50, 40)
        )
        self.assertIn("520 B", fedcount.compare(runs)._repr_html_())

    def test_charts(self):
        # Each round moves 300 down and 70 up.
        again = exchange(2, 0, "int8[200]", "int8[30]"), exchange(2, 1, "int8[100]", "int8[40]")
        self.write("long", json.dumps(run_of(*self.exchanges[:2], *again, rounds=5).to_dict()))
        self.assertContainsSubset(["200 B", "40 B", "(heaviest)"], self.chart("round", "long"))
        self.assertContainsSubset(
            ["≈ 1.50 kB", "≈ 350 B", "(5 rounds with 2 clients, projected)", "3.00 kB"],
            self.chart("round", "long", "--clients=10", "--rounds=3"),
        )
        self.assertContainsSubset(
            ["0.40", "kB of all clients, in the whole run"],
            self.chart("run", "long", "--columns=run", "--unit=kB"),
        )

    @parameterized.parameters("markdown", "latex", "csv")
    def test_a_run_has_each_form(self, form):
        self.assertIn("train", getattr(run_of(*self.exchanges), f"to_{form}")())


class ModelsTest(base.TestCase):
    def test_bytes_cover_buffers_and_parameters_do_not(self):
        roles = ("model", "buffer", "optimizer")
        held = fedcount.Inventory(fedcount.Tensor(r, (10,), "float32", role=r) for r in roles)
        compared = fedcount.compare({"a": held[:1], "b": held})
        self.assertEqual(compared.to_dict()["entries"][1]["ratio"], {"parameters": 1, "bytes": 2})
        self.assertRegex(str(compared), "include 40 B of buffers.*\nb also holds 40 B")

    def test_a_change_shows_its_label_and_its_old_place(self):
        def listed(*rows):
            return fedcount.Inventory(
                fedcount.Tensor(f"w/{at}", (size,), dtype, label=label)
                for at, (size, dtype, label) in enumerate(rows)
            )

        before, after = listed((9, "int8", "out")), listed((5, "int8", "in"), (9, "int16", "out"))
        text = str(fedcount.compare({"a": before, "b": after}))
        self.assertRegex(text, r"w/1 \(out\), was w/0 +changed .* \+9\nw/0 \(in\) +added .* \+5")


if __name__ == "__main__":
    absltest.main()
