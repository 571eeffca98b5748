"""Equinox's modules. Each figure is that of the arrays which Equinox would differentiate."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from absl.testing import absltest, parameterized

import fedcount
from tests.support import base
from tests.support.flax_models import elements_by_role

KEY = jax.random.key(0)


def mlp():
    return eqx.nn.MLP(4, 2, 8, 1, activation=jax.nn.gelu, key=KEY)


def shared():
    layers = (eqx.nn.Embedding(50, 8, key=KEY), eqx.nn.Linear(8, 50, key=KEY))
    return eqx.nn.Shared(layers, lambda pair: pair[1].weight, lambda pair: pair[0].weight)


class Net(eqx.Module):
    linear: eqx.nn.Linear
    norm: eqx.nn.BatchNorm
    dropout: eqx.nn.Dropout

    def __init__(self):
        self.linear, self.dropout = eqx.nn.Linear(4, 3, key=KEY), eqx.nn.Dropout()
        self.norm = eqx.nn.BatchNorm(3, "batch", mode="ema")


class EquinoxTest(base.TestCase):
    @parameterized.parameters(
        (mlp, 4 * 8 + 8 + 8 * 2 + 2),
        (shared, 50 * 8 + 50),
        (lambda: eqx.filter_eval_shape(shared), 50 * 8 + 50),
        (lambda: eqx.filter_jit(mlp()), 58),
        (lambda: eqx.nn.WeightNorm(eqx.nn.Linear(4, 3, key=KEY)), 15 + 3),
        (lambda: eqx.nn.Sequential([mlp(), eqx.nn.Lambda(functools.partial(jnp.sum, axis=0))]), 58),
        (Net, 15 + 6),
        (lambda: eqx.nn.make_with_state(Net)()[0], 15 + 6),
        (lambda: eqx.nn.make_with_state(Net)(), 15 + 6),
    )
    def test_parameters(self, build, parameters):
        self.assertEqual(fedcount.describe(build()).parameters, parameters)
        for model in (build, build()):
            self.assertEqual(fedcount.parameter_count_from_model(model)["parameters"], parameters)

    def test_integers_do_not_train(self):
        model = eqx.tree_at(lambda m: m.layers[0].bias, mlp(), jnp.zeros(8, int))
        trained = jax.tree.leaves(eqx.filter(model, eqx.is_inexact_array))
        counted = fedcount.parameter_count_from_model(model)
        self.assertEqual(counted["parameters"], sum(array.size for array in trained))

    def test_an_optimizers_state_is_no_model(self):
        state = optax.adam(0.1).init(eqx.filter(shared(), eqx.is_array))
        self.assertEqual(elements_by_role(fedcount.describe(state)), {"optimizer": 2 * 450 + 1})


if __name__ == "__main__":
    absltest.main()
