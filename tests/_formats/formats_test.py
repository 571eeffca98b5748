"""Formats that need no TensorFlow to write, and files that aren't what they seem."""

import io
import json
import os
import pickle
import struct
import zipfile

import cramjam
import h5py
import numpy as np
from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, wire


class Trap:
    """Makes a folder if it is ever unpickled."""

    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def zipped(members):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return output.getvalue()


ONE = {"w": ("F32", [2], bytes(8))}
LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


class FormatsTest(base.TestCase):
    @parameterized.parameters(np.savez, np.savez_compressed)
    def test_npz(self, save):
        save("w.npz", np.ones([2, 3], ">f4", order="F"), flag=np.True_, names=np.array(["a"]))
        os.rename("w.npz", "weights.pb")
        self.assertCountEqual(
            [(t.path, t.bytes) for t in fedcount.read("weights.pb")], [("arr_0", 24), ("flag", 1)]
        )
        self.assertEqual(self.json("hist", "weights.pb", "--bins", 1)["edges"], [0.5, 1.5])

    def test_a_config_does_not_make_an_npz_a_keras_file(self):
        np.savez("w.npz", np.ones(3))
        with zipfile.ZipFile("w.npz", "a") as archive:
            archive.writestr("config.json", "{}")
        self.assertEqual(fedcount.read("w.npz").parameters, 3)

    def test_pickled_arrays_are_unknown_and_never_loaded(self):
        trap = np.array([Trap()], object)
        np.savez("some.npz", w=np.ones(3), trap=trap)
        np.savez("all.npz", trap)
        held = fedcount.read("some.npz")
        self.assertEqual((held.elements, held.exact), (3, False))
        self.assert_refused("never unpickles", "count", "all.npz")
        self.output("hist", "some.npz")
        self.assertNotIn("unpickled", self.listing())

    @parameterized.parameters(
        ("F4", 4),
        ("F6_E2M3", 6),
        ("F6_E3M2", 6),
        ("F8_E8M0", 8),
        ("F8_E4M3", 8),
        ("F8_E5M2FNUZ", 8),
        ("C64", 64),
    )
    def test_safetensors_widths(self, dtype, bits):
        self.assertEqual(
            fedcount.read(
                self.write("m", wire.safetensors({"w": (dtype, [8], bytes(bits))}))
            ).bytes,
            bits,
        )

    def test_a_newer_dtype_has_an_unknown_size(self):
        held = fedcount.read(self.write("m", wire.safetensors({"w": ("F3", [8], bytes(3))})))
        self.assertEqual((held.elements, held[0].bytes), (8, None))

    def test_shards(self):
        self.write("m/a", wire.safetensors(ONE))
        self.write("m/b", wire.safetensors({"v": ("BF16", [3], bytes(6))}))

        def index(**weight_map):
            return self.write(
                "m/model.safetensors.index.json", json.dumps({"weight_map": weight_map})
            )

        self.assertEqual(fedcount.read(index(w="a", v="b").parent).bytes, 14)
        self.assert_refused("lists u, which no shard holds", "count", index(w="a", u="b"))
        self.assert_refused("gone: No such file", "count", index(w="gone"))
        for name in ("../m/a", str(self.folder / "m/a"), "..\\a", "C:a"):
            self.assert_refused("leads outside", "count", index(w=name))

    def test_hdf5_never_leaves_its_file(self):
        with h5py.File("link.h5", "w") as file:
            file["vars/0"] = h5py.ExternalLink("other.h5", "/")
        with h5py.File("raw.h5", "w") as file:
            file.create_dataset("vars/0", [2], "f4", external=[("other.bin", 0, 8)])
        with h5py.File("data.h5", "w") as file:
            file["images"] = np.ones(3)
            file["loop"] = file["/"]
        self.assert_refused("leads outside", "count", "link.h5")
        self.assert_refused("leads outside", "hist", "raw.h5")
        self.assert_refused("not of Keras weights", "count", "data.h5")

    def test_hdf5_that_the_caller_has_open(self):
        with h5py.File("w.weights.h5", "w") as file:
            file["vars/0"] = np.ones(3)
        with h5py.File("w.weights.h5"):
            self.assertEqual(fedcount.read("w.weights.h5").elements, 3)

    def test_hdf5_with_damaged_names(self):
        with h5py.File("m.h5", "w") as file:
            file.attrs["layer_names"] = ["dense"]
            file["dense/kernel"] = np.ones(3)
        self.assert_refused("its layer doesn't list it", "count", "m.h5")
        data = (self.folder / "m.h5").read_bytes()
        at = data.index(b"GCOL") + 16
        self.write("m.h5", data[:at] + bytes(64) + data[at + 64 :])
        # In a process of its own, since the fault that this guards against is a hang.
        self.assertRegex(self.spawn(*base.COMMAND, "count", "m.h5").err, "heap .* damaged")

    def test_a_manifest_never_leaves_its_folder(self):
        self.write("m/.source.json", json.dumps({"files": {"../secret": "00"}}))
        self.assert_refused(
            "leads outside", "graph", self.write("m/g.pb", wire.constant_graph([2]))
        )

    def test_an_exported_name_never_leaves_its_folder(self):
        self.output(
            "graph", self.write("g.pb", wire.constant_graph([2], name="/../w")), "--output", "out"
        )
        with zipfile.ZipFile("out/constants.npz") as archive:
            self.assertEqual(archive.namelist(), ["%2F%2E%2E/w.npy"])

    @parameterized.named_parameters(
        ("empty", b"", "is empty"),
        ("lfs", LFS, "Git LFS pointer"),
        ("cut_pytorch", pickle.dumps(0x1950A86A20F9469CFC6C, 2), "cut short"),
        ("pickle", pickle.dumps(Trap()), "pickle"),
        ("cut_onnx", wire.field(1, 8) + wire.field(2, "pytorch"), "ONNX model has no graph"),
        ("gguf", b"GGUF\3\0\0\0", "GGUF model, which isn't read"),
        ("cut_tflite", b"\x1c\0\0\0TFL3" + bytes(20), "TFLite"),
        ("page", "<!DOCTYPE html><html>", "web page"),
        ("utf16_page", "<html>".encode("utf-16"), "web page"),
        ("xml", '<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>', "an XML or"),
        ("bare_xml", "\ufeff<Error>\n<Code>NoSuchKey</Code></Error>", "an XML or"),
        ("fragment", "<h1>404 Not Found</h1>", "HTML page"),
        ("zeros", bytes(10_000), "4,096 bytes are all zero"),
        ("video", b"\0\0\0\x18ftypmp42", "not a computation, or a model file"),
        ("prose", "hello", "text, but not"),
        ("json", '{"a": 1}', "JSON, but neither"),
        ("cut_safetensors", wire.safetensors(ONE)[:-1], "cut short"),
        ("wrong_size", wire.safetensors({"w": ("F32", [3], bytes(8))}), "doesn't fit its shape"),
        ("huge_header", struct.pack("<Q", 2**39) + b"{}", "limit of 100,000,000"),
        ("hub_zip", zipped({"config.json": "{}", "m.safetensors": ""}), "neither .keras nor npz"),
        ("cut_zip", zipped({"w.npy": b"x" * 99})[:70], "cut short"),
        ("bad_npy", zipped({"w.npy": b"\x93NUMPY\x01\x00\x02\x00{["}), "w: the npy header"),
        ("cut_graph", wire.constant_graph([2])[:-3], "cut short"),
        ("cut_text_graph", 'node { name: "a" op: "Const" attr {', "cut short"),
    )
    def test_says_what_a_file_is(self, content, message):
        self.assert_refused(
            f"^error: model.x: .*{message}", "count", self.write("model.x", content).name
        )
        self.assertNotIn("unpickled", self.listing())

    def test_a_folder_must_name_one_model(self):
        self.assert_refused("holds no model", "count", ".")
        for name in ("a.safetensors", "b.safetensors"):
            self.write(name, wire.safetensors(ONE))
        self.assert_refused(
            "several models; name one of a.safetensors, b.safetensors", "count", "."
        )

    def test_a_missing_file_is_both_kinds_of_error(self):
        with self.assertRaises(FileNotFoundError) as caught:
            fedcount.read("model.keras")
        self.assertIsInstance(caught.exception, fedcount.FedcountError)


class CheckpointTest(base.TestCase):
    def setUp(self):
        super().setUp()
        wire.checkpoint(self.folder / "c", {"w": np.ones([2, 3], "f4")})
        self.index, self.data = self.folder / "c.index", self.folder / "c.data-00000-of-00001"

    def test_no_flipped_or_missing_byte_changes_the_count(self):
        whole = self.index.read_bytes()
        refused = 0
        for at in range(len(whole)):
            for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :]):
                self.index.write_bytes(damaged)
                try:
                    self.assertEqual(fedcount.read("c").elements, 6)
                except fedcount.FedcountError:
                    refused += 1
        self.assertGreater(refused, 1.5 * len(whole))

    def test_the_index_is_enough_to_count_but_not_to_draw(self):
        self.data.write_bytes(b"short")
        self.assertIn("cut short", fedcount.read("c").warnings[0])
        self.assert_refused("cut short", "hist", "c")
        self.data.unlink()
        self.assertEqual((fedcount.read("c").elements, fedcount.read("c").warnings), (6, ()))

    def test_stand_ins_beside_it(self):
        self.write("c.meta", LFS)
        self.assert_refused("c.meta: a Git LFS pointer", "count", "c")
        self.index.write_text(LFS)
        self.assert_refused("c.index: a Git LFS pointer", "count", "c")
        self.index.unlink()
        self.assert_refused("c.index is missing", "count", self.data)

    def test_the_state_file_may_come_from_another_machine(self):
        self.write("checkpoint", 'model_checkpoint_path: "D:\\\\runs\\\\c"\r\n')
        self.assertEqual(fedcount.read(".").elements, 6)
        self.write("checkpoint", 'model_checkpoint_path: "/elsewhere/d"')
        self.assert_refused("'d', which isn't in its folder", "count", ".")

    def test_a_snappy_block(self):
        entry = wire.field(1, wire.INT64) + wire.field(2, wire.shape_proto([5]))
        block = wire.table_block([(b"", wire.field(1, 1)), (b"w", entry)])
        self.data.unlink()
        self.index.write_bytes(wire.table(bytes(cramjam.snappy.compress_raw(block)), compression=1))
        self.assertEqual(fedcount.read("c").bytes, 40)


if __name__ == "__main__":
    absltest.main()
