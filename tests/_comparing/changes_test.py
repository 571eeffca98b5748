"""Two sides are aligned, so that only what changed is listed."""

import itertools
import random

from absl.testing import absltest, parameterized

import fedcount
from fedcount import Inventory, Tensor


def dense(*widths):
    return [shape for m, n in itertools.pairwise(widths) for shape in ((m, n), (n,))]


def numbered(shapes, dtype="float32", labels=None):
    return Inventory(
        Tensor(f"update/{at}", shape, dtype, label=labels and labels[at])
        for at, shape in enumerate(shapes)
    )


def named(**shapes):
    return Inventory(Tensor(path, shape, "float32") for path, shape in shapes.items())


def changes(before, after):
    found = fedcount.compare({"before": before, "after": after}).changes
    return [(c.path, c.before and c.before.shape, c.after and c.after.shape) for c in found]


class ChangesTest(parameterized.TestCase):
    def test_an_added_layer_is_all_that_is_listed(self):
        before, after = numbered(dense(784, 128, 128, 10)), numbered(dense(784, 784, 128, 128, 10))
        added = [("update/0", None, (784, 784)), ("update/1", None, (784,))]
        self.assertEqual(changes(before, after), added)
        self.assertEqual(changes(after, before), [(path, b, a) for path, a, b in added])

    def test_edits_in_two_places(self):
        before = [(3, 64), (64,), (9216, 128), (128,), (128, 62), (62,)]
        after = [(3, 64), (64,), (64,), (64,), (9216, 128), (128,), (128, 10), (10,)]
        self.assertCountEqual(
            changes(numbered(before), numbered(after)),
            [
                ("update/2", None, (64,)),
                ("update/3", None, (64,)),
                ("update/6", (128, 62), (128, 10)),
                ("update/7", (62,), (10,)),
            ],
        )

    def test_wider_layers_have_not_moved(self):
        before, after = dense(784, 128, 64), dense(784, 256, 128)
        self.assertCountEqual(
            changes(numbered(before), numbered(after)),
            [(f"update/{at}", before[at], after[at]) for at in range(4)],
        )

    def test_a_shift_and_a_new_dtype(self):
        found = changes(numbered([(50, 9), (9,)]), numbered([(7,), (50, 9), (9,)], "int64"))
        self.assertEqual(
            found,
            [("update/1", (50, 9), (50, 9)), ("update/2", (9,), (9,)), ("update/0", None, (7,))],
        )

    @parameterized.parameters("dense_{}/kernel", "{}.weight", "sum#{}", "layers/{}/vars/0")
    def test_numbers_in_names_whatever_their_order_in_a_file(self, pattern):
        def listed(shapes):
            tensors = [Tensor(pattern.format(at), shape, "int8") for at, shape in enumerate(shapes)]
            return Inventory(sorted(tensors, key=lambda tensor: tensor.path))

        shapes = [(n, n) for n in range(1, 15)]
        self.assertEqual(
            changes(listed(shapes), listed([*shapes[:3], (99, 99), *shapes[3:]])),
            [(pattern.format(3), None, (99, 99))],
        )

    def test_keras_leaves_the_first_layer_unnumbered(self):
        before, after = named(dense=(9, 9)), named(dense=(5, 5), dense_1=(9, 9))
        self.assertEqual(changes(before, after), [("dense", None, (5, 5))])

    def test_names_decide_among_equal_shapes(self):
        self.assertEqual(
            changes(named(w0=(4,), w1=(4,), w2=(4,)), named(w0=(4,), w2=(4,))), [("w1", (4,), None)]
        )
        self.assertEqual(
            changes(named(query=(4,)), named(key=(4,))),
            [("query", (4,), None), ("key", None, (4,))],
        )
        before, after = numbered([(4,)] * 2, labels="ac"), numbered([(4,)] * 3, labels="abc")
        self.assertEqual(changes(before, after), [("update/1", None, (4,))])

    def test_what_an_aggregator_only_wraps_has_not_changed(self):
        wrapped = named(**{"update/0/0/packed": (3,), "update/0/1/values": (9,), "state/1": (4,)})
        self.assertCountEqual(
            changes(numbered([(4,), (9,)]), wrapped),
            [("update/0", (4,), None), ("update/0/0/packed", None, (3,)), ("state/1", None, (4,))],
        )

    def test_a_hundred_thousand_tensors_in_equal_blocks(self):
        before = [(64, 256), (256,), (256, 64), (64,)] * 25_000
        after = [*before[:5], (64,), *before[5:70_000], *before[70_001:-2], (256, 10), (10,)]
        self.assertCountEqual(
            changes(numbered(before), numbered(after)),
            [
                ("update/5", None, (64,)),
                ("update/70000", (64, 256), None),
                ("update/99998", (256, 64), (256, 10)),
                ("update/99999", (64,), (10,)),
            ],
        )

    def test_more_edits_than_can_be_weighed(self):
        before = [(64, 64), (64,)] * 1200
        after = [(64, 64), (8, 64), (64,)] * 1200
        self.assertCountEqual(
            changes(numbered(before), numbered(after)),
            [(f"update/{at}", None, (8, 64)) for at in range(1, 3600, 3)],
        )

    @parameterized.parameters((12, 200), (750, 1))
    def test_the_changes_add_up_to_the_growth(self, length, trials):
        chance = random.Random(length)

        def shapes(count):
            return [(chance.randint(1, 4),) * chance.randint(0, 2) for _ in range(count)]

        for _ in range(trials):
            before, other = numbered(shapes(length)), numbered(shapes(length + 2))
            found = fedcount.compare({"a": before, "b": other}).changes
            self.assertEqual(
                sum(c.after.bytes for c in found if c.after)
                - sum(c.before.bytes for c in found if c.before),
                other.bytes - before.bytes,
            )
            grown, extra = [tensor.shape for tensor in before], shapes(4)
            for shape in extra:
                grown.insert(chance.randint(0, len(grown)), shape)
            listed = [change[1:] for change in changes(before, numbered(grown))]
            self.assertCountEqual(listed, [(None, shape) for shape in extra])


if __name__ == "__main__":
    absltest.main()
