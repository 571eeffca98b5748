"""Keras models for the tests, which build alike in Keras 2 and Keras 3."""

import keras
import numpy as np
from keras import layers

IS_KERAS_3 = keras.__version__.startswith("3")


def _stack(shape, *stack, dtype="float32"):
    return keras.Sequential([keras.Input(shape, dtype=dtype), *stack])


def mcmahan_2nn():
    return _stack([784], *map(layers.Dense, (200, 200, 10)))


def mcmahan_cnn():
    return _stack(
        [28, 28, 1],
        *(layers.Conv2D(32, 5, padding="same"), layers.MaxPool2D()),
        *(layers.Conv2D(64, 5, padding="same"), layers.MaxPool2D()),
        *(layers.Flatten(), layers.Dense(512), layers.Dense(10)),
    )


def emnist_cnn():
    return _stack(
        [28, 28, 1],
        *(layers.Conv2D(32, 3), layers.Conv2D(64, 3), layers.MaxPool2D(), layers.Dropout(0.25)),
        *(layers.Flatten(), layers.Dense(128), layers.Dropout(0.5), layers.Dense(62)),
    )


def emnist_autoencoder():
    return _stack([784], *map(layers.Dense, (1000, 500, 250, 30, 250, 500, 1000, 784)))


def shakespeare_lstm():
    lstms = (layers.LSTM(256, return_sequences=True) for _ in range(2))
    return _stack([80], layers.Embedding(90, 8), *lstms, layers.Dense(90), dtype="int32")


def stack_overflow_lstm():
    lstm = layers.LSTM(670, return_sequences=True)
    dense = map(layers.Dense, (96, 10_004))
    return _stack([20], layers.Embedding(10_004, 96), lstm, *dense, dtype="int32")


def small():
    """(4 × 6 + 6) + 2 × 6 + (6 × 3 + 3) = 63 trainable weights, and 12 that aren't."""
    return _stack(
        [4],
        layers.Dense(6, name="hidden"),
        layers.BatchNormalization(name="norm"),
        layers.Dense(3, name="out"),
    )


def frozen():
    return _stack(
        [4],
        layers.Normalization(),
        layers.Dense(5, trainable=False),
        layers.BatchNormalization(center=False),
        layers.Dropout(0.5),
        layers.Dense(6, use_bias=False),
        layers.BatchNormalization(trainable=False),
        layers.Dense(3),
    )


def recurrent():
    return _stack(
        [4],
        layers.Embedding(9, 2),
        layers.Bidirectional(layers.GRU(2, return_sequences=True)),
        layers.TimeDistributed(layers.Dense(5, trainable=False)),
        layers.LSTM(2, return_sequences=True, trainable=False),
        layers.RNN([layers.SimpleRNNCell(2), layers.SimpleRNNCell(3)]),
    )


def nested():
    base = _stack([4], layers.Dense(5), layers.BatchNormalization())
    base.trainable = False
    middle = _stack(
        [4], base, layers.Dense(7), layers.Dense(2, trainable=False), layers.LayerNormalization()
    )
    inputs = keras.Input([4])
    tokens = layers.Reshape([2, 1])(middle(inputs))
    attended = layers.MultiHeadAttention(2, 3)(tokens, tokens)
    return keras.Model(inputs, layers.Dense(3)(layers.Flatten()(attended)))


def tied():
    shared = layers.Dense(4)
    inputs = keras.Input([4])
    left, right = _stack([4], shared, layers.Dense(5)), _stack([4], shared, layers.Dense(6))
    return keras.Model(inputs, layers.Dense(3)(layers.Concatenate()([left(inputs), right(inputs)])))


def mixed_dtypes():
    return _stack([4], layers.Dense(5, dtype="float16"), layers.Dense(3, dtype="float64"))


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.last = (
            layers.Dense(5),
            layers.BatchNormalization(),
            layers.Dense(3),
        )

    def call(self, inputs):
        return self.last(self.norm(self.first(inputs)))


def trained(model, optimizer):
    """Gives the optimizer its slots and the metrics their variables."""
    model.compile(optimizer, "mse", metrics=["mae"], run_eagerly=True)
    model.train_on_batch(np.arange(8, dtype="float32").reshape(2, 4), np.ones([2, 3], "float32"))
    return model


def elements(variables):
    return sum(int(np.prod(variable.shape)) for variable in {id(v): v for v in variables}.values())
