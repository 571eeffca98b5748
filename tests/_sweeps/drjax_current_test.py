"""Limits on a DrJAX round, in a sweep and in the assertions."""

import drjax
import jax
from absl.testing import absltest

import fedcount
from fedcount import testing


def program(keep):
    @drjax.program(clients=3)
    def top(weights):
        return drjax.reduce_sum(drjax.map_fn(lambda own: own[:keep], drjax.broadcast(weights)))

    return top


class DrjaxTest(absltest.TestCase):
    def test_a_program_with_args(self):
        weights = jax.ShapeDtypeStruct((100,), "float32")
        swept = fedcount.sweep(program, {"keep": range(1, 101)}, max_up=90, args=(weights,))
        self.assertEqual((swept.largest, swept.errors), ({"keep": 90 // 4}, {}))

    def test_the_assertions_take_it_too(self):
        args = (jax.ShapeDtypeStruct((100,), "float32"),)
        self.assertIsNone(testing.assert_aggregated_scalar_count(program(7), 8, 7, args=args))
        with self.assertRaisesRegex(AssertionError, "max_down_elements: .* is 100, over"):
            testing.assert_payload(program(7), args=args, max_down_elements=99)


if __name__ == "__main__":
    absltest.main()
