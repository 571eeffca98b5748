"""Packed weights by their keys and shapes: the layouts whose libraries are too heavy to install,
and what becomes of a layout that can't be told."""

import json

import numpy as np
from absl.testing import absltest, parameterized

import fedcount
from tests.support import base

INPUTS, OUTPUTS, GROUPS = 256, 64, 2
BIAS = {"bias": ([OUTPUTS], "f2")}
SCALES = {"scales": ([GROUPS, OUTPUTS], "f2")}


def gptq(bits):
    return SCALES | {
        "qweight": ([INPUTS * bits // 32, OUTPUTS], "i4"),
        "qzeros": ([GROUPS, OUTPUTS * bits // 32], "i4"),
        "g_idx": ([INPUTS], "i4"),
    }


AWQ = SCALES | {"qweight": ([INPUTS, OUTPUTS // 8], "i4"), "qzeros": ([GROUPS, OUTPUTS // 8], "i4")}
AWQ_FOR_VECTORS = {
    "qweight": ([OUTPUTS, INPUTS // 8], "i4"),
    "qzeros": ([OUTPUTS, 1], "i4"),
    "scales": ([OUTPUTS, 8], "f2"),
}
MARLIN = SCALES | {"qweight": ([INPUTS // 16, 2 * OUTPUTS], "i4")}
MLX = {"weight": ([OUTPUTS, INPUTS // 8], "u4"), "scales": ([OUTPUTS, 4], "f2")}
MXFP4 = {"up_blocks": ([OUTPUTS, 8, 16], "u1"), "up_scales": ([OUTPUTS, 8], "u1")}
BITNET = {"weight": ([OUTPUTS // 4, INPUTS], "u1"), "weight_scale": ([1], "f2")}
QUANTO = {"weight._scale": ([OUTPUTS, 1], "f4"), "input_scale": ([], "f4")}
QUANTO_4 = {"weight._data._data": ([64, 128], "u1"), "weight._shift": ([OUTPUTS, 1], "f4")}
GLM_4 = {"weight": ([OUTPUTS, INPUTS // 2], "i1"), "weight_scale": ([OUTPUTS], "f2")}
GLM_8 = GLM_4 | {"weight": ([OUTPUTS, INPUTS], "i1")}
INT8 = {"weight": ([OUTPUTS, INPUTS], "i1"), "weight_scale": ([OUTPUTS, 1], "f2")}
TWO_CHANNELS_A_BYTE = {"weight": ([INPUTS, OUTPUTS // 2], "i1"), "channel_scale": ([OUTPUTS], "f2")}


def arrays(layer):
    return {f"fc.{key}": np.zeros(*kind) for key, kind in (layer | BIAS).items()}


class PackingTest(base.TestCase):
    def read(self, layer, settings=None):
        np.savez("model.npz", **arrays(layer))
        if settings:
            self.write("config.json", json.dumps({"quantization_config": settings}))
        held = fedcount.read("model.npz")
        self.assertEqual([t.path for t in held], list(arrays(layer)))
        self.assertEqual([t.bytes for t in held], [a.nbytes for a in arrays(layer).values()])
        return held

    @parameterized.named_parameters(
        *((f"gptq_{bits}", gptq(bits), None, f"uint{bits}") for bits in (2, 3, 4, 8)),
        ("a_layer_of_another_width", gptq(8), {"bits": 4}, "uint8"),
        ("awq", AWQ, None, "uint4"),
        ("awq_for_vectors", AWQ_FOR_VECTORS, None, "uint4"),
        ("marlin", MARLIN, {"bits": 4}, "uint4"),
        ("mlx", MLX, {"bits": 4, "group_size": 64}, "uint4"),
        ("mxfp4", MXFP4, None, "float4_e2m1fn"),
        ("quanto", QUANTO | {"weight._data": ([OUTPUTS, INPUTS], "i1")}, None, "int8"),
        ("int8", INT8, None, "int8"),
        ("int8_by_its_bits", INT8, {"quant_method": "new", "bits": 8}, "int8"),
        ("int8_by_its_name", GLM_8, {"quant_method": "eetq", "weights": "int8"}, "int8"),
    )
    def test_a_known_layout(self, layer, settings, dtype):
        held = self.read(layer, settings)
        weight, _ = held.where(role="model")
        self.assertEqual((weight.shape, weight.dtype), ((OUTPUTS, INPUTS), dtype))
        self.assertEqual((held.exact, held.warnings), (True, ()))
        if not settings:
            self.assertEqual(list(fedcount.describe(arrays(layer))), list(held))

    @parameterized.named_parameters(
        ("marlin_with_no_config", MARLIN, None),
        ("mlx_with_no_config", MLX, None),
        ("mlx_with_a_config_that_does_not_fit", MLX, {"bits": 8, "group_size": 64}),
        ("bitnet", BITNET, None),
        ("quanto", QUANTO | QUANTO_4, None),
        ("bitsandbytes_without_its_state", {"weight": ([8192, 1], "u1")}, None),
        ("hqq", {"W_q": ([32, 256], "u1"), "scale": ([256, 1], "f2")}, None),
        ("only_the_config_tells", {"codes": ([64, 32], "i2")}, {"quant_method": "new"}),
        ("glm_with_no_config", GLM_4, None),
        ("int8_under_an_unknown_quantizer", INT8, {"quant_method": "new"}),
        ("int8_under_a_narrower_width", INT8, {"quant_algo": "W4A16", "activations": "int8"}),
        ("two_channels_to_a_byte", TWO_CHANNELS_A_BYTE, None),
        ("flat", {"weight": ([8192], "u1")}, {"quant_method": "new"}),
        ("flat_under_any_key", {"packed": ([8192], "u1")}, {"quant_method": "new"}),
        ("aqlm", {"codes": ([64, 8, 2], "i1"), "codebooks": ([2, 256, 8], "f2")}, None),
        ("in_64_bits", {"weight": ([64, 16], "i8")}, {"quant_method": "new"}),
        ("a_bad_shape", {"weight_packed": ([64, 32], "i4"), "weight_shape": ([2], "i8")}, None),
    )
    def test_an_unknown_layout_has_exact_bytes_only(self, layer, settings):
        held = self.read(layer, settings)
        self.assertEqual((held.parameters, held.exact), (OUTPUTS, False))
        self.assertEqual(held.packed_bytes, held.bytes)
        self.assertRegex(held.warnings[0], "bytes are exact but the parameters are a lower bound")

    def test_an_unknown_layout_in_a_table_a_report_and_a_comparison(self):
        held = self.read(BITNET)
        self.assertIn("≥ 64 parameters (4.22 kB)", self.output("count", "model.npz"))
        report = self.write("r.json", self.output("count", "model.npz", "--json"))
        self.assertEqual(fedcount.read(report), held)
        self.assertRegex(self.output("compare", "model.npz", "int8[4]"), r"≥ 64 +\? +4.23 kB")

    @parameterized.parameters(
        (GLM_4, {"quantization_bit": 4}, "int4"),
        (GLM_4, {"llm_config": {"quantization_bit": 4}}, "int4"),
        (GLM_8, {"quantization_bit": 8}, "int8"),
    )
    def test_glm(self, layer, config, dtype):
        self.write("config.json", json.dumps(config))
        held = self.read(layer)
        self.assertEqual((held[0].shape, held[0].dtype), ((OUTPUTS, INPUTS), dtype))
        self.assertEqual((held.exact, held.warnings), (True, ()))

    @parameterized.parameters(
        ("config.json", {"quantization_config": {"quant_method": "new"}}, False),
        ("config.json", {"quantization": "int4"}, False),
        ("config.json", {"text_config": {"load_in_4bit": True}}, False),
        ("config.json", {"a_config": {"text_config": {"quantization_bit": 4}}}, False),
        ("hf_quant_config.json", {"quantization": {"quant_algo": "W4A16"}}, False),
        ("config.json", {"quantization_bit": 0, "quantization_config": None}, True),
        ("config.json", {"num_quantizers": 8, "use_quant_conv": True}, True),
    )
    def test_a_declared_quantization_that_no_weight_shows(self, name, config, is_exact):
        self.write(name, json.dumps(config))
        np.savez("model.npz", **arrays({"weight": ([OUTPUTS, INPUTS], "f2")}))
        held = fedcount.read("model.npz")
        self.assertEqual((held.parameters, held.exact), (OUTPUTS * INPUTS + OUTPUTS, is_exact))
        self.assertEqual(
            any("says that the model is quan" in w for w in held.warnings), not is_exact
        )
        adapter = {"lora_A": ([8, INPUTS], "f2")}
        np.savez("lora.npz", **arrays(adapter))
        self.assertTrue(fedcount.read("lora.npz").exact)
        np.savez("both.npz", **arrays(adapter | {"weight": ([OUTPUTS, INPUTS], "f2")}))
        self.assertEqual(fedcount.read("both.npz").exact, is_exact)

    def test_a_config_that_can_not_be_read_leaves_only_integers_in_doubt(self):
        self.write("config.json", '{"quantization_config": {"bits": 4')
        held = self.read(INT8)
        self.assertEqual((held.parameters, held.exact), (OUTPUTS, False))
        self.assertIn("config.json can't be read", held.warnings[-1])
        held = self.read({"weight": ([OUTPUTS, INPUTS], "f2")})
        self.assertEqual((held.exact, held.warnings), (True, ()))

    def test_many_columns_that_nothing_explains_may_be_packed(self):
        nest = {f"{at}.weight": np.ones([1024, 1], "f2") for at in range(3)}
        self.assertFalse(fedcount.describe(nest).exact)

    @parameterized.product(
        layout=["bitsandbytes", "compressed-tensors", "gptq"],
        stated=[(64, 256), (64, 64), (64, 1024), (32, 256)],
    )
    def test_a_stated_shape_counts_only_if_it_fits_the_bytes(self, layout, stated):
        state = np.frombuffer(json.dumps({"shape": stated}).encode(), "u1")
        layers = {
            "bitsandbytes": {
                "weight": np.zeros([64 * 256 // 2, 1], "u1"),
                "weight.quant_state.bitsandbytes__nf4": state,
            },
            "compressed-tensors": {
                "weight_packed": np.zeros([64, 256 // 8], "i4"),
                "weight_shape": np.array(stated),
            },
            "gptq": {
                "qweight": np.zeros([256 // 8, 64], "i4"),
                "scales": np.ones([2, stated[0]], "f2"),
                "g_idx": np.zeros(stated[1], "i4"),
            },
        }
        settings = {"bits": 4, "config_groups": {"all": {"weights": {"num_bits": 4}}}}
        self.write("config.json", json.dumps({"quantization_config": settings}))
        np.savez("model.npz", **{f"fc.{key}": array for key, array in layers[layout].items()})
        held = fedcount.read("model.npz")
        self.assertEqual(held[0].bytes, 64 * 256 // 2)
        if stated == (64, 256):
            self.assertEqual((held.parameters, held.exact), (64 * 256, True))
        else:
            self.assertEqual((held.parameters, held.exact), (0, False))
            self.assertRegex(held.warnings[0], "the shape that is stated for them doesn't fit")

    @parameterized.named_parameters(
        ("one_input", {"a.weight": [64, 1], "a.bias": [64]}, "f2"),
        ("a_bias_for_each_item", {"bias.weight": [800, 1], "items.weight": [800, 16]}, "f2"),
        ("a_linear_model", {"0": [784, 1], "1": [1]}, "f2"),
        ("a_linear_model_with_no_bias", {"table.weight": [1024, 1]}, "f2"),
        ("wide_and_deep", {"wide.weight": [1024, 1], "deep.weight": [8, 10]}, "f4"),
        ("two_vectors", {"0": [32, 1], "1": [64, 1]}, "f4"),
    )
    def test_a_true_column_is_whole(self, shapes, dtype):
        nest = {key: np.ones(shape, dtype) for key, shape in shapes.items()}
        held = fedcount.describe(nest)
        self.assertEqual((held.parameters, held.exact), (sum(a.size for a in nest.values()), True))

    def test_other_integers_and_other_scales_stay_as_they_are(self):
        nest = {"fc.weight": np.ones([4, 4], "i4"), "norm.scale": np.ones(4)}
        nest |= {"codes": np.ones([4, 4], "u1"), "scale": np.ones(1)}
        self.assertEqual(fedcount.describe(nest).parameters, 16 + 4 + 16 + 1)

    def test_an_adapter_on_the_same_layer_is_no_scale(self):
        held = self.read(AWQ | {"lora_A": ([8, INPUTS], "f4")})
        self.assertEqual(held.parameters, INPUTS * OUTPUTS + OUTPUTS + 8 * INPUTS)

    def test_a_weight_and_its_scales_in_different_shards(self):
        for key, array in arrays(AWQ).items():
            np.savez(f"{key}.npz", **{key: array})
        index = {"weight_map": {key: f"{key}.npz" for key in arrays(AWQ)}}
        held = fedcount.read(self.write("model.index.json", json.dumps(index)))
        self.assertEqual((held.parameters, held.warnings), (INPUTS * OUTPUTS + OUTPUTS, ()))

    def test_a_histogram_leaves_packed_weights_out(self):
        self.read(AWQ)
        drawn = self.json("hist", "model.npz")
        self.assertEqual(drawn["elements"], OUTPUTS)
        self.assertRegex(drawn["warnings"][0], "fc.qweight")


if __name__ == "__main__":
    absltest.main()
