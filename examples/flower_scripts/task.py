"""A linear model and its client, for Flower's older API. It runs on flwr 1.0 and later."""

import flwr as fl
import numpy as np

CLASSES = 10


def load_data(partition, features):
    """Makes up examples, so that there is nothing to download."""
    random = np.random.default_rng(partition)
    inputs = random.normal(size=(64, features)).astype("float32")
    return inputs, np.eye(CLASSES, dtype="float32")[random.integers(CLASSES, size=64)]


def new_model(features):
    return [np.zeros((features, CLASSES), "float32"), np.zeros(CLASSES, "float32")]


def new_strategy(features, fraction=1.0):
    return fl.server.strategy.FedAvg(
        fraction_fit=fraction,
        fraction_evaluate=0.0,
        initial_parameters=fl.common.ndarrays_to_parameters(new_model(features)),
    )


class Client(fl.client.NumPyClient):
    def __init__(self, partition, features):
        self.inputs, self.targets = load_data(partition, features)

    def fit(self, parameters, config):
        weights, bias = parameters
        error = self.inputs @ weights + bias - self.targets
        weights -= 0.0001 * self.inputs.T @ error
        bias -= 0.0001 * error.sum(0)
        return [weights, bias], len(self.inputs), {}
