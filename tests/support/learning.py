"""TFF's models, and what its compiler says that a round sends."""

import keras
import tensorflow as tf
from tensorflow_federated.python.core.impl.types import type_analysis

from tests.support import keras_models
from tests.support.live import lang as tff

SPEC = (tf.TensorSpec([None, 4]), tf.TensorSpec([None], tf.int32))


def variable_model(build=keras_models.small, spec=SPEC):
    loss = keras.losses.SparseCategoricalCrossentropy()
    metrics = [keras.metrics.SparseCategoricalAccuracy()]
    return tff.learning.models.from_keras_model(
        build(), loss=loss, input_spec=spec, metrics=metrics
    )


def reconstruction_model():
    """The first layer, of 4 × 6 + 6 weights, is global."""
    model = keras_models.small()
    return tff.learning.models.ReconstructionModel.from_keras_model_and_layers(
        model, global_layers=model.layers[:1], local_layers=model.layers[1:], input_spec=SPEC
    )


def _tensors(type_spec):
    found = []
    type_analysis.count_tensors_in_type(type_spec, found.append)
    return sorted((tensor.dtype.name, tensor.shape) for tensor in found)


def compiled(form):
    """Returns the tensors of a MapReduceForm that go down, up, and up through a secure sum."""
    _, *secure = up = form.work.type_signature.result
    down = form.prepare.type_signature.result
    return _tensors(down), _tensors(up), _tensors(tff.StructType(secure))


def counted(sent):
    sides = (sent.down, sent.up, sent.up.where(lambda tensor: tensor.secure))
    return tuple(sorted((tensor.dtype, tensor.shape) for tensor in side) for side in sides)
