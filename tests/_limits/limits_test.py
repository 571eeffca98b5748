"""Each limit's figure, in a budget, an assertion and a sweep."""

import inspect
import json
import warnings

import numpy as np
from absl.testing import absltest, parameterized

import fedcount
from fedcount import testing
from fedcount._limits import budget, table
from fedcount._sweeps import judging, targets
from tests.support import base, surface, wire
from tests.support.runs import played

BOTH = {0: (100, 10), 1: (100, 30)}


def metered(*, down=True, up=True, **options):
    """Two rounds of ann and bo. 100 float32 go down, and bo sends 200 up in round 8."""
    meter = fedcount.Meter()
    for number in (7, 8):
        for name in ("ann", "bo"):
            place = {"round": number, "client": name}
            if down:
                meter.down(np.ones(100, "f4"), **place)
            if up:
                size = 200 if (number, name) == (8, "bo") else 50
                meter.up(np.ones(size, "f4"), **place, **options)
    return meter.recorded


def holding(server):
    held = [
        fedcount.Tensor("state", (server,), "float32", placement="server"),
        fedcount.Tensor("data", (None,), "float32", placement="clients"),
    ]
    sent = fedcount.Transfer("up", "sum", 1, [fedcount.Tensor("w", (3,), "int8")])
    return fedcount.Payload((sent,), held=fedcount.Inventory(held))


class Fixture(base.TestCase):
    def setUp(self):
        super().setUp()
        self.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", UserWarning)
        up = wire.struct_type({"w": wire.tensor(1000), "n": wire.tensor(5)})
        self.write("round.pb", wire.one_round(wire.tensor(250), up))
        self.write("open.pb", wire.one_round(wire.tensor(), wire.tensor(-1)))

    def verdict(self, source, **limits):
        """Returns what `check` says of the one limit, after holding the assertion to the same."""
        if not isinstance(source, str):
            source = self.write("source.json", json.dumps(source.to_dict())).name
        text = "".join(f"{key} = {_toml(value)}\n" for key, value in limits.items())
        self.write("fedcount.toml", f'[[budget]]\nsource = "{source}"\n{text}')
        ran = self.run_command("check", "--json")
        self.assertLess(ran.code, 2, ran.err)
        (result,) = json.loads(ran.out)["budgets"][0]["limits"]
        if result["passed"]:
            testing.assert_payload(source, **limits)
        else:
            self.assertRaises(AssertionError, testing.assert_payload, source, **limits)
        return result

    def assert_figure(self, source, key, figure, **options):
        past = figure + 1 if key.startswith("min") else figure - 1
        for bound, expected in {figure: "held", past: "broken"}.items():
            result = self.verdict(source, **{key: bound}, **options)
            self.assertEqual((result["figure"], result["verdict"]), (figure, expected))

    def assert_unknown(self, words, source, **limits):
        result = self.verdict(source, **limits)
        self.assertEqual(result["verdict"], "unknown")
        self.assertRegex(result["message"], words)


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {_toml(one)}' for key, one in value.items()) + "}"
    return json.dumps(value)


class FiguresTest(Fixture):
    def test_a_row_is_a_key_a_keyword_and_an_option(self):
        of_models = {"max_parameters", "max_bytes"}
        keywords = inspect.signature(testing.assert_payload).parameters
        self.assertContainsSubset(set(budget.KEYS) - of_models, keywords)
        for limit in table.MAXIMA:
            self.assertIn(limit.key, inspect.signature(fedcount.sweep).parameters)
            self.assertIn(limit.flag, surface.flags("sweep"))

    def test_a_sweep_takes_each_option_of_a_rehearsal(self):
        keywords = set(inspect.signature(fedcount.rehearse).parameters) - {"app"}
        self.assertEqual(keywords - set(judging.OPTIONS), set(targets.OF_PROGRAMS))

    def test_elements(self):
        self.assert_figure("round.pb", "max_up_elements", 1005)
        self.assert_figure("round.pb", "min_up_elements", 1005)
        self.assert_figure("round.pb", "max_down_elements", 250)
        self.assert_figure(metered(), "max_up_elements", 200)
        self.assert_figure(metered(), "min_up_elements", 50)
        self.assert_unknown("unknown size", "open.pb", max_up_elements=10**9)
        self.assert_unknown("unknown size", "open.pb", min_up_elements=1)

    def test_a_minimum_passes_over_a_round_that_the_globs_leave_out(self):
        meter = fedcount.Meter()
        meter.up(np.ones(9), round=1, client=0)
        meter.up(np.ones(2), round=1, client=1, name="evaluate")
        self.assert_figure(meter.recorded, "min_up_elements", 2)
        self.assert_figure(meter.recorded, "min_up_elements", 9, include="train/*")

    def test_what_the_server_holds(self):
        self.assert_figure(holding(70), "max_server_holds", 280)
        self.assert_figure(holding(None), "max_server_holds", 8, assume={"held:state": 2})
        self.assert_unknown("assume={'held:state': N}", holding(None), max_server_holds="1 TB")
        self.assert_unknown("doesn't say what the server holds", metered(), max_server_holds=10**9)

    def test_one_clients_total(self):
        self.assert_figure("round.pb", "max_client_total", 7 * (1000 + 4020), rounds=7)
        self.assert_figure(metered(), "max_client_total", 2 * 400 + 200 + 800)
        self.assertIn("client 'bo'", self.verdict(metered(), max_client_total=1)["message"])
        everyone = played(BOTH, BOTH, BOTH, stopped=True, length=50)
        self.assert_figure(everyone, "max_client_total", 50 * 130)

    def test_a_sampled_client_may_be_picked_every_time(self):
        rounds = [{client: (100, 10)} for client in range(3)]
        run = played(*rounds, clients=10, stopped=True, length=100)
        # Equal picks would give 1,100 B. One client may have had a round, and get the other 98.
        self.assert_unknown("is up to 10.89 kB", run, max_client_total=5000)
        held = self.verdict(run, max_client_total=99 * 110)
        self.assertEqual((held["passed"], held["at_most"], held["headroom"]), (True, 10890, 0))
        self.assertIn("≤ 10.89 kB", self.output("check"))
        self.assertEqual(self.verdict(run, max_client_total=109)["verdict"], "broken")

    def test_where_clients_differ_one_that_was_never_picked_may_be_heavier(self):
        rounds = [{0: (100, 10), other: (100, 30)} for other in (1, 2, 1)]
        some, every = (played(*rounds, clients=n, stopped=True, length=9) for n in (4, 3))
        for key in ("max_up", "max_tensor", "max_client_total", "max_total"):
            self.assert_unknown("the clients differ", some, **{key: "1 TB"})
            self.assertTrue(self.verdict(every, **{key: "1 TB"})["passed"])
        self.assert_figure(some, "max_down", 100, exclude="up:*")
        self.assert_figure(played(*rounds, clients=4), "max_up", 30)

    def test_the_wire(self):
        run = played(BOTH, BOTH)  # Each message has 100 B of framing.
        self.assert_figure(run, "max_up", 130, wire=True)
        self.assert_figure(run, "max_client_total", 2 * 330, wire=True)
        self.assert_figure(run, "max_total", 2 * (310 + 330), wire=True)
        self.assert_figure(run, "max_total", 4 * 200, wire=True, exclude="up:*")
        for source in ("round.pb", metered(), played(BOTH, data=False)):
            self.assert_unknown("up per .* is unknown", source, max_up="1 TB", wire=True)

    def test_a_limit_that_holds_only_on_the_tensors_says_so(self):
        run = played(BOTH, BOTH)
        self.assertEqual(self.verdict(run, max_up=129)["wire_bytes"], 130)
        self.assertRegex(self.output("check"), r"(?s)ok \(over on the wire\).* it is\s130 B")
        with self.assertWarnsRegex(UserWarning, "on the wire it is 130 B"):
            testing.assert_payload(run, max_up=129)
        swept = fedcount.sweep(lambda n: run, {"n": [1]}, max_up=129)
        self.assertIn("On the wire it has 130 B up", " ".join(str(swept).split()))
        self.verdict(run, max_up=130)
        self.assertNotIn("wire", self.output("check"))

    def test_a_declared_width_is_what_is_limited(self):
        self.assert_figure(metered(bits=2), "max_up", 50)
        self.assertIn("as a width was declared", self.run_command("check").out)
        self.assert_figure(metered(), "max_up", 25, bits={"up:*": 1})
        self.assert_figure("round.pb", "max_up", 200 + 20, bits={"*/w": 1.6})
        self.assertIn("assume that update/w goes up at 1.6 bits", self.run_command("check").out)

    def test_a_pass_warns_only_of_assumptions_that_the_call_did_not_make(self):
        warnings.simplefilter("error")
        sent = testing.assert_payload("open.pb", max_up=8, assume={"update": 2})
        with self.assertWarnsRegex(UserWarning, "assume that update has the shape"):
            testing.assert_payload(sent, max_up=8)

    def test_a_wider_declared_width_is_growth(self):
        stored = fedcount.payload("round.pb", bits={"*/w": 1})
        options = {"max_growth": "5%", "bits": {"*/w": 2}}
        with self.assertRaisesRegex(AssertionError, r"\(up\): .* is 270 B"):
            testing.assert_payload("round.pb", baseline=stored, **options)
        testing.assert_payload("round.pb", baseline=fedcount.payload("round.pb"), **options)

    def test_a_broken_limit_names_the_client_and_the_round(self):
        message = self.verdict(metered(), max_up=799)["message"]
        self.assertIn("is 800 B (client 'bo' in round 8), over", message)

    def test_unsteady_rounds_prove_nothing_until_excluded(self):
        run = played({0: (100, 10)}, {0: (100, 20)}, {0: (100, 0)}, clients=1, stopped=True)
        self.assert_unknown("train/arrays/w goes up .* or exclude it", run, max_down="1 TB")
        self.assert_figure(run, "max_down", 100, exclude="up:*")
        self.assertNotIn("later rounds", "".join(self.run_command("check")[1:]))
        self.assertEqual(self.verdict(run, min_up_elements=11)["verdict"], "broken")


class RefusalsTest(Fixture):
    @parameterized.parameters(
        ({"up": False}, {"max_up": 1}, "counted nothing going up"),
        ({"up": False}, {"max_up_elements": 1}, "counted nothing going up"),
        ({"up": False}, {"secure": True}, "counted nothing going up"),
        ({"down": False}, {"max_down": 1}, "counted nothing going down"),
        ({"up": False}, {"baseline": metered(), "max_growth": "1%"}, r"max_growth \(up\) could"),
        ({}, {"min_up_elements": 0}, "no limit is set"),
        ({}, {"max_up": 1, "wire": True, "packed": True}, "keep to one"),
        ({}, {"max_tensor": 1, "wire": True}, "wire is for a limit on messages"),
    )
    def test_of_a_meter(self, options, limits, words):
        with self.assertRaisesRegex(fedcount.FedcountError, words):
            testing.assert_payload(metered(**options), **limits)

    def test_a_sweep_refuses_the_same(self):
        with self.assertRaisesRegex(fedcount.FedcountError, "counted nothing going up"):
            fedcount.sweep(lambda n: metered(up=False), {"n": [1]}, max_up=1)

    def test_a_total_of_one_direction_says_so(self):
        with self.assertWarnsRegex(UserWarning, "counted nothing going down"):
            testing.assert_payload(metered(down=False), max_total="1 MB")

    def test_a_source_that_is_its_own_baseline(self):
        (self.folder / "link.pb").symlink_to("round.pb")
        run = metered()
        for source, baseline in [("round.pb", "./round.pb"), ("round.pb", "link.pb"), (run, run)]:
            with self.assertRaisesRegex(fedcount.FedcountError, "its own baseline"):
                testing.assert_payload(source, baseline=baseline, max_growth="1%")
        self.write("f.py", "def model(): return 'int8'")
        table = '[[budget]]\nsource = "f.py:model"\nbaseline = "./f.py:model"\nmax_growth = "1%"\n'
        self.write("fedcount.toml", table)
        self.assert_refused("its own baseline", "check")
        self.write("fedcount.toml", f"{table}max_bytes = 1")
        self.assertIn("its own baseline", self.output("check"))


class ScalarsTest(Fixture):
    def test_with_no_form_the_elements_that_go_up_count(self):
        self.assertIsNone(testing.assert_aggregated_scalar_count("round.pb", 1006, 1005))
        testing.assert_aggregated_scalar_count("round.pb", float("inf"))
        with self.assertRaisesRegex(AssertionError, "1,005 scalars .* too many"):
            testing.assert_aggregated_scalar_count("round.pb", 1005)
        with self.assertRaisesRegex(AssertionError, "1,005 scalars .* too few"):
            testing.assert_aggregated_scalar_count("round.pb", 2000, 1006)

    def test_an_unknown_size_never_passes(self):
        with self.assertRaisesRegex(AssertionError, "unprovable.*assume={'update': N}"):
            testing.assert_aggregated_scalar_count("open.pb", float("inf"))
        warnings.simplefilter("error")
        testing.assert_aggregated_scalar_count("open.pb", 6, 5, assume={"update": 5})


if __name__ == "__main__":
    absltest.main()
