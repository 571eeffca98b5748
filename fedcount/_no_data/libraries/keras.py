"""Keras and TensorFlow."""

import functools
import inspect
import sys
from typing import Any

import numpy as np

from fedcount._no_data import marks, skipping
from fedcount._no_data.skipping import Action, Call, Library
from fedcount._no_data.state import STATE
from fedcount._no_data.unknown import change, number, unknown

_REPORT_THE_RATE = frozenset(["ReduceLROnPlateau", "LearningRateScheduler"])


def rule(call: Call) -> Action | None:
    reads = ".datasets." in call.module or call.name.endswith("_dataset_from_directory")
    if reads and call.library in ("keras", "tf_keras"):
        return skipping.data
    if ".applications." in call.module and "weights" in inspect.signature(call.function).parameters:
        return lambda: marks.mark(call.run(weights=None))
    if call.name in ("fit", "evaluate") and _is_model(call.owner) and call.unknowns:
        return functools.partial(_keras_outcome, call)
    if (call.library, call.name) == ("tensorflow", "gradient") and call.unknowns:
        return functools.partial(_tensorflow_gradients, call)
    return None


def _is_model(value: Any) -> bool:
    return hasattr(type(value), "trainable_weights") and hasattr(type(value), "get_weights")


def _parts(value: Any) -> Any:
    return (
        (list(value.weights) if getattr(value, "built", False) else [])
        if _is_model(value)
        else None
    )


def _perturb(thing: Any) -> bool | None:
    if _is_model(thing):
        if not thing.built:  # The skipped call would have built it, as wide as the data.
            change(thing)
        elif STATE.party.once("perturb", thing):
            marks.perturb(list(thing.weights))
    elif marks.has_dtype(thing, "float") and hasattr(thing, "assign_add"):
        thing.assign_add(marks.noise_like(np.asarray(thing.numpy())))
    return None


def _keras_outcome(call: Call) -> Any:
    """Apps look for names in what Keras reports, and send those that they find."""
    model, outcome = call.owner, skipping.skip(call)
    given = inspect.signature(call.function).bind_partial(*call.args, **call.kwargs).arguments
    config = model.get_compile_config() or {}
    metrics = config.get("metrics") or []
    loss = config.get("loss") or ""  # One that is an object is a dict here.
    simple = isinstance(metrics, list) and (isinstance(loss, str) or "class_name" in loss)
    # Keras 3 keeps the metrics of an earlier `compile` where a later one names none.
    simple &= bool(metrics or getattr(model, "_compile_metrics", None) is None)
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
        values = [number(STATE.number()) for _ in names]
        if given.get("return_dict"):
            return dict(zip(names, values, strict=True))
        return values if metrics else values[0]
    if given.get("validation_data") is not None or given.get("validation_split"):
        names += [f"val_{name}" for name in names]
    epochs = given.get("epochs", 1) - given.get("initial_epoch", 0)
    if {type(one).__name__ for one in given.get("callbacks") or ()} & _REPORT_THE_RATE:
        names.append("learning_rate")
    if marks.source_of(epochs):
        return outcome
    history = {name: [number(STATE.number()) for _ in range(epochs)] for name in names}
    if given.get("callbacks") or given.get("validation_freq", 1) != 1:
        # A callback may stop early.
        for values in history.values():
            change(values)
    outcome.history = history
    return outcome


def _tensorflow_gradients(call: Call) -> Any:
    tf, sources = sys.modules["tensorflow"], call.argument(1, "sources")
    if marks.holds_unknown(sources):
        return unknown("result")
    marks.perturb(sources)
    made = tf.nest.map_structure(lambda one: tf.constant(marks.noise_like(one.numpy())), sources)
    return marks.mark(made)


LIBRARY = Library(rule, parts=_parts, perturb=_perturb)
