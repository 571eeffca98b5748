"""Flax's files where there may be no Flax: damaged ones, foreign ones and vast ones."""

import tracemalloc
from unittest import mock

import msgpack
from absl.testing import absltest, parameterized

import fedcount
from fedcount._core import limits
from fedcount._formats import flax
from fuzz.flax_files import SEEDS, array, chunked
from tests.support import base

PAIR = array([2], "float32", bytes(8))


class FlaxTest(base.TestCase):
    def test_a_file_of_many_parts_is_held_to_the_limits_at_once(self):
        values = [PAIR, "text" * 100, 1.5, -300, 1 << 40, None, b"", {"a": [PAIR, True]}]
        self.write("w", msgpack.packb({"w": values * 20, "z": PAIR}))
        tensors, parts = 2 * 20 + 1, 3 + 11 * 20
        self.enter_context(mock.patch.object(flax, "_MANY_PARTS", 2))
        for name, most in (("TENSORS", tensors), ("TYPE_PARTS", parts)):
            limit = getattr(limits, name)
            with mock.patch.object(limits, name, limit._replace(most=most)):
                self.assertLen(fedcount.read("w"), tensors)
            with (
                mock.patch.object(limits, name, limit._replace(most=most - 1)),
                mock.patch.object(flax._Reader, "_array", side_effect=AssertionError),
            ):
                self.assert_refused(f"limit of {most - 1} {limit.what}", "count", "w")

    def test_every_cut_is_refused(self):
        whole = SEEDS[0]
        self.assertEqual(fedcount.read(self.write("w", whole)).parameters, 2 + 4 + 1)
        for length in range(3, len(whole)):
            with self.assertRaisesRegex(fedcount.FedcountError, "damaged or cut short"):
                fedcount.read(self.write("w", whole[:length]))

    @parameterized.parameters(
        (array([3], "float32", bytes(8)), "doesn't fit its shape"),
        (array([-2], "float32", bytes(8)), "not a list of sizes"),
        (array([1] * 300, "int8", b"a"), "limit of 254 dimensions"),
        (msgpack.ExtType(1, b"\x93\x90\xc1abc"), "bad header"),
        (msgpack.ExtType(1, PAIR.data + b"a"), "not as long as it says"),
        (msgpack.ExtType(9, b"abc"), "extension type 9"),
        (chunked([5], PAIR, PAIR), "chunks of w don't add up"),
        (chunked([3], PAIR, array([1], "int8", b"a")), "not arrays of one dtype"),
        (chunked([2], PAIR, 1), "not arrays of one dtype"),
        ("PLACEHOLDER://w", "w is stored outside this file"),
        ([1.5, 2.5], "holds no array"),
    )
    def test_refusals(self, value, pattern):
        self.assert_refused(pattern, "count", self.write("w", msgpack.packb({"w": value})))

    @parameterized.parameters(
        (SEEDS[0] + b"ab", "2 bytes follow the end"),
        (b"\x82\xa1w\x01\xa1w\x02", "the key 'w' twice"),
        (b"\x82\xa1w\x01\x90\x02", "neither text nor a number"),
        (b"\x81\xa1w\xc1", "byte 3 starts no msgpack value"),
        (b"\x81\xa1w" * 30_000, "levels of nesting"),
    )
    def test_bad_structure(self, data, pattern):
        self.assert_refused(pattern, "count", self.write("w", data))

    def test_an_unknown_dtype_has_an_unknown_size(self):
        read = fedcount.read(self.write("w", msgpack.packb({"w": array([2], "float7", b"ab")})))
        self.assertEqual((read.parameters, read.exact), (2, False))

    def test_values_are_not_read(self):
        size = 10**9
        header = b"\x93" + msgpack.packb([size]) + msgpack.packb("int8")
        header += b"\xc6" + size.to_bytes(4, "big")
        head = b"\x81\xa1w\xc9" + (len(header) + size).to_bytes(4, "big") + b"\x01" + header
        fedcount.read(self.write("w", SEEDS[0]))
        with self.write("w", head).open("r+b") as file:
            file.truncate(len(head) + size)
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        self.assertEqual(fedcount.read("w").parameters, size)
        self.assertLess(tracemalloc.get_traced_memory()[1], 10**6)


if __name__ == "__main__":
    absltest.main()
