"""The limits on scalars and on the server's state, for rounds that have no `MapReduceForm`."""

from absl.testing import absltest

from fedcount import testing
from tests.support import base
from tests.support.live import at_clients, at_server, lang, tensor


def two_phases(state, values):
    mean = lang.federated_mean(values)
    return state, lang.federated_sum(lang.federated_broadcast(mean))


class ScalarsTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.round = lang.federated_computation(
            two_phases, at_server(tensor(30)), at_clients(tensor(7))
        )

    def test_a_round_of_two_phases(self):
        self.assertIsNone(testing.assert_aggregated_scalar_count(self.round, 15, 14))
        with self.assertRaisesRegex(AssertionError, "14 scalars .* too many"):
            testing.assert_aggregated_scalar_count(self.round, 14)

    def test_the_servers_state_counts_once(self):
        testing.assert_payload(self.round, max_server_holds=120)
        with self.assertRaisesRegex(AssertionError, "the server's state is 120 B, over"):
            testing.assert_payload(self.round, max_server_holds=119)


if __name__ == "__main__":
    absltest.main()
