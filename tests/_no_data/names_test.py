"""The tables of functions, and the names that this package must not know."""

import numpy as np
from absl.testing import absltest

from fedcount._no_data import names
from fedcount._no_data.library_call import Call
from tests.support import base


class NamesTest(absltest.TestCase):
    def test_a_table_knows_a_function_by_identity_and_a_method_by_its_class(self):
        table = names.Table((1, "numpy", "sum"), (2, "numpy.ndarray", "sum"), (3, "absent", "sum"))
        functions = (np.sum, np.ones(2).sum, sum, np.ma.sum, np.float32(1).sum)
        found = [table.get(Call(function, (), {})) for function in functions]
        self.assertEqual(found, [1, 2, None, None, None])

    def test_no_framework_of_federation_is_named(self):
        files = sorted((base.ROOT / "fedcount" / "_no_data").rglob("*.py"))
        self.assertNotEmpty(files)
        for file in files:
            self.assertNotRegex(file.read_text().lower(), "flwr|flower|nvflare", file.name)


if __name__ == "__main__":
    absltest.main()
