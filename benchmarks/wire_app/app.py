"""FedAvg with no training. The model's head is tied to its embedding, so Flower sends it once."""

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
    strategy = FedAvg(fraction_evaluate=0.0, min_train_nodes=1, min_available_nodes=1)
    strategy.start(grid, arrays, config["num-server-rounds"])
    if config["recorded"]:
        Path(config["recorded"]).write_text(json.dumps(grid.recorded.to_dict()))


@client.train()
def train(message, context):
    arrays = {key: Array(array.numpy() + 1) for key, array in message.content["arrays"].items()}
    content = {"arrays": ArrayRecord(arrays), "metrics": MetricRecord({"num-examples": 1})}
    return Message(RecordDict(content), reply_to=message)
