"""Random chains from an update's values to a size. `make fuzz` tries many more."""

from absl.testing import absltest

from tests.support import base, chains


class ChainsTest(base.TestCase):
    def test_no_size_is_exact_and_every_value_is(self):
        self.assertEmpty(chains.faults(seed=0, count=100))


if __name__ == "__main__":
    absltest.main()
