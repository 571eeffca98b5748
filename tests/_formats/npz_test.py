"""npz and npy against NumPy, and damage to a zip archive."""

import io
import sys
import zipfile

import h5py
import ml_dtypes
import numpy as np
from absl.testing import absltest, parameterized

import fedcount
from tests.support import base


def npy(header, values=b""):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + values


class NpzTest(base.TestCase):
    @parameterized.parameters(
        zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA
    )
    def test_every_dtype_shape_and_version(self, compression):
        arrays = {
            f"{order}{code}{len(shape)}é": np.ones(shape, np.dtype(code).newbyteorder(order))
            for code in "?bBhHiIqQefdgFDG"
            for order in "<>"
            for shape in ([], [0], [2, 3], [1] * 30)
        }
        with zipfile.ZipFile("w.npz", "w", compression) as archive:
            for number, (name, array) in enumerate(arrays.items()):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, (number % 3 + 1, 0))
        self.assertEqual(
            {t.path: (t.shape, t.dtype, t.bytes) for t in fedcount.read("w.npz")},
            {name: (a.shape, a.dtype.name, a.nbytes) for name, a in arrays.items()},
        )

    def test_what_is_no_plain_number(self):
        np.savez(
            "w.npz",
            half=np.ones(3, ml_dtypes.bfloat16),
            record=np.zeros(2, [("a", "f4"), ("b", "i8", 2)]),
            date=np.zeros(2, "M8[ns]"),
            holder=np.zeros(2, [("a", "O")]),
            text=np.array([b"a"]),
        )
        held = fedcount.read("w.npz")
        self.assertEqual([(t.path, t.bytes) for t in held], [("half", 6), ("holder", None)])
        self.assertIn("no plain number: record, date", held.warnings[1])

    @parameterized.parameters(
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L), }\n",
        '{"shape":(2,3),"fortran_order":True,"descr":"float32"}',
        "{'descr': '<f', 'fortran_order': False, 'shape': (2, 3)}",
    )
    def test_headers_that_other_programs_write(self, header):
        (tensor,) = fedcount.read(self.write("w.npy", npy(header, bytes(24))))
        self.assertEqual((tensor.shape, tensor.dtype), ((2, 3), "float32"))

    def test_arrays_saved_one_after_another(self):
        with open("w.npy", "wb") as file:
            np.save(file, np.ones(3))
            np.save(file, np.full(5, 2))
        self.assertEqual([t.elements for t in fedcount.read("w.npy")], [3, 5])
        drawn = self.json("hist", "w.npy", "--bins", 2, "--percentiles", 0, 100)
        self.assertEqual(drawn["counts"], [3, 5])

    def test_counting_imports_no_numpy(self):
        np.savez_compressed("w.npz", w=np.ones(3))
        code = "import fedcount, sys; print(len(fedcount.read('w.npz')), 'numpy' in sys.modules)"
        self.assertEqual(self.spawn(sys.executable, "-c", code).out, "1 False\n")

    def test_buffers_by_pytorchs_names(self):
        names = ("bn.weight", "bn.running_mean", "fc.weight_orig", "fc.weight_mask", "my_mask")
        np.savez("w.npz", **dict.fromkeys(names, np.ones(2)))
        buffers = fedcount.read("w.npz").where(role="buffer")
        self.assertEqual([t.path for t in buffers], ["bn.running_mean", "fc.weight_mask"])

    @parameterized.parameters(np.savez, np.savez_compressed)
    def test_no_flipped_bit_changes_the_count(self, save):
        output = io.BytesIO()
        save(output, a=np.ones([5, 7], "i1"), b=np.ones(3, "i1"), c=np.ones(2, "i1"))
        whole = output.getvalue()
        for at in range(len(whole)):
            for bit in (1, 16):
                self.write("w.npz", whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :])
                try:
                    held = fedcount.read("w.npz")
                except fedcount.FedcountError:
                    continue
                self.assertEqual((held.parameters, held.bytes), (40, 40), (at, bit))

    @parameterized.parameters((3, "count"), (1_000_000, "hist"))
    def test_a_changed_value_in_a_keras_archive_fails_its_checksum(self, size, command):
        weights = io.BytesIO()
        with h5py.File(weights, "w") as file:
            file["vars/0"] = np.full(size, 1.5)
        with zipfile.ZipFile("m.keras", "w") as archive:
            archive.writestr("config.json", "{}")
            archive.writestr("model.weights.h5", weights.getvalue())
        self.output(command, "m.keras")
        whole = (self.folder / "m.keras").read_bytes()
        self.write("m.keras", whole.replace(np.float64(1.5).tobytes(), bytes(8), 1))
        self.assert_refused("Bad CRC-32", command, "m.keras")

    @parameterized.parameters(
        ({"bn.weight": "f4", "bn.running_mean": "f4", "bn.num_batches_tracked": "i8"}, 1),
        ({"fc.weight": "i8", "fc.bias": "i8", "fc.indices": "i8"}, 2),
        ({"input_ids": "i8", "token_type_ids": "i8", "part.0": "i8"}, 3),
    )
    def test_a_dict_of_arrays_has_the_roles_of_its_file(self, dtypes, parameters):
        arrays = {name: np.ones(1, dtype) for name, dtype in dtypes.items()}
        np.savez("a.npz", **arrays)
        self.assertEqual(list(fedcount.describe(arrays)), list(fedcount.read("a.npz")))
        self.assertEqual(fedcount.describe(arrays).parameters, parameters)


if __name__ == "__main__":
    absltest.main()
