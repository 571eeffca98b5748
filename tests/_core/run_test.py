import copy
import dataclasses
import json
import pickle

from absl.testing import absltest, parameterized

import fedcount
from fedcount._formats import reports
from tests.support import base
from tests.support.runs import exchange, run_of


def varied(**options):
    return run_of(
        exchange(0, 1, "int8[0]", "int8[7]", "get_parameters"),
        exchange(1, 0, "int8[10]", "int8[3]"),
        exchange(1, 1, "int8[10]", "int8[5]"),
        exchange(2, 0, "int8[20]", "int8[3]"),
        exchange(2, 0, "int8[1]", "int8[1]", "query", phase=2),
        **options,
    )


class RunTest(base.TestCase):
    def test_payloads_are_by_round_and_client(self):
        payloads = varied().payloads
        self.assertEqual(
            {key: (sent.down.bytes, sent.up.bytes) for key, sent in payloads.items()},
            {(0, 1): (0, 7), (1, 0): (10, 3), (1, 1): (10, 5), (2, 0): (21, 4)},
        )
        for key in [(0, 0), (2, 1), (3, 0), (-1, 1), 1, "ab", None]:
            self.assertNotIn(key, payloads)

    def test_each_direction_has_its_own_heaviest_round(self):
        heaviest = varied().heaviest
        self.assertEqual((heaviest.down.bytes, heaviest.up.bytes), (21, 7))

    def test_projection_repeats_the_last_round_and_costs_nothing(self):
        first = exchange(0, 1, "int8[0]", "int8[7]", "get_parameters")
        run = run_of(first, *(exchange(n, 0, "int8[21]", "int8[3]") for n in (1, 2)), rounds=10**15)
        self.assertEqual(run.total.down.bytes, 21 * 10**15)
        self.assertEqual(run.total.down.wire_bytes, 100 + 100 * 10**15)
        self.assertEqual(run.payloads[10**15, 0], run.payloads[2, 0])
        self.assertLen(run.payloads, 1 + 10**15)
        self.assertEqual((run.rehearsed_rounds, run.to_dict()["projected"]), (2, True))

    def test_a_lighter_client_of_unknown_size_makes_the_heaviest_a_lower_bound(self):
        run = run_of(exchange(1, 0, "int8[4]", "int8[9]"), exchange(1, 1, "int8[4]", "int8[?]"))
        self.assertEqual((run.heaviest.up.bytes, run.heaviest.up.exact), (9, False))
        self.assertFalse(run.total.up.exact)
        self.assertTrue(run.heaviest.down.exact and run.total.down.exact)

    @parameterized.parameters(([],), ([exchange(1, 0, "int8[4]", "int8[9]")],))
    def test_an_incomplete_run_has_no_exact_figure(self, exchanges):
        report = run_of(*exchanges, complete=False, rounds=5).to_dict()
        for figures in [*report["total"].values(), *report["heaviest"].values()]:
            self.assertEqual((figures["exact"], figures["wire_bytes"]), (False, None))

    def test_what_is_equal_is_stored_once(self):
        alike = (exchange(n, c, "int8[4]", "int8[9]") for n in range(1, 101) for c in range(3))
        report = run_of(*alike, clients=3).to_dict()
        self.assertEqual((len(report["messages"]), len(report["schedule"])), (2, 1))
        self.assertEqual(report["total"]["up"]["bytes"], 2700)

    @parameterized.parameters({"rounds": 1}, {"clients": -1}, {"rounds": "2"}, {"warnings": "a"})
    def test_nonsense_is_refused(self, **fields):
        with self.assertRaises((fedcount.FedcountError, TypeError)):
            dataclasses.replace(varied(), **fields)

    def test_is_an_immutable_value(self):
        run = varied()
        self.assertEqual(pickle.loads(pickle.dumps(run)).to_dict(), run.to_dict())
        self.assertEqual(hash(run), hash(varied()))
        with self.assertRaises(AttributeError):
            run.rounds = 3
        with self.assertRaises(TypeError):
            run.payloads[1, 0] = None

    @parameterized.parameters(
        {}, {"rounds": 9}, {"data": False}, {"complete": False}, {"stopped": True}
    )
    def test_a_stored_run_opens_whole(self, **options):
        run = varied(**options)
        self.assertEqual(reports.from_dict(json.loads(json.dumps(run.to_dict()))), run)

    def test_as_one_round_a_stored_run_is_its_heaviest(self):
        self.write("run.json", json.dumps(varied().to_dict()))
        report = self.json("payload", "run.json")
        self.assertEqual((report["down"]["bytes"], report["up"]["bytes"]), (21, 7))
        self.assertIn("heaviest round", report["warnings"][0])
        self.assert_refused("report of what a run sends", "count", "run.json")

    @parameterized.parameters(
        (lambda r: r["schedule"].pop(), "total says .* but its messages add up"),
        (lambda r: r.update(rounds=1), "bad 'rehearsed_rounds'"),
        (lambda r: r.update(clients=1), "bad 'clients'"),
        (lambda r: r.pop("complete"), "lacks the key 'complete'"),
        (lambda r: r["schedule"].append(copy.deepcopy(r["schedule"][0])), "client 1 twice"),
        (lambda r: r["schedule"][0].update(last_round=1), "round 1 twice"),
        (lambda r: r["schedule"][0]["transfers"][0].update(message=-1), "bad 'message'"),
        (lambda r: r["schedule"][0]["transfers"][0].update(message=99), "bad 'message'"),
    )
    def test_an_edited_run_is_refused(self, edit, message):
        report = varied().to_dict()
        edit(report)
        with self.assertRaisesRegex(fedcount.FedcountError, message):
            reports.from_dict(report)


if __name__ == "__main__":
    absltest.main()
