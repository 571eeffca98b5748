"""What DrJAX programs send. Each figure is arithmetic on the shapes that the test gives."""

import functools

import drjax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from absl.testing import absltest, parameterized
from flax import nnx
from jax import lax

import fedcount
from tests.support import base

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:drjax")

program = drjax.program(clients=5)


def floats(*shape):
    return jax.ShapeDtypeStruct(shape, "float32")


X, DATA, COUNT = floats(7), floats(5, 7), jax.ShapeDtypeStruct((), "int32")


def exchange(x, data):
    """Sends `x` down, and as much up."""
    return drjax.reduce_mean(drjax.map_fn(jnp.multiply, (drjax.broadcast(x), data)))


def echo(x):
    return drjax.reduce_sum(drjax.broadcast(x))


def sent_by(function, *args):
    return fedcount.payload(program(function), args=args or (X, DATA))


def figures(sent):
    return sent.down.elements, sent.up.elements, sent.phases


def rows(inventory):
    return [(tensor.path, tensor.shape) for tensor in inventory]


def with_custom_jvp(x, data):
    function = jax.custom_jvp(exchange)
    function.defjvp(lambda primals, tangents: (exchange(*primals), tangents[0]))
    return function(x, data)


def with_custom_vjp(x, data):
    function = jax.custom_vjp(exchange)
    function.defvjp(lambda x, data: (exchange(x, data), data), lambda data, g: (g, data))
    return function(x, data)


def called_twice(x, data):
    function = jax.jit(exchange)
    return function(x, data) + function(x, data)


def printed(x, data):
    jax.debug.print("{}", exchange(x, data))
    return x


def local_loop(x, data, taken):
    """What is received reaches the first of three carries only in the third step."""
    start = (data, data, drjax.broadcast(x), data)
    carry = lax.fori_loop(0, 9, lambda _, c: (c[1], c[2], c[2], c[3] * 2), start)
    return drjax.reduce_sum(carry[taken])


def late_phase(x, data):
    start = (data, data, drjax.broadcast(exchange(x, data)))
    return drjax.reduce_sum(lax.fori_loop(0, 9, lambda _, c: (c[1], c[2], c[2]), start)[0])


def half_used(x, data):
    return jax.jit(lambda x: (exchange(x, data), echo(jnp.ones(100))))(x)[0]


def loss(x, data):
    return drjax.reduce_mean(
        drjax.map_fn(lambda x, d: jnp.sum((x - d) ** 2), (drjax.broadcast(x), data))
    )


class RulesTest(parameterized.TestCase):
    @parameterized.named_parameters(
        ("plain", exchange, (7, 7, 1)),
        ("jit", lambda x, d: jax.jit(exchange)(x, d), (7, 7, 1)),
        ("remat", lambda x, d: jax.checkpoint(exchange)(x, d), (7, 7, 1)),
        ("custom_jvp", with_custom_jvp, (7, 7, 1)),
        ("custom_vjp", with_custom_vjp, (7, 7, 1)),
        ("called_twice", called_twice, (14, 14, 1)),
        ("chained", lambda x, d: exchange(exchange(x, d), d), (14, 14, 2)),
        ("dead", lambda x, d: (echo(jnp.ones(100)), exchange(x, d))[1], (7, 7, 1)),
        ("dead_in_jit", half_used, (7, 7, 1)),
        ("printed", printed, (7, 7, 1)),
        ("only_down", lambda x, d: drjax.broadcast(x), (7, 0, 0)),
        ("only_up", lambda x, d: drjax.reduce_sum(d), (0, 7, 1)),
        ("local_loop", functools.partial(local_loop, taken=0), (7, 7, 1)),
        ("dead_in_local_loop", functools.partial(local_loop, taken=3), (0, 7, 1)),
        ("phase_through_local_loop", late_phase, (14, 14, 2)),
        # The cotangent goes down too, and the loss comes up only if it is returned.
        ("grad", jax.grad(loss), (8, 7, 1)),
        ("value_and_grad", jax.value_and_grad(loss), (8, 8, 1)),
        ("grad_of_jit", jax.grad(jax.jit(loss)), (8, 7, 1)),
        ("grad_of_remat", jax.grad(jax.checkpoint(loss)), (8, 7, 1)),
        ("vmap", lambda x, d: jax.vmap(exchange, (0, None))(jnp.stack([x] * 3), d), (21, 21, 1)),
        (
            "equal_branches",
            lambda x, d: lax.cond(x[0] > 0, exchange, lambda x, d: -exchange(x, d), x, d),
            (7, 7, 1),
        ),
        ("constant_branch", lambda x, d: lax.cond(True, exchange, lambda x, d: x, x, d), (7, 7, 1)),
        (
            "after_a_test",
            lambda x, d: lax.cond(echo(x[0]) > 0, exchange, exchange, x, d),
            (8, 8, 2),
        ),
        (
            "local_while",
            lambda x, d: exchange(lax.while_loop(lambda x: x[0] < 9, jnp.exp, x), d),
            (7, 7, 1),
        ),
    )
    def test_exact(self, function, expected):
        sent = sent_by(function)
        self.assertEqual(figures(sent), expected)
        self.assertTrue(sent.down.exact and sent.up.exact)
        self.assertEqual(sent.warnings, ())

    def test_a_weighted_mean_sums_a_weight_for_each_leaf(self):
        def mean(values, weight):
            return drjax.reduce_weighted_mean(values, {"a": weight, "b": weight})

        sent = sent_by(mean, {"a": DATA, "b": floats(5, 2, 3)}, floats(5))
        self.assertEqual(
            rows(sent.up), [("a", (7,)), ("b", (2, 3)), ("weight", ()), ("weight#2", ())]
        )

    def test_dtypes_and_keys(self):
        def work(x, key):
            noise = drjax.map_fn(jax.random.normal, drjax.broadcast(key))
            return drjax.reduce_sum((drjax.broadcast(x) * noise[:, None]).astype(jnp.int8))

        sent = sent_by(work, np.zeros(7, jnp.bfloat16), jax.random.key(0))
        self.assertEqual(
            [(t.path, t.role, t.bytes) for t in sent.down],
            [("key", "state", 8), ("x", "model", 14)],
        )
        self.assertEqual(sent.up.bytes, 7)

    def test_nothing_is_computed(self):
        self.assertEqual(sent_by(exchange, floats(10**11), floats(5, 10**11)).up.bytes, 4 * 10**11)

    def test_transfers(self):
        sent = sent_by(lambda x, d: echo(exchange(x, d)))
        self.assertEqual(
            [(t.direction, t.intrinsic, t.phase, t.tensors[0].placement) for t in sent.transfers],
            [
                ("down", "broadcast_clients", 1, "server"),
                ("up", "mean_from_clients", 1, "clients"),
                ("down", "broadcast_clients", 2, "server"),
                ("up", "sum_from_clients", 2, "clients"),
            ],
        )


class ScanTest(parameterized.TestCase):
    @parameterized.product(length=[1, 2, 3, 49, 100_001])
    def test_lengths(self, length):
        def scanned(step, taken):
            def rounds(x, data):
                return lax.fori_loop(0, length, lambda _, c: step(*c), (x, x))[taken]

            return figures(sent_by(rounds))

        def delayed(a, b):
            return echo(b), a

        self.assertEqual(scanned(lambda a, b: (echo(a), b), 0), (7 * length, 7 * length, length))
        self.assertEqual(
            scanned(lambda a, b: (echo(a), echo(b)), 1), (7 * length, 7 * length, length)
        )
        # Only the last step's value is used.
        self.assertEqual(scanned(lambda a, b: (a + 1, echo(a)), 1), (7, 7, 1))
        # Every other step leads to the first carry.
        half = (length + 1) // 2
        self.assertEqual(scanned(delayed, 0), (7 * half, 7 * half, half))

    @parameterized.parameters(4, 10**9)
    def test_steps_that_dont_wait_for_each_other_are_one_phase(self, length):
        def many(x, batches):
            return lax.scan(lambda total, d: (total + exchange(x, d), None), x, batches)[0]

        sent = sent_by(many, X, floats(length, 5, 7))
        self.assertEqual((rows(sent.down), sent.phases), ([("x", (length, 7))], 1))

    def test_nested(self):
        def inner(_, x):
            return lax.fori_loop(0, 1000, lambda _, x: echo(x), x)

        sent = sent_by(lambda x: lax.fori_loop(0, 3, inner, x), X)
        self.assertEqual(figures(sent), (21_000, 21_000, 3000))

    def test_grad_runs_the_steps_backwards_too(self):
        def total(x, data):
            return lax.fori_loop(0, 3, lambda _, x: exchange(x * x, data), x).sum()

        # The third step's mean is dead: no step squares it.
        self.assertEqual(figures(sent_by(jax.grad(total)))[:2], (7 * (2 + 3), 7 * (2 + 3)))

    def test_of_no_steps(self):
        sent = sent_by(lambda x: lax.scan(lambda x, _: (echo(x), None), echo(x), length=0)[0], X)
        self.assertEqual(figures(sent), (7, 7, 1))


class LowerBoundTest(parameterized.TestCase):
    def test_a_while_may_not_run_at_all(self):
        sent = sent_by(lambda x, n: lax.fori_loop(0, n, lambda _, x: echo(x), echo(x)), X, COUNT)
        self.assertEqual([t.shape for t in sent.up], [(7,), (None, 7)])
        self.assertEqual((sent.up.bytes, sent.up.exact, sent.down.exact), (28, False, False))
        self.assertRegex(" ".join(sent.warnings), "while loop.*lower bounds")

    def test_the_steps_of_a_while_can_be_assumed(self):
        loop = program(lambda x, n: lax.fori_loop(0, n, lambda _, x: echo(x), x))
        sent = fedcount.payload(loop, args=(X, COUNT), assume={"*": 4})
        self.assertEqual((sent.down.elements, sent.up.elements, sent.up.exact), (28, 28, True))

    def test_a_while_makes_its_test_at_least_once(self):
        sent = sent_by(lambda x: lax.while_loop(lambda x: echo(x[0]) < 9, jnp.exp, x), X)
        self.assertEqual((sent.up.elements, sent.up.exact), (1, False))

    def test_a_while_keeps_what_only_a_later_step_uses(self):
        def loop(x, n):
            return lax.fori_loop(0, n, lambda _, c: (c[1], echo(c[0])), (x, x))[0]

        self.assertFalse(sent_by(loop, X, COUNT).up.exact)

    def test_branches_count_as_the_lightest_in_each_direction(self):
        def more_down(x, data):
            return drjax.reduce_sum(drjax.broadcast(x)[:, 0]) + x

        def more_up(x, data):
            return drjax.reduce_sum(drjax.broadcast(x[:2])[:, :1] * data)

        sent = sent_by(lambda x, d: lax.cond(x[0] > 0, more_down, more_up, x, d))
        self.assertEqual(figures(sent), (2, 1, 1))
        self.assertEqual((sent.down.exact, sent.up.exact), (False, False))
        self.assertRegex(" ".join(sent.warnings), "branches differ.*lower bounds")

    def test_a_direction_in_which_branches_agree_is_exact(self):
        def small(x, data):
            return drjax.reduce_sum(drjax.broadcast(x)[:, 0]) + x

        sent = sent_by(lambda x, d: lax.cond(x[0] > 0, small, exchange, x, d))
        self.assertEqual((figures(sent), sent.down.exact, sent.up.exact), ((7, 1, 1), True, False))

    def test_a_branch_that_sends_nothing_in_a_scan(self):
        def step(at, x):
            return lax.cond(at % 2, echo, jnp.sin, echo(x))

        sent = sent_by(lambda x: lax.fori_loop(0, 4, step, x), X)
        self.assertEqual([tensor.shape for tensor in sent.up], [(4, 7), (None, 7)])

    def test_a_primitive_that_is_not_followed(self):
        def solve(x):
            return lax.custom_linear_solve(echo, x, lambda matvec, b: matvec(b))

        sent = sent_by(solve, X)
        self.assertEqual((sent.up.bytes, sent.up.exact), (0, False))
        self.assertIn("custom_linear_solve", sent.warnings[0])

    def test_a_symbolic_dimension(self):
        sent = sent_by(echo, floats(*jax.export.symbolic_shape("n, 3")))
        self.assertEqual((rows(sent.down), sent.down.exact), ([("x", (None, 3))], False))


class UnseenTest(parameterized.TestCase):
    @parameterized.named_parameters(
        ("none", lambda x, d: jnp.mean(x * d, 0), "no DrJAX broadcast or reduction.*can't see"),
        ("all_dead", lambda x, d: (exchange(x, d), x)[1], "no DrJAX broadcast or reduction"),
        (
            "closure",
            lambda x, d: drjax.reduce_sum(drjax.map_fn(lambda d: d * x, d)),
            "^x reaches the clients by no broadcast",
        ),
        ("mean", lambda x, d: jnp.mean(drjax.broadcast(x) * d, 0), "by no DrJAX reduction"),
        (
            "psum",
            lambda x, d: drjax.map_fn(lambda x: lax.psum(x, "clients"), drjax.broadcast(x)),
            "by no DrJAX reduction",
        ),
    )
    def test_warns(self, function, pattern):
        (warning,) = sent_by(function).warnings
        self.assertRegex(warning, pattern)


class PlacementsTest(parameterized.TestCase):
    def shares(self, sent):
        shares = {}
        for transfer in sent.transfers:
            shares[transfer.intrinsic] = (
                shares.get(transfer.intrinsic, 0) + transfer.tensors.elements
            )
        return shares

    @parameterized.product(size=[3, 5, 7], wrap=[lambda f: f, jax.jit, jax.checkpoint])
    def test_the_outer_axis_is_no_part_of_a_share(self, size, wrap):
        @drjax.program(groups=3)
        def nested(x, data):
            inner = wrap(program(exchange))
            return drjax.reduce_sum(drjax.map_fn(inner, (drjax.broadcast(x), data)))

        arguments = floats(size), floats(3, 5, size)
        sent = fedcount.payload(nested, args=arguments)
        self.assertEqual(rows(sent.down), [("groups/x", (size,)), ("clients/x", (size,))])
        self.assertEqual(rows(sent.up), [("clients/result", (size,)), ("groups/result", (size,))])
        self.assertEqual(sent.phases, 2)
        (warning,) = sent.warnings
        self.assertIn(f"clients ({4 * size} B down, {4 * size} B up)", warning)
        gradient = jax.grad(lambda x, data: jnp.sum(nested(x, data) ** 2))
        sent = fedcount.payload(gradient, args=arguments)
        self.assertEqual({tensor.shape for tensor in (*sent.down, *sent.up)}, {(size,)})

    def test_a_gradient_inside_the_outer_map_and_a_cond_around_it(self):
        inner = jax.grad(jax.checkpoint(program(loss)))

        @drjax.program(groups=3)
        def nested(x, data):
            return drjax.reduce_sum(drjax.map_fn(inner, (drjax.broadcast(x), data)))

        sent = sent_by(
            lambda x, d: lax.cond(x[0] > 0, nested, nested, x, d), floats(5), floats(3, 5, 5)
        )
        shares = self.shares(sent)
        self.assertEqual((shares["sum_from_clients"], shares["sum_from_groups"]), (5, 5))
        self.assertLen(sent.warnings, 1)

    def test_three_levels_with_a_scan(self):
        def steps(x, data):
            return lax.fori_loop(0, 4, lambda _, x: exchange(x, data), x)

        def level(inner):
            return lambda x, d: drjax.reduce_sum(drjax.map_fn(inner, (drjax.broadcast(x), d)))

        groups = drjax.program(groups=3)(level(program(steps)))
        regions = drjax.program(regions=2)(level(groups))
        sent = fedcount.payload(regions, args=(floats(3, 2), floats(2, 3, 5, 3, 2)))
        shares = self.shares(sent)
        self.assertEqual(
            (shares.pop("broadcast_clients"), shares.pop("mean_from_clients")), (24, 24)
        )
        self.assertEqual((list(shares.values()), sent.phases), ([6] * 4, 6))

    def test_an_outer_program_that_only_maps(self):
        outer = drjax.program(groups=3)(lambda x, d: drjax.map_fn(program(exchange), (x, d)))
        self.assertEqual(
            figures(fedcount.payload(outer, args=(floats(3, 7), floats(3, 5, 7)))), (7, 7, 1)
        )

    def test_a_value_that_is_the_same_in_every_group_has_no_such_axis(self):
        @drjax.program(groups=3)
        def nested(data):
            inner = program(lambda d: exchange(jnp.ones(3), d))
            return drjax.reduce_sum(drjax.map_fn(inner, data))

        self.assertEqual(fedcount.payload(nested, args=(floats(3, 5, 3),)).down.elements, 3)


class NamesTest(parameterized.TestCase):
    def test_arguments_and_results(self):
        def step(params, data):
            update = jax.tree.map(lambda x: -echo(x * 2), params)
            return {
                "params": jax.tree.map(jnp.add, params, update),
                "n": drjax.reduce_sum(data[:, 0]),
            }

        sent = sent_by(step, {"it's": X, "layers": [X, floats(2)]}, DATA)
        paths = ["params/it's", "params/layers/0", "params/layers/1"]
        self.assertEqual([t.path for t in sent.down], paths)
        self.assertEqual([t.path for t in sent.up], [*paths, "n"])

    def test_positions_and_constants(self):
        sent = sent_by(jax.value_and_grad(loss))
        self.assertEqual([t.path for t in sent.down], ["x", "constant"])
        self.assertEqual([t.path for t in sent.up], ["result/0", "result/1"])

    def test_a_state_of_nnx(self):
        state = nnx.state(nnx.Linear(4, 3, rngs=nnx.Rngs(0)))
        sent = sent_by(lambda model: echo(model), state)
        self.assertEqual(rows(sent.down), [("model/bias", (3,)), ("model/kernel", (4, 3))])


class SourceTest(base.TestCase):
    def test_a_jaxpr_and_its_like(self):
        function = program(exchange)
        closed = jax.make_jaxpr(function)(X, DATA)
        for source in (
            closed,
            closed.jaxpr,
            jax.jit(function).trace(X, DATA),
            lambda: closed,
            functools.partial(function, jnp.ones(7), jnp.ones((5, 7))),
        ):
            self.assertEqual(figures(fedcount.payload(source)), (7, 7, 1))
        self.assertEqual(
            rows(fedcount.describe(closed)),
            [("parameter/x", (7,)), ("parameter/data", (5, 7)), ("result", (7,))],
        )

    def test_errors(self):
        function = program(exchange)
        for source in (function, jax.jit(function), jax.grad(function)):
            with self.assertRaisesRegex(TypeError, r"args=.*make_jaxpr"):
                fedcount.payload(source)
        with self.assertRaisesRegex(TypeError, r"args=\(x,\)"):
            fedcount.payload(function, args={"x": X})
        with self.assertRaisesRegex(fedcount.FedcountError, "raised TypeError.*'data'"):
            fedcount.payload(function, args=(X,))
        with self.assertRaisesRegex(TypeError, "only for a DrJAX program"):
            fedcount.payload("round.pb", args=(X,))

    def test_the_example_as_a_source_and_in_a_budget(self):
        source = f"{base.ROOT}/examples/jax_fedavg/drjax_round.py:jaxpr"
        report = self.json("payload", source)
        weights = 4 * 1_663_370
        self.assertEqual((report["down"]["bytes"], report["up"]["bytes"]), (weights, weights + 4))
        self.assertEqual((report["phases"], report["warnings"]), (1, []))
        down, up = ([row["path"] for row in t["tensors"]] for t in report["transfers"])
        self.assertEqual((down[1], up), ("params/conv1/kernel", [*down, "loss"]))
        for limit, code in ((weights + 4, 0), (weights + 3, 1)):
            self.write("fedcount.toml", f'[[budget]]\nsource = "{source}"\nmax_up = {limit}')
            self.assertEqual(self.run_command("check").code, code)
        self.assert_refused("make_jaxpr", "payload", source.replace(":jaxpr", ":fed_avg"))


if __name__ == "__main__":
    absltest.main()
