"""One small model in each of Flax's two APIs: a dense layer of 100 by 10, and a batch norm."""

import jax
from flax import linen as nn
from flax import nnx


class Net(nnx.Module):
    def __init__(self, rngs):
        self.dense = nnx.Linear(100, 10, rngs=rngs)
        self.norm = nnx.BatchNorm(10, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)

    def __call__(self, *inputs):
        raise AssertionError("a forward pass")


class Linen(nn.Module):
    partitioned: bool = False

    @nn.compact
    def __call__(self, x):
        zeros = nn.initializers.zeros
        init = nn.with_partitioning(zeros, ("in", None)) if self.partitioned else zeros
        return nn.BatchNorm(use_running_average=False)(nn.Dense(10, kernel_init=init)(x))


def variables(partitioned=False):
    example = jax.ShapeDtypeStruct((1, 100), "float32")
    return jax.eval_shape(Linen(partitioned).init, jax.random.key(0), example)


def elements_by_role(inventory):
    return {role: part.elements for role, part in inventory.group_by("role").items()}
