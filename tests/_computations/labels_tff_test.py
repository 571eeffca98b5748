"""The labels of rows whose paths don't say what they are. The names are from TFF's source."""

import collections

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from tensorflow_federated.python.analytics.hierarchical_histogram import hierarchical_histogram_lib

import fedcount
from tests.support import keras_models, learning
from tests.support.live import at_clients, at_server, tensor
from tests.support.live import lang as tff

local = tff.tensorflow.computation


def labels(side):
    return {tensor.path: tensor.label for tensor in side}


class LabelsTest(absltest.TestCase):
    def test_select(self):
        def body(table, keys):
            gather = local(lambda rows, key: tf.gather(rows, key), tensor(9, 4), np.int32)
            doubled = tff.federated_map(local(lambda keys: 2 * keys), keys)
            return tff.federated_select(doubled, tff.federated_value(9, tff.SERVER), table, gather)

        keys = at_clients(tensor(3, dtype=np.int32))
        sent = fedcount.payload(tff.federated_computation(body, at_server(tensor(9, 4)), keys))
        self.assertEqual([t.label for t in sent.up], ["the keys that select the slices"])
        self.assertEqual(labels(sent.down), {"table": "one slice for each key"})

    def test_heavy_hitters(self):
        sent = fedcount.payload(
            tff.analytics.heavy_hitters.iblt.build_iblt_computation(capacity=10)
        )
        self.assertEqual(
            labels(sent.up),
            {
                "clients": "the constant 1, to count the clients",
                "federated_sum": "goes into sketch; named after its intrinsic",
                "federated_sum#2": "goes into count_tensor; named after its intrinsic",
            },
        )

    def test_a_histograms_bounds(self):
        histogram = hierarchical_histogram_lib.build_hierarchical_histogram_computation(
            0.0, 1.0, num_bins=4, max_records_per_user=7
        )
        self.assertContainsSubset(
            [
                "the constant 7, used as secure_upper_threshold; named after what it feeds",
                "the constant -7, used as secure_lower_threshold; named after what it feeds",
            ],
            labels(fedcount.payload(histogram).down).values(),
        )

    def test_secure_metrics_which_tff_regroups_by_dtype_and_sorts(self):
        metrics = collections.OrderedDict(
            zebra=[tensor(3), tensor(5)], seen=[tensor(7, dtype=np.int32)], apple=[tensor(2)]
        )
        finalizers = collections.OrderedDict((name, lambda parts: parts[0]) for name in metrics)
        summed = tff.learning.metrics.secure_sum_then_finalize(finalizers)
        program = tff.federated_computation(lambda metrics: summed(metrics), at_clients(metrics))
        self.assertEqual(
            {tensor.shape: tensor.label for tensor in fedcount.payload(program).up if tensor.shape},
            {
                (3,): "computed from zebra/0",
                (5,): "computed from zebra/1",
                (7,): "computed from seen/0",
                (2,): "computed from apple/0",
            },
        )

    def test_a_value_with_two_sources_is_not_given_one(self):
        def body(data):
            named = tff.federated_map(local(lambda x: {"a": x + 1, "b": x + 2}), data)
            regroup = local(lambda v: {"parts": [v["a"] * v["b"], -v["b"]]})
            return tff.federated_sum(tff.federated_map(regroup, named)["parts"])

        sent = fedcount.payload(tff.federated_computation(body, at_clients(tensor(2))))
        self.assertEqual([tensor.label for tensor in sent.up], [None, "computed from b"])

    def test_a_random_number_is_no_constant(self):
        def body():
            drawn = tff.federated_eval(local(lambda: tf.random.uniform([], 1, 2)), tff.CLIENTS)
            return tff.federated_sum(drawn)

        self.assertIsNone(fedcount.payload(tff.federated_computation(body)).up[0].label)

    def test_what_crosses_again(self):
        def body(x, weight):
            return tff.federated_broadcast(tff.federated_mean(x, weight))

        types = at_clients(tensor(2)), at_clients(tensor())
        sent = fedcount.payload(tff.federated_computation(body, *types))
        self.assertEqual(labels(sent.up), {"x": None, "weight": "the weight in a mean"})
        self.assertEqual(labels(sent.down), {"x": "the result of federated_weighted_mean"})

    def test_mimes_gradients_and_momentum(self):
        momentum = tff.learning.optimizers.build_sgdm(0.1, 0.9)
        mime = tff.learning.algorithms.build_weighted_mime_lite(learning.variable_model, momentum)
        sent = fedcount.payload(mime, model=keras_models.small)
        self.assertEqual(
            labels(sent.up)["state/client_work/0/4"],
            "out/kernel; goes into aggregate_gradient; named after what it feeds",
        )
        self.assertEqual(labels(sent.up)["update/4"], "out/kernel")
        self.assertEqual(labels(sent.down)["state/client_work/0/accumulator/2"], "norm/gamma")

    def test_a_models_names_through_aggregators(self):
        model = keras_models.small()
        names = [weight.name.removesuffix(":0") for weight in model.trainable_weights]
        value_type = [np.zeros(weight.shape, "float32") for weight in model.trainable_weights]
        tools = tff.aggregators
        for factory, expected in [
            (tools.SecureSumFactory(1.0), names),
            (tools.HadamardTransformFactory(), names),
            (tools.EncodedSumFactory.quantize_above_threshold(8, 20), [names[0], *names]),
        ]:
            sent = fedcount.payload(factory, value_type, model=model)
            self.assertEqual([t.label for t in sent.up.where(path="value*")], expected)
        with self.assertRaisesRegex(fedcount.FedcountError, r"value \[63\]"):
            fedcount.payload(tools.concat_factory(tools.SumFactory()), value_type, model=model)


if __name__ == "__main__":
    absltest.main()
