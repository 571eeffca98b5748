"""What only Keras 3, current TensorFlow, safetensors and pandas can check."""

import shutil

import keras
import ml_dtypes
import numpy as np
import pandas as pd
import safetensors.numpy
import tensorflow as tf
from absl.testing import absltest

import fedcount
from tests.support import base, keras_models


class ModernTest(base.TestCase):
    def test_bfloat16(self):
        model = keras.Sequential([keras.Input([4]), keras.layers.Dense(3, dtype="bfloat16")])
        model.save("m.keras")
        self.assertEqual(
            [(t.dtype, t.bytes) for t in fedcount.read("m.keras")],
            [("bfloat16", 24), ("bfloat16", 6)],
        )
        edges = self.json("hist", "m.keras", "--percentiles", 0, 100)["edges"]
        self.assertEqual(edges[-1], float(model.get_weights()[0].max()))

    def test_sharded_weights(self):
        model = keras_models.trained(keras_models.small(), "adam")
        model.save_weights("m.weights.json", max_shard_size=200 / 2**30)
        self.assertGreater(len(self.listing()), 3)
        self.assertEqual(
            [fedcount.read(path).parameters for path in ("m.weights.json", ".")], [75, 75]
        )

    def test_an_unzipped_model_with_sharded_weights(self):
        model = keras_models.small()
        model.save("m", zipped=False)
        (self.folder / "m/model.weights.h5").rename("m/old.weights.h5")
        model.save_weights("m/model.weights.json", max_shard_size=100 / 2**30)
        for path in ("m", shutil.make_archive("again", "zip", "m")):
            held = fedcount.read(path)
            self.assertEqual((held.parameters, held.where(trainable=True).elements), (75, 63))

    def test_one_shard_stands_for_the_whole_or_for_a_lower_bound(self):
        model = keras_models.small()
        model.save_weights("m.weights.json", max_shard_size=100 / 2**30)
        shards = sorted(self.folder.glob("*.h5"))
        self.assertGreater(len(shards), 2)
        for shard in shards:
            self.assertEqual(self.json("count", shard)["model"]["parameters"], 75)
            alone = self.write(f"{shard.stem}/{shard.name}", shard.read_bytes())
            for path in (alone, alone.parent):
                self.assertFalse(fedcount.read(path).exact)
        model.save_weights("epoch_00003.weights.h5")
        self.assertTrue(fedcount.read("epoch_00003.weights.h5").exact)

    def test_a_layer_thawed_inside_a_frozen_one(self):
        inner = keras_models.small()
        inner.trainable = False
        inner.layers[0].trainable = True
        model = keras.Sequential([keras.Input([4]), inner])
        for name in ("m.keras", "m.h5"):
            model.save(name)
            self.assertEqual(
                fedcount.read(name).where(trainable=True).elements,
                keras_models.elements(model.trainable_weights),
            )

    def test_narrow_constants_export_with_tensorflows_values(self):
        arrays = {
            name: np.array([-2, 0, 1]).astype(getattr(ml_dtypes, name))
            for name in ("float8_e4m3fn", "float8_e5m2", "int4", "int2", "float4_e2m1fn")
        }
        graph = tf.compat.v1.GraphDef()
        for name, array in arrays.items():
            graph.node.add(name=name, op="Const").attr["value"].tensor.CopyFrom(
                tf.make_tensor_proto(array)
            )
        self.output("graph", self.write("g.pb", graph.SerializeToString()), "--output", "out")
        self.assertEqual(fedcount.read("g.pb").bytes, sum(a.nbytes for a in arrays.values()))
        with np.load("out/constants.npz") as exported:
            self.assertEqual(
                {name: exported[name].tolist() for name in arrays},
                {name: [-2, 0, 1] for name in arrays},
            )

    def test_safetensors(self):
        arrays = {code: np.ones([2, 3], code) for code in "?bBhHiIqQefdF"} | {
            "bf": np.ones(5, ml_dtypes.bfloat16)
        }
        safetensors.numpy.save_file(arrays, "m.safetensors", metadata={"format": "np"})
        self.assertEqual(
            {t.path: (t.shape, t.dtype, t.bytes) for t in fedcount.read("m.safetensors")},
            {name: (array.shape, array.dtype.name, array.nbytes) for name, array in arrays.items()},
        )

    def test_a_model_with_tensors_of_many_chunks(self):
        path, weights = "cnn.safetensors", keras_models.mcmahan_cnn().weights
        arrays = {weight.path: weight.numpy() for weight in weights}
        safetensors.numpy.save_file(arrays, path)
        self.assertEqual(
            {t.path: t.shape for t in fedcount.read(path)}, {k: v.shape for k, v in arrays.items()}
        )
        values = np.concatenate([array.ravel().astype(np.float64) for array in arrays.values()])
        counts, edges = np.histogram(values, 50, np.percentile(values, [1, 99]))
        drawn = self.json("hist", path)
        self.assertEqual((drawn["counts"], drawn["edges"]), (counts.tolist(), edges.tolist()))

    def test_rows_make_a_tidy_frame(self):
        frame = pd.DataFrame(fedcount.describe(keras_models.small()).to_dict()["tensors"])
        self.assertEqual(
            frame.groupby("trainable")["elements"].sum().to_dict(), {False: 12, True: 63}
        )


if __name__ == "__main__":
    absltest.main()
