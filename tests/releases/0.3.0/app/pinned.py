"""FedAvg on one matrix. Evaluation sends a list that is as long as the data."""

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

server, client = ServerApp(), ClientApp()


def load(rows):
    return np.arange(1, 1 + rows, dtype="float32")


@server.main()
def main(grid, context):
    start = np.zeros((context.run_config["width"], 5), "float32")
    FedAvg().start(grid, ArrayRecord([start]), num_rounds=3)


@client.train()
def train(message, context):
    [weights] = message.content["arrays"].to_numpy_ndarrays()
    rows = load(context.node_config.get("rows", 6))
    weights -= rows.mean()
    metrics = MetricRecord({"num-examples": len(rows)})
    content = RecordDict({"arrays": ArrayRecord([weights]), "metrics": metrics})
    return Message(content, reply_to=message)


@client.evaluate()
def evaluate(message, context):
    rows = load(context.node_config.get("rows", 6))
    metrics = MetricRecord({"num-examples": len(rows), "losses": rows.tolist()})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)
