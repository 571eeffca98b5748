"""Turns the objects of any TFF since 0.20, and of Keras, into plain data.

`--python` runs this file in another interpreter, so it needs only Python 3.7's standard library.
There `serve` answers requests: it builds and serializes, and never calls a computation. fedcount's
own process calls the same functions, so both give the same answer.

An outline is a type or a nest of arrays, as nested tuples:

    ("tensor", dtype, shape)        ("variable", dtype, shape, is trainable, identity)
    ("sequence", element)           ("struct", [(name or None, outline), ...])
    ("placed", member, placement)   ("function", parameter or None, result)
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import importlib
import importlib.util
import inspect
import logging
import os
import pickle
import signal
import sys
import traceback
from types import ModuleType
from typing import Any, Iterable

TFF = "tensorflow_federated"
LANGUAGE = "federated_language"
PICKLE_PROTOCOL = 4  # The newest that Python 3.7 reads.
FORWARD_PASSES = ("forward", "call", "apply", "predict")
MOST_CALLS = 2  # A function may return a model function.

# Each class of model, under its newer and its older name, and the prefix of its lists of weights.
_TFF_MODELS = {
    "learning.models.VariableModel": "",
    "learning.Model": "",
    "learning.models.ReconstructionModel": "global_",
    "learning.reconstruction.Model": "global_",
}
# What Keras 3 and Keras 2 set on a model that has seen an input.
_SIGNS_OF_A_CALL = (
    "_called",
    "_functional",
    "_nodes_by_depth",
    "_inbound_nodes",
    "_saved_model_inputs_spec",
)
# Logged for each tensor, and harmless: by a secure sum, by DrJAX, and by TFF's packing of bits.
_NOISE = ("Object was never used", "No mesh", "This code path can temporarily allocate")


class UnknownObject(Exception):
    """An object is of a kind that this file doesn't read."""


def is_a(value: object, module: str, name: str) -> bool:
    """Returns `isinstance(value, module.name)`, and False if `module` isn't loaded."""
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return isinstance(found, type) and isinstance(value, found)


# Types and factories.


def _type_classes() -> Any:
    """Returns the module with `TensorType`: TFF's own, or else that of federated-language."""
    return getattr(sys.modules.get(TFF), "types", None) or sys.modules.get(LANGUAGE)


def is_type(value: object) -> bool:
    return is_a(value, TFF, "types.Type") or is_a(value, LANGUAGE, "Type")


def outline(value: Any, known: dict[int, Any]) -> tuple[Any, ...]:
    """Returns a type, or a nest of types and arrays, as plain tuples that can be pickled."""
    # Types share subtrees. Each value is kept, so that no other takes its id.
    if id(value) not in known:
        known[id(value)] = (value, (_of_type if is_type(value) else _of_nest)(value, known))
    return tuple(known[id(value)][1])


def _of_type(value: Any, known: dict[int, Any]) -> tuple[Any, ...]:
    types = _type_classes()
    if isinstance(value, types.TensorType):
        return ("tensor", *_dtype_and_shape(value))
    if isinstance(value, types.StructType):
        is_tff = types.__name__ != LANGUAGE
        fields = sys.modules[TFF].structure.iter_elements(value) if is_tff else value.items()
        return "struct", [(name, outline(field, known)) for name, field in fields]
    if isinstance(value, types.FederatedType):
        return "placed", outline(value.member, known), value.placement.uri
    if isinstance(value, types.SequenceType):
        return "sequence", outline(value.element, known)
    if isinstance(value, types.FunctionType):
        parameter = None if value.parameter is None else outline(value.parameter, known)
        return "function", parameter, outline(value.result, known)
    return ("tensor", value.label, None) if hasattr(value, "label") else ("struct", [])


def _of_nest(value: Any, known: dict[int, Any]) -> tuple[Any, ...]:
    fields: Iterable[tuple[Any, Any]]
    if is_a(value, "tensorflow", "Variable"):
        return ("variable", *_dtype_and_shape(value), bool(value.trainable), id(value))
    if any(is_a(value, "tensorflow", name) for name in ("Tensor", "TensorSpec")) or any(
        is_a(value, "numpy", name) for name in ("ndarray", "generic")
    ):
        return ("tensor", *_dtype_and_shape(value))
    if isinstance(value, dict):
        fields = [(str(key), item) for key, item in value.items()]
    elif isinstance(value, (list, tuple)):
        fields = zip(getattr(value, "_fields", [None] * len(value)), value)
    elif hasattr(type(value), "__attrs_attrs__"):
        fields = [(field.name, getattr(value, field.name)) for field in value.__attrs_attrs__]
    elif dataclasses.is_dataclass(value):
        fields = [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    elif value is None:
        fields = []
    else:
        raise UnknownObject(type(value).__name__)
    return "struct", [(name, outline(item, known)) for name, item in fields]


def _dtype_and_shape(tensor: Any) -> tuple[str, tuple[int | None, ...] | None]:
    dtype, shape = tensor.dtype, tensor.shape
    name = (
        "str" if getattr(dtype, "kind", None) in ("U", "S", "T") else getattr(dtype, "name", dtype)
    )
    if shape is None or getattr(shape, "rank", 0) is None:
        return str(name), None
    sizes = shape.as_list() if hasattr(shape, "as_list") else shape
    return str(name), tuple(None if size is None else int(size) for size in sizes)


def is_factory(value: object) -> bool:
    kinds = ("Weighted", "Unweighted")
    return any(is_a(value, TFF, f"aggregators.{kind}AggregationFactory") for kind in kinds)


def aggregation_process(factory: Any, value_type: Any) -> Any:
    """Returns a factory's process for a type or an outline. A client's weight is one float32."""
    types = _type_classes()
    if isinstance(value_type, types.FederatedType):
        value_type = value_type.member
    arguments = [value_type if is_type(value_type) else _as_type(value_type)]
    if is_a(factory, TFF, "aggregators.WeightedAggregationFactory"):
        arguments.append(_as_type(("tensor", "float32", ())))
    return factory.create(*arguments)


def _as_type(node: tuple[Any, ...]) -> Any:
    types = _type_classes()
    if node[0] == "tensor":
        return _tensor_type(node[1], node[2])
    if node[0] == "placed":
        return _as_type(node[1])
    if node[0] == "sequence":
        return types.SequenceType(_as_type(node[1]))
    if node[0] == "function":
        raise TypeError("a value type can't be the type of a function")
    fields = [(name or str(at), _as_type(field)) for at, (name, field) in enumerate(node[1])]
    is_numbered = all(name == str(at) for at, (name, _) in enumerate(fields))
    container = [field for _, field in fields] if is_numbered else collections.OrderedDict(fields)
    return types.to_type(container)


def _tensor_type(dtype: str, shape: Any) -> Any:
    tensor_type, numpy = _type_classes().TensorType, sys.modules["numpy"]
    name = "str" if dtype == "string" else dtype
    try:
        # Up to about 0.64, TFF's dtypes are TensorFlow's.
        if is_a(tensor_type(numpy.int32).dtype, "tensorflow", "DType"):
            scalar = sys.modules["tensorflow"].as_dtype("string" if name == "str" else name)
        else:
            scalar = numpy.dtype(getattr(sys.modules.get("ml_dtypes"), name, name)).type
        return tensor_type(scalar, shape)
    except (TypeError, NotImplementedError):
        raise TypeError(f"TFF has no tensors of dtype {name}") from None


# Models.


def is_keras(value: object) -> bool:
    return any(is_a(value, module, "layers.Layer") for module in ("keras", "tf_keras"))


def is_tff_model(value: object) -> bool:
    """Whether it is one of TFF's models that have variables, as a `FunctionalModel` has not."""
    return any(is_a(value, TFF, name) for name in _TFF_MODELS)


def model_listing(model: Any) -> dict[str, Any]:
    """Lists a model of Keras, or one of TFF's that has variables.

    Returns:
      `variables`: each one's name, dtype, shape, whether it is trainable, and whether a metric's.
      `quantized`: the mode of each quantized layer.
      `building`: what `_building` says of the Keras model, if there is one.
    """
    network = model if is_keras(model) else getattr(model, "_keras_model", None)
    building = _building(network) if is_keras(network) else None
    if building and not building[1]:  # Asking it for its weights would raise.
        return {"variables": [], "quantized": {}, "building": building}
    metrics, quantized = set(), {}
    if is_keras(model):
        trainable = set(map(id, model.trainable_weights))
        weights = [(variable, id(variable) in trainable) for variable in model.weights]
        metrics = {id(variable) for metric in model.metrics for variable in metric.variables}
        for layer in model._flatten_layers():
            if getattr(layer, "_is_quantized", False) and layer.quantization_mode:
                quantized[layer.name] = layer.quantization_mode
    else:
        prefix = next(prefix for name, prefix in _TFF_MODELS.items() if is_a(model, TFF, name))
        flatten = sys.modules["tensorflow"].nest.flatten
        weights = [(v, True) for v in flatten(getattr(model, f"{prefix}trainable_variables"))]
        weights += [(v, False) for v in flatten(getattr(model, f"{prefix}non_trainable_variables"))]
    variables = {}
    for variable, is_trainable in weights:
        # Keras 2 lists a lookup table among the weights, with no dtype and no elements.
        if id(variable) not in variables and hasattr(variable, "dtype"):
            name = getattr(variable, "path", None) or variable.name
            is_metric = id(variable) in metrics
            variables[id(variable)] = (name, *_dtype_and_shape(variable), is_trainable, is_metric)
    return {"variables": list(variables.values()), "quantized": quantized, "building": building}


def _building(model: Any) -> tuple[str, bool, list[str]]:
    """Returns a Keras model's name, whether it is built, and its layers that await an input."""
    waiting = [
        layer.name
        for layer in model._flatten_layers(include_self=False)
        if not layer.built and not layer.weights and _makes_weights(layer)
    ]
    # Keras calls a subclass built after `build(shape)` even if that reached no layer.
    # Only once it has been called is a layer that still waits known to be unused.
    has_run = any(getattr(model, sign, None) for sign in _SIGNS_OF_A_CALL)
    return model.name, bool(model.built and (not waiting or (has_run and model.weights))), waiting


def _makes_weights(layer: Any) -> bool:
    """Whether a layer will make weights later. One with no `build` of its own won't."""
    owner = next(cls for cls in type(layer).__mro__ if "build" in vars(cls))
    return owner.__name__ not in ("Layer", "Model") and not hasattr(layer, "update_state")


# The user's code.


def silence_libraries() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    for library in ("tensorflow", "absl", ""):
        logging.getLogger(library).addFilter(_is_not_noise)


def _is_not_noise(record: logging.LogRecord) -> bool:
    return not any(noise in str(record.msg) for noise in _NOISE)


@functools.lru_cache(maxsize=None)
def module_at(where: str) -> ModuleType:
    """Imports `package.module`, or the absolute path of a `file.py`."""
    if not where.endswith(".py"):
        return importlib.import_module(where)
    # Under its own name if that is free, so that its neighbours import the same module.
    name = os.path.basename(where)[: -len(".py")]
    if getattr(sys.modules.get(name), "__file__", None) == where:
        return sys.modules[name]
    if name in sys.modules:
        name = f"{name}_{len(sys.modules)}"
    spec = importlib.util.spec_from_file_location(name, where)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]  # Or the next reference would be read from half a module.
        raise
    return module


class NoSuchName(Exception):
    """A module lacks a name. The arguments are that name, and the names that it has."""


def object_at(where: str, name: str) -> Any:
    value: Any = module_at(where)
    for part in name.split("."):
        if not hasattr(value, part):
            raise NoSuchName(part, [other for other in dir(value) if not other.startswith("_")])
        value = getattr(value, part)
    return value


def users_line(error: BaseException, folder: str) -> str:
    """Returns " at file.py, line N" for the last of the error's lines in `folder`, or nothing."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    own = [(file, line) for file, line in places if os.path.dirname(file) == folder]
    return f" at {os.path.basename(own[-1][0])}, line {own[-1][1]}" if own else ""


# The other interpreter. A request is a function's name and arguments, and a reply a kind and facts.

_factories: list[Any] = []


def _is_builder(value: object) -> bool:
    """Whether calling it is sure to run no model and no computation, as those are objects."""
    while isinstance(value, functools.partial):
        value = value.func
    if inspect.ismethod(value):
        return value.__name__ not in (*FORWARD_PASSES, "__call__")
    is_cached_function = hasattr(type(value), "cache_info")
    return inspect.isfunction(value) or inspect.isclass(value) or is_cached_function


def _parameters(where: str, name: str) -> tuple[Any, ...]:
    function = object_at(where, name)
    if not _is_builder(function):
        return "no function", type(function).__name__
    parameters = inspect.signature(function).parameters.values()
    return "parameters", [(p.name, int(p.kind), p.default is not p.empty) for p in parameters]


def _build(where: str, name: str, pickled_keywords: bytes) -> tuple[Any, ...]:
    value, keywords = object_at(where, name), pickle.loads(pickled_keywords)
    if keywords:
        value = functools.partial(value, **keywords)
    for _ in range(MOST_CALLS):
        if _is_builder(value):
            value = value()
    try:
        return _serialized(value)
    except UnknownObject as unknown:
        return (
            _read_by_fedcount(value) if sys.version_info >= (3, 10) else ("unknown", str(unknown))
        )


def _aggregate(factory: int, value_type: tuple[Any, ...]) -> tuple[Any, ...]:
    return _serialized(aggregation_process(_factories[factory], value_type))


def _serialized(value: Any) -> tuple[Any, ...]:
    kind = type(value).__name__
    if is_a(value, TFF, "templates.IterativeProcess"):
        value = value.next
    if is_a(value, TFF, "Computation"):
        message = sys.modules[TFF].framework.serialize_computation(value)
        return "computation", message.SerializeToString(deterministic=True)
    if is_a(value, LANGUAGE, "framework.Computation"):
        return "computation", value.to_proto().SerializeToString(deterministic=True)
    if is_factory(value):
        _factories.append(value)
        return "factory", kind, len(_factories) - 1
    if is_a(value, TFF, "learning.models.FunctionalModel"):
        return "weights", kind, [outline(weights, {}) for weights in value.initial_weights]
    if isinstance(value, (str, os.PathLike)):
        return ("text", value) if isinstance(value, str) else ("path", os.path.abspath(value))
    if is_keras(value) or is_tff_model(value):
        return "model", kind, model_listing(value)
    return "type" if is_type(value) else "nest", kind, outline(value, {})


def _read_by_fedcount(value: object) -> tuple[Any, ...]:
    """Reads an object of another framework, such as PyTorch, with fedcount's own readers."""
    if "fedcount" not in sys.modules:
        package = os.path.join(os.path.dirname(os.path.dirname(__file__)), "__init__.py")
        spec = importlib.util.spec_from_file_location("fedcount", package)
        assert spec and spec.loader
        sys.modules["fedcount"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["fedcount"])
    errors = importlib.import_module("fedcount._core.errors")
    try:
        source = importlib.import_module("fedcount._sources.resolve").named(value)
        is_live = is_a(source, "fedcount._core.sources", "Holder") and not source.is_list
        return ("tensors", source.kind, source.value()) if is_live else ("value", source.value())
    except (errors.FedcountError, errors.WrongKindError) as error:
        return "refused", error


def serve(folder: str) -> None:
    """Answers pickled requests from stdin until it is closed. The user's prints go to stderr."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path.insert(0, folder)
    del sys.argv[1:]
    silence_libraries()
    answers: dict[str, Any] = {"parameters": _parameters, "build": _build, "aggregate": _aggregate}
    with requests, replies:
        while requests.peek(1):
            question, *arguments = pickle.load(requests)
            try:
                reply = answers[question](*arguments)
            except NoSuchName as missing:
                reply = ("no name", *missing.args)
            except (Exception, SystemExit) as error:
                reply = "raised", type(error).__name__, users_line(error, folder), str(error)
            replies.write(pickle.dumps(reply, PICKLE_PROTOCOL))
            replies.flush()
