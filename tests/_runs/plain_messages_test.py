"""The fast listing of a message gives what the full walk does."""

import random
from unittest import mock

import numpy as np
from absl.testing import absltest

from fedcount._frameworks import messages
from fedcount._runs import plain_messages

KEYS = ("weight", "bn.running_mean", "bn.running_var", "bn.weight", "weight.absmax", "trainable")


def generated(outline, sizes, depth=0):
    """`outline` chooses the containers, keys and dtypes, and `sizes` the dimensions."""
    kind = outline.choice(["array"] * 4 + ["number", "bytes"] + ["dict", "list"] * (depth < 2))
    if kind == "dict" or not depth:
        return {key: generated(outline, sizes, depth + 1) for key in outline.sample(KEYS, 3)}
    if kind == "list":
        return [generated(outline, sizes, depth + 1) for _ in range(outline.randrange(3))]
    if kind == "array":
        shape = [sizes.randrange(5) for _ in range(outline.randrange(3))]
        return np.ones(shape, outline.choice(["float32", "float16", "int64", "uint8", "bool"]))
    return bytes(sizes.randrange(9)) if kind == "bytes" else sizes.choice([1, 0.5, 1 << 70])


def figures(listing):
    found, warnings = listing
    return [(live.tensor, live.is_plain) for live in found], warnings


class PlainMessagesTest(absltest.TestCase):
    def test_it_agrees_with_the_walk(self):
        sizes = random.Random(0)
        for seed in range(60):
            for _ in range(6):
                message = generated(random.Random(seed), sizes)
                expected = figures(messages.listed(message))
                self.assertEqual(figures(plain_messages.listed(message)), expected, message)

    def test_one_walk_serves_all_sizes(self):
        with mock.patch.object(messages, "listed", wraps=messages.listed) as walk:
            for size in range(2, 9):
                found, _ = plain_messages.listed(({"only here": np.ones(size, "int8")}, size))
                self.assertEqual([live.tensor.bytes for live in found], [size, 8])
        self.assertEqual(walk.call_count, 1)


if __name__ == "__main__":
    absltest.main()
