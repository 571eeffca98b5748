"""A projection needs steady rounds."""

import json

from absl.testing import absltest, parameterized

import fedcount
from fedcount._core import run as runs
from fedcount._core import run_options
from fedcount._core.adjustments import Adjustments
from fedcount._formats import reports
from fedcount._runs import building, events
from fedcount._runs.exchanges import Measured
from fedcount._runs.message_log import MessageLog
from tests.support.runs import exchange, played, run_of

LENGTH = 100


def message(text, **details):
    """Takes type text, such as "w=float32[4],n=int64"."""
    listed = fedcount.describe(f"<{text}>")
    return Measured(tuple(fedcount.Tensor(t.path, t.shape, t.dtype, **details) for t in listed), 9)


def projected(*rounds, opening=None, **options):
    """Each round maps clients to (down, up), which are bytes or type text."""

    def measured(one):
        return message(one) if isinstance(one, str) else one

    rounds = (*rounds, {0: (opening, 0)}) if opening else rounds
    rounds = [{c: tuple(map(measured, pair)) for c, pair in one.items()} for one in rounds]
    return played(*rounds, stopped=bool(opening), **{"clients": 6, "length": LENGTH} | options)


def ups(*rounds):
    return [{client: (8, size) for client, size in one.items()} for one in rounds]


def alone(*pairs):
    return [{0: pair} for pair in pairs]


F16, F32, F64 = (f"w=float{bits}[10]" for bits in (16, 32, 64))


class SteadinessTest(parameterized.TestCase):
    @parameterized.named_parameters(
        ("alike", ups({0: 5}, {0: 5}), 8),
        ("one_round", ups({0: 5, 1: 7}), 8),
        ("clients_differ", ups({0: 5, 1: 7}, {0: 5, 1: 7}), 8),
        ("sampled_and_one_seen_twice", ups({0: 5, 1: 7}, {1: 7, 2: 9}), None),
        ("sampled_from_the_same_sizes", ups({0: 5, 1: 7}, {2: 7, 3: 5}), None),
        ("in_turns", ups({0: 5}, {1: 7}, {0: 5}, {1: 7}), None),
        ("widens_and_stays", alone((8, F32), (8, F64), (8, F64)), None),
        ("widens_and_opens_so", alone((F32, F32), (F64, F64)), F64),
        ("another_dtype_as_wide", alone((8, "w=int64"), (8, "w=float64")), None),
    )
    def test_steady(self, rounds, opening):
        run = projected(*rounds, opening=opening)
        self.assertIsNone(runs.why_unsteady(run))
        each = [
            sum(sent.up.bytes for (n, _), sent in run.payloads.items() if n == at + 1)
            for at in range(len(rounds))
        ]
        expected = sum(each) + (LENGTH - len(rounds)) * each[-1]
        self.assertEqual((run.total.up.bytes, run.total.up.exact), (expected, True))

    @parameterized.named_parameters(
        (
            "grows",
            ups({0: 5}, {0: 6}),
            None,
            r"up as int8\[5\] in round 1 and as int8\[6\] in round 2",
        ),
        ("shrinks", ups({0: 6}, {0: 5}, {0: 5}), None, r"int8\[6\] in round 1"),
        ("comes_back", ups({0: 5}, {0: 6}, {0: 5}), None, r"int8\[6\] in round 2"),
        ("clients_swap", ups({0: 5, 1: 7}, {0: 7, 1: 5}), None, "train/arrays/w"),
        ("grows_under_sampling", ups({0: 5, 1: 5}, {2: 9, 3: 9}), None, "for other clients"),
        ("one_of_each_sample_grows", ups({0: 5, 1: 5}, {2: 5, 3: 9}), None, "for other clients"),
        ("in_steps", ups({0: 5}, {0: 5}, {1: 9}, {1: 9}), None, "in round 3, for other"),
        ("opens_heavier", ups({0: 5}, {0: 5}), 80, r"down .* int8\[80\] at the start of round 3"),
        ("opens_lighter", ups({0: 5}, {0: 5}), 4, r"int8\[4\] at the start"),
        ("opens_unknown", alone((F32, 1)), "w=float32[?]", "with an unknown size at the start"),
        (
            "a_new_tensor",
            alone((8, F32), (8, f"{F32},c=int8")),
            None,
            "c goes up .* but not in round 1",
        ),
        ("widens_last", alone((8, F32), (8, F64)), 8, "raise --stop-after"),
        ("widens_in_the_opening", alone((F32, 1)), F64, "raise --stop-after"),
        ("widens_twice", alone((8, F16), (8, F32), (8, F64), (8, F64)), None, "float16"),
        ("widens_then_grows", alone((F32, 1), (F64, 1)), "w=float64[11]", r"float64\[11\]"),
        ("narrows", alone((8, F64), (8, F32), (8, F32)), None, "float64"),
        ("more_clients", ups({0: 5}, {0: 5, 1: 5}), None, "1 client in round 1 and 2 in round 2"),
    )
    def test_unsteady(self, rounds, opening, reason):
        run = projected(*rounds, opening=opening)
        self.assertRegex(runs.why_unsteady(run), f"{reason}.* rehearse every round")
        self.assertIn(runs.why_unsteady(run), run.warnings)
        seen = projected(*rounds, length=None).total
        for total, before in zip(run.total, seen, strict=True):
            self.assertEqual(
                (total.bytes, total.exact, total.wire_bytes), (before.bytes, False, None)
            )
        self.assertFalse(run.heaviest.down.exact or run.heaviest.up.exact)
        self.assertEqual([row["exact"] for row in run.series()].count(True), len(rounds))
        self.assertIsNone(runs.bounds(run, lambda sent: sent.up.bytes, "client_per_run").most)
        self.assertRegex(
            str(run), rf"(?s)\({len(rounds)} rounds? known\) +≥.*-{LENGTH} are unknown"
        )

    def test_a_message_that_only_some_rounds_have(self):
        train = [exchange(n, 0, "int8[4]", "int8[4]") for n in (1, 2, 3)]
        run = run_of(
            train[0], exchange(1, 0, "int8[4]", "int8", "evaluate", 2), *train[1:], rounds=9
        )
        self.assertRegex(runs.why_unsteady(run), "evaluate/arrays/w goes down to 1 client .* 0 in")
        kept = run_options.applied(run, Adjustments.of(exclude="evaluate/*"))
        self.assertEqual((kept.total.up.bytes, kept.total.up.exact), (36, True))

    @parameterized.parameters(([1, 3],), ([2, 3],), ([1, 2],))
    def test_a_round_with_no_message(self, numbers):
        sent = tuple(one for n in numbers for one in exchange(n, 0, "int8[4]", "int8[4]"))
        run = building.build_run(MessageLog(sent, 1, events.Stopped(4)), rounds=9)
        self.assertEqual((run.rehearsed_rounds, run.total.up.bytes), (3, 8))
        self.assertFalse(run.total.up.exact)

    @parameterized.parameters((1003, True), (1500, False))
    def test_the_shares_of_a_secure_sum_vary_a_little(self, length, is_steady):
        shares = [message(f"s=uint8[{n}]", secure=True, role="state") for n in (1000, length)]
        self.assertEqual(projected(*alone(*((8, one) for one in shares))).total.up.exact, is_steady)

    def test_a_declared_width_that_changes(self):
        run = projected(*alone(*((8, message(F32, bits=bits)) for bits in (2, 2.5))))
        self.assertFalse(run.total.up.exact)
        self.assertRegex(run.warnings[0], "at 2 bits in round 1 and .* at 2.5 bits in round 2")

    def test_excluding_the_tensor_makes_the_rest_steady(self):
        rounds = alone(*((f"{F32},log=uint8[{n}]", F32) for n in (1, 2)))
        run = projected(*rounds, opening=f"{F32},log=uint8[3]")
        self.assertRegex(run.warnings[0], "^train/log goes down .* or exclude it$")
        kept = run_options.applied(run, Adjustments.of(exclude="train/log"))
        self.assertEqual([(t.bytes, t.exact) for t in kept.total], [(40 * LENGTH, True)] * 2)
        self.assertEqual(
            kept.warnings,
            ("this is only a part of the run: globs leave out ≥ 3 bytes down and ≥ 0 bytes up",),
        )

    def test_a_run_that_is_only_stopped_has_an_exact_total(self):
        run = projected(*alone((F32, 1), (F32, 1)), opening="w=float32[?]", length=None)
        self.assertTrue(run.total.down.exact and run.heaviest.down.exact)
        self.assertNotRegex(str(run), "≥|lower bound")
        self.assertIn("later rounds are unknown", runs.why_unsteady(run))

    def test_a_run_with_no_later_rounds_may_change(self):
        run = projected(*ups({0: 5}, {0: 6}), length=None)
        self.assertEqual((runs.why_unsteady(run), run.total.up.exact), (None, True))

    def test_a_stored_run_is_judged_anew(self):
        run = projected(*ups({0: 5}, {0: 6}))
        report = json.loads(json.dumps(run.to_dict()))
        self.assertEqual(reports.from_dict(report), run)
        # As a release wrote it that repeated the last round.
        del report["unsteady"]
        report |= {"warnings": [], "total": {"down": {"bytes": 800}, "up": {"bytes": 5 + 99 * 6}}}
        self.assertEqual(reports.from_dict(report), run)


class BoundsTest(parameterized.TestCase):
    @parameterized.named_parameters(
        ("everyone", [{0: 5, 1: 7}] * 2, 2, (700, 700), (1200, 1200)),
        # Client 1 may be picked in none of the 98 later rounds, or in all.
        ("sampled", [{0: 5, 1: 7}, {0: 5, 2: 5}], 3, (10, 99 * 7), (22 + 98 * 10, 22 + 98 * 14)),
        ("the_same_by_chance", [{0: 5}] * 2, 3, (10, 500), (500, 500)),
    )
    def test_bounds(self, rounds, clients, of_a_client, of_all):
        run = projected(*ups(*rounds), clients=clients)
        for scope, expected in (("client_per_run", of_a_client), ("server_per_run", of_all)):
            self.assertEqual(runs.bounds(run, lambda sent: sent.up.bytes, scope), expected)
        self.assertIsNone(runs.why_others_may_be_heavier(run))

    def test_an_unseen_client_among_unequal_ones_has_no_bound(self):
        run = projected(*ups({0: 5, 1: 7}, {0: 5, 2: 5}), clients=4)
        self.assertIn("rehearse every round", runs.why_others_may_be_heavier(run))
        self.assertEqual(runs.bounds(run, lambda sent: sent.up.bytes, "client_per_run"), (10, None))


if __name__ == "__main__":
    absltest.main()
