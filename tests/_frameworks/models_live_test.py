import functools
import gc
import weakref

import keras
import tensorflow as tf
from absl.testing import absltest, parameterized

import fedcount
from tests.support import keras_models

v1 = tf.compat.v1


def parameters(model):
    return fedcount.parameter_count_from_model(model)["parameters"]


class KerasTest(parameterized.TestCase):
    @parameterized.parameters(
        ("mcmahan_2nn", 199_210),
        ("mcmahan_cnn", 1_663_370),
        ("emnist_cnn", 1_206_590),
        ("emnist_autoencoder", 2_837_314),
        ("shakespeare_lstm", 820_522),
        ("stack_overflow_lstm", 4_050_748),
    )
    def test_standard_models(self, name, expected):
        self.assertEqual(parameters(getattr(keras_models, name)), expected)

    def test_only_trainable_weights_count(self):
        model = keras_models.small()
        self.assertEqual(list(fedcount.parameter_count_from_model(model).values()), [6, 63, 0])
        held = fedcount.describe(model)
        self.assertEqual((held.parameters, held.where(trainable=False).elements), (75, 12))
        self.assertEndsWith(held[0].path, "hidden/kernel")

    def test_a_tied_weight_counts_once(self):
        self.assertEqual(parameters(keras_models.tied()), 20 + 25 + 30 + 36)

    def test_a_tied_variable_under_a_trainable_key_counts_once(self):
        for variable in (tf.Variable(tf.zeros(5)), keras_models.small().weights[1]):
            held = fedcount.describe({"trainable": [variable, variable]})
            self.assertEqual(held.where(trainable=True).elements, variable.shape[0])
            self.assertEqual([t.role for t in held], ["model", "duplicate"])

    def test_no_forward_pass_is_run(self):
        class Network(tf.Module):
            def __call__(self, inputs=None):
                raise AssertionError("called")

        model = keras_models.small()
        for value in (Network(), model.call, model.__call__, functools.partial(model, 1)):
            with self.assertRaisesRegex(TypeError, "pass"):
                fedcount.describe(value)

    def test_an_unbuilt_model_is_an_error(self):
        for model in (keras.Sequential([keras.layers.Dense(3)]), keras_models.Subclassed):
            with self.assertRaisesRegex(fedcount.FedcountError, "not built"):
                parameters(model)

    def test_a_layer_that_waits_is_an_error_until_the_model_has_run(self):
        class Spare(keras.Model):
            def __init__(self):
                super().__init__()
                self.base, self.spare = keras_models.small(), keras.layers.Dense(1000)

            def build(self, shape):
                self.built = True

            def call(self, inputs):
                return self.base(inputs)

        model = Spare()
        model.build([None, 4])
        with self.assertRaisesRegex(fedcount.FedcountError, "not built"):
            parameters(model)
        model(tf.zeros([1, 4]))
        self.assertEqual(parameters(model), 63)
        self.assertIn("never called", fedcount.describe(model).warnings[0])

    @parameterized.parameters("recurrent", "nested", "frozen")
    def test_keras_own_layers_never_seem_unbuilt(self, name):
        model = getattr(keras_models, name)()
        held = fedcount.describe(model)
        self.assertEqual((held.parameters, held.warnings), (model.count_params(), ()))

    def test_a_model_function_leaves_no_variables(self):
        made = []

        def model_fn():
            model = keras_models.small()
            made.append(weakref.ref(model.weights[0]))
            return model

        self.assertEqual(parameters(model_fn), 63)
        with tf.Graph().as_default() as graph:
            self.assertEqual(parameters(model_fn), 63)
        gc.collect()
        self.assertEmpty(graph.get_operations())
        self.assertEqual([variable() for variable in made], [None, None])

    def test_a_model_function_may_need_values(self):
        def model_fn():
            model = keras_models.small()
            model.weights[0].numpy()
            return model

        self.assertEqual(parameters(model_fn), 63)

    def test_wrong_kinds(self):
        for value in ("float32[3]", lambda: 3, [tf.Variable(1.0)]):
            with self.assertRaisesRegex(TypeError, "expected a VariableModel"):
                parameters(value)


class GraphTest(absltest.TestCase):
    def test_devices_towers_and_slots(self):
        with tf.Graph().as_default() as graph:
            with tf.device("/gpu:0"):
                weight = v1.get_variable("w", [3, 4])
            with tf.device("/gpu:1"), v1.variable_scope("tower1"):
                v1.get_variable("w", [3, 4])
            optimizer = v1.train.MomentumOptimizer(0.1, 0.9, name="Push")
            optimizer.minimize(tf.reduce_sum(weight), v1.train.create_global_step(), [weight])
        held = fedcount.describe(graph)
        self.assertEqual(
            {t.path: t.role for t in held},
            {"w": "model", "tower1/w": "duplicate", "global_step": "state", "w/Push": "optimizer"},
        )
        self.assertEqual([t.device for t in held[:2]], ["/device:GPU:0", "/device:GPU:1"])
        self.assertEqual((held.where(trainable=True).elements, held.warnings), (12, ()))

    def test_warnings(self):
        with tf.Graph().as_default() as graph:
            v1.Variable(
                v1.placeholder(tf.float32, [None]), False, validate_shape=False, name="open"
            )
        held = fedcount.describe(graph)
        self.assertFalse(held.exact)
        self.assertRegex(" ".join(held.warnings), "not fully known.*open.*no trainable variables")


if __name__ == "__main__":
    absltest.main()
