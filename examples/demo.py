"""What `make demo` shows. Without TFF, it shows what federated-language can."""

import importlib.util
import logging
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
from models import mcmahan_cnn

import fedcount

logging.getLogger("tensorflow").setLevel(logging.CRITICAL)


def show(heading, value):
    print(f"\n== {heading}\n\n{value}", flush=True)


def with_tff():
    import rounds
    import tensorflow_federated as tff

    factories = {
        "robust": tff.learning.robust_aggregator(),
        "DP": tff.learning.dp_aggregator(noise_multiplier=1.0, clients_per_round=100),
        "secure": tff.learning.secure_aggregator(),
        "compression": tff.learning.compression_aggregator(),
    }
    lines = (
        f"{name:12}{fedcount.aggregated_scalar_count(factory, mcmahan_cnn):>10,}"
        for name, factory in factories.items()
    )
    show("Scalars that one client sends with TFF's default aggregators", "\n".join(lines))
    processes = {"plain": rounds.plain, "compressed": rounds.compressed, "secure": rounds.secure}
    sent = {name: fedcount.payload(build()) for name, build in processes.items()}
    show("One round of FedAvg, tensor by tensor", sent["plain"])
    show("FedAvg on McMahan's CNN", fedcount.compare(sent))


def with_federated_language(weights):
    import federated_language as fl

    model = fl.StructType([(t.path, fl.TensorType(np.float32, t.shape)) for t in weights])

    @fl.federated_computation(
        fl.FederatedType(model, fl.SERVER),
        fl.FederatedType(model, fl.CLIENTS),
        fl.FederatedType(np.float32, fl.CLIENTS),
    )
    def one_round(weights, update, examples):
        return fl.federated_broadcast(weights), fl.federated_mean(update, examples)

    show("A broadcast and a weighted mean, in federated-language", fedcount.payload(one_round))
    print("\nLeft out, as they need TFF: its default aggregators, and its FedAvg.")


if __name__ == "__main__":
    weights = fedcount.describe(mcmahan_cnn)
    show("McMahan's CNN", weights)
    if importlib.util.find_spec("tensorflow_federated"):
        with_tff()
    else:
        with_federated_language(weights)
