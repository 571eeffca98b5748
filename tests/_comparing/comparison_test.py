import copy
import pickle
from pathlib import Path

import numpy as np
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

    def test_entries_may_be_any_source(self):
        np.savez("m.npz", w=np.ones(3))
        entries = ["m.npz", Path("m.npz"), "int8[4]", {"w": np.ones(5)}, lambda: [np.ones(6)]]
        compared = fedcount.compare(dict(zip("abcde", entries, strict=True)))
        self.assertEqual([held.elements for held in compared.entries.values()], [3, 3, 4, 5, 6])

    def test_python_gives_what_the_command_does(self):
        self.write("a", wire.one_round(wire.tensor(900), wire.tensor(700)))
        self.write("b", wire.one_round(wire.tensor(900), wire.tensor(700, dtype=wire.INT32), 8))
        given = {"clients": np.int64(10), "rounds": 20, "uplink": "1Mbps", "downlink": "2 MB/s"}
        compared = pickle.loads(pickle.dumps(fedcount.compare({"a": "a", "b": "b"}, **given)))
        command = ("compare", "a", "b", *(f"--{key}={value}" for key, value in given.items()))
        self.assertEqual(compared.to_dict(), self.json(*command))
        self.assertEqual(f"{compared}\n", self.output(*command))
        self.assertEqual(compared.to_csv() + "\n", self.output(*command, "--csv"))
        for form in ("latex", "markdown"):
            self.assertEqual(
                getattr(compared, f"to_{form}")(columns=["run", "up"], unit="kB") + "\n",
                self.output(*command, f"--{form}", "--columns=run,up", "--unit=kB"),
            )

    def test_a_bad_option_is_refused_before_an_entry_is_built(self):
        entries = {"a": lambda: self.fail("built"), "b": "int8"}
        for key, value in [("clients", 0), ("rounds", 1.5), ("uplink", 1e6), ("downlink", "1Mb/s")]:
            with self.assertRaisesRegex((fedcount.FedcountError, TypeError), f"^{key}"):
                fedcount.compare(entries, **{key: value})

    def test_an_error_names_its_entry(self):
        with self.assertRaisesRegex(FileNotFoundError, "^ours: gone.pb"):
            fedcount.compare({"theirs": "int8", "ours": "gone.pb"})
        with self.assertRaisesRegex(TypeError, "^ours: can't compare object"):
            fedcount.compare({"theirs": "int8", "ours": object()})

    def test_bad_entries(self):
        model = fedcount.describe("int8")
        sent = fedcount.payload(self.write("r.pb", wire.one_round(wire.tensor(), wire.tensor())))
        with self.assertRaisesRegex(fedcount.FedcountError, "a is a round and b is a model"):
            fedcount.compare({"a": sent, "b": model})
        with self.assertRaisesRegex(fedcount.FedcountError, "two or more"):
            fedcount.compare({"a": model})
        for entries in ([model, model], {"a": model, "b": object()}, {"a": model, 2: model}):
            with self.assertRaises(TypeError):
                fedcount.compare(entries)


if __name__ == "__main__":
    absltest.main()
