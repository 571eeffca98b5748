import dataclasses
import json
import pickle

import ml_dtypes
import numpy as np
from absl.testing import absltest, parameterized

import fedcount
from fedcount import FedcountError, Inventory, Tensor
from fedcount._core import dtypes
from fedcount._formats import reports

MIXED = Inventory(
    [
        Tensor("a/w", (3, 4), "float32", trainable=True, placement="server"),
        Tensor("a/w/Adam", (3, 4), "float32", role="optimizer", trainable=False),
        Tensor("b[0]", (5,), "int64", bits=3, secure=True, placement="clients"),
        Tensor("words", (7,), "str"),
        Tensor("open", (None, 2), "float16"),
    ],
    warnings=["careful"],
)


def paths(inventory):
    return [tensor.path for tensor in inventory]


class InventoryTest(parameterized.TestCase):
    def test_totals_are_lower_bounds_where_a_size_is_unknown(self):
        self.assertEqual(MIXED.elements, 12 + 12 + 5 + 7)
        self.assertEqual(MIXED.parameters, 12 + 5 + 7)
        self.assertEqual(MIXED.bytes, 48 + 48 + 40)
        self.assertEqual(MIXED.packed_bytes, 48 + 48 + 2)
        self.assertEqual((MIXED.secure_elements, MIXED.unspecified_tensors), (5, 1))
        self.assertEqual([MIXED[:3].exact, MIXED[:4].exact, MIXED.exact], [True, False, False])

    def test_unknown_is_none_and_empty_is_zero(self):
        shapes = [None, (0, None), (0, 3), ()]
        self.assertEqual([Tensor("x", s, "int8").bytes for s in shapes], [None, None, 0, 1])

    def test_packed_bytes_round_up_once(self):
        flags = Inventory(Tensor(str(at), (), "int32", bits=1) for at in range(9))
        self.assertEqual(flags.packed_bytes, 2)

    @parameterized.parameters(
        ({"placement": "server"}, ["a/w"]),
        ({"placement": None, "role": "model"}, ["words", "open"]),
        ({"trainable": False}, ["a/w/Adam"]),
        ({"trainable": None}, ["b[0]", "words", "open"]),
        ({"dtype": np.float16}, ["open"]),
        ({"dtype": "string"}, ["words"]),
        ({"path": "a*"}, ["a/w", "a/w/Adam"]),
        ({"path": "?[0]"}, ["b[0]"]),
        ({"path": "[ab]*"}, []),
        ({"predicate": lambda tensor: tensor.secure}, ["b[0]"]),
    )
    def test_where(self, conditions, expected):
        self.assertEqual(paths(MIXED.where(**conditions)), expected)

    def test_a_mistyped_condition_is_an_error_not_an_empty_result(self):
        with self.assertRaisesRegex(FedcountError, "placement must be one of"):
            MIXED.where(placement="client")
        with self.assertRaisesRegex(FedcountError, "did you mean 'float32'"):
            MIXED.where(dtype="flaot32")
        with self.assertRaisesRegex(FedcountError, "no field 'size'"):
            MIXED.group_by("size")

    def test_group_by(self):
        self.assertEqual(
            {k: len(v) for k, v in MIXED.group_by("role").items()}, {"model": 4, "optimizer": 1}
        )
        self.assertEqual(MIXED.group_by(lambda tensor: tensor.path[0])["a"].elements, 24)

    def test_paths_are_made_unique(self):
        same = Inventory(Tensor(path, (), "bool") for path in ["x", "x", "x#2", "x"])
        self.assertEqual(paths(same), ["x", "x#3", "x#2", "x#4"])

    def test_values_are_immutable_hashable_and_picklable(self):
        for value, name in [(MIXED, "warnings"), (MIXED, "bytes"), (MIXED[0], "path")]:
            with self.assertRaises(dataclasses.FrozenInstanceError):
                setattr(value, name, 1)
        self.assertLen({MIXED, pickle.loads(pickle.dumps(MIXED))}, 1)

    def test_trainable_total_is_null_or_a_bound_where_flags_are_missing(self):
        self.assertIsNone(MIXED[2:].to_dict()["trainable"])
        self.assertContainsSubset(
            {"elements": 12, "exact": False}.items(), MIXED.to_dict()["trainable"].items()
        )
        self.assertTrue(MIXED[:2].to_dict()["trainable"]["exact"])

    def test_json_reads_back_whole(self):
        self.assertEqual(reports.from_dict(json.loads(json.dumps(MIXED.to_dict()))), MIXED)

    @parameterized.parameters(
        ({"schema": 2}, "schema 2"),
        ({"kind": "histogram"}, "is no source"),
        ({"tensors": []}, "rows add up to 0"),
        ({"tensors": [{"path": "x", "shape": [-1]}]}, "bad 'shape'"),
    )
    def test_a_bad_report_is_refused(self, change, message):
        with self.assertRaisesRegex(FedcountError, message):
            reports.from_dict(MIXED.to_dict() | change)


class DtypeTest(parameterized.TestCase):
    def test_every_dtype_of_ml_dtypes_has_its_width(self):
        names = [n for n in dir(ml_dtypes) if n.startswith(("float", "bfloat", "int", "uint"))]
        self.assertIn("float8_e4m3fn", names)
        for name in names:
            info = ml_dtypes.finfo if "float" in name else ml_dtypes.iinfo
            self.assertEqual(dtypes.BITS[name], info(getattr(ml_dtypes, name)).bits, name)

    @parameterized.parameters(*"?bBhHiIqQefdgFDG")
    def test_every_dtype_of_numpy_has_its_size(self, code):
        array = np.zeros(3, code)
        self.assertEqual(fedcount.describe(array).bytes, array.nbytes)

    @parameterized.parameters(("int4[5]", 3), ("uint2[5]", 2), ("float4_e2m1fn[8]", 4))
    def test_narrow_dtypes_are_packed(self, text, size):
        self.assertEqual(fedcount.describe(text).bytes, size)


if __name__ == "__main__":
    absltest.main()
