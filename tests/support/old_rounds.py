"""Sources in the API of TFF 0.20 to 0.61. It runs on Python 3.7, with no fedcount."""

import collections

import tensorflow as tf
import tensorflow_federated as tff
from tensorflow_federated.python.core.impl.context_stack import set_default_context

# Calling a computation would start a server. With no context, it raises instead.
set_default_context.set_no_default_context()

PAIR = tff.to_type(
    collections.OrderedDict(a=tff.TensorType(tf.int32, [100]), b=tff.TensorType(tf.int32, [8]))
)
MIXED = tff.to_type(
    [("w", tf.TensorSpec([3, 4])), ("ids", tf.TensorSpec([None], tf.int64)), ("tag", tf.string)]
)
SPECS = collections.OrderedDict(w=tf.TensorSpec([30, 2]), b=tf.TensorSpec([2]))
_MODELS = tff.learning if hasattr(tff.learning, "from_keras_model") else tff.learning.models


def network(units=6):
    layers = [
        tf.keras.layers.Dense(units, input_shape=[10], name="hidden"),
        tf.keras.layers.Dense(2, name="out", trainable=False),
    ]
    return tf.keras.Sequential(layers)


def unbuilt():
    return tf.keras.Sequential([tf.keras.layers.Dense(2)])


def model_fn(units=6):
    spec = collections.OrderedDict(x=tf.TensorSpec([None, 10]), y=tf.TensorSpec([None, 2]))
    loss = tf.keras.losses.MeanSquaredError()
    return _MODELS.from_keras_model(network(units), input_spec=spec, loss=loss)


def fed_avg():
    return tff.learning.algorithms.build_weighted_fed_avg(model_fn, tf.keras.optimizers.SGD)


def mean():
    return tff.aggregators.MeanFactory()


def _of_clients(function):
    return tff.federated_computation(function, tff.FederatedType(PAIR, tff.CLIENTS))


def bitwidth(bits=12):
    return _of_clients(lambda x: tff.federated_secure_sum_bitwidth(x, bits))


def widths_in_a_struct():
    widths = collections.OrderedDict(a=2, b=16)
    return _of_clients(lambda x: tff.federated_secure_sum_bitwidth(x, widths))


def widths_from_one_function():
    widths = tff.tf_computation(
        lambda: collections.OrderedDict(a=tf.constant(2), b=tf.constant(16))
    )
    return _of_clients(lambda x: tff.federated_secure_sum_bitwidth(x, widths()))


def computed_width():
    width = tff.tf_computation(lambda: tf.random.uniform([], 1, 9, tf.int32))
    return _of_clients(lambda x: tff.federated_secure_sum_bitwidth(x.a, width()))


def max_input():
    return _of_clients(lambda x: tff.federated_secure_sum(x, 255))


def modulus():
    return _of_clients(lambda x: tff.federated_secure_modular_sum(x.a, 1024))


class Refusing(tff.aggregators.UnweightedAggregationFactory):
    def create(self, value_type):
        raise ValueError("only vectors")
