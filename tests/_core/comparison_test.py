import copy

from absl.testing import absltest

import fedcount
from tests.support import base, wire


class ComparisonTest(base.TestCase):
    def test_changes_are_heaviest_first(self):
        before = fedcount.describe("<same=int8[9],gone=int8[5],grown=int8[2]>")
        after = fedcount.describe("<same=int8[9],grown=int8[70],new=int8[1]>")
        changes = fedcount.compare({"a": before, "b": after}).changes
        self.assertEqual(
            [
                (c.direction, c.path, c.before and c.before.bytes, c.after and c.after.bytes)
                for c in changes
            ],
            [(None, "grown", 2, 70), (None, "gone", 5, None), (None, "new", None, 1)],
        )

    def test_ratios_are_to_the_first_and_unknown_for_a_bound(self):
        texts = {"a": "float32[10]", "b": "float16[30]", "c": "<float32[10],float32[?]>"}
        comparison = fedcount.compare(
            {name: fedcount.describe(text) for name, text in texts.items()}
        )
        self.assertEqual(
            [entry["ratio"] for entry in comparison.to_dict()["entries"][1:]],
            [{"parameters": 3, "bytes": 1.5}, {"parameters": None, "bytes": None}],
        )
        self.assertEmpty(comparison.changes)
        self.assertLen({comparison, copy.deepcopy(comparison)}, 1)

    def test_bad_entries(self):
        model = fedcount.describe("int8")
        sent = fedcount.payload(self.write("r.pb", wire.one_round(wire.tensor(), wire.tensor())))
        with self.assertRaisesRegex(fedcount.FedcountError, "a is a round and b is a model"):
            fedcount.compare({"a": sent, "b": model})
        with self.assertRaisesRegex(fedcount.FedcountError, "two or more"):
            fedcount.compare({"a": model})
        for entries in ([model, model], {"a": model, "b": "int8"}):
            with self.assertRaises(TypeError):
                fedcount.compare(entries)


if __name__ == "__main__":
    absltest.main()
