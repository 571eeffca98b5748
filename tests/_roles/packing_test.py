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
