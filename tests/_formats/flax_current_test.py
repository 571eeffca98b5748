"""Files that Flax writes."""

import json
import sys
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl.testing import absltest, parameterized
from flax import nnx, serialization
from flax.training import train_state

import fedcount
from fedcount._formats import reading
from tests.support import base
from tests.support.flax_models import Linen, Net, elements_by_role, variables


def zeros(tree):
    return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), tree)


class FlaxTest(base.TestCase):
    def saved(self, tree, name="checkpoint_7"):
        return self.write(name, serialization.to_bytes(tree))

    def values(self, path):
        return {
            item.key: np.concatenate([c for piece in item.pieces() for c in piece.chunks])
            for item in reading.read(path).stored
        }

    def test_a_train_state_is_as_it_was_live(self):
        class State(train_state.TrainState):
            batch_stats: dict
            rng: jax.Array

        held = zeros(variables(partitioned=True)) | {"rng": jax.random.PRNGKey(0)}
        state = State.create(apply_fn=Linen().apply, tx=optax.adam(0.1), **held)
        read = fedcount.read(self.saved(state))
        expected = {"model": 1030, "buffer": 20, "optimizer": 2061, "state": 2}
        self.assertEqual(elements_by_role(read), expected)
        self.assertCountEqual(read, fedcount.describe(state))
        self.assertEqual(read.warnings, fedcount.describe(state).warnings)

    @parameterized.parameters(
        (optax.lbfgs(),),
        (optax.ema(0.9),),
        (optax.contrib.prodigy(),),
        (optax.contrib.schedule_free_adamw(),),
    )
    def test_rarer_optimizers_with_a_key_and_a_step(self, optimizer):
        params = zeros(variables()["params"])
        state = zeros(jax.eval_shape(optimizer.init, params))
        tree = {"net": params, "opt": state, "k": jax.random.PRNGKey(0), "step": jnp.array(3)}
        slots = sum(leaf.size for leaf in jax.tree.leaves(state))
        for held in (fedcount.read(self.saved(tree)), fedcount.describe(tree)):
            self.assertEqual(
                elements_by_role(held), {"model": 1030, "optimizer": slots, "state": 3}
            )

    def test_what_lies_outside_params(self):
        state = {"params": zeros(variables()["params"]), "scaler": {"least": np.float32(1)}}
        tree = {"state": state, "data": jnp.ones(5)}
        for held in (fedcount.read(self.saved(tree)), fedcount.describe(tree)):
            self.assertEqual(elements_by_role(held), {"model": 1035, "state": 1})
            self.assertRegex(held.warnings[0], "^data is beside `params`")

    def test_a_param_is_no_statistic_whatever_its_name(self):
        layer = nnx.Dict({name: nnx.Param(jnp.ones(2)) for name in ("mean", "var", "scale")})
        self.assertEqual(fedcount.describe(layer).parameters, 6)

    @parameterized.parameters(
        *("adam", "adamw", "amsgrad", "adafactor", "adagrad", "adadelta", "adan", "lamb"),
        *("lion", "rmsprop", "rprop", "sm3", "yogi", "novograd"),
    )
    def test_optax_under_any_name(self, name):
        params = variables()["params"]
        for optimizer in (
            getattr(optax, name)(0.1),
            optax.chain(optax.trace(0.9), getattr(optax, name)(0.1), optax.scale_by_schedule(abs)),
            optax.MultiSteps(getattr(optax, name)(0.1), 2),
        ):
            state = jax.eval_shape(optimizer.init, params)
            read = fedcount.read(self.saved(zeros({"a": params, "b": state})))
            slots = sum(leaf.size for leaf in jax.tree.leaves(state))
            self.assertEqual(elements_by_role(read), {"model": 1030, "optimizer": slots})

    def test_nnx(self):
        state = nnx.to_pure_dict(nnx.state(Net(nnx.Rngs(0))))
        state["dropout"]["rngs"]["key"] = jax.random.key_data(state["dropout"]["rngs"]["key"])
        read = fedcount.read(self.saved(state))
        self.assertEqual(elements_by_role(read), {"model": 1030, "buffer": 20, "state": 3})

    def test_dtypes_and_values(self):
        names = ("bfloat16", "float16", "float8_e4m3fn", "int4", "int64", "bool", "complex64")
        tree = {name: np.arange(6).astype(jnp.dtype(name)).reshape(2, 3) for name in names}
        tree["scalar"] = np.float32(2.5)
        path = self.saved(tree)
        self.assertEqual([t.dtype for t in fedcount.read(path)], [*names, "float32"])
        for name, values in self.values(path).items():
            self.assertEqual(values.tolist(), tree[name].ravel().tolist())

    @parameterized.parameters("int4", "uint4", "int2", "float4_e2m1fn")
    def test_a_narrow_value_takes_a_whole_byte(self, dtype):
        kernel = np.zeros([100, 100], jnp.dtype(dtype))
        self.assertEqual((kernel.nbytes, jnp.asarray(kernel).nbytes), (10_000, 10_000))
        tree = {"params": {"kernel": kernel}}
        live = (tree, jax.tree.map(jnp.asarray, tree), jax.eval_shape(lambda: tree))
        for held in (*map(fedcount.describe, live), fedcount.read(self.saved(tree))):
            self.assertEqual((held.parameters, held.bytes), (10_000, 10_000))

    def test_chunks_are_one_tensor(self):
        table = np.arange(1100, dtype="f4").reshape(100, 11)
        with mock.patch.object(serialization, "MAX_CHUNK_SIZE", 400):
            path = self.saved({"params": {"table": table}}, "flax_model.msgpack")
        self.assertIn(b"chunked", path.read_bytes())
        read = fedcount.read(self.folder)
        self.assertEqual(
            ([(t.path, t.shape) for t in read], read.warnings), ([("params/table", (100, 11))], ())
        )
        np.testing.assert_array_equal(self.values(path)["params/table"], table.ravel())
        self.assertIn("1,100", self.output("hist", path))

    @parameterized.parameters(
        [np.ones(3)],
        [[np.ones(1), np.ones(2)]],
        [{7: np.ones(3)}],
        [{"é": [{"w": np.ones(3)}]}],
        [{"notes": "x" * 10_000, "w": np.ones(3), "none": None, "z": 1j}],
    )
    def test_any_top_level(self, tree):
        path = self.write("w", serialization.msgpack_serialize(tree))
        self.assertEqual(fedcount.read(path).parameters, 3)

    def test_shards_under_an_index(self):
        shards = {
            "flax_model-00001-of-00002.msgpack": "a",
            "flax_model-00002-of-00002.msgpack": "b",
        }
        for name, layer in shards.items():
            self.saved({layer: {"kernel": np.ones((2, 3))}}, name)
        index = {"weight_map": {f"{layer}/kernel": name for name, layer in shards.items()}}
        self.write("flax_model.msgpack.index.json", json.dumps(index))
        for path in (self.folder, next(iter(shards))):
            self.assertEqual(fedcount.read(path).parameters, 12)

    def test_no_jax_is_imported(self):
        code = "import fedcount, sys; print(fedcount.read('w').parameters, 'jax' in sys.modules)"
        self.saved(zeros(variables()), "w")
        self.assertEqual(self.spawn(sys.executable, "-c", code).out, "1030 False\n")


if __name__ == "__main__":
    absltest.main()
