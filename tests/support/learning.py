"""TFF's models, and what its compiler says that a round sends."""

import collections
import functools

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


def reconstruction_model(build=keras_models.small, spec=SPEC, shared=1):
    """The first `shared` layers are global."""
    model = build()
    return tff.learning.models.ReconstructionModel.from_keras_model_and_layers(
        model,
        global_layers=model.layers[:shared],
        local_layers=model.layers[shared:],
        input_spec=spec,
    )


def _count_batches(model, data, *_):
    return collections.OrderedDict(batches=data.reduce(0, lambda count, _: count + 1))


def algorithms(model_fn, reconstruction_fn):
    """Returns, for each builder in `tff.learning.algorithms`, a function that calls it."""
    sgd = tff.learning.optimizers.build_sgdm
    loss = {"loss_fn": keras.losses.SparseCategoricalCrossentropy}
    personalizers = collections.OrderedDict(plain=lambda: _count_batches)
    calls = {
        "build_weighted_fed_avg": ((model_fn, sgd(0.1)), {}),
        "build_unweighted_fed_avg": ((model_fn, sgd(0.1)), {}),
        "build_weighted_fed_avg_with_optimizer_schedule": ((model_fn, lambda _: 0.1, sgd), {}),
        "build_weighted_fed_prox": ((model_fn, 0.1, sgd(0.1)), {}),
        "build_unweighted_fed_prox": ((model_fn, 0.1, sgd(0.1)), {}),
        "build_weighted_mime_lite": ((model_fn, sgd(0.1, 0.9)), {}),
        "build_unweighted_mime_lite": ((model_fn, sgd(0.1, 0.9)), {}),
        "build_mime_lite_with_optimizer_schedule": ((model_fn, lambda _: 0.1, sgd(0.1, 0.9)), {}),
        "build_fed_sgd": ((model_fn,), {}),
        "build_fed_eval": ((model_fn,), {}),
        "build_fed_recon": ((reconstruction_fn,), loss),
        "build_fed_recon_eval": ((reconstruction_fn,), loss),
        "build_fed_kmeans": ((10, (784,)), {"random_seed": (1, 2)}),
        "build_personalization_eval_computation": ((model_fn, personalizers, _count_batches), {}),
    }
    return {
        name: functools.partial(getattr(tff.learning.algorithms, name), *arguments, **options)
        for name, (arguments, options) in calls.items()
    }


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
