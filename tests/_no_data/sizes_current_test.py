"""For each case in sizes/, a size is either what a rehearsal with data gives, or unknown."""

import functools

from absl.testing import absltest, parameterized

from tests.support import base, without_data

_CASES = [
    (f"{file.stem}_{name}", file, name)
    for file in sorted(without_data.CASES.glob("*.py"))
    for name in without_data.case_names(file.read_text())
]


@functools.cache
def _runs(file):
    return without_data.rehearse_both_ways(file.read_text())


class SizesTest(base.TestCase):
    @parameterized.named_parameters(_CASES)
    def test(self, file, name):
        self.assertIsNone(without_data.fault(name, *_runs(file)))


if __name__ == "__main__":
    absltest.main()
