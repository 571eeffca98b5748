"""Which model a folder, a shard or a link stands for."""

import json
import os
import shutil

import h5py
import numpy as np
from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, wire


def weights(name, elements):
    return wire.safetensors({name: ("F32", [elements], bytes(4 * elements))})


class FoldersTest(base.TestCase):
    def h5(self, name, elements):
        (self.folder / name).parent.mkdir(exist_ok=True)
        with h5py.File(name, "w") as file:
            file["vars/0"] = np.ones(elements)

    def index(self, name, **weight_map):
        self.write(name, json.dumps({"weight_map": weight_map}))

    @parameterized.parameters("model.H5", "MODEL.Hdf5")
    def test_any_model_beside_an_old_one_is_seen(self, name):
        self.h5(name, 3)
        self.assertEqual(fedcount.read(".").parameters, 3)
        np.savez("old.npz", w=np.ones(5))
        self.assert_refused(f"several models; name one of {name}, old.npz", "count", ".")

    @parameterized.product(
        counted=["weights.npz", "net.h5"],
        other=["model.PT", "last.ckpt", "model.onnx", "model.tflite", "state.msgpack"],
    )
    def test_a_format_that_comes_later_is_only_named(self, counted, other):
        self.write(counted, weights("w", 3))
        self.write(other, weights("w", 5))
        self.write("config.json", "{}")
        held = fedcount.read(".")
        self.assertEqual(held.parameters, 3)
        self.assertEqual(held.warnings, (f"{counted} is counted; the folder also holds {other}",))

    def test_pytorchs_files_come_before_an_export_and_not_before_each_other(self):
        self.write("a.onnx", weights("w", 5))
        self.write("b.pt", weights("w", 3))
        self.assertEqual(fedcount.read(".").parameters, 3)
        self.write("c.ckpt", weights("w", 7))
        self.assert_refused("several models; name one of b.pt, c.ckpt", "count", ".")

    def test_an_index_has_the_precedence_of_its_shards(self):
        self.write("a.bin", weights("w", 5))
        self.index("net.bin.index.json", w="a.bin")
        self.h5("net.h5", 3)
        self.assertEqual(fedcount.read(".").parameters, 3)

    @parameterized.parameters(
        ("model.safetensors", "notes.txt", 2),
        ("pytorch_model.bin", "notes.txt", 2),
        ("model.onnx", "config.json", 2),
        ("model.safetensors", "config.json", 3),
    )
    def test_a_checkpoint_gives_way_only_to_what_transformers_loads(self, other, beside, elements):
        wire.checkpoint(self.folder / "c", {"w": np.ones(2, "f4")})
        self.write(other, weights("w", 3))
        self.write(beside, "{}")
        held = fedcount.read(".")
        self.assertEqual(held.parameters, elements)
        self.assertIn("the folder also holds", held.warnings[0])

    def test_a_model_under_an_unusual_name(self):
        self.h5("model.hdf", 3)
        self.assertEqual(fedcount.read(".").parameters, 3)
        np.savez("old.npz", w=np.ones(5))
        self.assertEqual(
            fedcount.read(".").warnings, ("old.npz is counted; the folder also holds model.hdf",)
        )

    def test_a_binary_file_named_checkpoint_is_a_model(self):
        self.write("checkpoint", weights("w", 3))
        self.assertEqual([fedcount.read(p).parameters for p in (".", "checkpoint")], [3, 3])

    def test_exports_and_other_files_beside_a_model(self):
        self.h5("net.h5", 3)
        for name in ("vocab.bin", "._net.h5", "search.index.json", "optimizer.pt"):
            self.write(name, b"\1\2\3")
        self.assertEqual(fedcount.read(".").warnings, ())
        self.write("small.tflite", "a copy")
        self.write("net.pt", "a copy")
        held = fedcount.read(".")
        self.assertEqual(held.parameters, 3)
        self.assertIn("also holds net.pt, small.tflite", held.warnings[0])

    def test_an_unzipped_keras_model_has_one_file_of_weights(self):
        self.h5("m/model.weights.h5", 3)
        self.h5("m/best.weights.h5", 5)
        self.write("m/._model.weights.h5", b"\0\5\x16\7")
        for name in ("config.json", "metadata.json"):
            self.write(f"m/{name}", "{}")
        for path in ("m", shutil.make_archive("again", "zip", ".", "m")):
            self.assertEqual(fedcount.read(path).parameters, 3)

    def test_an_index_whose_shards_are_gone_is_passed_over(self):
        self.index("model.safetensors.index.json", w="model-00001-of-00002.safetensors")
        self.assert_refused("model-00001-of-00002.safetensors: No such file", "count", ".")
        self.write("mine.safetensors", weights("w", 3))
        self.assertEqual((fedcount.read(".").parameters, fedcount.read(".").warnings), (3, ()))

    def test_a_shard_of_any_name_is_known_by_its_index(self):
        self.write("a.safetensors", weights("a", 3))
        self.write("b.safetensors", weights("b", 5))
        self.index("model.safetensors.index.json", a="a.safetensors", b="b.safetensors")
        self.assertEqual(fedcount.read("a.safetensors").parameters, 8)

    def test_an_error_names_the_file_that_the_folder_stands_for(self):
        self.write("m/model.safetensors", "version https://git-lfs.github.com/spec/v1")
        self.assert_refused("m/model.safetensors: a Git LFS pointer", "count", "m")

    def test_an_orbax_checkpoint_is_named(self):
        self.write("m/_CHECKPOINT_METADATA", "{}")
        self.assert_refused("an Orbax checkpoint", "count", "m")

    def test_an_index_that_lists_itself(self):
        self.index("a.safetensors.index.json", w="a.safetensors.index.json")
        self.assert_refused("not a file of weights", "count", "a.safetensors.index.json")

    @parameterized.parameters(
        ("model-00002-of-00003.safetensors", False),
        ("model-00001-of-00002.fp16.safetensors", False),
        ("model.safetensors-00001-of-000002.safetensors", False),
        ("model-1-of-3.safetensors", False),
        ("model-00001-of-00001.safetensors", True),
        ("fold-1-of-5.safetensors", True),
    )
    def test_a_shard_with_no_index_is_a_lower_bound(self, name, is_whole):
        self.write(f"m/{name}", weights("w", 3))
        for source in ("m", f"m/{name}"):
            held = fedcount.read(source)
            self.assertEqual((held.parameters, held.exact), (3, is_whole))
            self.assertLen(held.warnings, 0 if is_whole else 1)
        for more in ("", 'include = ["w*"]'):
            self.write("fedcount.toml", f'[[budget]]\nsource = "m"\nmax_parameters = 9\n{more}')
            self.assertEqual(self.run_command("check").code, 0 if is_whole else 1)

    def test_one_devices_part_of_a_checkpoint_is_a_lower_bound(self):
        first = self.write("consolidated.00.pth", weights("w", 3))
        self.assertTrue(fedcount.read(first).exact)
        second = self.write("consolidated.01.pth", weights("w", 3))
        self.assertEqual([fedcount.read(path).exact for path in (first, second)], [False, False])

    def test_the_cache_of_the_hub(self):
        cache = "models--org--name"
        for commit, elements in (("aaa", 3), ("bbb", 5)):
            self.write(f"{cache}/blobs/{commit}", weights("w", elements))
            os.makedirs(f"{cache}/snapshots/{commit}")
            os.symlink(f"../../blobs/{commit}", f"{cache}/snapshots/{commit}/model.safetensors")
        self.assert_refused("name one of snapshots/aaa, snapshots/bbb", "count", cache)
        self.write(f"{cache}/refs/main", "aaa")
        self.assertEqual(fedcount.read(cache).parameters, 3)
        self.assertEqual(fedcount.read(f"{cache}/snapshots/bbb").parameters, 5)
        os.remove(f"{cache}/blobs/aaa")
        self.assert_refused("model.safetensors: a link to '../../blobs/aaa'", "count", cache)
        self.write(f"{cache}/refs/main", "../..")
        self.assert_refused("leads outside", "count", cache)

    def test_a_pipeline_is_several_models_and_a_sentence_model_names_its_parts(self):
        self.write("p/unet/diffusion_pytorch_model.fp16.safetensors", weights("w", 3))
        self.write("p/text_encoder/model.safetensors", weights("w", 5))
        self.assert_refused("name one of text_encoder, unet", "count", "p")
        self.assertEqual(fedcount.read("p/unet").parameters, 3)
        self.write("s/model.safetensors", weights("w", 3))
        self.write("s/2_Dense/model.safetensors", weights("w", 5))
        self.assertIn("also holds 2_Dense", fedcount.read("s").warnings[0])

    @parameterized.parameters(
        ("c.meta", "c", "count"),
        ("c.meta", "c", "graph"),
        ("c.meta", ".", "count"),
        ("checkpoint", ".", "count"),
        ("d.index", "d", "count"),
        ("saved_model.pb", ".", "count"),
        ("model.h5", "model.h5", "count"),
        ("model.h5", "model.h5", "hist"),
        ("runs", "runs/model.h5", "count"),
        (".source.json", "c", "graph"),
    )
    def test_a_link_to_nothing_is_named(self, link, source, command):
        wire.checkpoint(self.folder / "c", {"w": np.ones(2, "f4")})
        os.symlink("gone", link)
        self.assert_refused(f"{link}: a link to 'gone', which is missing", command, source)

    def test_a_link_to_nothing_never_gives_way_to_an_older_model(self):
        np.savez("old.npz", w=np.ones(5))
        os.symlink("gone", "model.h5")
        self.assert_refused("several models", "count", ".")
        self.write("served/1/saved_model.pb", wire.constant_graph([2]))
        os.symlink("gone", "served/2")
        self.assert_refused("2: a link to 'gone'", "count", "served")


if __name__ == "__main__":
    absltest.main()
