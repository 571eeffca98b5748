"""A simulation in one script: `fedcount rehearse simulation.py -- --clients 20 --rounds 5`."""

import argparse

import flwr as fl
import task

parser = argparse.ArgumentParser()
parser.add_argument("--clients", type=int, default=10)
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--features", type=int, default=784)
options = parser.parse_args()

history = fl.simulation.start_simulation(
    client_fn=lambda cid: task.Client(int(cid), options.features),
    num_clients=options.clients,
    config=fl.server.ServerConfig(num_rounds=options.rounds),
    strategy=task.new_strategy(options.features, fraction=0.5),
)
print(history)
