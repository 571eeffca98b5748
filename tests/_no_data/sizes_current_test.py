"""For each case in sizes/, a size is either what a rehearsal with data gives, or unknown."""

import functools

from absl.testing import absltest, parameterized

from tests.support import base, renaming, without_data

_CASES = [
    (f"{file.stem}_{name}", file, name)
    for file in sorted(without_data.CASES.glob("*.py"))
    for name in without_data.case_names(file.read_text())
]


@functools.cache
def _runs(file):
    return without_data.rehearse_both_ways(file.read_text())


def _verdicts(run, name):
    tensors = without_data.reply(run, name).tensors
    if name == "known_pickled_object_of_floats":  # It holds the name of its class.
        return tensors.exact
    return [(one.shape, one.dtype, one.bytes) for one in tensors]


class SizesTest(base.TestCase):
    @parameterized.named_parameters(_CASES)
    def test(self, file, name):
        self.assertIsNone(without_data.fault(name, *_runs(file)))

    @parameterized.parameters(
        ("numpy_and_python", ()),
        ("numpy_and_python", renaming.LOADED),
        ("with_torch", renaming.LOADED),
    )
    def test_other_names_and_another_layout_change_no_verdict(self, stem, words):
        file = without_data.CASES / f"{stem}.py"
        source = renaming.renamed(file.read_text(), seed=0, words=words)
        self.assertNotIn(" = ", source)
        before, after = _runs(file)[0], without_data.rehearse_without_data(source)
        for name in without_data.case_names(source):
            with self.subTest(name):
                self.assertEqual(_verdicts(after, name), _verdicts(before, name))


if __name__ == "__main__":
    absltest.main()
