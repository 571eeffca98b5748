"""The model that the other examples share."""

import keras


def mcmahan_cnn():
    """The CNN for MNIST of McMahan et al., in Keras 2 or Keras 3."""
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input([28, 28, 1]),
            layers.Conv2D(32, 5, padding="same", activation="relu", name="conv1"),
            layers.MaxPool2D(),
            layers.Conv2D(64, 5, padding="same", activation="relu", name="conv2"),
            layers.MaxPool2D(),
            layers.Flatten(),
            layers.Dense(512, activation="relu", name="hidden"),
            layers.Dense(10, activation="softmax", name="output"),
        ],
        name="cnn",
    )
