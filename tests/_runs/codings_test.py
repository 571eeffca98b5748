"""A `Meter`'s `sparse` and `bits`."""

import dataclasses
import math

import numpy as np
from absl.testing import absltest, parameterized

import fedcount
from tests.support.meters import sent

# Of 1,000 values, 100 are not zero: 50 of one value, and 25 each of two others.
UPDATE = np.zeros([20, 50], "float32")
UPDATE[0], UPDATE[1, :25], UPDATE[1, 25:] = 1, 2, 3


class CodingsTest(parameterized.TestCase):
    @parameterized.parameters((True, 100 * 4), ("packed", 100 * 10 // 8), ("bitmask", 1000 // 8))
    def test_the_places_of_the_values(self, sparse, places):
        up = sent({"w": UPDATE, "loss": 0.0}, sparse=sparse)
        self.assertEqual((up.bytes, up.packed_bytes), (400 + places + 8,) * 2)
        self.assertEqual((up.parameters, up.exact), (100, True))

    @parameterized.parameters((1, 0), (2, 1), (256, 8), (257, 9))
    def test_the_width_of_a_packed_index(self, size, bits):
        self.assertEqual(sent(np.ones(size, "int8"), sparse="packed")[1].bits, bits)

    def test_a_fraction_of_a_bit(self):
        up = sent(UPDATE, bits=1.58)
        self.assertEqual((up.bytes, up.packed_bytes), (4000, math.ceil(1580 / 8)))

    def test_bits_go_to_integers_that_are_the_values(self):
        signs = np.ones(800, "int8")
        self.assertEqual(sent((signs, 0.5), bits=1).packed_bytes, 100 + 8)
        self.assertEqual(sent((signs, UPDATE), bits=1).packed_bytes, 800 + 125)
        scales = np.ones(25, "float32")
        self.assertEqual(sent((signs, scales), bits=2).packed_bytes, 200 + 100)
        self.assertEqual(sent((signs, scales), bits=16).packed_bytes, 800 + 50)

    def test_the_entropy_of_values_that_are_not_quantized_is_warned_of(self):
        meter = fedcount.Meter()
        meter.up({"raw": np.arange(100.0), "w": UPDATE}, round=0, client=0, bits="entropy")
        self.assertRegex(meter.recorded.warnings[0], "^most values of train/raw come only once")

    def test_each_tensor_has_its_own_entropy(self):
        message = {"w": UPDATE, "signs": np.arange(80) % 2, "same": np.ones(9), "n": 1}
        entropy = -sum(share * math.log2(share) for share in (0.9, 0.05, 0.025, 0.025))
        up = sent(message, bits="entropy")
        self.assertSequenceAlmostEqual([tensor.bits for tensor in up], [entropy, 1, 0, 64])
        self.assertEqual(up.packed_bytes, math.ceil((1000 * entropy + 80 + 64) / 8))

    def test_the_entropy_of_a_sparse_tensor_is_that_of_its_nonzeros(self):
        up = sent(UPDATE, bits="entropy", sparse="bitmask")
        self.assertEqual(up.packed_bytes, math.ceil((100 * 1.5 + 1000) / 8))

    @parameterized.parameters({"bits": "entropy"}, {"sparse": "packed"}, {"sparse": "bitmask"})
    def test_without_values_the_size_is_unknown(self, **options):
        up = sent(fedcount.describe("float32[80]"), **options)
        self.assertEqual((up.packed_bytes, up.exact), (10 * ("bitmask" in options.values()), False))

    def test_what_only_has_a_tensors_shape_is_refused(self):
        kind = dataclasses.make_dataclass("TopK", ["values", "shape", "dtype"])
        with self.assertRaisesRegex(TypeError, "update is TopK.* serialized bytes"):
            sent({"update": kind(np.ones(3), (1000,), np.dtype("float32"))})

    def test_a_ciphertext_is_refused_wherever_it_lies(self):
        ciphertext = type("Ciphertext", (), {"__slots__": ()})()
        for message in (ciphertext, [{"w": ciphertext}], np.array([ciphertext], object)):
            with self.assertRaisesRegex(TypeError, "is Ciphertext.* pass its serialized bytes"):
                sent(message)


if __name__ == "__main__":
    absltest.main()
