"""FedAvg on one vector, as a script with an argument."""

import argparse

import flwr as fl
import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--width", type=int, default=10)
width = parser.parse_args().width


class Client(fl.client.NumPyClient):
    def get_parameters(self, config):
        return [np.zeros(width, "float32")]

    def fit(self, parameters, config):
        return [parameters[0] + 1], 5, {}

    def evaluate(self, parameters, config):
        return 0.5, 5, {}


fl.simulation.start_simulation(
    client_fn=lambda context: Client().to_client(),
    num_clients=2,
    config=fl.server.ServerConfig(num_rounds=4),
)
