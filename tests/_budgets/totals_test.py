"""Limits on a whole run, on growth and on what is assumed, and what globs leave out."""

import json
import warnings
from unittest import mock

import numpy as np
from absl.testing import absltest, parameterized

import fedcount
from fedcount import testing
from fedcount._formats import reading
from tests.support import base, wire
from tests.support.runs import exchange, run_of


def uneven(**details):
    """Down is 100 B each. Client 0 sends 10 B and then 30 B, and client 1 sends 20 B once."""
    return run_of(
        exchange(1, 0, "int8[100]", "int8[10]"),
        exchange(1, 1, "int8[100]", "int8[20]"),
        exchange(2, 0, "int8[100]", "int8[30]"),
        **details,
    )


def layers(*sizes):
    return wire.one_round(wire.tensor(), wire.struct_type([wire.tensor(size) for size in sizes]))


class TotalsTest(base.TestCase):
    def setUp(self):
        super().setUp()
        up = wire.struct_type({"w": wire.tensor(1000), "n": wire.tensor(500)})
        self.write("round.pb", wire.one_round(wire.tensor(250), up))
        self.write("run.json", json.dumps(uneven().to_dict()))

    def checked(self, settings, *options):
        self.write("fedcount.toml", f"[[budget]]\n{settings}\n")
        return self.run_command("check", *options)

    def limits(self, settings):
        return json.loads(self.checked(settings, "--json").out)["budgets"][0]["limits"]

    def assert_figure(self, source, key, figure, **options):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* on the wire")
            testing.assert_payload(source, **{key: figure}, **options)
        with self.assertRaisesRegex(AssertionError, f"{key}: .* by 1 B"):
            testing.assert_payload(source, **{key: figure - 1}, **options)

    def test_the_total_of_a_round(self):
        self.assert_figure("round.pb", "max_total", 7000 * 10 * 50, clients=10, rounds=50)
        (limit,) = self.limits('source="round.pb"\nmax_total="3 MB"\nclients=10\nrounds=50')
        self.assertEqual((limit["figure"], limit["passed"]), (3_500_000, False))

    def test_a_run_is_held_in_every_round_and_in_all(self):
        for run in (uneven(), "run.json"):
            self.assert_figure(run, "max_up", 30)
            self.assert_figure(run, "max_tensor", 100)
            self.assert_figure(run, "max_total", 360)
        self.assertIsInstance(testing.assert_payload("run.json", max_up=100), fedcount.Run)

    def test_a_projected_run(self):
        rounds = (exchange(number, 0, "int8[100]", "int8[30]") for number in (1, 2))
        with self.assertRaisesRegex(AssertionError, "is ≈ 390 B, over"):
            testing.assert_payload(
                run_of(*rounds, clients=1, rounds=3, stopped=True), max_total=389
            )

    def test_a_stopped_run_of_no_given_length_has_no_total(self):
        run = run_of(exchange(1, 0, "int8[100]", "int8[30]"), stopped=True)
        with self.assertRaisesRegex(AssertionError, "unprovable: .* give the length of the run"):
            testing.assert_payload(run, max_total="1 TB")

    def test_globs_choose_before_the_heaviest_client_is_found(self):
        run = run_of(
            exchange(1, 0, "int8", "int8[900]"), exchange(1, 1, "int8", "int8[70]", "query")
        )
        self.assert_figure(run, "max_up", 70, include="query/*")

    def test_any_clients_unknown_size_fails(self):
        run = run_of(exchange(1, 0, "int8", "int8[900]"), exchange(1, 1, "int8", "int8[?]"))
        for key in ("max_up", "max_total", "max_tensor"):
            with self.assertRaisesRegex(AssertionError, r"(?s)unprovable.*int8\[\?\]"):
                testing.assert_payload(run, **{key: "1 TB"})

    def test_a_run_that_was_cut_short_proves_nothing(self):
        for run in (uneven(complete=False), run_of(complete=False)):
            for limit in ({"max_down": "1 TB"}, {"max_total": "1 TB"}, {"secure": True}):
                with self.assertRaisesRegex(AssertionError, "unprovable"):
                    testing.assert_payload(run, include="query/*", **limit)

    @parameterized.parameters(
        ('source="round.pb"\nmax_total=1\nclients=2', "needs clients and rounds"),
        ('source="round.pb"\nmax_up=1\nclients=2', "only for max_total"),
        ('source="round.pb"\nmax_total=1\nclients=0\nrounds=1', "clients: must be 1 or more"),
        ('source="int8"\nmax_total=1', "max_total doesn't apply to a model"),
        ('source="run.json"\nmax_total=1\nclients=3', "clients is 3, but the run has 2"),
        ('source="round.pb"\nmax_client_total=1', "needs rounds"),
        (
            'source="run.json"\nmax_up=1\nassume={"*"=1}',
            "matches no tensor with an unknown dimension",
        ),
        ('source="round.pb"\nmax_up=1\nnodes=2', "nodes is only for a program"),
        ('source="round.pb"\napp="."\nmax_up=1', "both a source and an app"),
        ('app="."\nmax_total=1\nclients=2', "set nodes"),
        ('app="."\nmax_up=1\ntimeout=nan', "timeout must be more than 0"),
        ('app="."\nmax_up=1\nargs={rounds=3}', "args: expected a text or a list"),
        ('app="."\nmax_up=1\ndata="no"', "data: expected true or false"),
        ('source="round.pb"\nbaseline="round.pb"\nmax_growth=5', "with its sign"),
    )
    def test_what_could_only_mislead_is_refused(self, settings, message):
        ran = self.checked(settings)
        self.assertEqual(ran.code, 2)
        self.assertIn(message, ran.err)

    def test_globs_say_what_they_left_out(self):
        settings = 'source="round.pb"\nmax_up="5 kB"\ninclude="update/w"'
        self.assertIn("the globs left out 2.00 kB from max_up", self.checked(settings).out)
        self.assertEqual(self.limits(settings)[0]["left_out_bytes"], 2000)
        self.write("open.pb", layers(3, -1))
        (limit,) = self.limits('source="open.pb"\nmax_up=12\nexclude="update/1"')
        self.assertEqual((limit["passed"], limit["left_out_bytes"]), (True, None))

    def test_growth_names_what_grew_and_may_be_a_size(self):
        self.write("old.pb", layers(9000, 70, 5000))
        self.write("new.pb", layers(128, 9000, 70, 5000))
        testing.assert_payload("new.pb", baseline="old.pb", max_growth="512 B")
        with self.assertRaises(AssertionError) as caught:
            testing.assert_payload("new.pb", baseline="old.pb", max_growth="0.5 kB")
        self.assertEndsWith(
            str(caught.exception), "by 12 B; what grew:\n  update/0  new -> float32[128]  +512 B"
        )

    def test_a_run_may_grow_in_all_though_no_round_does(self):
        shorter = run_of(exchange(1, 0, "int8[100]", "int8[30]"))
        with self.assertRaisesRegex(AssertionError, r"^max_growth \(total\): .* is 360 B"):
            testing.assert_payload(uneven(), baseline=shorter, max_growth="5%")

    def test_an_assumed_size_holds_in_the_baseline_too(self):
        self.write("open.pb", layers(3, -1))
        self.write("base.json", self.output("payload", "open.pb", "--json"))
        settings = 'source="open.pb"\nassume={"update/*"=7}\nbaseline="base.json"\nmax_growth="0%"'
        up = self.limits(settings)[1]
        self.assertEqual((up["figure"], up["limit"], up["passed"]), (40, 40, True))
        self.assertIn("assume that update/1 has the shape [7]", self.checked(settings).out)

    def test_a_model_names_the_heaviest_tensors(self):
        self.write("two.pb", layers(30, 5))
        np.savez("m.npz", kernel=np.ones(30, "f4"), bias=np.ones(5, "f4"))
        ran = self.checked('source="two.pb"\nmodel="m.npz"\nmax_up=1')
        self.assertIn("update/0 (kernel)", ran.out, ran.err)

    def test_buffers_are_bytes_but_no_parameters(self):
        roles = ("model", "buffer", "optimizer")
        held = fedcount.Inventory(fedcount.Tensor(role, (10,), "int8", role=role) for role in roles)
        self.write("held.json", json.dumps(held.to_dict()))
        limits = self.limits('source="held.json"\nmax_parameters=1\nmax_bytes=1')
        self.assertEqual([limit["figure"] for limit in limits], [10, 20])

    def test_a_source_is_read_once(self):
        budgets = [f'source="{prefix}round.pb"\nmax_up=6000' for prefix in ("", "", "./")]
        with mock.patch.object(reading, "read", wraps=reading.read) as read:
            ran = self.checked("\n[[budget]]\n".join(budgets))
        self.assertEqual((ran.code, ran.out.count("ok"), read.call_count), (0, 3, 1))


if __name__ == "__main__":
    absltest.main()
