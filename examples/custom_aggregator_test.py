"""Tests a custom aggregator three ways: its type, its limits, and the server against a client.

The aggregator is signSGD with majority vote and momentum. It simulates its compression, as
papers do: each sign stays a float32, though two bits would carry it. Nothing here is executed.
"""

import collections

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff
from absl.testing import absltest

import fedcount
from fedcount import testing

WEIGHTS = tff.to_type(
    collections.OrderedDict(kernel=(np.float32, [784, 10]), bias=(np.float32, [10]))
)
PARAMETERS = 784 * 10 + 10


class MajorityVoteFactory(tff.aggregators.UnweightedAggregationFactory):
    """Clients vote with the signs of their updates, and the server smooths the outcome."""

    def create(self, value_type):
        @tff.tensorflow.computation
        def initial_state():
            momentum = tff.types.structure_from_tensor_type_tree(
                lambda spec: tf.zeros(spec.shape, spec.dtype), value_type
            )
            return collections.OrderedDict(threshold=1e-4, momentum=momentum)

        @tff.tensorflow.computation(value_type, np.float32)
        def vote(update, threshold):
            return tf.nest.map_structure(
                lambda x: tf.sign(x) * tf.cast(tf.abs(x) > threshold, x.dtype), update
            )

        @tff.tensorflow.computation(initial_state.type_signature.result, value_type)
        def smooth(state, votes):
            momentum = tf.nest.map_structure(
                lambda old, new: 0.9 * old + 0.1 * tf.sign(new), state["momentum"], votes
            )
            return collections.OrderedDict(threshold=state["threshold"], momentum=momentum)

        @tff.federated_computation
        def initialize():
            return tff.federated_eval(initial_state, tff.SERVER)

        @tff.federated_computation(
            initialize.type_signature.result, tff.FederatedType(value_type, tff.CLIENTS)
        )
        def next_round(state, value):
            threshold = tff.federated_broadcast(state["threshold"])
            votes = tff.federated_sum(tff.federated_map(vote, (value, threshold)))
            state = tff.federated_map(smooth, (state, votes))
            return tff.templates.MeasuredProcessOutput(
                state, state["momentum"], tff.federated_value((), tff.SERVER)
            )

        return tff.templates.AggregationProcess(initialize, next_round)


class MajorityVoteTest(absltest.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.process = MajorityVoteFactory().create(WEIGHTS)

    def test_the_state_has_a_momentum_for_each_weight(self):
        counts = fedcount.count_tensors_in_type(self.process.state_type)
        self.assertEqual(counts["parameters"], PARAMETERS + 1)

    def test_aggregates_one_scalar_for_each_weight(self):
        testing.assert_aggregated_scalar_count(
            self.process, max_scalars=PARAMETERS + 1, min_scalars=PARAMETERS
        )

    def test_the_votes_fit_the_uplink(self):
        # A vote is -1, 0 or 1, which takes log2(3) bits.
        testing.assert_payload(self.process, bits={"value/*": 1.58}, max_up="1.6 kB")

    def test_the_momentum_stays_at_the_server(self):
        sent = fedcount.payload(self.process)
        self.assertEqual(sent.held.where(placement="server").bytes, 4 * PARAMETERS + 4)
        self.assertEqual(sent.held.where(placement="clients").bytes, 4 * PARAMETERS)
        self.assertEqual(sent.never_sent.bytes, 4 * PARAMETERS)
        self.assertEqual(sent.down.bytes, 4)


if __name__ == "__main__":
    absltest.main()
