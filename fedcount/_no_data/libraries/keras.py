"""Keras and TensorFlow."""

import functools
import inspect
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedcount._no_data import callbacks, marks, parties, skipping
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER
from fedcount._no_data.library_call import Call
from fedcount._no_data.library_hooks import Action, Library
from fedcount._no_data.made_up import number
from fedcount._no_data.names import ANY, Table, listing
from fedcount._no_data.outcomes import Gives
from fedcount._no_data.unknown import Unknown, data, make_unknown, named, unknown

_LAYERS = "keras.layers.Layer tf_keras.layers.Layer"
_OPTIMIZERS = "keras.optimizers.Optimizer tf_keras.optimizers.Optimizer"
_TENSORS = "tensorflow.Tensor tensorflow.Variable keras.Variable"
_REDUCTIONS = "reduce_sum reduce_max reduce_min"
# The positions of the arguments whose values have no say in the result's shapes and dtypes.
_SAFE = Table[Sequence[int]](
    ((), _LAYERS, "get_weights count_params summary get_config to_json get_layer build pop"),
    ((), _LAYERS, "reset_metrics reset_states get_state_tree get_compile_config"),
    ((0,), _LAYERS, "__call__ call add add_loss set_state_tree"),
    (ANY, _LAYERS, "set_weights compile train_on_batch test_on_batch"),
    ((0, 1), _LAYERS, "predict predict_on_batch evaluate"),
    ((0,), "keras.models tf_keras.models", "clone_model"),
    (ANY, _OPTIMIZERS, "apply_gradients apply"),
    (ANY, _TENSORS, "numpy assign assign_add assign_sub"),
    (
        (0,),
        "tensorflow",
        f"{_REDUCTIONS} reduce_mean norm constant convert_to_tensor Variable cast",
    ),
    ((0,), "tensorflow", "reshape concat stack identity argsort sort transpose squeeze"),
    (ANY, "tensorflow", "add subtract multiply divide abs sqrt square sign maximum minimum"),
    (ANY, "tensorflow", "add_n matmul clip_by_value clip_by_norm clip_by_global_norm"),
    ((0, 1), "tensorflow", "gather"),
    ((0,), "tensorflow.math", "top_k"),
    (ANY, "tensorflow.nest", "map_structure flatten pack_sequence_as"),
    ((0,), "keras.ops", "convert_to_numpy convert_to_tensor sum mean abs sqrt square cast reshape"),
)
_OF_SHAPE = listing((_LAYERS, "get_config"), ("tensorflow", "zeros_like ones_like size shape"))
_KEEP_MODELS = listing(
    (_LAYERS, "__call__ call fit evaluate predict train_on_batch test_on_batch predict_on_batch"),
    (_LAYERS, "compile set_weights load_weights save save_weights summary"),
)
_GIVES = Table(
    (Gives.REDUCTION, "tensorflow", _REDUCTIONS),
    (Gives.FLOAT_REDUCTION, "tensorflow", "reduce_mean norm"),
    (Gives.CONVERSION, "tensorflow", "cast constant convert_to_tensor"),
    (Gives.ARRAY, _LAYERS, "predict predict_on_batch"),
    (Gives.ARRAY, "keras.losses.Loss tf_keras.losses.Loss", "__call__"),
)
_REPORT_THE_RATE = frozenset(["ReduceLROnPlateau", "LearningRateScheduler"])


def rule(call: Call) -> Action | None:
    reads = ".datasets." in call.module or call.name.endswith("_dataset_from_directory")
    if reads and call.library in ("keras", "tf_keras"):
        return data
    if ".applications." in call.module and "weights" in inspect.signature(call.function).parameters:
        return lambda: marks.mark(call.run(weights=None))
    if call.name in ("fit", "evaluate") and _is_model(call.owner) and call.marked:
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


def _memory(value: Any) -> object | None:
    """Returns the object that carries a symbolic tensor's mark, or None for anything else.

    A symbolic tensor has no values, so it gets an object that no mark stays on.
    """
    return object() if type(value).__name__ == "KerasTensor" else None


def _perturb(thing: Any) -> bool | None:
    if _is_model(thing):
        if not thing.built:  # The skipped call would have built it, as wide as the data.
            make_unknown(thing)
        elif parties.current().is_first_time("perturb", thing):
            marks.perturb(list(thing.weights))
    elif marks.has_dtype(thing, "float") and hasattr(thing, "assign_add"):
        thing.assign_add(marks.noise_like(np.asarray(thing.numpy())))
    return None


def _keras_outcome(call: Call) -> Any:
    """Skips a model's call, and returns its report with the names that it would have.

    Programs look for names in what Keras reports, and send those that they find.
    """
    model, outcome = call.owner, skipping.skip(call)
    given = inspect.signature(call.function).bind_partial(*call.args, **call.kwargs).arguments
    for callback in given.get("callbacks") or ():
        _run_callback(callback)
    if isinstance(outcome, Unknown):
        named(outcome, f"keras.Model.{call.name}()")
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
        values = [number(GUESSES.number()) for _ in names]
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
    history = {name: [number(GUESSES.number()) for _ in range(epochs)] for name in names}
    if given.get("callbacks") or given.get("validation_freq", 1) != 1:
        # A callback may stop early.
        for values in history.values():
            make_unknown(values)
    outcome.history = history
    return outcome


def _run_callback(callback: Any) -> None:
    """Runs the program's hooks for what they keep. Keras lets none reshape a built model."""
    for name in dir(callback):
        if name.startswith("on_"):
            callbacks.run(getattr(callback, name))


def _is_sized_by_shapes(call: Call) -> bool:
    return call.has_marks_only_at(_SAFE.get(call), frozenset(["learning_rate", "optimizer"]))


def _tensorflow_gradients(call: Call) -> Any:
    tf, sources = sys.modules["tensorflow"], call.argument(1, "sources")
    if marks.holds_unknown(sources):
        return unknown("result")
    marks.perturb(sources)
    made = tf.nest.map_structure(lambda one: tf.constant(marks.noise_like(one.numpy())), sources)
    for gradient in tf.nest.flatten(made):  # A variable that the loss doesn't use gets None.
        LEDGER.may_be_none.set(gradient, True)
    return marks.mark(made)


LIBRARY = Library(
    rule,
    is_sized_by_shapes=_is_sized_by_shapes,
    reads_no_values=_OF_SHAPE.has,
    gives=_GIVES.get,
    keeps_models=_KEEP_MODELS.has,
    parts=_parts,
    memory=_memory,
    perturb=_perturb,
    numbers=("keras.Model.evaluate()[]", "keras.Model.fit().history[][]"),
)
