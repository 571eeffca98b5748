"""Holds an aggregator to a limit, in absltest or pytest."""

import tensorflow_federated as tff
from absl.testing import absltest

from fedcount import testing

VALUE_TYPE = "float32[200,300]"


class CompressionTest(absltest.TestCase):
    def test_aggregates_under_40_percent_of_the_scalars(self):
        factory = tff.learning.compression_aggregator()
        testing.assert_aggregated_scalar_count(factory, 24_000, value_type=VALUE_TYPE)

    def test_fits_the_uplink(self):
        factory = tff.learning.compression_aggregator()
        testing.assert_payload(factory, value_type=VALUE_TYPE, max_up="70 kB")


if __name__ == "__main__":
    absltest.main()
