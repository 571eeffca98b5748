"""FedAvg with no training. The model's head is tied to its embedding, so Flower sends it once.

With `frozen`, the clients return those two as they came.
"""

import json
from pathlib import Path

import numpy as np
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

server = ServerApp()
client = ClientApp()


@server.main()
def main(grid, context):
    config = context.run_config
    random = np.random.default_rng(0)
    embedding = random.random([2000, config["width"]], np.float32)
    body = random.random([5000, config["width"]], np.float32)
    arrays = ArrayRecord(
        {"embedding": Array(embedding), "body": Array(body), "head": Array(embedding)}
    )
    if config["recorded"]:
        import fedcount

        grid = fedcount.record(grid)
    strategy = FedAvg(
        fraction_evaluate=0.0, min_train_nodes=config["nodes"], min_available_nodes=config["nodes"]
    )
    strategy.start(grid, arrays, config["num-server-rounds"])
    if config["recorded"]:
        Path(config["recorded"]).write_text(json.dumps(grid.recorded.to_dict()))


@client.train()
def train(message, context):
    arrays = dict(message.content["arrays"])
    for key in ["body"] if context.run_config["frozen"] else arrays:
        arrays[key] = Array(arrays[key].numpy() + 1 + context.node_id % 1000 / 1000)
    content = {"arrays": ArrayRecord(arrays), "metrics": MetricRecord({"num-examples": 1})}
    return Message(RecordDict(content), reply_to=message)
