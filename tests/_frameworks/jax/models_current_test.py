"""Live objects of JAX, Flax and Optax. Each figure is arithmetic, or the library's own count."""

import dataclasses
from typing import Any

import flax
import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl.testing import absltest, parameterized
from flax import linen as nn
from flax import nnx
from flax.training import train_state
from jax.experimental import sparse

import fedcount
from tests.support import base
from tests.support.flax_models import Linen, Net, elements_by_role, variables


def net():
    return nnx.eval_shape(lambda: Net(nnx.Rngs(0)))


def count(tree):
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


# Dense(100, 10) and a batch norm of 10; dropout's key and its count.
NET = {"model": 1010 + 20, "buffer": 20, "state": 2}


class NnxTest(parameterized.TestCase):
    @parameterized.named_parameters(
        ("module", lambda: Net(nnx.Rngs(0))),
        ("abstract", net),
        ("function", lambda: net),
        ("state", lambda: nnx.state(net())),
        ("flat_state", lambda: nnx.to_flat_state(nnx.state(net()))),
        ("split", lambda: nnx.split(net(), nnx.Param, ...)),
        ("pure_dict", lambda: nnx.to_pure_dict(nnx.state(net()))),
        ("in_a_dict", lambda: {"model": net()}),
    )
    def test_forms(self, make):
        held = fedcount.describe(make())
        self.assertEqual(elements_by_role(held), NET)
        self.assertEqual((held.bytes, held.exact, held.warnings), (4 * 1050 + 8 + 4, True, ()))
        self.assertEqual(fedcount.parameter_count_from_model(net())["parameters"], 1030)

    def test_paths_and_flags(self):
        self.assertEqual(
            [(t.path, t.trainable) for t in fedcount.describe(net())],
            [
                ("dense/bias", True),
                ("dense/kernel", True),
                ("dropout/rngs/count", False),
                ("dropout/rngs/key", False),
                ("norm/bias", True),
                ("norm/mean", False),
                ("norm/scale", True),
                ("norm/var", False),
            ],
        )

    def test_what_is_shared_counts_once(self):
        model = nnx.Sequential(net(), net())
        model.layers[1].dense.kernel = model.layers[0].dense.kernel
        model.again = model.layers[0]
        model.again.parent = model
        self.assertEqual(fedcount.describe(model).parameters, 2 * 1030 - 1000)
        self.assertEqual(count(nnx.state(model, nnx.Param)), 2 * 1030 - 1000)
        pair = fedcount.describe({"a": model.layers[1], "b": model.layers[1].dense})
        self.assertEqual(elements_by_role(pair), NET | {"duplicate": 1010})

    def test_one_array_in_two_variables_is_no_tie(self):
        zeros = jnp.zeros(5)
        self.assertEqual(
            fedcount.describe(nnx.List([nnx.Param(zeros), nnx.Param(zeros)])).parameters, 10
        )

    def test_other_variables(self):
        class Table(nnx.Variable):
            pass

        class Mine(nnx.Param):
            pass

        model = nnx.Dict(
            tree=Mine({"a": np.ones(2), "b": jnp.ones(3)}),
            table=Table(jnp.ones(10)),
            bare=jnp.ones(20),
            cache=nnx.Cache(jnp.ones(100)),
            loss=nnx.metrics.Average(),
            calls=nnx.Variable(3),
        )
        held = fedcount.describe(model)
        self.assertEqual(elements_by_role(held), {"model": 5, "buffer": 30, "state": 102})
        self.assertRegex(held.warnings[0], "left out: calls")

    def test_an_optimizer(self):
        model = Net(nnx.Rngs(0))
        optimizer = nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)
        slots = {"optimizer": 2 * 1030 + 2}  # Adam's count, and the optimizer's own.
        self.assertEqual(elements_by_role(fedcount.describe(optimizer)), slots)
        self.assertEqual(elements_by_role(fedcount.describe([model, optimizer])), NET | slots)
        state = optax.adam(0.1).init(nnx.state(model, nnx.Param))
        self.assertEqual(elements_by_role(fedcount.describe(state)), {"optimizer": 2061})

    def test_lora(self):
        model = nnx.LoRALinear(100, 10, lora_rank=2, rngs=nnx.Rngs(0))
        held = fedcount.describe(model)
        self.assertEqual(held.parameters, 1010 + 220)
        self.assertIn("nnx.LoRAParam", held.warnings[0])
        adapters = fedcount.describe(nnx.state(model, nnx.LoRAParam))
        self.assertEqual((adapters.parameters, adapters.warnings), (220, ()))


class LinenTest(parameterized.TestCase):
    @parameterized.named_parameters(
        ("abstract", variables),
        ("frozen", lambda: flax.core.freeze(variables())),
        ("partitioned", lambda: variables(partitioned=True)),
        ("numpy", lambda: jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), variables())),
        ("bound", lambda: Linen().bind(variables())),
    )
    def test_forms(self, make):
        held = fedcount.describe(make())
        self.assertEqual(elements_by_role(held), {"model": 1030, "buffer": 20})
        self.assertEqual((held.where(trainable=True).elements, held.warnings), (1030, ()))
        self.assertEqual(fedcount.parameter_count_from_model(make())["parameters"], 1030)

    def test_params_alone_are_a_model(self):
        with self.assertWarnsRegex(UserWarning, "train"):
            counts = fedcount.parameter_count_from_model(variables()["params"])
        self.assertEqual(counts["parameters"], 1030)

    def test_an_unbound_module_is_an_error(self):
        for source in (Linen(), Linen, lambda: Linen(), {"model": Linen()}, nn.Dense(3)):
            with self.assertRaisesRegex(TypeError, r"jax\.eval_shape\(model\.init"):
                fedcount.describe(source)

    def test_a_train_state(self):
        class State(train_state.TrainState):
            batch_stats: Any
            ema_params: Any
            key: jax.Array

        def create(held):
            extra = {"ema_params": held["params"], "key": jax.random.key(0)}
            return State.create(apply_fn=Linen().apply, tx=optax.adamw(0.1), **held, **extra)

        state = jax.eval_shape(create, variables(partitioned=True))
        expected = {"model": 1030, "buffer": 20, "optimizer": 2061, "state": 1030 + 2}
        held = fedcount.describe(state)
        self.assertEqual((elements_by_role(held), held.warnings), (expected, ()))
        (warning,) = fedcount.describe(state.replace(step=0)).warnings
        self.assertRegex(warning, "left out: step$")

    def test_other_collections(self):
        held = fedcount.describe(variables() | {"cache": [jnp.ones(7)], "head": [jnp.ones(3)]})
        self.assertEqual(elements_by_role(held), {"model": 1033, "buffer": 20, "state": 7})
        self.assertRegex(held.warnings[0], "^head is beside `params`")


class OtherTest(base.TestCase):
    @parameterized.parameters(
        [optax.adam(0.1)],
        [optax.adafactor(0.1)],
        [optax.lbfgs()],
        [optax.inject_hyperparams(optax.sgd)(0.1, momentum=0.9)],
        [optax.MultiSteps(optax.lion(0.1), 4)],
        [
            optax.partition(
                {"a": optax.adam(0.1), "b": optax.set_to_zero()},
                {"Dense_0": "a", "BatchNorm_0": "b"},
            )
        ],
    )
    def test_optax_under_any_name(self, optimizer):
        params = variables()["params"]
        state = jax.eval_shape(optimizer.init, params)
        held = fedcount.describe({"a": params, "b": state})
        self.assertEqual(elements_by_role(held), {"model": 1030, "optimizer": count(state)})

    def test_lookahead_holds_the_weights_twice(self):
        held = fedcount.describe(optax.LookaheadParams.init_synced(variables()["params"]))
        self.assertEqual(elements_by_role(held), {"model": 1030, "optimizer": 1030})

    def test_what_holds_no_tensors_says_what_does(self):
        with self.assertRaisesRegex(TypeError, "optimizer.init"):
            fedcount.describe(optax.adam(0.1))
        with self.assertRaisesRegex(TypeError, "pass the module"):
            fedcount.describe(nnx.graphdef(net()))

    def test_keys(self):
        keys = [jax.random.key(0), jax.random.PRNGKey(0), jax.random.split(jax.random.key(0), 3)]
        held = fedcount.describe(keys)
        self.assertEqual([(t.role, t.bytes) for t in held], [("state", 8)] * 2 + [("state", 24)])
        for name in ("rbg", "unsafe_rbg", "threefry4x32", "philox2x32", "philox4x32"):
            key = jax.eval_shape(lambda name=name: jax.random.key(0, impl=name))
            self.assertEqual(
                fedcount.describe(key).bytes, jax.eval_shape(jax.random.key_data, key).size * 4
            )

    def test_registered_classes_are_never_called(self):
        @jax.tree_util.register_pytree_node_class
        class Layer:
            def __init__(self, weight, activation):
                self.weight, self.activation = weight, activation

            def tree_flatten(self):
                return (self.weight, self.activation), None

            @classmethod
            def tree_unflatten(cls, _, children):
                return cls(*children)

            def __call__(self):
                raise AssertionError("a forward pass")

        @jax.tree_util.register_dataclass
        @dataclasses.dataclass
        class Model:
            layers: list
            dtype: Any = dataclasses.field(default=jnp.float32, metadata={"static": True})

        layer = Layer(jnp.ones((2, 3)), jax.nn.relu)
        self.assertEqual(fedcount.describe(layer).parameters, 6)
        held = fedcount.describe(Model([layer, Layer(np.ones(4), jnp.tanh)]))
        self.assertEqual(
            [(t.path, t.elements) for t in held], [("layers/0/0", 6), ("layers/1/0", 4)]
        )

    def test_a_sparse_array_is_unknown(self):
        dense = jax.ShapeDtypeStruct((9, 9), "float32")
        held = fedcount.describe([jax.eval_shape(lambda x: sparse.BCOO.fromdense(x, nse=3), dense)])
        self.assertEqual((held.parameters, held.exact), (0, False))

    def test_statistics_of_the_users_own_are_values(self):
        held = fedcount.describe({"mean": jnp.ones(3), "var": jnp.ones(3), "count": jnp.array(1)})
        self.assertEqual(elements_by_role(held), {"model": 7})

    def test_haikus_statistics(self):
        held = fedcount.describe(
            {"bn": {"scale": jnp.ones(3)}, "bn/~/mean_ema": {"average": jnp.ones(3)}}
        )
        self.assertEqual(elements_by_role(held), {"model": 3, "buffer": 3})

    def test_a_source_and_a_budget(self):
        self.write("m.py", "from tests.support.flax_models import *\nnet = Net(nnx.Rngs(0))")
        self.assertEqual(self.json("count", "m.py:variables")["model"]["parameters"], 1030)
        self.assert_refused("eval_shape", "count", "m.py:Linen")
        for limit, code in ((4 * 1050, 0), (4 * 1050 - 1, 1)):
            self.write("fedcount.toml", f'[[budget]]\nsource = "m.py:net"\nmax_bytes = {limit}')
            self.assertEqual(self.run_command("check").code, code)


if __name__ == "__main__":
    absltest.main()
