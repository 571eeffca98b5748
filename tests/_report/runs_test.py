import textwrap

from absl.testing import absltest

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
        self.assertEqual(list(runs.records(run))[1], [1, 1, 0, 1, "up", "train", 1, *[None] * 4])

    def test_a_run_that_never_began(self):
        self.assertRegex(str(run_of(complete=False)), r"(?s)≥ 0 B.*lower bound")


if __name__ == "__main__":
    absltest.main()
