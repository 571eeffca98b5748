import textwrap

import numpy as np
from absl.testing import absltest

import fedcount
from fedcount._core.traffic import Scale
from fedcount._report import runs
from tests.support.runs import exchange, run_of


def message_rows(run):
    return runs.tables(run)[0].rows


class RunsTest(absltest.TestCase):
    maxDiff = None

    def test_layout(self):
        run = run_of(
            *(exchange(1, client, "int8[1000]", "int8[10]") for client in (0, 1)),
            *(exchange(n, c, "int16[1000]", "int8[10]") for n in (2, 3) for c in (0, 1)),
            rounds=10,
        )
        self.assertEqual(
            str(run).partition("\n\nwarning")[0],
            textwrap.dedent("""\
            What one client receives and sends, in bytes
            message  rounds  clients   down  up
            -----------------------------------
            train    1             2  1,000  10
            train    2-10          2  2,000  10

            The heaviest tensors, in a client's heaviest round
            tensor            type         elements  bytes
            ----------------------------------------------
            down
              train/arrays/w  int16[1000]     1,000  2,000
            up
              train/arrays/w  int8[10]           10     10

                                                  down       up      both
            -------------------------------------------------------------
            a client's heaviest round          2.00 kB     10 B
            a client's mean round              1.90 kB     10 B
            -------------------------------------------------------------
            10 rounds, 2 clients (projected)  38.00 kB    200 B  38.20 kB
              in bytes                          38,000      200    38,200
              on the wire                      2.00 kB  2.00 kB   4.00 kB

            Rounds 4-10 are projected: taken to be like round 3."""),
        )

    def test_many_sizes_share_a_row(self):
        run = run_of(*(exchange(n, n % 2, "int8[5]", f"int8[{n}]") for n in range(1, 40, 2)))
        self.assertEqual(message_rows(run), [["train", "20 of 1-39", "1", "5", "1 to 39"]])

    def test_many_exchanges_share_a_row(self):
        run = run_of(*(exchange(1, 0, "int8[5]", "int8[1]", phase=n) for n in range(1, 21)))
        self.assertEqual(message_rows(run), [["train, all 20", "1", "1", "100", "20"]])

    def test_what_is_unknown_is_never_0(self):
        run = run_of(exchange(1, 0, "int8[5]", "int8[?]"), data=False)
        self.assertEqual(message_rows(run), [["train", "1", "1", "5", "?"]])
        self.assertRegex(str(run), r"1 round, 2 clients +5 B +≥ 0 B +≥ 5 B")
        self.assertRegex(str(run), r"on the wire +\? +\? +\?")
        self.assertEqual(
            list(runs.records(run))[1], [1, 1, 0, 1, "up", "train", 1, *[None] * 8, True]
        )

    def test_predicted_is_said_once_in_every_form(self):
        sent = exchange(1, 0, "int8[5]", "int8[5]")
        run = run_of(sent, data=False)
        for value in (run, fedcount.payload(run)):
            printed = "".join(x for x in value.to_latex().splitlines() if not x.startswith("%"))
            for text in (str(value), value.to_markdown(), value._repr_html_(), printed):
                self.assertEqual(text.count("predicted"), 1, text)
        self.assertNotIn("predicted", str(run_of(sent)))

    def test_a_meters_names_means_and_widths(self):
        meter = fedcount.Meter()
        for number in (0, 1):
            for client, size, bits in (("ann", 250_000, 1), ("bo", 50_000, 4), ("cy", 50_000, 4)):
                meter.up(np.empty(size, "float32"), round=number, client=client, bits=bits)
        messages, tensors, summary = runs.tables(meter.recorded, Scale.of(uplink="1Mbit/s"))
        self.assertEqual(
            messages.rows,
            [
                ["train", "0-1", "1", "0", "31,250", "ann"],
                ["train", "0-1", "2", "0", "25,000", "bo, cy"],
            ],
        )
        self.assertEqual(tensors.rows[1][1:], ["float32[250000] at 1 bit", "250,000", "31,250"])
        ups = [row[2] for row in (*summary.rows, *summary.totals)]
        self.assertEqual(ups, ["31.25 kB", "250 ms", "27.08 kB", "162.50 kB", "162,500", "2.80 MB"])
        self.assertEqual(summary.notes[0], "The heaviest up is that of client 'ann' in round 0.")
        self.assertIn("packed bytes", summary.notes[1])

    def test_the_heaviest_round_is_the_heaviest_as_it_is_sent(self):
        meter = fedcount.Meter()
        meter.up(np.empty(800, "float32"), round=0, client=0, bits=1)
        meter.up(np.empty(200, "float32"), round=0, client=1)
        self.assertEqual(meter.recorded.heaviest.up.packed_bytes, 800)

    def test_weights_packed_in_an_unknown_way_have_known_bytes(self):
        meter = fedcount.Meter()
        update = {"weight": np.ones([512, 1], "uint8"), "weight.absmax": np.ones(16, "float32")}
        meter.up(update, round=0, client=0)
        run = meter.recorded
        self.assertRegex(str(run), r"1 round, 1 client +0 B +576 B +576 B")
        self.assertNotIn("≥", str(run))
        self.assertEqual(next(runs.records(run))[7:10], [None, None, 576])
        self.assertTrue(run.series()[0]["exact"])

    def test_a_run_that_never_began(self):
        self.assertRegex(str(run_of(complete=False)), r"(?s)≥ 0 B.*lower bound")


if __name__ == "__main__":
    absltest.main()
