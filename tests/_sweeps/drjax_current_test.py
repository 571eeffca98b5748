"""A sweep of a function that builds a DrJAX round."""

import drjax
import jax
from absl.testing import absltest

import fedcount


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


if __name__ == "__main__":
    absltest.main()
