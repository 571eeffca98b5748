"""A round of FedAvg in Flower, on the model of drjax_round.py.

fedcount rehearse examples/jax_fedavg
"""

import jax
import numpy as np
import optax
from cnn import train, weights
from flax import traverse_util
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

server, client = ServerApp(), ClientApp()


def to_record(params):
    flat = traverse_util.flatten_dict(params, sep="/")
    return ArrayRecord({name: Array(np.asarray(array)) for name, array in flat.items()})


def from_record(record):
    return traverse_util.unflatten_dict({name: a.numpy() for name, a in record.items()}, sep="/")


@server.main()
def main(grid, context):
    random = np.random.default_rng(0)
    params = jax.tree.map(lambda w: random.standard_normal(w.shape, w.dtype) / 50, weights())
    FedAvg(fraction_evaluate=0).start(grid, to_record(params["params"]), num_rounds=1)


@client.train()
def work(message, context):
    params = from_record(message.content["arrays"])
    images, labels = np.zeros((1, 20, 28, 28, 1), "float32"), np.zeros((1, 20), "int32")
    update, loss = jax.jit(train)(params, images, labels)
    content = {
        "arrays": to_record(optax.apply_updates(params, update)),
        "metrics": MetricRecord({"num-examples": labels.size, "loss": float(loss)}),
    }
    return Message(RecordDict(content), reply_to=message)
