"""Files that Keras writes, against the live model."""

import io
import zipfile

import h5py
import keras
import numpy as np
import tensorflow as tf
from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, keras_models
from tests.support.keras_models import IS_KERAS_3, elements


def save_saved_model(model, path):
    model.export(path, verbose=False) if IS_KERAS_3 else model.save(path, save_traces=False)
    return path


def save_checkpoint(model, path):
    step = tf.Variable(3)
    return tf.train.Checkpoint(net=model, anything=model.optimizer, step=step).save(path)


# A name: how to save under it, and whether the file says what is trainable.
FORMATS = {
    "m.keras": (lambda model, path: model.save(path), True),
    "m.h5": (lambda model, path: model.save(path), True),
    "m.weights.h5": (lambda model, path: model.save_weights(path), False),
    "saved": (save_saved_model, True),
    "ckpt/m": (save_checkpoint, False),
}


class KerasFilesTest(base.TestCase):
    @parameterized.parameters(
        ("frozen", "adam"),
        ("recurrent", "rmsprop"),
        ("nested", "adagrad"),
        ("tied", "nadam"),
        ("mixed_dtypes", "sgd"),
    )
    def test_every_format_agrees_with_the_model(self, architecture, optimizer):
        model = keras_models.trained(getattr(keras_models, architecture)(), optimizer)
        values = np.concatenate([np.ravel(w).astype(np.float64) for w in model.get_weights()])
        counts, edges = np.histogram(values, 50, np.percentile(values, [1, 99]))
        for name, (save, has_flags) in FORMATS.items():
            with self.subTest(name):
                path = save(model, name) or name
                report = self.json("count", path)
                self.assertEqual(report["model"]["parameters"], model.count_params())
                self.assertEqual(
                    report["model"]["bytes"], sum(w.nbytes for w in model.get_weights())
                )
                trainable = report["trainable"] and report["trainable"]["elements"]
                self.assertEqual(
                    trainable, elements(model.trainable_weights) if has_flags else None
                )
                drawn = self.json("hist", path)
                self.assertEqual(
                    (drawn["counts"], drawn["edges"]), (counts.tolist(), edges.tolist())
                )

    def test_a_plain_saved_model_never_takes_frozen_for_trainable(self):
        model = keras_models.frozen()
        tf.saved_model.save(model, "saved")
        trainable = fedcount.read("saved").to_dict()["trainable"]
        # Keras 3 writes nothing here of which layers are frozen.
        expected = None if IS_KERAS_3 else elements(model.trainable_weights)
        self.assertEqual(trainable and trainable["elements"], expected)

    def test_names_are_the_models_own(self):
        model = keras_models.trained(keras_models.small(), "adam")
        for name in ("m.keras", "m.h5", "saved", "ckpt/m"):
            held = fedcount.read(FORMATS[name][0](model, name) or name)
            self.assertEqual(
                [t.shape for t in held.where(path="*hidden/kernel", role="model")], [(4, 6)], name
            )

    def test_optimizers_and_metrics_under_any_name(self):
        model = keras_models.Subclassed()
        model.tracker = keras.metrics.Mean()
        model(np.zeros([1, 4], "float32"))
        weights = (4 * 5 + 5) + 4 * 5 + (5 * 3 + 3)
        model.critic = keras.optimizers.Adam()
        model.critic.build(model.trainable_weights)
        for name in ("m.keras", "ckpt/m"):
            save = (
                FORMATS[name][0]
                if name == "m.keras"
                else lambda m, p: tf.train.Checkpoint(m=m).save(p)
            )
            held = fedcount.read(save(model, name) or name)
            self.assertEqual(held.parameters, weights, name)
            self.assertGreater(
                held.where(role="optimizer").elements, 2 * elements(model.trainable_weights)
            )
            # A subclass has no config for its layers, so any of them may be frozen.
            self.assertIsNone(held.to_dict()["trainable"])

    def test_a_layers_name_never_makes_it_a_metric_or_an_optimizer(self):
        class Holding(keras.layers.Layer):
            def __init__(self, *weights):
                super().__init__()
                for number, (shape, dtype) in enumerate(weights):
                    options = {"shape": shape, "dtype": dtype, "initializer": "zeros"}
                    self.add_weight(name=f"w{number}", trainable=False, **options)

        model = keras_models.Subclassed()
        for name in ("geometric_norm", "metric_norm", "cauchy"):
            setattr(model, name, keras.layers.LayerNormalization())
            getattr(model, name).build((None, 4))
        for name in ("accelerator", "meander", "glossary"):
            setattr(model, name, Holding(((), "float32"), ((), "float32")))
        for size, name in enumerate(("optical", "million", "lambda_queue"), start=7):
            setattr(model, name, Holding(((), "int64"), ((size,), "float32")))
        model.valPrecision, model.head_loss = keras.metrics.Precision(), keras.metrics.Mean()
        model(np.zeros([1, 4], "float32"))
        expected = (25 + 20 + 18) + 3 * 8 + 3 * 2 + (8 + 9 + 10)
        model.save_weights("m.weights.h5")
        self.assertEqual(fedcount.read("m.weights.h5").parameters, expected)

    def test_custom_layers_that_borrow_a_weight_or_start_with_a_counter(self):
        class Head(keras.layers.Layer):
            def __init__(self, table):
                super().__init__()
                self.table = table

            def call(self, inputs):
                return inputs

            def get_config(self):
                return {"name": self.name, "trainable": True}

        class Queue(keras.layers.Layer):
            def build(self, shape):
                self.at = self.add_weight(
                    name="at", shape=(), dtype="int64", initializer="zeros", trainable=False
                )
                self.queue = self.add_weight(name="queue", shape=(9, 2), trainable=False)

            def call(self, inputs):
                return inputs

        inputs, embedding = keras.Input([4], dtype="int32"), keras.layers.Embedding(9, 2)
        embedded = embedding(inputs)
        model = keras.Model(inputs, Queue()(Head(embedding.embeddings)(embedded)))
        for name in ("m.keras", "m.weights.h5", "m.h5"):
            FORMATS[name][0](model, name)
            self.assertEqual(fedcount.read(name).parameters, 18 + 1 + 18, name)

    def test_a_stateful_layers_state_and_a_wrappers_copy_are_not_weights(self):
        layers = keras.layers
        inputs = keras.Input([3, 4], batch_size=5)
        wrapped = layers.SpectralNormalization(layers.Dense(3))
        keras.Model(inputs, wrapped(inputs)).save("m.keras")
        held = fedcount.read("m.keras")
        self.assertEqual((held.parameters, held.where(trainable=True).elements), (15 + 3, 15))
        model = keras.Model(inputs, layers.SimpleRNN(2, stateful=True)(inputs))
        self.assertEqual(fedcount.read(save_saved_model(model, "saved")).parameters, 8 + 4 + 2)

    def test_a_frozen_twin_is_not_tied(self):
        def network(name):
            return keras.Sequential(
                [keras.Input([4]), keras.layers.Dense(4, name="same")], name=name
            )

        online, target = network("online"), network("target")
        target.set_weights(online.get_weights())
        target.trainable = False
        keras.Sequential([keras.Input([4]), online, target]).save("m.h5")
        held = fedcount.read("m.h5")
        self.assertEqual((held.parameters, held.where(trainable=True).elements), (40, 20))

    def test_layers_that_only_share_a_name_are_not_tied(self):
        def branch(name):
            return keras.Sequential(
                [keras.Input([4]), keras.layers.Dense(4, name="same")], name=name
            )

        model = keras.Sequential([keras.Input([4]), branch("a"), branch("b")])
        model.save("m.h5")
        self.assertEqual(fedcount.read("m.h5").parameters, 40)

    def test_a_model_zipped_again_unzipped_or_from_windows(self):
        keras_models.trained(keras_models.frozen(), "adam").save("m.keras")
        expected = fedcount.read("m.keras")
        with zipfile.ZipFile("m.keras") as original:
            original.extractall("unzipped")
            members = {name: original.read(name) for name in original.namelist()}
        windows = io.BytesIO()
        with h5py.File("unzipped/model.weights.h5") as source, h5py.File(windows, "w") as target:

            def copy(name, item):
                if name.endswith("vars"):
                    source.copy(item, target, name.replace("/", "\\").replace("\\vars", "/vars"))

            source.visititems(copy)
        for name, changes in [
            ("deflated.bin", {}),
            ("windows.keras", {"model.weights.h5": windows.getvalue()}),
        ]:
            with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
                for member, data in (members | changes).items():
                    archive.writestr(member, data)
        for name in ("unzipped", "deflated.bin", "windows.keras"):
            self.assertCountEqual(fedcount.read(name), expected, name)

    def test_a_cut_file_is_an_error(self):
        for name in ("m.keras", "m.h5"):
            keras_models.small().save(name)
            data = (self.folder / name).read_bytes()
            self.assert_refused("cut short", "count", self.write(name, data[: len(data) // 2]))


if __name__ == "__main__":
    absltest.main()
