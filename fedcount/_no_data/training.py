"""The training calls whose outcome has a shape that is known without the data."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from fedcount._core.loaded import is_a
from fedcount._no_data import skipping, weights
from fedcount._no_data.skipping import Call
from fedcount._no_data.unknown import (
    Unknown,
    UnknownFloat,
    holds_unknown,
    is_unknown,
    unknown,
)
from fedcount._no_data.world import WORLD

_TRAINER_LIBRARIES = ("transformers", "lightning", "pytorch_lightning")
_DIFFERENTIATES = ("grad", "value_and_grad", "filter_grad", "filter_value_and_grad")
_PREPARES = ("prepare", "setup", "setup_dataloaders")


def rule(call: Call) -> Callable[[], Any] | None:
    name, library = call.name, call.library
    if _reads_data(call):
        WORLD.meet_data()
        return lambda: unknown("data")
    # A trainer may load its data itself, and its settings may ask for a GPU.
    if library in _TRAINER_LIBRARIES and _is_trainer(call):
        WORLD.meet_data()
        return lambda: skipping.skip(call)
    if name in _DIFFERENTIATES and library in ("jax", "flax", "equinox") and call.args:
        return lambda: _differentiated(call)
    if name in ("step", "wrapper") and is_a(call.owner, "torch.optim", "Optimizer"):
        return functools.partial(weights.step, call.function, *call.args, **call.kwargs)
    if not call.unknowns:
        return None
    if library in ("accelerate", "lightning", "lightning_fabric"):
        if name == "backward":
            return weights.backward
        if name in _PREPARES:
            return lambda: call.args if len(call.args) > 1 else call.args[0]
        return lambda: unknown("result")
    if weights.is_keras_model(call.owner) and name in ("fit", "evaluate"):
        return lambda: _keras_outcome(call)
    instead = _RULES.get((library, name))
    return None if instead is None else functools.partial(instead, call)


def _reads_data(call: Call) -> bool:
    if call.library in ("keras", "tf_keras"):
        return ".datasets." in call.module or call.name.endswith("_dataset_from_directory")
    if call.library == "pandas" and call.name.startswith("read_"):
        return call.name.startswith("read_sql") or "://" in str(call.argument(0, ""))
    return call.module.startswith("sklearn.datasets") and call.name.startswith("fetch_")


def _is_trainer(call: Call) -> bool:
    name = call.function.__qualname__.removesuffix(".__init__") if call.name != "__call__" else ""
    return name.endswith(("Trainer", "TrainingArguments"))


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


def _differentiated(call: Call) -> Callable[..., Any]:
    """JAX's gradients are shaped as the argument that they are taken for."""
    real, function = call.run(), call.argument(0, "fun")
    positions, has_aux = call.argument(1, "argnums", 0), call.argument(2, "has_aux", False)
    tree = sys.modules["jax"].tree_util

    def differentiated(*args: Any, **kwargs: Any) -> Any:
        # The data may be in the function's closure, so only running it tells.
        outcome: Any = skipping.call_from_app(function, *args, **kwargs) if WORLD.met_data else None
        if not holds_unknown(outcome):
            return real(*args, **kwargs)
        taken_for = args[positions] if isinstance(positions, int) else [args[i] for i in positions]
        is_plain = call.library == "jax"
        gradients = tree.tree_map(_jax_gradient, taken_for) if is_plain else unknown("result")
        weights.move([] if is_plain else taken_for)
        if call.name.endswith("value_and_grad"):
            return outcome, gradients
        return (gradients, outcome[1]) if has_aux else gradients

    return OwnFunction(differentiated)


class OwnFunction:
    """A function of fedcount's that takes unknowns, so that its calls are not skipped."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__name__ = function.__name__
        self.function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def _jax_gradient(leaf: Any) -> Any:
    if isinstance(leaf, Unknown):
        return leaf
    jnp = sys.modules["jax"].numpy
    return jnp.asarray(weights.noise(jnp.shape(leaf)), jnp.result_type(leaf))


def _tree_map(call: Call) -> Any:
    function, tree, *others = call.args
    if is_unknown(tree):
        return unknown("result")
    tree_map = sys.modules["jax"].tree_util.tree_map
    rest = [tree_map(lambda _, one=one: one, tree) if is_unknown(one) else one for one in others]
    return tree_map(functools.partial(skipping.call_from_app, function), tree, *rest, **call.kwargs)


def _apply_updates(call: Call) -> Any:
    def updated(leaf: Any) -> Any:
        return leaf + _jax_gradient(leaf) if weights.is_floating(leaf) else leaf

    return sys.modules["jax"].tree_util.tree_map(updated, call.argument(0, "params"))


def _flax_apply(call: Call) -> Any:
    variables, mutable = call.argument(0, "variables"), call.kwargs.get("mutable")
    names = [mutable] if isinstance(mutable, str) else mutable
    if is_unknown(variables) or not isinstance(names, list | tuple):
        return unknown("result")
    return unknown("result"), {name: variables.get(name, unknown("result")) for name in names}


def _torch_gradients(call: Call) -> Any:
    inputs = call.argument(1, "inputs")
    if holds_unknown(inputs):
        return unknown("result")
    return tuple(map(weights.noise_like, [inputs] if weights.is_array(inputs) else inputs))


def _tensorflow_gradients(call: Call) -> Any:
    tf, sources = sys.modules["tensorflow"], call.argument(1, "sources")
    if holds_unknown(sources):
        return unknown("result")
    return tf.nest.map_structure(lambda one: tf.constant(weights.noise_like(one.numpy())), sources)


def _make_private(call: Call) -> Any:
    """Opacus wraps the model, which puts `_module.` before its names."""
    WORLD.change(call.owner)
    module, ghost = call.kwargs["module"], call.kwargs.get("grad_sample_mode") == "ghost"
    if not is_unknown(module) and call.kwargs.get("wrap_model", True):
        module = sys.modules["opacus"].GradSampleModule(module)
    rest = [unknown("result"), unknown("data")] if ghost else [unknown("data")]
    return module, unknown("result"), *rest


_RULES: dict[tuple[str, str], Callable[[Call], Any]] = {
    ("jax", "map"): _tree_map,
    ("jax", "tree_map"): _tree_map,
    ("optax", "apply_updates"): _apply_updates,
    ("equinox", "apply_updates"): _apply_updates,
    ("tensorflow", "gradient"): _tensorflow_gradients,
    ("flax", "apply"): _flax_apply,
    ("flax", "replace"): lambda call: call.run(),
    ("torch", "grad"): _torch_gradients,
    ("opacus", "make_private"): _make_private,
    ("opacus", "make_private_with_epsilon"): _make_private,
}
