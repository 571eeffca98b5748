"""`payload` and `compare`."""

import csv
import io

from absl.testing import absltest

from tests.support import base, wire


class RoundsTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.write("plain.pb", wire.one_round(wire.tensor(250_000), wire.tensor(250_000)))
        secure = wire.tensor(250_000, dtype=wire.INT64)
        self.write("secure.pb", wire.one_round(wire.tensor(250_000), secure, bits=20))

    def test_payload_table(self):
        self.assertEqual(
            self.output(
                "payload", "secure.pb", "--clients", 10, "--rounds", 50, "--uplink", "8Mbit/s"
            ),
            """\
Transfers, per client and round
tensor                             type             elements      bytes  bits
-----------------------------------------------------------------------------
down: federated_broadcast
  model                            float32[250000]   250,000  1,000,000
up: federated_secure_sum_bitwidth
  update                           int64[250000]     250,000  2,000,000    20

per client and round                    down            up
----------------------------------------------------------
elements                             250,000       250,000
bytes                              1,000,000     2,000,000
size                                 1.00 MB       2.00 MB
packed bytes                       1,000,000       625,000
packed size                          1.00 MB     625.00 kB
securely summed                                       100%
transfer time                                       2.00 s
----------------------------------------------------------
server, per round of 10 clients     10.00 MB      20.00 MB
  the same in bits               76.29 Mibit  152.59 Mibit
per client, run of 50 rounds        50.00 MB     100.00 MB
server, run of 50 rounds           500.00 MB       1.00 GB

1 phase of uploads. No figure includes a transport's framing.
Packed bytes count a secure sum at its declared width. They are a floor: the
protocol adds about log2(clients) bits an element, and messages of its own.
Estimate: under the protocol of Bonawitz et al. 2017, one of 10 clients moves
752.11 kB in a round for its secure sums, both ways and the masked inputs
included. No figure above includes this.

The server against one client
in one round                tensors  elements     size
------------------------------------------------------
the server holds                  1   250,000  1.00 MB
  of which never leaves it        0         0      0 B
a client starts with              1   250,000  2.00 MB
goes down                         1   250,000  1.00 MB
comes up                          1   250,000  2.00 MB
""",
        )

    def test_packed_is_the_basis_only_of_traffic_and_time(self):
        report = self.json(
            "payload", "secure.pb", "--packed", "--clients=4", "--rounds=3", "--uplink=1Mbps"
        )
        self.assertEqual(report["up"]["bytes"], 2_000_000)
        self.assertEqual(
            report["traffic"]["server_per_run"], {"down": 12_000_000, "up": 12 * 625_000}
        )
        self.assertEqual(report["traffic"]["client_seconds_per_round"], {"down": None, "up": 5})

    def test_bad_options_save_nothing(self):
        self.assert_refused(
            "--uplink: .*bits or bytes", "payload", "plain.pb", "--uplink=1Mb/s", "--save=x.pb"
        )
        self.assert_refused("--clients", "payload", "plain.pb", "--clients=0")
        self.assert_refused(
            "only for an aggregator factory", "payload", "plain.pb", "--value-type=int8"
        )
        self.assert_refused("no round", "payload", "float32[3]")
        self.assertEqual(self.listing(), ["plain.pb", "secure.pb"])

    def test_count_gives_the_signature_and_stdin_serves(self):
        self.assertEqual(self.json("count", "plain.pb")["tensors"][0]["path"], "parameter/model")
        data = (self.folder / "plain.pb").read_bytes()
        self.assertEqual(self.json("payload", "-", stdin=data), self.json("payload", "plain.pb"))

    def test_compare_with_a_stored_report(self):
        self.write("main.json", self.output("payload", "plain.pb", "--json", "--clients=3"))
        self.assertEmpty(self.json("compare", "main.json", "plain.pb")["changes"])
        self.assertEqual(
            self.output(
                "compare", "main.json", "secure.pb", "--label=main", "--label=branch", "--markdown"
            ),
            """\
**Per client and round**

| name | down | up | both | ratio | packed up | secure |
| :-- | --: | --: | --: | --: | --: | --: |
| main | 1.00 MB | 1.00 MB | 2.00 MB | 1.00× | 1.00 MB | 0% |
| branch | 1.00 MB | 2.00 MB | 3.00 MB | 1.50× | 625.00 kB | 100% |

**Tensors that differ, from main to branch**

| tensor | change | type | bytes |
| :-- | :-- | :-- | --: |
| update | up, changed | float32\\[250000\\] -&gt; int64\\[250000\\] secure at 20 bits \
| \\+1,000,000 |
""",
        )

    def test_compare_scales_by_clients_and_rounds(self):
        arguments = ("compare", "plain.pb", "secure.pb", "plain.pb", "--clients=10", "--rounds=7")
        rows = list(csv.DictReader(io.StringIO(self.output(*arguments, "--csv"))))
        self.assertEqual(
            [row["server_per_run_up_bytes"] for row in rows], ["70000000", "140000000", "70000000"]
        )
        self.assertRegex(
            self.output(*arguments), r"(?s)whole run of 7 rounds with 10 clients.*210.00 MB"
        )

    def test_what_cannot_be_compared(self):
        self.assert_refused("is a round and int8 is a model", "compare", "plain.pb", "int8")
        self.assert_refused("two or more", "compare", "plain.pb")
        self.assert_refused("--label of its own", "compare", "int8", "int8", "--label=a")
        self.assert_refused("scale rounds", "compare", "int8", "int8", "--clients=2")


if __name__ == "__main__":
    absltest.main()
