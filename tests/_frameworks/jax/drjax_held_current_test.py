"""What the server and a client of a DrJAX program hold."""

import drjax
import jax
import jax.numpy as jnp
import pytest
from absl.testing import absltest
from jax import lax

import fedcount

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:drjax")


def floats(*shape):
    return jax.ShapeDtypeStruct(shape, "float32")


def sent_by(function, *args, **options):
    return fedcount.payload(drjax.program(clients=5)(function), args=args, **options)


def held(sent):
    return {tensor.path: (tensor.placement, tensor.shape) for tensor in sent.held}


def never_sent(sent):
    return [tensor.path for tensor in sent.never_sent], sent.never_sent.exact


def with_momentum(weights, momentum, data):
    updates = drjax.map_fn(lambda w, x: w * x.sum(), (drjax.broadcast(weights), data))
    momentum = 0.9 * momentum + drjax.reduce_mean(updates)
    return weights - momentum, momentum


class HeldTest(absltest.TestCase):
    def test_weights_may_be_as_long_as_there_are_clients(self):
        for rows in (7, 5):
            sent = sent_by(with_momentum, floats(rows, 2), floats(rows, 2), floats(5, 3))
            self.assertEqual(
                held(sent),
                {
                    "weights": ("server", (rows, 2)),
                    "momentum": ("server", (rows, 2)),
                    "data": ("clients", (3,)),
                },
            )
            self.assertEqual(never_sent(sent), (["momentum"], True))

    def test_many_rounds_in_a_loop(self):
        def scanned(weights, momentum, data):
            return lax.scan(lambda c, x: (with_momentum(*c, x), ()), (weights, momentum), data)

        def until_small(weights, momentum, data):
            return lax.while_loop(
                lambda c: c[0].sum() > 1, lambda c: with_momentum(*c, data[0]), (weights, momentum)
            )

        for function in (scanned, until_small):
            sent = sent_by(function, floats(7), floats(7), floats(4, 5, 3))
            self.assertEqual(held(sent)["data"], ("clients", (4, 3)))
            self.assertEqual(never_sent(sent), (["momentum"], True))

    def test_data_that_the_program_splits(self):
        def split(weights, momentum, data):
            return with_momentum(weights, momentum, data.reshape(5, 4, 3))

        sent = sent_by(split, floats(7), floats(7), floats(20, 3))
        self.assertEqual(held(sent)["data"], ("clients", (4, 3)))

    def test_what_a_client_closes_over_leaves_the_server(self):
        def closing(weights, data):
            return drjax.reduce_sum(drjax.map_fn(lambda x: x * weights, data))

        sent = sent_by(closing, floats(7), floats(5, 7))
        self.assertEqual(held(sent), {"weights": ("server", (7,)), "data": ("clients", (7,))})
        self.assertEqual(never_sent(sent), ([], True))

    def test_an_unused_argument_that_may_be_either_sides_is_unknown(self):
        sent = sent_by(lambda data, spare: drjax.reduce_sum(data), floats(5, 7), floats(5, 2))
        self.assertFalse(sent.held.where(placement="server").exact)
        self.assertEqual(sent.held.where(placement="clients").bytes, 7 * 4)

    def test_diloco_names_the_assume_that_settles_it(self):
        def diloco(outer, replicas, batches):
            def synchronize(outer, replicas):
                outer = outer - drjax.reduce_mean(replicas)
                return outer, drjax.broadcast(outer)

            def step(carry, batch):
                number, outer, replicas = carry
                replicas = drjax.map_fn(jnp.subtract, (replicas, batch))
                both = lax.cond(number % 4 == 3, synchronize, lambda *same: same, outer, replicas)
                return (number + 1, *both), ()

            return lax.scan(step, (0, outer, replicas), batches)[0][1:]

        args = floats(7), floats(5, 7), floats(12, 5, 7)
        sent = sent_by(diloco, *args)
        self.assertEqual(held(sent)["replicas"], ("clients", (7,)))
        self.assertEqual(held(sent)["outer"], ("server", (7,)))
        paths = [tensor.path for tensor in (*sent.down, *sent.up)]
        for path in paths:
            self.assertIn(f"--assume '{path}=N'", " ".join(sent.warnings))
        settled = sent_by(diloco, *args, assume=dict.fromkeys(paths, 3))
        self.assertEqual((settled.down.bytes, settled.up.bytes), (3 * 7 * 4, 3 * 7 * 4))

    def test_an_upload_that_is_named_after_one_of_its_inputs_says_so(self):
        def error_feedback(residual, grad):
            return drjax.reduce_sum(drjax.map_fn(jnp.add, (residual, grad))).sum()

        (sent,) = sent_by(error_feedback, floats(5, 7), floats(5, 7)).up
        self.assertEqual((sent.path, sent.label), ("residual", "computed from residual and grad"))


if __name__ == "__main__":
    absltest.main()
