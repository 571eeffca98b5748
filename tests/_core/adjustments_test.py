"""`bits`, a string's bytes, a dtype in doubt, and the options that `payload` shares."""

import json
import re
import shlex

from absl.testing import absltest, parameterized

import fedcount
from fedcount import FedcountError, Inventory, Payload, Tensor, Transfer
from fedcount._core import indices, widths
from tests.support import base, wire


def round_of(*tensors):
    return Payload([Transfer(way, "train", 1, tensors) for way in ("down", "up")])


class WidthsTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.write("sign.pb", wire.one_round(wire.tensor(250_000), wire.tensor(250_000)))

    @parameterized.parameters((1, 31_250), (1.58, 49_375), (0.01, 313), (64, 2_000_000))
    def test_bits_change_only_packed_bytes(self, bits, packed):
        sent = fedcount.payload("sign.pb", bits={"update": bits})
        self.assertEqual((sent.up.bytes, sent.up.packed_bytes), (1_000_000, packed))
        self.assertEqual(sent.down.packed_bytes, 1_000_000)

    def test_times_and_traffic_use_a_declared_width_and_say_so(self):
        flags = "--bits=update=1", "--uplink=1Mbit/s", "--clients=4"
        traffic = self.json("payload", "sign.pb", *flags)["traffic"]
        self.assertEqual(traffic["basis"], "packed_bytes")
        self.assertEqual(traffic["client_seconds_per_round"]["up"], 0.25)
        self.assertEqual(traffic["server_per_round"], {"down": 4_000_000, "up": 125_000})
        for form in ((), ("--markdown",), ("--latex",)):
            lines = self.output("payload", "sign.pb", *flags, *form).splitlines()
            printed = " ".join(line for line in lines if not line.startswith("%"))
            self.assertIn("as a width was declared", printed)
            self.assertIn("update up at 1 bit", printed)

    def test_a_report_keeps_the_width(self):
        stored = self.output("payload", "sign.pb", "--bits=update=1.58", "--json")
        self.write("stored.json", stored)
        self.assertEqual(self.json("payload", "stored.json"), json.loads(stored))
        self.assertEqual(fedcount.load("stored.json").assumed[0].bits, 1.58)
        self.assertEqual(
            fedcount.payload("stored.json", bits={"update": 8}).up.packed_bytes, 250_000
        )

    def test_a_secure_sum_declares_nothing_until_the_user_does(self):
        self.write("secure.pb", wire.one_round(wire.tensor(8), wire.tensor(8), bits=20))
        plain = self.json("payload", "secure.pb", "--clients=2")
        declared = self.json("payload", "secure.pb", "--clients=2", "--bits=update=1.5")
        self.assertEqual(plain["traffic"]["server_per_round"]["up"], 2 * 8 * 4)
        self.assertEqual(declared["traffic"]["server_per_round"]["up"], 2 * 2)

    def test_a_glob_may_name_one_direction(self):
        both = round_of(Tensor("w", [80], "float32"))
        sent = fedcount.payload(both, bits={"up:w": 1})
        self.assertEqual((sent.down.packed_bytes, sent.up.packed_bytes), (320, 10))
        self.assertEqual(fedcount.payload(both, exclude="down:*").down.bytes, 0)

    @parameterized.parameters(
        ("matches no tensor of numbers; it could match model, update", "updates=1"),
        ("more than 0", "update=0"),
        ("expected GLOB=WIDTH", "update=1,58"),
        ("expected GLOB=WIDTH", "update=nan"),
        ("two different widths", "update=1", "update=2"),
        ("different widths for update", "update=1", "*=2"),
    )
    def test_refused(self, message, *options):
        flags = (f"--bits={option}" for option in options)
        self.assert_refused(f"--bits: .*{message}", "payload", "sign.pb", *flags)

    @parameterized.parameters(1e-12, 10**400, float("inf"), -1)
    def test_a_width_out_of_range(self, bits):
        with self.assertRaisesRegex(FedcountError, "the bits of 'update'"):
            fedcount.payload("sign.pb", bits={"update": bits})

    def test_the_function_takes_what_the_command_does(self):
        sent = fedcount.payload("sign.pb", include="update", clients=3, rounds=2, uplink="1MB/s")
        flags = "--include=update", "--clients=3", "--rounds=2", "--uplink=1MB/s"
        self.assertEqual(sent.to_dict(), self.json("payload", "sign.pb", *flags))
        self.assertEqual(sent.to_dict()["traffic"]["server_per_run"], {"down": 0, "up": 6_000_000})
        self.assertIn("per round of 3 clients", str(sent))

    def test_load_takes_only_a_report(self):
        with self.assertRaisesRegex(FedcountError, "sign.pb: this is no report"):
            fedcount.load("sign.pb")


class UnknownsTest(base.TestCase):
    IN_DOUBT = widths.with_dtype_in_doubt(Tensor("x", [3, 5], "float64"), "float32")

    def test_a_dtype_in_doubt_counts_at_its_narrowest(self):
        self.write("doubt.json", json.dumps(round_of(self.IN_DOUBT).to_dict()))
        sent = fedcount.load("doubt.json").up
        self.assertEqual((sent.elements, sent.bytes, sent.packed_bytes), (15, 60, 60))
        self.assertEqual((sent.exact, sent[0].bytes), (False, None))

    @parameterized.parameters(
        (Tensor("a b", [], "str"), {"BYTES": 200}, 200),
        (Tensor("x", [3], "str"), {"BYTES": 200}, 600),
        (Tensor("x", [None], "str"), {"N": 3, "BYTES": 200}, 600),
        (Tensor("x", [None, 2, None], "int16"), {"N": 3}, 36),
        (Tensor("x", None, "int8"), {"ROWS": 3, "COLUMNS": 4}, 12),
        (IN_DOUBT, {"DTYPE": "float64"}, 120),
        (Tensor("x", [None, 2], "unknown"), {"N": 3, "DTYPE": "int16"}, 12),
    )
    def test_the_hint_settles_the_size(self, tensor, blanks, expected):
        self.write("unknown.json", json.dumps(round_of(tensor).to_dict()))
        warning = self.json("payload", "unknown.json", "--include=*")["warnings"][0]
        hint = re.search(r"pass (.*?)(, where .*)? \(in Python", warning)[1]
        flags = shlex.split(re.sub("[A-Z]+", lambda blank: str(blanks[blank[0]]), hint))
        settled = self.json("payload", "unknown.json", *flags)
        self.assertEqual((settled["up"]["bytes"], settled["up"]["exact"]), (expected, True))
        self.assertStartsWith(settled["warnings"][0], "the figures assume that")
        self.write("settled.json", json.dumps(settled))
        self.assertEqual(self.json("payload", "settled.json"), settled)
        self.assertEqual(self.json("payload", "settled.json", *flags), settled)

    def test_a_string_keeps_its_row_and_has_a_limit(self):
        sent = round_of(Tensor("coded", [], "str"), *(Tensor(name, [], "int8") for name in "abcd"))
        shown = str(fedcount.payload(sent, assume={"coded": 900}))
        self.assertRegex(shown, r"coded +str \(assumed\) +1 +900\n +\(scalars\) +4 tensors")
        with self.assertRaises(FedcountError):
            fedcount.payload(sent, assume={"coded": 10**400})

    def test_the_table_has_the_hint_where_no_warning_does(self):
        sent = round_of(self.IN_DOUBT)
        for value in (sent, fedcount.payload(sent, include="*")):
            self.assertEqual(" ".join(str(value).split()).count("--assume 'x=DTYPE'"), 1)

    def test_one_glob_settles_the_dtypes_that_are_in_the_same_doubt(self):
        weights = [Tensor(f"w/{at}", [2], "float32") for at in range(12)]
        weights += [Tensor("rows", [None], "float32")]
        in_doubt = (widths.with_dtype_in_doubt(one, "float32") for one in weights)
        sent = round_of(*in_doubt, Tensor("count", [], "int8"))
        self.assertIn(
            "pass --assume '*=DTYPE' --assume 'rows=N', where DTYPE is float32 or float64 (",
            fedcount.payload(sent, include="*").warnings[0],
        )
        settled = fedcount.payload(sent, assume={"*": "float64", "rows": 3}).up
        self.assertEqual((settled.bytes, settled.exact), ((12 * 2 + 3) * 8 + 1, True))

    def test_a_known_dtype_is_not_assumed(self):
        with self.assertRaisesRegex(FedcountError, "no tensor with an unknown dtype"):
            fedcount.payload(round_of(Tensor("x", [3], "int8")), assume={"x": "float32"})
        with self.assertRaisesRegex(FedcountError, "did you mean 'float32'"):
            fedcount.payload(round_of(self.IN_DOUBT), assume={"x": "flaot32"})

    def test_only_its_own_prefix_reaches_what_is_held(self):
        self.write("rows.pb", wire.one_round(wire.tensor(4), wire.tensor(-1, 50)))
        self.assertFalse(fedcount.payload("rows.pb", assume={"*": 2}).held.exact)
        sent = fedcount.payload("rows.pb", assume={"held:update": 2})
        self.assertEqual(sent.held.where(placement="clients").bytes, 2 * 50 * 4)
        self.assertFalse(sent.up.exact)
        self.write("held.json", json.dumps(sent.to_dict()))
        self.assertEqual(fedcount.load("held.json"), sent)


class IndicesTest(parameterized.TestCase):
    @parameterized.parameters(
        ("<v=float32[5],indices=int32[5]>", 5, True),
        ("<row_idx=int64[20,1],rows=float32[20,50]>", 1000, True),
        ("<counts=int32[5],sums=float32[5]>", 5, False),
        ("<quantized=int32[500],scale=float32[1]>", 501, True),
        ("<quantized=int8[10,4],scales=float32[10]>", 50, True),
    )
    def test_a_guess_from_shapes_is_a_lower_bound(self, text, elements, exact):
        kept = indices.without_indices(fedcount.describe(text))
        self.assertEqual((kept.elements, kept.exact), (elements, exact))

    def test_what_is_added_up_is_values(self):
        tensors = Inventory([Tensor("counts", [5], "int64"), Tensor("sums", [5], "float32")])
        summed = indices.summed_paths(Payload([Transfer("up", "federated_sum", 1, tensors)]))
        self.assertEqual(indices.without_indices(tensors, summed), tensors)


if __name__ == "__main__":
    absltest.main()
