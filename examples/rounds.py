"""FedAvg on McMahan's CNN, four ways. Each function is a SOURCE for the command:

fedcount payload examples/rounds.py:compressed
"""

import tensorflow as tf
import tensorflow_federated as tff
from models import mcmahan_cnn


def model_fn():
    return tff.learning.models.from_keras_model(
        mcmahan_cnn(),
        loss=tf.keras.losses.SparseCategoricalCrossentropy(),
        input_spec=(tf.TensorSpec([None, 28, 28, 1]), tf.TensorSpec([None], tf.int32)),
        metrics=[tf.keras.metrics.SparseCategoricalAccuracy()],
    )


def plain(**options):
    optimizer = tff.learning.optimizers.build_sgdm(0.1)
    return tff.learning.algorithms.build_weighted_fed_avg(model_fn, optimizer, **options)


def adam():
    return plain(server_optimizer_fn=tff.learning.optimizers.build_adam(0.01))


def compressed():
    return plain(model_aggregator=tff.learning.compression_aggregator())


def secure():
    return plain(
        model_aggregator=tff.learning.secure_aggregator(),
        metrics_aggregator=tff.learning.metrics.secure_sum_then_finalize,
    )
