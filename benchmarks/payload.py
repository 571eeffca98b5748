"""`payload` beside compiling the `MapReduceForm` of the same live process."""

import statistics
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff

import fedcount
from benchmarks import measure


def small() -> tf.keras.Model:
    layers = tf.keras.layers
    stack = [layers.Dense(64, "relu"), layers.BatchNormalization(), layers.Dense(10, "softmax")]
    return tf.keras.Sequential([tf.keras.Input([784]), *stack])


def mobilenet() -> tf.keras.Model:
    return tf.keras.applications.MobileNetV2([96, 96, 3], weights=None, classes=10)


def fed_avg(build: Callable[[], tf.keras.Model], **options: Any) -> Any:
    def model_fn() -> Any:
        model = build()
        spec = (tf.TensorSpec(model.input_shape), tf.TensorSpec([None], tf.int32))
        loss = tf.keras.losses.SparseCategoricalCrossentropy()
        metrics = [tf.keras.metrics.SparseCategoricalAccuracy()]
        return tff.learning.models.from_keras_model(
            model, loss=loss, input_spec=spec, metrics=metrics
        )

    optimizer = tff.learning.optimizers.build_sgdm(0.1)
    return tff.learning.algorithms.build_weighted_fed_avg(model_fn, optimizer, **options)


PROCESSES = {
    "FedAvg, small model": lambda: fed_avg(small),
    "secure FedAvg, small model": lambda: fed_avg(
        small,
        model_aggregator=tff.learning.secure_aggregator(),
        metrics_aggregator=tff.learning.metrics.secure_sum_then_finalize,
    ),
    "FedAvg, MobileNetV2": lambda: fed_avg(mobilenet),
}


def times(process: Any) -> list[float]:
    compile_form = tff.backends.mapreduce.get_map_reduce_form_for_computation
    return measure.seconds(
        lambda: compile_form(process.next), lambda: fedcount.payload(process).up.bytes, repeats=3
    )


def rows() -> Iterator[list[str]]:
    ratios = []
    for name, build in PROCESSES.items():
        theirs, ours = times(build())
        ratios.append(theirs / ours)
        yield [name, measure.time_text(theirs), measure.time_text(ours), f"{ratios[-1]:,.0f}×"]
    yield ["geometric mean", "", "", f"{statistics.geometric_mean(ratios):,.0f}×"]


def main() -> None:
    measure.table("What a round sends", ["process", "TFF's compiler", "fedcount", "faster"], rows())
