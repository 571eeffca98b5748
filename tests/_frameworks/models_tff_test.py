import keras
from absl.testing import absltest

import fedcount
from tests.support import keras_models, learning
from tests.support.live import lang as tff
from tests.support.live import tensor


def functional_model():
    return tff.learning.models.functional_model_from_keras(
        keras_models.mixed_dtypes, keras.losses.MeanSquaredError(), learning.SPEC
    )


class ModelsTest(absltest.TestCase):
    def test_each_kind_and_a_function_that_returns_it(self):
        kinds = [
            (learning.variable_model, 63),
            (learning.reconstruction_model, 4 * 6 + 6),
            (functional_model, 4 * 5 + 5 + 5 * 3 + 3),
            (lambda: learning.variable_model(keras_models.tied), 20 + 25 + 30 + 36),
        ]
        for model_fn, expected in kinds:
            for model in (model_fn, model_fn()):
                self.assertEqual(fedcount.parameter_count_from_model(model)["parameters"], expected)

    def test_an_unbuilt_model_inside_is_an_error(self):
        with self.assertRaisesRegex(fedcount.FedcountError, "not built"):
            fedcount.describe(learning.variable_model(keras_models.Subclassed))

    def test_a_computation_is_never_called(self):
        process = tff.aggregators.SumFactory().create(tensor())
        with self.assertRaises(TypeError):
            fedcount.parameter_count_from_model(process.initialize)
        self.assertEqual(fedcount.describe(process), fedcount.describe(process.next.type_signature))


if __name__ == "__main__":
    absltest.main()
