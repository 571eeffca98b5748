import collections
import random

import attrs
import jax
import numpy as np
import scipy.sparse
import tensorflow as tf
from absl.testing import absltest, parameterized

import fedcount
from tests.support.live import at_clients, at_server, lang, random_type, tensor, types


def counts(*arguments):
    return tuple(fedcount.count_tensors_in_type(*arguments).values())


class CountingTest(parameterized.TestCase):
    def test_result(self):
        struct = types.StructType([("a", tensor(2, 2, dtype=np.int32)), ("b", tensor(None, 1))])
        result = fedcount.count_tensors_in_type(struct)
        self.assertIsInstance(result, collections.OrderedDict)
        self.assertEqual(
            result, collections.OrderedDict(num_tensors=2, parameters=4, num_unspecified_tensors=1)
        )

    @parameterized.named_parameters(
        ("scalar", tensor(), (1, 1, 0)),
        ("empty", tensor(0, 3), (1, 0, 0)),
        ("empty_and_unknown", tensor(0, None), (1, 0, 1)),
        ("unknown_rank", types.TensorType(np.int32, None), (1, 0, 1)),
        ("sequence", at_clients(types.SequenceType(tensor(5))), (1, 5, 0)),
        ("function", types.FunctionType(tensor(2), at_server(tensor(3))), (2, 5, 0)),
        ("abstract", types.StructType([types.AbstractType("T"), types.PlacementType()]), (0, 0, 0)),
        ("numpy_dimensions", tensor(*np.array([2**41, 2**41])), (1, 2**82, 0)),
    )
    def test_kinds(self, type_spec, expected):
        self.assertEqual(counts(type_spec), expected)

    def test_filter(self):
        struct = types.StructType([tensor(2), tensor(3, dtype=np.int32), tensor(2)])
        self.assertEqual(counts(struct, lambda t: t.dtype == tf.float32), (2, 4, 0))

    def test_an_error_in_the_filter_is_not_swallowed(self):
        with self.assertRaisesRegex(TypeError, "has no len"):
            counts(tensor(2), lambda t: len(1))

    def test_depth(self):
        deep = tensor(3)
        for _ in range(10_000):
            deep = types.StructType([deep])
        self.assertEqual(counts(deep), (1, 3, 0))
        self.assertEqual(fedcount.describe(deep).elements, 3)

    def test_shared_subtrees(self):
        doubled = types.StructType([tensor(3), tensor(None)])
        for _ in range(60):
            doubled = types.StructType([doubled, doubled])
        self.assertEqual(counts(doubled), (2**61, 3 * 2**60, 2**60))
        with self.assertRaisesRegex(fedcount.FedcountError, "limit of 1,000,000 tensors"):
            fedcount.describe(doubled)

    def test_anything_else_says_what_to_pass(self):
        computation = lang.federated_computation(lambda x: x, tensor())
        for value in (computation, "int32", None, [tensor()], np.float32):
            with self.assertRaisesRegex(TypeError, "type_signature"):
                counts(value)


class DescribeTest(absltest.TestCase):
    def test_a_type_and_its_printed_forms_agree(self):
        for seed in range(400):
            type_spec = random_type(random.Random(seed))
            live = fedcount.describe(type_spec)
            for text in (str(type_spec), type_spec.formatted_representation()):
                self.assertEqual(fedcount.describe(text), live, text)
            self.assertLen(live.where(lambda t: t.dtype != "T"), counts(type_spec)[0])

    def test_a_computation_gives_what_each_side_holds(self):
        @lang.federated_computation(at_server(tensor(7)), at_clients(tensor(3)))
        def one_round(state, data):
            return state, lang.federated_sum(data)

        held = fedcount.describe(one_round)
        self.assertEqual(
            [t.path for t in held], ["parameter/state", "parameter/data", "result/0", "result/1"]
        )
        self.assertEqual(held.where(placement="server").elements, 7 + 7 + 3)
        self.assertEqual(held.where(placement="clients").elements, 3)
        self.assertIn("payload", held.warnings[0])

    def test_arrays_of_each_library(self):
        @attrs.define
        class Batch:
            x: object
            y: object

        variable = tf.Variable(tf.zeros([2, 3]), trainable=False)
        nest = {
            "tf": [variable, variable, tf.TensorSpec(None), tf.constant(["a"])],
            "jax": Batch(
                jax.numpy.zeros(5, jax.numpy.bfloat16), jax.ShapeDtypeStruct((4,), np.int8)
            ),
            "sparse": [tf.SparseTensor([[0]], [1.0], [1000]), scipy.sparse.eye(1000)],
        }
        self.assertEqual(
            [(t.path, t.bytes, t.role) for t in fedcount.describe(nest)],
            [
                ("tf/0", 24, "model"),
                ("tf/1", 24, "duplicate"),
                ("tf/2", None, "model"),
                ("tf/3", None, "model"),
                ("jax/x", 10, "model"),
                ("jax/y", 4, "model"),
                ("sparse/0", None, "model"),
                ("sparse/1", None, "model"),
            ],
        )


if __name__ == "__main__":
    absltest.main()
