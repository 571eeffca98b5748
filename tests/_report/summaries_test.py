"""The lines under an inventory's table, and its labels."""

from absl.testing import absltest

import fedcount
from tests.support import base


class SummariesTest(base.TestCase):
    def test_a_signatures_parameter_and_result_are_not_added(self):
        weights = "<trainable=float32[1000]>@SERVER"
        text = self.output("count", f"(<{weights},{{int32}}@CLIENTS> -> {weights})")
        self.assertContainsInOrder(
            [
                *("parameter, 2 tensors", "1,001", "result, 1 tensor", "1,000"),
                *("The signature's parameter:", "1,001 parameters", "at the server: 1,000"),
                *("at each client: 1 element", "The signature's result:", "at the server: 1,000"),
            ],
            text,
        )
        self.assertNotRegex(text, "2,00[01] (parameters|trainable|elements)")

    def test_a_struct_with_a_field_named_result_is_one_whole(self):
        text = self.output("count", "<parameter=int8[2],result=int8[3],other=int8[4]>")
        self.assertIn("9 parameters", text)

    def test_a_label_has_a_column_where_there_is_one(self):
        labelled = fedcount.Tensor("0", (2,), "int8", label="dense/kernel")
        plain = fedcount.Tensor("1", (3,), "int8")
        self.assertRegex(
            str(fedcount.Inventory([labelled, plain])), r"name +label +shape.*\n.*\n0 +dense/kernel"
        )
        self.assertNotIn("label", str(fedcount.Inventory([plain])))


if __name__ == "__main__":
    absltest.main()
