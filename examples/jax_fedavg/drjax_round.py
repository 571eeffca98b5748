"""A round of FedAvg in DrJAX. Nothing is computed, only traced.

python examples/jax_fedavg/drjax_round.py
fedcount payload examples/jax_fedavg/drjax_round.py:jaxpr
"""

import drjax
import jax
import optax
from cnn import train, weights

import fedcount

CLIENTS, STEPS, BATCH = 10, 5, 20


@drjax.program(clients=CLIENTS)
def fed_avg(params, images, labels):
    updates, losses = drjax.map_fn(train, (drjax.broadcast(params), images, labels))
    params = optax.apply_updates(params, drjax.reduce_mean(updates))
    return {"params": params, "loss": drjax.reduce_mean(losses)}


def arguments():
    images = jax.ShapeDtypeStruct((CLIENTS, STEPS, BATCH, 28, 28, 1), "float32")
    labels = jax.ShapeDtypeStruct((CLIENTS, STEPS, BATCH), "int32")
    return weights()["params"], images, labels


def jaxpr():
    return jax.make_jaxpr(fed_avg)(*arguments())


if __name__ == "__main__":
    print(fedcount.payload(fed_avg, args=arguments()))
