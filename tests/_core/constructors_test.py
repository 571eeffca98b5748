"""The public constructors refuse what would give a wrong figure."""

import numpy as np
from absl.testing import absltest, parameterized

from fedcount import Comparison, FedcountError, Inventory, Payload, Tensor, Transfer

W = Tensor("w", (2,), "int8")


class ConstructorsTest(parameterized.TestCase):
    @parameterized.parameters(
        ({"shape": (-1, 10)}, FedcountError, "negative, as -1 is; an unknown one is None"),
        ({"shape": (None, -2)}, FedcountError, "negative"),
        ({"shape": (2.5,)}, TypeError, "whole number, not 2.5"),
        ({"shape": (True,)}, TypeError, "whole number"),
        ({"shape": 3}, TypeError, "tuple or None"),
        ({"shape": "23"}, TypeError, "tuple or None"),
        ({"path": None}, TypeError, "path must be a str"),
        ({"dtype": np.float32}, TypeError, "dtype must be a str"),
        ({"device": 0}, TypeError, "device must be a str"),
        ({"bits": -8}, FedcountError, "bits can't be negative"),
        ({"bits": "8"}, TypeError, "bits must be a number"),
        ({"bits": float("nan")}, FedcountError, "bits must be a finite number"),
        ({"role": "weights"}, FedcountError, "role must be one of"),
        ({"placement": "client"}, FedcountError, "placement must be one of"),
        ({"secure": "no"}, FedcountError, "secure must be one of"),
        ({"trainable": "no"}, FedcountError, "trainable must be one of"),
    )
    def test_tensor(self, fields, error, message):
        with self.assertRaisesRegex(error, message):
            Tensor(**{"path": "w", "shape": (2,), "dtype": "int8"} | fields)

    def test_any_librarys_integers_make_a_plain_shape_that_cannot_overflow(self):
        tensor = Tensor("w", [np.int32(1 << 20)] * 2, "int8", trainable=np.True_)
        self.assertEqual(tensor, Tensor("w", (1 << 20, 1 << 20), "int8", trainable=True))
        self.assertEqual((tensor.bytes, type(tensor.trainable)), (1 << 40, bool))

    @parameterized.parameters(
        (lambda: Transfer("upload", "sum", 1, Inventory([W])), FedcountError, "direction must"),
        (lambda: Transfer("up", "sum", 0, Inventory([W])), FedcountError, "count from 1"),
        (lambda: Transfer("up", None, 1, Inventory([W])), TypeError, "intrinsic must"),
        (lambda: Transfer("up", "sum", 1, ["w"]), TypeError, "each be a Tensor"),
        (lambda: Inventory(W), TypeError, "list of Tensor"),
        (lambda: Inventory([W], warnings="careful"), TypeError, "list of str"),
        (lambda: Payload([W]), TypeError, "each be a Transfer"),
        (lambda: Payload((), warnings="careful"), TypeError, "list of str"),
        (lambda: Comparison({}), FedcountError, "two or more"),
    )
    def test_the_others(self, make, error, message):
        with self.assertRaisesRegex(error, message):
            make()

    def test_a_generator_is_not_used_up_by_the_first_total(self):
        sent = Payload(Transfer(direction, "any", 1, [W]) for direction in ("down", "up"))
        self.assertEqual((sent.down.bytes, sent.up.bytes), (2, 2))


if __name__ == "__main__":
    absltest.main()
