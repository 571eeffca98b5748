"""Keras and TensorFlow."""

import functools
import inspect
import sys
from typing import Any

from fedcount._no_data import skipping, weights
from fedcount._no_data.skipping import Action, Call
from fedcount._no_data.unknown import UnknownFloat, holds_unknown, is_unknown, unknown
from fedcount._no_data.world import WORLD


def rule(call: Call) -> Action | None:
    reads = ".datasets." in call.module or call.name.endswith("_dataset_from_directory")
    if reads and call.library in ("keras", "tf_keras"):
        return skipping.data
    if ".applications." in call.module and "weights" in inspect.signature(call.function).parameters:
        return functools.partial(call.run, weights=None)
    if call.name in ("fit", "evaluate") and weights.is_keras_model(call.owner) and call.unknowns:
        return functools.partial(_keras_outcome, call)
    if (call.library, call.name) == ("tensorflow", "gradient") and call.unknowns:
        return functools.partial(_tensorflow_gradients, call)
    return None


def _keras_outcome(call: Call) -> Any:
    """Apps look for names in what Keras reports, and send those that they find."""
    model, outcome = call.owner, skipping.skip(call)
    given = inspect.signature(call.function).bind_partial(*call.args, **call.kwargs).arguments
    config = model.get_compile_config() or {}
    metrics = config.get("metrics") or []
    simple = isinstance(metrics, list) and not isinstance(config.get("loss"), list | dict)
    own_steps = not type(model).train_step.__module__.startswith(("keras.", "tf_keras."))
    if not config or not simple or own_steps or config.get("weighted_metrics"):
        return outcome
    names: list[Any] = ["loss"]
    for metric in metrics:
        settings = metric.get("config") if isinstance(metric, dict) else None
        names.append(settings.get("name") if isinstance(settings, dict) else metric)
    if not all(isinstance(name, str) for name in names):
        return outcome
    if call.name == "evaluate":
        values = [UnknownFloat(WORLD.number()) for _ in names]
        if given.get("return_dict"):
            return dict(zip(names, values, strict=True))
        return values if metrics else values[0]
    if given.get("validation_data") is not None or given.get("validation_split"):
        names += [f"val_{name}" for name in names]
    epochs = given.get("epochs", 1) - given.get("initial_epoch", 0)
    if any(map(_reports_rate, given.get("callbacks") or ())):
        names.append("learning_rate")
    if is_unknown(epochs):
        return outcome
    history = {name: [UnknownFloat(WORLD.number()) for _ in range(epochs)] for name in names}
    if given.get("callbacks") or given.get("validation_freq", 1) != 1:
        # A callback may stop early.
        for values in history.values():
            WORLD.change(values)
    outcome.history = history
    return outcome


def _reports_rate(callback: Any) -> bool:
    return type(callback).__name__ in ("ReduceLROnPlateau", "LearningRateScheduler")


def _tensorflow_gradients(call: Call) -> Any:
    tf, sources = sys.modules["tensorflow"], call.argument(1, "sources")
    if holds_unknown(sources):
        return unknown("result")
    return tf.nest.map_structure(lambda one: tf.constant(weights.noise_like(one.numpy())), sources)
