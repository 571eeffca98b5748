"""JAX's trees beside TFF, whose JAX is an old one."""

import jax
import numpy as np
import tensorflow_federated as tff
from absl.testing import absltest
from jax.experimental import sparse

import fedcount


def floats(*shape):
    return jax.ShapeDtypeStruct(shape, np.float32)


class OldJaxTest(absltest.TestCase):
    def test_a_models_weights_are_the_value_type(self):
        variables = {
            "params": {"kernel": floats(100, 10)},
            "batch_stats": {"mean": floats(10)},
            "opt_state": [floats(100, 10)],
            "key": jax.random.key(0),
        }
        sent = fedcount.payload(tff.aggregators.SumFactory(), variables)
        self.assertEqual((sent.up.elements, sent.warnings), (1000, ()))

    def test_all_of_a_plain_nest_is(self):
        values = {"total": floats(3), "count": jax.ShapeDtypeStruct((2,), np.int32)}
        self.assertEqual(fedcount.payload(tff.aggregators.SumFactory(), values).up.elements, 5)

    def test_keys_pytrees_and_sparse_arrays(self):
        held = fedcount.describe(
            [
                jax.random.key(0),
                jax.tree_util.Partial(np.dot, floats(3)),
                sparse.BCOO.fromdense(np.eye(3, dtype="f4")),
            ]
        )
        expected = [("state", 8), ("model", 12), ("model", None)]
        self.assertEqual([(tensor.role, tensor.bytes) for tensor in held], expected)

    def test_a_jaxpr_with_no_transfer(self):
        sent = fedcount.payload(jax.jit(lambda x: x.mean(0)), args=(floats(5, 3),))
        self.assertRegex(sent.warnings[0], "no DrJAX broadcast or reduction")

    def test_args_never_call_a_computation_of_tff(self):
        computation = tff.federated_computation(lambda x: x, np.float32)
        with self.assertRaisesRegex(TypeError, "only for a DrJAX program"):
            fedcount.payload(computation, args=(floats(),))


if __name__ == "__main__":
    absltest.main()
