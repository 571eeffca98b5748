"""Weights that the real quantizers packed, live and in files."""

import json
import os
import subprocess
import sys
import tempfile
import types
from pathlib import Path

import torch
from absl.testing import absltest, parameterized

import fedcount
from tests.support import base
from tests.support.quantized_cases import CASES

# Linear(128, 64), and Linear(64, 32) with no bias.
PARAMETERS = 128 * 64 + 64 + 64 * 32


class QuantizersTest(base.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.made = Path(cls.enter_context(tempfile.TemporaryDirectory()))
        path = os.pathsep.join([str(base.ROOT), str(Path(sys.prefix, "quantizers"))])
        done = subprocess.run(
            [sys.executable, "-m", "tests.support.quantized_models", cls.made],
            env=base.ENVIRONMENT | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1"},
            capture_output=True,
            text=True,
            check=False,
            timeout=600,
        )
        assert not done.returncode, done.stderr

    @parameterized.named_parameters((name, name, case[2]) for name, case in CASES.items())
    def test_the_parameters_from_before_and_the_stored_bytes(self, name, dtypes):
        folder = self.made / name
        live = json.loads((folder / "live.json").read_text())
        sources = [self.write(f"{k}.json", json.dumps(v)) for k, v in live["reports"].items()]
        for source in (*sources, *folder.glob("*.safetensors"), *folder.glob("*.pt")):
            with self.subTest(source.name):
                held = fedcount.read(source)
                self.assertEqual((held.parameters, held.exact), (PARAMETERS, True))
                self.assertEmpty(held.warnings)
                self.assertEqual({tensor.role for tensor in held}, {"model", "buffer"})
                (weight,) = held.where(lambda t: t.shape == (64, 128), role="model")
                self.assertIn(weight.dtype, dtypes if isinstance(dtypes, tuple) else [dtypes])
                # Only `state_dict()` writes down the settings of bitsandbytes.
                if source.name != "whole.pt":
                    self.assertEqual(held.bytes, live["bytes"])

    def test_a_live_module_and_its_file_have_the_same_rows(self):
        for name in ("bnb_fp4_nested", "w4a16", "ao_nvfp4"):
            live = json.loads((self.made / name / "live.json").read_text())["reports"]["state"]
            read = fedcount.read(self.made / name / "state.pt").to_dict()
            self.assertEqual(read["tensors"], live["tensors"])

    def test_bitsandbytes_weights_without_their_state_are_a_lower_bound(self):
        reports = json.loads((self.made / "live.json").read_text())["reports"]
        held = {k: fedcount.read(self.write("r.json", json.dumps(v))) for k, v in reports.items()}
        for name in ("detached", "listed", "parameters", "named"):
            with self.subTest(name):
                self.assertEqual((held[name].parameters, held[name].exact), (64, False))
                self.assertRegex(held[name].warnings[0], "one column each.* lower bound")
        for name in ("module", "state"):
            self.assertEqual((held[name].parameters, held[name].exact), (PARAMETERS, True))
        for misstated in (held["misstated"], fedcount.read(self.made / "misstated.pt")):
            self.assertFalse(misstated.exact)
            self.assertRegex(misstated.warnings[0], "0.weight are packed.* doesn't fit")

    def test_mlx_says_what_is_frozen(self):
        live = json.loads((self.made / "mlx_3_and_8" / "live.json").read_text())
        trainable = int((self.made / "mlx_3_and_8" / "trainable.txt").read_text())
        self.assertEqual(live["reports"]["module"]["trainable"]["parameters"], trainable)


class BuffersTest(base.TestCase):
    def test_a_layer_whose_weight_and_bias_are_buffers(self):
        """AWQ's layer for Marlin is so. It has no zero points, and only it knows the width."""
        layer = torch.nn.Module()
        layer.w_bit, layer.group_size = 4, 128
        layer.register_buffer("qweight", torch.zeros(256 // 16, 64 * 2, dtype=torch.int32))
        layer.register_buffer("scales", torch.ones(2, 64))
        layer.register_buffer("bias", torch.ones(64))
        held = fedcount.describe({"net": torch.nn.Sequential(layer)})
        self.assertEqual([t.role for t in held], ["model", "buffer", "model"])
        self.assertEqual((held.parameters, held.bytes), (257 * 64, 128 * 64 + 4 * 3 * 64))

    @parameterized.parameters(
        ({"weight_bit_width": 4}, None, 256),
        ({"in_features": 256}, None, 256),
        ({"in_features": 128}, None, 128),
        ({}, 4, 256),
    )
    def test_a_live_layer_of_int8_or_its_config_tells_its_width(self, attributes, bits, inputs):
        layer = torch.nn.Module()
        vars(layer).update(attributes)
        layer.weight = torch.nn.Parameter(torch.zeros(64, 128, dtype=torch.int8), False)
        layer.weight_scale = torch.nn.Parameter(torch.ones(64), False)
        model = torch.nn.Sequential(layer)
        model.config = types.SimpleNamespace(quantization_bit=bits)
        held = fedcount.describe(model)
        self.assertEqual((held.parameters, held.exact), (64 * inputs, True))

    def test_a_true_column_of_a_module_is_whole(self):
        table = torch.nn.Embedding(1024, 1, dtype=torch.bfloat16)
        for source in (table, table.state_dict(), table.parameters()):
            self.assertEqual(fedcount.describe(source).parameters, 1024)

    def test_the_experts_of_gpt_oss_before_and_after_they_are_loaded(self):
        from transformers import GptOssConfig
        from transformers.integrations.mxfp4 import Mxfp4GptOssExperts

        config = GptOssConfig(hidden_size=64, intermediate_size=96, num_local_experts=2)
        layer = Mxfp4GptOssExperts(config)
        weights, biases = 2 * 3 * 64 * 96, 2 * (2 * 96 + 64)
        held = fedcount.describe(layer)
        self.assertEqual(held.parameters, weights + biases)
        self.assertEqual(held.bytes, sum(value.nbytes for value in layer.state_dict().values()))
        # Loading needs Triton's kernels. It puts their objects in the place of the parameters.
        for key in ("gate_up_proj", "down_proj"):
            del layer._parameters[key]
            vars(layer).update({key: object(), f"{key}_precision_config": object()})
        held = fedcount.describe(layer)
        self.assertEqual(held.parameters, weights + biases)
        self.assertEqual(held.bytes, weights // 2 + weights // 32 + 4 * biases)

    def test_a_module_that_can_not_be_saved(self):
        class Unsaved(torch.nn.Linear):
            def _save_to_state_dict(self, *arguments):
                raise NotImplementedError

        self.assertEqual(fedcount.describe(Unsaved(100, 10)).parameters, 1010)


if __name__ == "__main__":
    absltest.main()
