"""`Meter`, on the objects of Keras and TensorFlow."""

import keras
import tensorflow as tf
from absl.testing import absltest

import fedcount
from tests.support.meters import sent


class MeterTest(absltest.TestCase):
    def test_a_model_counts_as_its_weights(self):
        layers = [keras.Input([3]), keras.layers.Dense(2), keras.layers.BatchNormalization()]
        model = keras.Sequential(layers)
        model.compile("adam", "mse", metrics=["mae"])
        size = sum(weight.nbytes for weight in model.get_weights())
        self.assertEqual(sent(model).bytes, size)
        self.assertEqual(sent({"model": model, "examples": 5}).bytes, size + 8)
        self.assertEqual(sent(model).parameters, fedcount.describe(model).parameters)
        nonzero = sum((weight != 0).sum() for weight in model.get_weights())
        self.assertEqual(sent(model, sparse=True).bytes, nonzero * 8)

    def test_sparse_tensors(self):
        self.assertEqual(sent(tf.sparse.from_dense(tf.eye(3))).bytes, 3 * 4 + 3 * 2 * 8)
        self.assertEqual(sent(tf.IndexedSlices(tf.ones([2, 5]), tf.constant([1, 7]))).bytes, 48)


if __name__ == "__main__":
    absltest.main()
