"""Quantized models of Keras 3, against the live model."""

import contextlib
import io
import warnings

import keras
import numpy as np
from absl.testing import absltest, parameterized

import fedcount
from tests.support import base
from tests.support.keras_models import elements

layers = keras.layers


def quantize(model, mode, **options):
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        model.quantize(mode, **options)


def dense_layers():
    return [
        layers.Dense(4),
        layers.Dense(4, use_bias=False),
        layers.EinsumDense("abc,cd->abd", (None, 4), bias_axes="d"),
        layers.EinsumDense("abc,cd->abd", (None, 4)),
        layers.LayerNormalization(),
    ]


class QuantizedTest(base.TestCase):
    def assert_agrees(self, model, is_packed):
        self.assertEqual("several to a byte" in str(fedcount.describe(model).warnings), is_packed)
        for name in ("m.keras", "m.h5"):
            model.save(name)
            report = self.json("count", name)
            self.assertEqual(
                (report["model"]["elements"], report["trainable"]["elements"]),
                (model.count_params(), elements(model.trainable_weights)),
                name,
            )
            self.assertEqual("several to a byte" in str(report["warnings"]), is_packed, name)

    def test_nothing_is_left_to_train(self):
        model = keras.Sequential([keras.Input([8]), layers.Dense(4, use_bias=False)])
        quantize(model, "int4")
        self.assertEmpty(model.trainable_weights)
        self.assert_agrees(model, is_packed=True)

    @parameterized.parameters(("int8", False), ("int4", True), ("float8", False), ("ternary", True))
    def test_each_mode(self, mode, is_packed):
        inputs = keras.Input([4], dtype="int32")
        model = keras.Sequential([inputs, layers.Embedding(10, 8), *dense_layers()])
        model.layers[3].trainable = mode != "int8"
        quantize(model, mode)
        self.assert_agrees(model, is_packed)

    @parameterized.parameters(("gptq", "GPTQConfig"), ("awq", "AWQConfig"))
    def test_calibrated_modes(self, mode, config):
        embedding, block = layers.Embedding(10, 8), keras.Sequential(dense_layers()[:2])
        model = keras.Sequential([keras.Input([4], dtype="int32"), embedding, block])
        calibration = getattr(keras.quantizers, config)(
            dataset=[np.ones([1, 4], "int32")],
            tokenizer=lambda tokens: tokens,
            num_samples=1,
            sequence_length=4,
            group_size=4,
            quantization_layer_structure={
                "pre_block_layers": [embedding],
                "sequential_blocks": [block],
            },
        )
        quantize(model, mode, config=calibration)
        self.assert_agrees(model, is_packed=True)

    def test_inside_attention_the_file_doesnt_say(self):
        inputs = keras.Input([3, 8])
        model = keras.Model(inputs, layers.MultiHeadAttention(2, 4)(inputs, inputs))
        quantize(model, "int4")
        model.save("m.keras")
        model.save_weights("m.weights.h5")
        for name in ("m.keras", "m.weights.h5"):
            report = fedcount.read(name).to_dict()
            self.assertEqual(report["model"]["elements"], model.count_params())
            self.assertIsNone(report["trainable"])
            self.assertIn("may be packed", report["warnings"][0])


if __name__ == "__main__":
    absltest.main()
