"""McMahan's CNN in Flax, and one client's training, which DrJAX and Flower share.

fedcount count examples/jax_fedavg/cnn.py:weights
"""

import jax
import optax
from flax import linen as nn


class CNN(nn.Module):
    @nn.compact
    def __call__(self, x):
        for name, features in (("conv1", 32), ("conv2", 64)):
            x = nn.max_pool(nn.relu(nn.Conv(features, (5, 5), name=name)(x)), (2, 2), (2, 2))
        x = nn.relu(nn.Dense(512, name="hidden")(x.reshape(len(x), -1)))
        return nn.Dense(10, name="output")(x)


def loss(params, images, labels):
    logits = CNN().apply({"params": params}, images)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def train(params, images, labels):
    """One client's work: a step of SGD for each of its batches."""
    optimizer = optax.sgd(0.1)

    def step(carry, batch):
        local, state = carry
        value, gradient = jax.value_and_grad(loss)(local, *batch)
        updates, state = optimizer.update(gradient, state)
        return (optax.apply_updates(local, updates), state), value

    (local, _), losses = jax.lax.scan(step, (params, optimizer.init(params)), (images, labels))
    return jax.tree.map(lambda new, old: new - old, local, params), losses.mean()


def weights():
    image = jax.ShapeDtypeStruct((1, 28, 28, 1), "float32")
    return jax.eval_shape(CNN().init, jax.random.key(0), image)
