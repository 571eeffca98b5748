"""`model=` with Keras's models and files. Keras itself says which weight is where."""

import keras
import tensorflow as tf
from absl.testing import absltest, parameterized
from keras import layers

import fedcount
from tests.support import base, keras_models
from tests.support.live import at_server, lang, tensor, types


def deep():
    """No file's listing has its order, and most of its shapes repeat."""
    inner = [keras.Input([4]), layers.Dense(4, name="y"), layers.Dense(4, name="x")]
    stack = [
        layers.LSTM(4, name="memory"),
        layers.Dense(4, name="frozen", trainable=False),
        layers.BatchNormalization(name="norm"),
        keras.Sequential(inner),
        *(layers.Dense(4, name=f"d{at}") for at in range(11, -1, -1)),
    ]
    return keras.Sequential([keras.Input([2, 4]), *stack])


def broadcasting(model):
    lists = {"trainable": model.trainable_weights, "non_trainable": model.non_trainable_weights}
    fields = [(name, types.StructType([tensor(*w.shape) for w in lists[name]])) for name in lists]
    weights = at_server(types.StructType(fields))
    program = lang.federated_computation(lambda w: lang.federated_broadcast(w), weights)
    return program, [weight for group in lists.values() for weight in group]


def ends(name):
    """A file may leave out the names of the model and of an LSTM's cell."""
    parts = [part for part in name.removesuffix(":0").split("/") if "cell" not in part]
    return parts[-2:]


class ModelsTest(base.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.model = deep()
        cls.program, weights = broadcasting(cls.model)
        cls.names = [ends(getattr(weight, "path", weight.name)) for weight in weights]

    def labels(self, model):
        sent = fedcount.payload(self.program, model=model)
        return [tensor.label and ends(tensor.label) for tensor in sent.down]

    def test_a_live_model(self):
        self.assertEqual(self.labels(self.model), self.names)
        self.assertEqual(self.labels(deep), self.names)

    @parameterized.parameters("m.keras", "m.h5")
    def test_a_file_that_records_the_order(self, name):
        self.model.save(name)
        self.assertEqual(self.labels(name), self.names)

    def test_a_saved_model(self):
        if keras_models.IS_KERAS_3:
            self.model.export("saved", verbose=False)
        else:
            tf.saved_model.save(self.model, "saved")
        self.assertEqual(self.labels("saved"), self.names)

    def test_a_checkpoint_that_does_not_say_what_is_frozen(self):
        tf.train.Checkpoint(model=self.model).write("ckpt")
        labels = self.labels("ckpt")
        self.assertIn(["memory", "bias"], labels)
        for label, name in zip(labels, self.names, strict=True):
            self.assertIn(label, (name, None))

    def test_a_list_of_a_files_tensors_gives_no_wrong_name(self):
        self.model.save("m.keras")
        labels = self.labels(fedcount.read("m.keras"))
        self.assertIn(["memory", "bias"], labels)
        for label, name in zip(labels, self.names, strict=True):
            self.assertIn(label, (name, None))

    def test_a_model_that_is_frozen_otherwise_does_not_fit(self):
        thawed = deep()
        thawed.get_layer("frozen").trainable = True
        with self.assertRaisesRegex(fedcount.FedcountError, r"trainable/3 \[4\] .*frozen/kernel"):
            self.labels(thawed)


if __name__ == "__main__":
    absltest.main()
