"""Folders that transformers and peft write, against the models that they load from them."""

import json
import math
import os
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import peft
import safetensors.torch
import torch
import transformers
from absl.testing import absltest, parameterized
from flax import serialization

import fedcount
from tests.support import base


def gpt2(layers=2):
    sizes = {"n_embd": 8, "n_head": 2, "n_positions": 4, "vocab_size": 16}
    config = transformers.GPT2Config(n_layer=layers, bos_token_id=0, eos_token_id=0, **sizes)
    return transformers.GPT2LMHeadModel(config)


def parameters(model):
    return sum(p.numel() for p in model.parameters())


def save_bin_shards(model, folder):
    huggingface_hub.save_torch_state_dict(
        dict(model.named_parameters()), folder, safe_serialization=False, max_shard_size=2000
    )


class HubTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.model = gpt2()
        self.expected = parameters(self.model)

    def assert_whole(self, path="m"):
        held = fedcount.read(path)
        self.assertEqual((held.parameters, held.exact), (self.expected, True), path)
        return held

    def test_distilgpt2_as_a_snapshot_and_as_a_folder_of_the_cache(self):
        with torch.device("meta"):
            model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6))
        # The Hub's file dates from when each layer saved its attention mask.
        shapes = {name: list(p.shape) for name, p in model.named_parameters()}
        shapes |= {f"transformer.h.{n}.attn.bias": [1, 1, 1024, 1024] for n in range(6)}
        header, end = {}, 0
        for name, shape in shapes.items():
            start, end = end, end + 4 * math.prod(shape)
            header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, end]}
        data = json.dumps(header).encode()
        cache = "models--distilbert--distilgpt2"
        blob = self.write(f"{cache}/blobs/e1ff", len(data).to_bytes(8, "little") + data)
        os.truncate(blob, 8 + len(data) + end)
        self.write(f"{cache}/refs/main", "2290")
        snapshot = Path(cache, "snapshots", "2290")
        model.config.save_pretrained(snapshot)
        os.symlink("../../blobs/e1ff", snapshot / "model.safetensors")
        for path in (snapshot, snapshot.parent, snapshot.parent.parent):
            held = fedcount.read(path)
            self.assertEqual((held.parameters, held.elements), (81_912_576, 88_204_032))
            self.assertLen(held.where(role="buffer"), 6)

    def test_one_copy_of_several_formats_and_no_training_state(self):
        self.model.save_pretrained("m")
        torch.save(self.model.state_dict(), "m/pytorch_model.bin")
        for name in ("training_args.bin", "optimizer.pt", "scheduler.pt", "rng_state_0.pth"):
            torch.save({"state": torch.ones(3)}, f"m/{name}")
        for name in ("tf_model.h5", "flax_model.msgpack", "model.onnx", "64.tflite"):
            self.write(f"m/{name}", "another copy")
        (warning,) = self.assert_whole().warnings
        self.assertRegex(warning, "model.safetensors is counted.* pytorch_model.bin")
        self.assertNotIn("optimizer.pt", warning)
        os.remove("m/model.safetensors")
        self.assertIn("pytorch_model.bin is counted", self.assert_whole().warnings[0])

    @parameterized.product(
        is_trained_apart=(False, True), shard_size=(600, "1GB"), is_safe=(False, True)
    )
    def test_a_tied_head_that_the_file_holds_again(self, is_trained_apart, shard_size, is_safe):
        self.model.config.save_pretrained("m")
        state = {name: value.clone() for name, value in self.model.state_dict().items()}
        state["lm_head.weight"] += is_trained_apart
        huggingface_hub.save_torch_state_dict(
            state, "m", max_shard_size=shard_size, safe_serialization=is_safe
        )
        loaded = transformers.GPT2LMHeadModel.from_pretrained("m")
        self.assertEqual(parameters(loaded), self.expected + (16 * 8 if is_trained_apart else 0))
        held = fedcount.read("m")
        self.assertEqual(held.parameters, parameters(loaded))
        copies = [t.path for t in held.where(role="duplicate")]
        self.assertEqual(copies, [] if is_trained_apart else ["lm_head.weight"])

    def test_a_stale_index_loses_as_it_does_in_transformers(self):
        gpt2(layers=3).save_pretrained("old", max_shard_size=2000)
        self.model.save_pretrained("m")
        for path in Path("old").glob("model*"):
            shutil.copy(path, "m")
        loaded = transformers.GPT2LMHeadModel.from_pretrained("m")
        self.assertEqual(self.assert_whole().parameters, parameters(loaded))

    @parameterized.parameters({"max_shard_size": 2000}, {"max_shard_size": "1GB"})
    def test_variants(self, **options):
        self.model.half().save_pretrained("m", variant="fp16", **options)
        self.assertEqual(self.assert_whole().bytes, 2 * self.expected)
        self.model.bfloat16().save_pretrained("other", variant="bf16", **options)
        shutil.copytree("other", "m", dirs_exist_ok=True)
        self.assert_refused("several variants.*bf16.*fp16", "count", "m")
        self.model.float().save_pretrained("plain", **options)
        shutil.copytree("plain", "m", dirs_exist_ok=True)
        self.assertEqual(self.assert_whole().bytes, 4 * self.expected)

    def test_a_config_may_name_the_weights(self):
        self.model.save_pretrained("m")
        os.rename("m/model.safetensors", "m/mine.safetensors")
        safetensors.torch.save_file({"other": torch.ones(1)}, "m/model.safetensors")
        config = json.loads(Path("m/config.json").read_text())
        self.write(
            "m/config.json", json.dumps(config | {"transformers_weights": "mine.safetensors"})
        )
        self.assert_whole()

    @parameterized.parameters("safetensors", "bin")
    def test_one_shard_stands_for_the_whole_or_for_a_lower_bound(self, suffix):
        os.mkdir("m")
        if suffix == "bin":
            save_bin_shards(self.model, "m")
        else:
            self.model.save_pretrained("m", max_shard_size=2000)
        (index,), shards = Path("m").glob("*.index.json"), sorted(Path("m").glob(f"*.{suffix}"))
        self.assertGreater(len(shards), 2)
        for path in ("m", index, *shards):
            self.assert_whole(path)
        shards[-1].unlink()
        self.assert_refused(f"{shards[-1].name}: No such file", "count", "m")
        self.assertFalse(fedcount.read(shards[0]).exact)
        index.unlink()
        self.assertFalse(fedcount.read("m").exact)
        for shard in shards[1:-1]:
            shard.unlink()
        for path in ("m", shards[0]):
            held = fedcount.read(path)
            self.assertBetween(held.parameters, 1, self.expected - 1)
            self.assertFalse(held.exact)
            self.assertIn("lower bound", held.warnings[-1])

    def test_flax_shards(self):
        names = {f"h/{n}/kernel": f"flax_model-0000{n + 1}-of-00002.msgpack" for n in range(2)}
        for number, name in enumerate(names.values()):
            layer = {"h": {str(number): {"kernel": np.ones([3, 5], "f4")}}}
            shard = self.write(f"m/{name}", serialization.to_bytes(layer))
        self.write("m/flax_model.msgpack.index.json", json.dumps({"weight_map": names}))
        self.assertEqual([fedcount.read(path).parameters for path in ("m", shard)], [30, 30])

    def test_an_adapter_alone_and_with_its_model(self):
        self.model.save_pretrained("whole")
        config = peft.LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True)
        adapted = peft.get_peft_model(self.model, config)
        trainable, total = adapted.get_nb_trainable_parameters()
        adapted.save_pretrained("m")
        torch.save({}, "m/training_args.bin")
        held = fedcount.read("m")
        self.assertEqual(held.parameters, trainable)
        self.assertIn("the model that it adapts isn't counted", held.warnings[0])
        shutil.copytree("m", "whole", dirs_exist_ok=True)
        self.assertEqual(fedcount.read("whole").parameters, total)

    def test_a_trainers_folder_gives_its_latest_checkpoint(self):
        gpt2(layers=1).save_pretrained("m/checkpoint-500")
        self.model.save_pretrained("m/checkpoint-1000")
        self.assertIn("latest, checkpoint-1000", self.assert_whole().warnings[0])


if __name__ == "__main__":
    absltest.main()
