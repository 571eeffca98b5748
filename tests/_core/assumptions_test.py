"""`assume` and `--assume`."""

import json

from absl.testing import absltest, parameterized

import fedcount
from fedcount import FedcountError, Payload, Tensor, Transfer
from tests.support import base, wire

_SPARSE = {"rows": wire.tensor(-1, 50), "at": wire.tensor(-1, 1, dtype=wire.INT64)}


def assuming(sent, assume):
    return fedcount.payload(sent, assume=assume)


def uploading(*tensors, **options):
    return Payload([Transfer("up", "federated_sum", 1, tensors, **options)])


class AssumptionsTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.write("sparse.pb", wire.one_round(wire.tensor(1000, 50), wire.struct_type(_SPARSE)))

    def test_a_sparse_upload_gets_a_size(self):
        sent = assuming(fedcount.payload("sparse.pb"), {"update/*": 20})
        self.assertEqual((sent.up.bytes, sent.up.exact), (20 * 50 * 4 + 20 * 8, True))
        self.assertEqual(
            sent.warnings,
            (
                "the figures assume that update/rows has the shape [20,50], update/at has the"
                " shape [20,1]",
            ),
        )
        self.assertIn("float32[20,50] (assumed)", str(sent))

    def test_what_is_still_unknown_keeps_its_warning(self):
        sent = assuming(fedcount.payload("sparse.pb"), {"*/rows": 0})
        self.assertFalse(sent.up.exact)
        self.assertStartsWith(sent.warnings[0], "the size of update/at is unknown")
        self.assertFalse(assuming(uploading(Tensor("x", [None], "str")), {"x": 3}).up.exact)

    def test_a_stored_report_says_what_was_assumed_and_can_be_assumed_anew(self):
        stored = self.output("payload", "sparse.pb", "--assume", "update/*=20", "--json")
        self.assertEqual(
            json.loads(stored)["assumed"][0],
            {"direction": "up", "path": "update/rows", "declared": [None, 50], "shape": [20, 50]},
        )
        self.write("stored.json", stored)
        self.assertEqual(self.json("payload", "stored.json"), json.loads(stored))
        ran = self.run_command("payload", "stored.json", "--depth=1")
        self.assertIn("update/rows [?,50] as [20,50]", ran.out)
        self.assertIn("the figures assume that update/rows", ran.err)
        self.assertEqual(
            self.json("payload", "stored.json", "--assume=*=7"),
            self.json("payload", "sparse.pb", "--assume=*=7"),
        )

    def test_several_unknown_dimensions_take_a_size_each(self):
        sent = uploading(Tensor("x", [None, 3, None], "int8"), Tensor("y", None, "int8"))
        self.assertEqual(assuming(sent, {"x": (2, 5), "y": [4, 4]}).up.bytes, 2 * 3 * 5 + 16)
        with self.assertRaisesRegex(FedcountError, r"x has the shape \[\?,3,\?\].* 2 and not 1"):
            assuming(sent, {"x": 2})
        with self.assertRaisesRegex(FedcountError, "y has an unknown number of dimensions"):
            assuming(sent, {"y": 2})

    def test_a_secure_width_stays_and_a_wire_size_goes(self):
        masked = Tensor("x", [None], "int32", bits=10, secure=True)
        sent = assuming(uploading(masked, wire_bytes=99), {"x": 8})
        self.assertEqual((sent.up.packed_bytes, sent.transfers[0].wire_bytes), (10, None))

    def test_globs_may_overlap_if_they_agree(self):
        report = self.json("payload", "sparse.pb", "--assume=*=2", "--assume=*/rows=2")
        self.assertEqual(report["up"]["elements"], 2 * 51)

    @parameterized.parameters(
        ("matches no tensor with an unknown dimension; it could match update/rows", "model=3"),
        ("assume different sizes for update/rows", "*=2", "*/rows=3"),
        ("two different sizes", "*=2", "*=3"),
        ("1 and not 2", "*=2,2"),
        ("expected GLOB=N", "update/*"),
        ("expected GLOB=N", "*=-1"),
        ("expected GLOB=N", "*=1.5"),
    )
    def test_refused(self, message, *options):
        flags = (f"--assume={option}" for option in options)
        self.assert_refused(f"--assume: .*{message}", "payload", "sparse.pb", "--save=a.pb", *flags)
        self.assertEqual(self.listing(), ["sparse.pb"])

    @parameterized.parameters([{"*": True}], [{"*": 2.0}], [{"*": "2"}], [{1: 2}], ["*=2"])
    def test_wrong_kinds(self, assume):
        with self.assertRaises(TypeError):
            assuming(fedcount.payload("sparse.pb"), assume)


if __name__ == "__main__":
    absltest.main()
