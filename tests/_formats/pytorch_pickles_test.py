"""PyTorch's files with no PyTorch: harmful, damaged and costly ones."""

import os
import sys
import zipfile
from unittest import mock

from absl.testing import absltest, parameterized

import fedcount
from fedcount._core import limits
from tests.support import base
from tests.support import torch_files as files
from tests.support.torch_files import MATRIX, call, mapping, plain, tensor


def doubled(levels, core):
    """A tuple of two of the one before it, `levels` times over."""
    return core + b"2\x86" * levels


class PicklesTest(base.TestCase):
    def read(self, data):
        return fedcount.read(self.write("model.pt", data))

    @parameterized.parameters(files.zipped, files.legacy)
    def test_a_checkpoint(self, container):
        held = self.read(container(files.CHECKPOINT))
        self.assertEqual(
            [(t.path, t.shape, t.role) for t in held],
            [
                ("net/fc.weight", (2, 3), "model"),
                ("net/bn.running_mean", (2,), "buffer"),
                ("solver/state/0/m", (3,), "optimizer"),
            ],
        )

    @parameterized.product(
        container=[files.zipped, files.legacy],
        payload=[
            call("os", "mkdir", plain("made")),
            call("builtins", "exec", plain("import os; os.mkdir('made')")),
            b"(" + plain("made") + b"ios\nmkdir\n",
            b"(" + files.name("os", "mkdir") + plain("made") + b"o",
            plain("os") + plain("mkdir") + b"\x93" + plain(("made",)) + b"R",
            call(
                "builtins",
                "getattr",
                call("importlib", "import_module", plain("os")),
                plain("mkdir"),
            )
            + plain(("made",))
            + b"R",
            call("beside", "function"),
        ],
    )
    def test_nothing_is_imported_or_called(self, container, payload):
        self.write("beside.py", "import os\nos.mkdir('made')")
        with mock.patch.object(sys, "path", [str(self.folder), *sys.path]):
            held = self.read(container(mapping({"trap": payload, "weight": MATRIX})))
        self.assertEqual(held.parameters, 6)
        self.assertFalse(os.path.exists("made"))
        self.assertNotIn("beside", sys.modules)

    def test_counting_imports_nothing_heavy(self):
        self.write("model.pt", files.zipped(files.CHECKPOINT))
        code = (
            "import sys, fedcount; fedcount.read('model.pt');"
            "print({'numpy', 'torch', 'google.protobuf', 'h5py'} & set(sys.modules))"
        )
        self.assertEqual(self.spawn(sys.executable, "-c", code).out, "set()\n")

    def test_python_2_wrote_a_dicts_items_as_an_argument(self):
        pairs = b"]" + b"](U\x06weight" + MATRIX + b"e" + b"a"
        held = self.read(files.legacy(call("collections", "OrderedDict", pairs)))
        self.assertEqual([(t.path, t.shape) for t in held], [("weight", (2, 3))])

    def test_a_tensor_that_is_made_in_a_new_way_is_unknown(self):
        held = self.read(files.zipped(call("torch._utils", "_rebuild_tensor_v9", MATRIX)))
        self.assertEqual((len(held), held.exact), (1, False))

    @parameterized.parameters(files.zipped, files.legacy)
    def test_every_cut_is_refused(self, container):
        data = container(files.STATE_DICT)
        for length in range(len(data)):
            with self.subTest(length), self.assertRaises(fedcount.FedcountError):
                self.read(data[:length])

    @parameterized.named_parameters(
        ("no_storage", tensor((2,), (1,), key="1"), "lacks the storage '1'"),
        ("short_storage", tensor((2,), (1,), length=7), "isn't as long as"),
        ("past_the_storage", tensor((2, 3), (3, 1), offset=1), "past the end of its storage"),
        ("negative_size", tensor((-1,), (1,)), "bad shape"),
        ("strides", tensor((2, 3), (1,)), "bad offset or strides"),
        ("persistent_id", plain("other") + b"Q", "no storage"),
        ("memo", b"h\x07", "hasn't made"),
        ("opcode", b"\xff", "can't be read"),
        ("length", b"\x8e" + (1 << 60).to_bytes(8, "little"), "can't be read"),
    )
    def test_damage(self, body, message):
        self.write("model.pt", files.zipped(body))
        self.assert_refused(f"model.pt: .*{message}.*damaged or cut short", "count", "model.pt")

    def test_a_flipped_byte_fails_the_checksum(self):
        with self.assertRaisesRegex(fedcount.FedcountError, "CRC"):
            self.read(files.zipped(files.STATE_DICT).replace(b"fc.weight", b"fc.weighs"))

    @parameterized.named_parameters(
        ("a_vast_memo", b"Nr\xff\xff\xff\xff"),
        ("a_key_that_takes_years_to_hash", b"}" + doubled(200, b"N") + b"Ns"),
        ("a_set_of_it", b"(" + doubled(200, b"N") + b"\x91"),
        ("lists_that_double", doubled(200, b"K\x01")),
        ("a_list_in_itself", b"]2a"),
    )
    def test_a_bomb_with_no_tensor_costs_nothing(self, bomb):
        self.assertEqual(self.read(files.zipped(mapping({"a": bomb, "b": MATRIX}))).elements, 6)

    def test_limits(self):
        modules = files.module({"w": files.PARAMETER}, {})
        for _ in range(40):
            # A module that holds the one before it twice.
            modules += b"q\xf00" + files.module({}, {"a": b"h\xf0", "b": b"h\xf0"})
        cases = [
            ("PICKLE_REPEATS", doubled(200, MATRIX)),
            ("PICKLE_REPEATS", modules),
            ("PICKLE_STEPS", b"N" * 2000 + MATRIX),
            ("PICKLE_BYTES", plain("x" * 2000) + MATRIX),
            ("PICKLE_BYTES", b"V" + b"x" * (2 << 20) + b"\n" + MATRIX),
            ("TYPE_DEPTH", MATRIX + b"\x85" * 2000),
        ]
        for name, body in cases:
            small = getattr(limits, name)._replace(most=1000)
            for container in (files.zipped, files.legacy):
                with (
                    self.subTest(name),
                    mock.patch.object(limits, name, small),
                    self.assertRaisesRegex(fedcount.FedcountError, f"1,000 {small.what}"),
                ):
                    self.read(container(body))

    def test_values_that_are_only_declared_are_not_made_up(self):
        self.write("model.pt", files.zipped(tensor((1 << 40,), (0,))))
        self.assertEqual(self.json("count", "model.pt")["total"]["elements"], 1 << 40)
        self.assert_refused("declares but doesn't store", "hist", "model.pt")

    def test_a_big_endian_file_that_was_zipped_again(self):
        swapped = b"".join(files.VALUES[at : at + 4][::-1] for at in range(0, 24, 4))
        members = {"byteorder": b"big", "data/0": swapped}
        self.write("model.pt", files.zipped(MATRIX, zipfile.ZIP_DEFLATED, **members))
        drawn = self.json("hist", "model.pt", "--bins", 5, "--percentiles", 0, 100)
        self.assertEqual(drawn["edges"], [0, 1, 2, 3, 4, 5])


if __name__ == "__main__":
    absltest.main()
