"""One client of server.py."""

import argparse

import flwr as fl
import task

parser = argparse.ArgumentParser()
parser.add_argument("--id", type=int, required=True)
parser.add_argument("--address", default="127.0.0.1:8080")
parser.add_argument("--features", type=int, default=784)
options = parser.parse_args()

fl.client.start_numpy_client(
    server_address=options.address, client=task.Client(options.id, options.features)
)
