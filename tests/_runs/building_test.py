"""What a run made from events knows beside its messages."""

import json

from absl.testing import absltest, parameterized

import fedcount
from fedcount._core import run as runs
from fedcount._formats import reports
from fedcount._runs.exchanges import Measured
from tests.support.runs import exchange, played, run_of

BOTH = {0: (100, 10), 1: (100, 10)}


def reply(*objects):
    """Each object has 1,000 bytes."""
    arrays = tuple((f"arrays/{at}", name) for at, name in enumerate(objects))
    tensors = tuple(fedcount.Tensor(path, (1000,), "int8") for path, _ in arrays)
    return Measured(tensors, 1000 * len(objects), arrays, objects=[(o, 1000) for o in objects])


class BuildingTest(parameterized.TestCase):
    @parameterized.named_parameters(
        ("no_loop", {}, True, None),
        ("one_loop", {1: 50}, True, 50),
        ("a_loop_after_other_rounds", {2: 50}, True, 51),
        ("two_loops_to_their_end", {1: 1, 2: 2}, False, 3),
        ("stopped_in_a_second_loop", {1: 1, 2: 9}, True, None),
        ("stopped_past_the_loop", {1: 2}, True, None),
    )
    def test_planned_rounds(self, plans, stopped, expected):
        run = played(BOTH, BOTH, BOTH, plans=plans, stopped=stopped, to_planned=True)
        self.assertEqual(run.planned_rounds, expected)
        self.assertEqual((run.rounds, run.stopped), (expected or 2, not expected))

    def test_rounds_with_no_message_count(self):
        run = played({}, BOTH, {})
        self.assertEqual([row["up_bytes"] for row in run.series()], [0, 20, 0])
        self.assertEqual(reports.from_dict(run.to_dict()), run)

    def test_an_error_for_a_reply_has_an_unknown_size(self):
        run = played({0: (100, 10), 1: (100, Measured((), 50, error="'no data'"))})
        down, up = run.to_dict()["total"].values()
        self.assertEqual((down["bytes"], down["exact"], up["bytes"], up["exact"]), (200, 1, 10, 0))
        self.assertRegex(run.warnings[0], "1 message got an error .* unknown; .*'no data'")

    def test_the_opening_of_the_next_round_is_not_counted(self):
        run = played(BOTH, {0: (800, 0)}, stopped=True, length=3)
        self.assertEqual((run.total.down.bytes, run.total.down.exact), (200, False))
        self.assertRegex(run.warnings[0], r"int8\[800\] at the start of round 2")

    def test_what_a_superlink_may_spare(self):
        def one_round(number):
            return {c: (reply("frozen"), reply("frozen", f"{number}.{c // 2}")) for c in range(3)}

        # Each of three clients returns what it got, and two of them the same update.
        run = played(one_round(1), one_round(2), clients=3, length=5)
        self.assertEqual(run.to_dict()["spared_wire_bytes"], 5 * (3 + 1) * 1000)
        self.assertRegex(run.warnings[0], r"unchanged.*upper bound.* 20\.00 kB")
        self.assertRegex(" ".join(str(run).split()), r"wire is an upper bound.* 20\.00 kB")
        alone = played({0: (reply("frozen"), reply("frozen"))}, clients=1)
        self.assertNotIn("upper bound", str(alone))

    def test_only_the_default_number_of_nodes_is_warned_of(self):
        self.assertRegex(played(BOTH, source="default").warnings[0], "default of 2; .*--nodes")
        moved = played(BOTH, source="flower_config")
        self.assertEmpty(moved.warnings)
        self.assertIn("2 nodes (from num-supernodes in Flower's config.toml)", str(moved))

    def test_all_of_it_is_stored(self):
        same = {c: (reply("a"), reply("a")) for c in (0, 1)}
        run = played(same, {0: (8000, 0)}, plans={1: 9}, stopped=True, source="default")
        report = json.loads(json.dumps(run.to_dict()))
        self.assertEqual(reports.from_dict(report), run)
        for key in ("planned_rounds", "clients_from", "next_round", "spared_wire_bytes", "advice"):
            with self.subTest(key), self.assertRaisesRegex(fedcount.FedcountError, f"bad '{key}'"):
                reports.from_dict(report | {key: -1})

    @parameterized.named_parameters(
        # A client has its turn in 2 of 10 rounds, and the heaviest moves 100 B in one.
        ("sampled", [(0, 1), (2, 3)], 10, 100 + 100 * 1000 * 2 // 10),
        ("always_the_same", [(0, 1), (0, 1)], 10, 100 * 1002),
        ("everyone", [(0, 1), (0, 1)], 2, 100 * 1002),
    )
    def test_a_projection_shares_the_rounds_among_the_clients(self, chosen, clients, expected):
        rounds = [{c: (0, 1 if c else 100) for c in some} for some in chosen]
        run = played(*rounds, clients=clients, length=1002)
        report = fedcount.compare({"a": run, "b": run}).to_dict()
        self.assertEqual(report["entries"][0]["traffic"]["client_per_run"]["up"], expected)

    def test_each_type_of_message_is_sampled_by_itself(self):
        exchanges = []
        for number in (1, 2):
            for client in range(4):
                if client == number:
                    exchanges.append(exchange(number, client, "int8[0]", "int8[400]"))
                exchanges.append(exchange(number, client, "int8[0]", "int8[1]", "evaluate", 2))
        run = run_of(*exchanges, clients=4, rounds=102)
        up = runs.add_up(run, lambda sent: sent.up.bytes, "client_per_run")
        self.assertEqual(up, 102 * 1 + 400 + 400 * 100 // 4)


if __name__ == "__main__":
    absltest.main()
