"""Learning algorithms and random programs, against TFF's own compiler."""

import functools
import random

import numpy as np
import tensorflow as tf
from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, keras_models, learning
from tests.support.live import at_clients, at_server, tensor
from tests.support.live import lang as tff

algorithms = tff.learning.algorithms
sgd = tff.learning.optimizers.build_sgdm
model_fn = learning.variable_model
BUILDERS = learning.algorithms(model_fn, learning.reconstruction_model)


def random_program(chance):
    """Broadcasts, mixes and aggregates, then drops some results and repeats some calls."""
    sizes = [chance.randint(1, 50) for _ in range(3)]
    server = at_server([tensor(size, dtype=np.int32) for size in sizes])
    clients = at_clients(tensor(dtype=np.int32))
    add = tff.tensorflow.computation(lambda a, b: tf.nest.flatten(a)[0] + b)
    uploads = [
        tff.federated_sum,
        tff.federated_max,
        tff.federated_min,
        lambda value: tff.federated_secure_sum(value, 100),
        lambda value: tff.federated_secure_sum_bitwidth(value, 7),
    ]

    def step(state, data):
        results = []
        for _ in range(chance.randint(1, 3)):
            part = chance.choice([state, state[1], state[2]])
            mixed = tff.federated_map(add, (tff.federated_broadcast(part), data))
            results.append(chance.choice(uploads)(chance.choice([mixed, data])))
        return results

    steps = [tff.federated_computation(step, server, clients) for _ in range(2)]

    def one_round(state, data):
        results = [result for _ in range(3) for result in chance.choice(steps)(state, data)]
        return state, tff.federated_zip(chance.sample(results, chance.randint(1, len(results))))

    return tff.federated_computation(one_round, server, clients)


class AlgorithmsTest(base.TestCase):
    def test_every_algorithm_is_tested(self):
        self.assertCountEqual(
            BUILDERS, [name for name in dir(algorithms) if name.startswith("build")]
        )

    @parameterized.parameters(*BUILDERS)
    def test_algorithm(self, name):
        process = compilable = BUILDERS[name]()
        if isinstance(process, tff.Computation):
            compilable = tff.federated_computation(
                lambda weights, data: (weights, process(weights, data)),
                *process.type_signature.parameter,
            )
        form = fedcount.map_reduce_form(compilable)
        self.assertEqual(learning.counted(fedcount.payload(process)), learning.compiled(form))

    @parameterized.parameters(range(12))
    def test_random_programs(self, seed):
        program = random_program(random.Random(seed))
        form = fedcount.map_reduce_form(program)
        self.assertEqual(learning.counted(fedcount.payload(program)), learning.compiled(form))

    def test_rows_have_the_computations_names_in_every_build(self):
        first, second = (
            fedcount.payload(algorithms.build_weighted_fed_avg(model_fn, sgd(0.1)))
            for _ in range(2)
        )
        self.assertEqual(first, second)
        self.assertEqual(
            first.down.where(
                path="state/global_model_weights/trainable/?", trainable=True
            ).elements,
            63,
        )
        self.assertEqual(first.up.where(path="update/?").elements, 63)
        self.assertEqual(first.up.where(path="update_weight").elements, 1)
        self.assertEqual(first.up.where(path="metrics/client_work/train/*").elements, 6)

    def test_what_tff_once_measured_on_a_running_round(self):
        spec = (tf.TensorSpec([None, 28, 28, 1]), learning.SPEC[1])
        cnn = functools.partial(model_fn, keras_models.mcmahan_cnn, spec)
        for aggregator, up in [(None, "507.62"), (tff.learning.compression_aggregator(), "146.47")]:
            process = algorithms.build_weighted_fed_avg(cnn, sgd(0.1), model_aggregator=aggregator)
            fedcount.save_computation(process, "cnn.pb")
            self.assertRegex(
                self.output("payload", "cnn.pb", "--clients", 10), f"507.62 Mibit +{up} Mibit"
            )


if __name__ == "__main__":
    absltest.main()
