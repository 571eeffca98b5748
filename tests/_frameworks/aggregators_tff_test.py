"""Aggregators, against TFF's own compiler."""

import collections
import random

import numpy as np
from absl.testing import absltest, parameterized
from tensorflow_federated.python.analytics.heavy_hitters.iblt import iblt_factory

import fedcount
from fedcount import testing
from tests.support import base, keras_models, learning
from tests.support.live import at_clients, at_server, tensor
from tests.support.live import lang as tff

aggregators = tff.aggregators
VALUE = "float32[200,300]"


def random_factory(chance):
    factory = chance.choice(
        [
            aggregators.SumFactory,
            lambda: aggregators.SecureSumFactory(2.0),
            lambda: aggregators.EncodedSumFactory.quantize_above_threshold(chance.randint(1, 8), 9),
            lambda: aggregators.DifferentiallyPrivateFactory.gaussian_fixed(1.0, 10, 1.0),
        ]
    )()
    for wrap in chance.sample(
        [aggregators.HadamardTransformFactory, aggregators.concat_factory], chance.randrange(2)
    ):
        factory = wrap(factory)
    factory = chance.choice(
        [aggregators.MeanFactory, aggregators.UnweightedMeanFactory, lambda same: same]
    )(factory)
    for wrap in chance.sample(
        [aggregators.clipping_factory, aggregators.zeroing_factory], chance.randrange(3)
    ):
        adaptive = aggregators.PrivateQuantileEstimationProcess.no_noise(1.0, 0.8, 0.2)
        factory = wrap(chance.choice([1.0, adaptive]), factory)
    return factory


class AggregatorsTest(base.TestCase):
    @parameterized.named_parameters(
        ("robust", tff.learning.robust_aggregator, 60_007),
        ("dp", lambda: tff.learning.dp_aggregator(1.0, 100), 60_004),
        ("secure", tff.learning.secure_aggregator, 60_020),
        ("compression", tff.learning.compression_aggregator, 17_152),
        ("ddp", lambda: tff.learning.ddp_secure_aggregator(1.0, 100), 65_553),
    )
    def test_default_aggregators(self, factory, scalars):
        form = testing.assert_aggregated_scalar_count(
            factory(), scalars + 1, scalars, value_type=VALUE
        )
        self.assertEqual(
            learning.counted(fedcount.payload(factory(), VALUE)), learning.compiled(form)
        )

    @parameterized.parameters(range(10))
    def test_random_compositions(self, seed):
        chance = random.Random(seed)
        factory = random_factory(chance)
        shapes = [
            [chance.randint(1, 9) for _ in range(chance.randrange(3))]
            for _ in range(chance.randint(1, 3))
        ]
        value_type = tff.to_type([tensor(*shape) for shape in shapes])
        form = fedcount.map_reduce_form(factory, value_type)
        self.assertEqual(
            learning.counted(fedcount.payload(factory, value_type)), learning.compiled(form)
        )

    def test_a_modular_sum_is_as_wide_as_its_modulus(self):
        for modulus, bits in [(256, 8), (257, 9)]:
            sent = fedcount.payload(aggregators.SecureModularSumFactory(modulus), "int32[10]")
            self.assertEqual([(t.path, t.bits) for t in sent.up], [("value", bits)])

    def test_scalar_count_and_its_assertion(self):
        process = aggregators.MeanFactory().create(tensor(9), tensor())
        self.assertEqual(fedcount.aggregated_scalar_count(process), 10)
        with self.assertRaisesRegex(AssertionError, "10 scalars .* too many: expected 0 <= n < 10"):
            testing.assert_aggregated_scalar_count(process, 10)
        with self.assertRaisesRegex(AssertionError, "10 scalars .* too few"):
            testing.assert_aggregated_scalar_count(process, 20, 11)

    def test_an_unknown_size_is_never_a_bare_number(self):
        reduce = tff.tensorflow.computation(lambda total, _: total, np.int32, tensor(None))
        add = tff.tensorflow.computation(lambda a, b: a + b, np.int32, np.int32)
        same = tff.tensorflow.computation(lambda a: a, np.int32)
        open_ended = tff.federated_computation(
            lambda s, x: (s, tff.federated_aggregate(x, 0, reduce, add, same)),
            at_server(()),
            at_clients(tensor(None)),
        )
        with self.assertRaisesRegex(fedcount.FedcountError, "unknown"):
            fedcount.aggregated_scalar_count(open_ended)
        with self.assertRaisesRegex(AssertionError, "unprovable"):
            testing.assert_aggregated_scalar_count(open_ended, 100)

    def test_the_form_doubles_an_unweighted_mean(self):
        mean = tff.federated_computation(
            lambda s, x: (s, tff.federated_mean(x)), at_server(()), at_clients(tensor(9))
        )
        self.assertEqual(
            (fedcount.aggregated_scalar_count(mean), fedcount.payload(mean).up.elements), (18, 9)
        )

    def test_what_the_compiler_refuses_points_to_payload(self):
        with self.assertRaisesRegex(fedcount.FedcountError, "`payload` may count it"):
            fedcount.map_reduce_form(tff.federated_computation(lambda x: x, at_server(tensor())))


class ValueTypeTest(base.TestCase):
    def up(self, value_type):
        return fedcount.payload(aggregators.SumFactory(), value_type).up

    def test_a_type_its_text_and_arrays_agree(self):
        nest = collections.OrderedDict(
            w=[np.zeros([2, 3], np.float32), np.zeros(4, np.int64)], b=np.float16(0)
        )
        text = "<w=<float32[2,3],int64[4]>,b=float16>"
        live = tff.to_type(
            collections.OrderedDict(w=[tensor(2, 3), tensor(4, dtype=np.int64)], b=np.float16)
        )
        for value_type in (nest, text, live, at_clients(live), fedcount.describe(text)):
            self.assertEqual(
                [(t.path, t.bytes) for t in self.up(value_type)],
                [("value/w/0", 24), ("value/w/1", 32), ("value/b", 2)],
            )
        fedcount.save_computation(aggregators.SumFactory(), "sum.pb", text)
        self.assertEqual(fedcount.payload("sum.pb").up, self.up(live))

    def test_a_model_means_its_trainable_weights(self):
        model = keras_models.trained(keras_models.small(), "adam")
        model.save("model.keras")
        file = self.folder / "model.keras"
        for value_type in (
            model,
            keras_models.small,
            learning.variable_model,
            file,
            fedcount.read(file),
        ):
            self.assertEqual(self.up(value_type).elements, 63)
        model.save_weights("weights.h5")
        sent = fedcount.payload(aggregators.SumFactory(), self.folder / "weights.h5")
        self.assertEqual(sent.up.elements, 75)
        self.assertIn("doesn't say which weights are trainable", sent.warnings[0])

    def test_a_dict_with_the_names_of_buffers_counts_whole_as_its_inventory_does(self):
        arrays = {"bn.weight": np.ones(2, "f4"), "bn.running_mean": np.ones(3, "f4")}
        for value_type in (arrays, fedcount.describe(arrays)):
            self.assertEqual(self.up(value_type).elements, 5)

    def test_a_source_and_its_inventory_agree_or_say_why_not(self):
        np.savez("m.npz", w=np.ones(10, "f4"), ids=np.ones(1000, "i8"))
        file, held = self.folder / "m.npz", fedcount.read("m.npz")
        report = self.write("m.json", self.output("count", file, "--json"))
        for value_type in (file, held, report):
            self.assertEqual(self.up(value_type).bytes, 40)
        bare = fedcount.payload(aggregators.SumFactory(), fedcount.Inventory(held))
        self.assertEqual(bare.up.bytes, 8040)
        self.assertRegex(bare.warnings[0], "whether it is a whole model.*not ids")
        text = "<w=float32[10],ids=int64[1000]>"
        typed = fedcount.payload(aggregators.SumFactory(), fedcount.describe(text))
        self.assertEqual((typed.up.bytes, typed.warnings), (8040, ()))
        flagged = fedcount.describe("<trainable=float32[3],non_trainable=float32[9]>")
        sent = fedcount.payload(aggregators.SumFactory(), flagged)
        self.assertEqual(sent.up.elements, 3)
        self.assertIn("only its floating-point trainable weights", sent.warnings[0])

    def test_the_command_takes_a_factory_and_a_model_file(self):
        keras_models.small().save("model.keras")
        self.write(
            "means.py", "import tensorflow_federated as tff\nmean = tff.aggregators.MeanFactory\n"
        )
        report = self.json(
            "payload", "means.py:mean", "--value-type", "model.keras", "--save", "mean.pb"
        )
        self.assertEqual(report["up"]["elements"], 63 + 1)
        self.assertEqual(self.json("payload", "mean.pb"), report)
        compared = self.json("compare", "mean.pb", "means.py:mean", "--value-type", "float32[31]")
        self.assertEqual(compared["entries"][1]["ratio"]["up"], 0.5)
        self.write(
            "fedcount.toml",
            '[[budget]]\nsource="means.py:mean"\nvalue_type="model.keras"\nmax_up=255',
        )
        self.assertEqual(self.run_command("check").code, 1)
        self.assert_refused("needs a value type", "payload", "means.py:mean")
        self.assert_refused("holds no tensors", "count", "means.py:mean")

    def test_type_text_may_be_a_sequence(self):
        factory = iblt_factory.IbltFactory(capacity=10, string_max_bytes=10, repetitions=3)
        element = collections.OrderedDict(key=np.str_, value=tensor(1, dtype=np.int64))
        live = fedcount.payload(factory, tff.SequenceType(element))
        self.assertEqual(fedcount.payload(factory, "<key=str,value=int64[1]>*"), live)

    def test_an_inventory_keeps_what_has_no_flag(self):
        self.assertEqual(
            self.up(fedcount.describe("<trainable=float32[3],extra=float32[9]>")).elements, 12
        )

    def test_bad_value_types(self):
        for value_type, message in [
            ("<>", "no tensors"),
            ("<a=T>", "dtype T"),
            ("str[3]", "can't aggregate"),
        ]:
            with self.assertRaisesRegex(fedcount.FedcountError, message):
                self.up(value_type)
        with self.assertRaisesRegex(fedcount.FedcountError, "can't aggregate"):
            fedcount.payload(aggregators.HadamardTransformFactory(), "float32[0]")


if __name__ == "__main__":
    absltest.main()
