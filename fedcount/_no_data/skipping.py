"""A library's call that is handed an unknown is skipped. This is what it leaves behind."""

import functools
import inspect
import io
import re
import sys
import types
from collections.abc import Callable
from typing import Any

from fedcount._core.loaded import is_a
from fedcount._no_data import weights
from fedcount._no_data.unknown import (
    Kind,
    Unknown,
    UnknownFloat,
    UnknownInt,
    is_apps,
    unknown,
    unknowns_in,
)
from fedcount._no_data.world import WORLD, NeedsDataError

_REDUCTIONS = frozenset("sum mean max min std var median norm average nanmean prod".split())
_COUNTS = frozenset("len numel nunique cardinality".split())
_NUMBERS = re.compile(r"(^|_)(score|loss|error|epsilon)$|Loss$")
_MANY = frozenset(
    """list tuple set sorted dict tolist to_list keys values items split unique str repr bytes join
    format dumps encode decode tobytes getvalue read compress Counter most_common array2string
    get_last_lr sample choices quantiles""".split()
)
# What these libraries give may be a list or a text, and so may its items.
_GIVE_ANYTHING = frozenset(
    """base64 binascii struct json pickle marshal msgpack yaml zlib gzip bz2 lzma hashlib heapq
    itertools functools ast""".split()
)
_TRAINS = re.compile(r"fit|train|step|update|minimize|apply_gradients|fine_tune")
_BUILDS = re.compile(r"model|net|layer|build|create|make", re.IGNORECASE)
_KEEPS = re.compile(r"self\.\S+( \+?= |\.(append|extend|add|update)\()|register_buffer")
_MAKE_NO_MODEL = ("numpy", "pandas", "sklearn")
# Handing these an unknown leaves nothing of it in them.
_UNCHANGED = ("builtins", "numpy", "random", "_random", "logging", "re", "pathlib", "jax", "jaxlib")

_ASSUMED_OF_FIT = (
    "scikit-learn's fit is taken to keep the coefficients as the app set them, which it does if "
    "each client has every class and its features are not float32"
)

# What to do in place of a call.
Action = Callable[[], Any]


class Call:
    """One call that the app makes of something that isn't its own."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.run = functools.partial(function, *args, **kwargs)
        # An object that is called, such as a model, owns the call as it would a method's.
        is_object = not isinstance(getattr(function, "__name__", None), str)
        method = function if hasattr(function, "__self__") else getattr(function, "__wrapped__", 0)
        owner = function if is_object else getattr(method, "__self__", None)
        self.owner: Any = None if isinstance(owner, types.ModuleType) else owner
        self.name: str = "__call__" if is_object else function.__name__
        module = None if is_object else getattr(function, "__module__", None)
        self.module: str = module or type(function if owner is None else owner).__module__
        self.library = self.module.partition(".")[0]

    @functools.cached_property
    def unknowns(self) -> list[Any]:
        return list(unknowns_in((*self.args, *self.kwargs.values()))) if WORLD.met_data else []

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)


def call_from_app(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For a function that the app hands to a library, such as to `map`."""
    return WORLD.hooks.call(function, *args, **kwargs)()


def data() -> Unknown:
    WORLD.meet_data()
    return unknown("data")


def skip(call: Call) -> Any:
    owner, arguments = call.owner, [*call.args, *call.kwargs.values()]
    if weights.is_array(owner):
        weights.take_part(owner)
        if call.name in ("resize", "resize_", "resize_as_", "set_"):
            raise NeedsDataError("an array takes its shape from the data")
        if call.name.endswith("_") or call.name.startswith(("assign", "fill", "put")):
            weights.perturb(owner)
            return owner
    elif weights.is_torch_model(owner):
        weights.take_part(owner)
        if call.name == "__call__":
            _leave_traces(owner)
        else:
            weights.perturb(owner)
    elif weights.is_keras_model(owner) and call.name != "adapt":
        weights.perturb(owner)
    elif is_a(owner, "sklearn.base", "BaseEstimator"):
        if "fit" in call.name:
            _fit_estimator(owner, call.name == "partial_fit")
    elif weights.is_layer(type(owner)) and call.name == "__call__":
        weights.perturb(owner)
    elif owner is not None and not isinstance(owner, type):
        if type(owner).__module__.partition(".")[0] not in _UNCHANGED:
            WORLD.change(owner)
        _write_to(owner)
    if call.name in ("at", "copyto", "put", "put_along_axis") or "out" in call.kwargs:
        weights.perturb(call.kwargs.get("out", call.args[:1]))
    if call.library in ("_heapq", "_bisect") and call.name.startswith(("heap", "insort")):
        WORLD.change(call.args[0])
    name = type(owner).__name__ if call.name == "__call__" else call.name
    kind: Kind = "data" if call.library.lstrip("_") in _GIVE_ANYTHING else "result"
    outcome = _outcome(name, kind, arguments, call.kwargs, alone=len(arguments) == 1)
    if isinstance(outcome, Unknown) and call.library not in _MAKE_NO_MODEL:
        outcome._may_be_model = bool(_BUILDS.search(name))
    return outcome


def _leave_traces(model: Any) -> None:
    """Runs the parts of a skipped forward pass that keep something, such as an activation."""
    for layer in model.modules():
        if is_apps(layer.forward) and _keeps_something(layer.forward.__code__):
            call_from_app(layer.forward, *WORLD.hooks.spread(unknown("data")))
        for hooks in (layer._forward_pre_hooks, layer._forward_hooks, layer._backward_hooks):
            for hook in list(hooks.values()):
                if is_apps(getattr(hook, "func", hook)):
                    call_from_app(hook, layer, *WORLD.hooks.spread(unknown("data")))


@functools.cache
def _keeps_something(forward: types.CodeType) -> bool:
    return bool(_KEEPS.search(inspect.getsource(forward)))


def skip_unknown(function: Unknown, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls a method of an unknown, or anything of a library that is stood in for."""
    WORLD.meet_data()
    name, arguments = function._name, [*args, *kwargs.values()]
    if name == "backward":
        weights.backward()
    elif _TRAINS.search(name):
        weights.perturb(vars(function).get("_trains"))
    if function._items:
        return list(function._items)
    if name == "size" and arguments:
        return UnknownInt(WORLD.count)
    kind: Kind = "shape" if name == "size" else vars(function).get("_owner_kind", function._kind)
    outcome = _outcome(name, kind, arguments, kwargs, alone=not arguments)
    if name == "get" and len(arguments) == 1:
        outcome._may_be_none = True
    return outcome


def _outcome(
    name: str, kind: Kind, arguments: list[Any], kwargs: dict[str, Any], *, alone: bool
) -> Any:
    """What a skipped call returns. It is `alone` if it has nothing but its data, so no axis."""
    trained = _reach_into(arguments, name)
    if name in _COUNTS:
        return UnknownInt(WORLD.count)
    if name == "item":
        return UnknownFloat(WORLD.number())
    by_item = kwargs.get("average", "") is None or kwargs.get("reduction") == "none"
    if (name in _REDUCTIONS and alone) or (_NUMBERS.search(name) and not by_item):
        return unknown("number")
    kind = "result" if name in _REDUCTIONS or name in ("dot", "matmul") else kind
    outcome = unknown("many", name) if name in _MANY else unknown(kind)
    if trained:
        _remember(outcome, trained, kwargs)
    return outcome


def _reach_into(arguments: list[Any], name: str) -> list[Any]:
    """Does to a skipped call's arguments what it might have done, and returns the models."""
    trained = []
    for argument in arguments:
        if weights.is_torch_model(argument) or weights.is_keras_model(argument):
            trained.append(argument)
        elif is_a(argument, "sklearn.base", "BaseEstimator"):
            _fit_estimator(argument, False)
        elif name == "step" and is_a(argument, "torch.optim", "Optimizer"):
            weights.step(argument.step)
        elif _TRAINS.search(name) and name != "train_test_split":
            weights.perturb(argument)
        weights.take_part(argument)
        _write_to(argument)
    weights.perturb(trained)
    return trained


def _write_to(file: Any) -> None:
    is_file = isinstance(file, io.IOBase) or type(file).__module__ == "tempfile"
    if is_file and file is not sys.stdout and file is not sys.stderr:
        WORLD.change(file)
        WORLD.unknown_files.update([file.name] if isinstance(getattr(file, "name", 0), str) else [])


def _remember(trainer: Unknown, trained: list[Any], kwargs: dict[str, Any]) -> None:
    """Lets a trainer that was never made still train its model, and hand it back."""
    model = trained[0]
    if kwargs.get("peft_config") is not None:
        model = sys.modules["peft"].get_peft_model(model, kwargs["peft_config"])
    trainer.__dict__["model"] = model
    for method in ("train", "fit", "fit_one_cycle", "fine_tune", "step"):
        trainer.__dict__[method] = unknown("result", method)
        trainer.__dict__[method].__dict__["_trains"] = model


def _fit_estimator(estimator: Any, goes_on: bool) -> None:
    """scikit-learn's `fit` makes its arrays anew, unless it starts from those that it has."""
    WORLD.change(estimator)
    goes_on = goes_on or getattr(estimator, "warm_start", False)
    # With two classes there is one row of coefficients, whatever there was before.
    is_classifier = is_a(estimator, "sklearn.base", "ClassifierMixin")
    reshapes = is_classifier and len(getattr(estimator, "coef_", ())) == 2
    for name, value in list(vars(estimator).items()):
        if not name.endswith("_"):
            continue
        arrays = value if isinstance(value, list) else [value]
        floats = all(str(getattr(array, "dtype", "")) == "float64" for array in arrays)
        if goes_on and not reshapes and floats and name.startswith(("coef", "intercept")):
            setattr(estimator, name, _moved(value))
            WORLD.note("assumed", _ASSUMED_OF_FIT)
        else:
            delattr(estimator, name)
    for inner in estimator.get_params().values():
        if is_a(inner, "sklearn.base", "BaseEstimator") and not WORLD.is_changed(inner):
            _fit_estimator(inner, False)


def _moved(value: Any) -> Any:
    return (
        list(map(weights.perturbed, value)) if isinstance(value, list) else weights.perturbed(value)
    )
