"""The same model, served: `fedcount rehearse server.py --client 'client.py --id {i}' --nodes 3`."""

import argparse

import flwr as fl
import task

parser = argparse.ArgumentParser()
parser.add_argument("--address", default="127.0.0.1:8080")
parser.add_argument("--features", type=int, default=784)
options = parser.parse_args()

fl.server.start_server(
    server_address=options.address,
    config=fl.server.ServerConfig(num_rounds=3),
    strategy=task.new_strategy(options.features),
)
