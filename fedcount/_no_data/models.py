"""Builds real models with no download and no GPU."""

import contextlib
import functools
import importlib
import inspect
import re
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from fedcount._no_data import weights
from fedcount._no_data.skipping import Call
from fedcount._no_data.unknown import Unknown, is_unknown, plain, unknown
from fedcount._no_data.world import WORLD, NeedsDataError

_GPU = re.compile(r"(cuda|mps)(:\d+)?")
_PREPROCESSORS = re.compile(r"Tokenizer|Processor|FeatureExtractor")
_GIVES_SHAPE = frozenset(
    """register_buffer register_parameter add_module add_weight resize_token_embeddings build
    Parameter Variable Input append extend insert add from_pretrained""".split()
)
_HAS_NO_WEIGHTS = re.compile(r"loss|metric", re.IGNORECASE)
# Arguments of `from_pretrained` that say how to load, and not what to build.
_HOW_TO_LOAD = """device_map low_cpu_mem_usage use_safetensors ignore_mismatched_sizes max_memory
    offload_folder weights_only variant attn_implementation quantization_config load_in_4bit
    load_in_8bit torch_dtype dtype""".split()
_CONVERSIONS = ("to", "half", "float", "bfloat16")
_LARGE = 1_000_000

# The layers that were built to a guess.
_GUESSED: set[str] = set()


def rule(call: Call) -> Callable[[], Any] | None:
    name, library = call.name, call.library
    if name == "from_pretrained" and library != "torch":
        return functools.partial(_from_pretrained, call)
    if name == "SentenceTransformer" or (library, name) == ("transformers", "pipeline"):
        return functools.partial(_refuse_download, call)
    if call.module == "transformers.utils.quantization_config" and call.owner is None:
        return functools.partial(_quantization_config, call)
    if call.module.startswith("torchvision.models") and call.owner is None:
        return functools.partial(_without_torchvision_weights, call)
    if ".applications." in call.module and "weights" in inspect.signature(call.function).parameters:
        return functools.partial(call.function, *call.args, **{**call.kwargs, "weights": None})
    if library == "timm" and call.kwargs.get("pretrained"):
        return functools.partial(call.function, *call.args, **{**call.kwargs, "pretrained": False})
    if library == "torch" and name == "compile" and call.args:
        # It wraps a model in a way that renames its weights, but compiles only on a real call.
        return call.run if weights.is_torch_model(call.args[0]) else lambda: call.args[0]
    if name == "prepare_model_for_kbit_training":
        return lambda: (_converted(call.argument(0, "model"), "float"), call.run())[1]
    if name == "load_state_dict" and _GUESSED and not call.unknowns:
        return functools.partial(_loaded_over_a_guess, call)
    if call.unknowns and _gives_shape(call):
        return functools.partial(_built_to_a_guess, call)
    return _on_the_cpu(call) if "torch" in sys.modules else None


def _on_the_cpu(call: Call) -> Callable[[], Any] | None:
    if call.name == "cuda" and call.owner is not None:
        return lambda: call.owner
    if call.module.startswith("torch.cuda") and call.name in ("set_device", "synchronize"):
        return lambda: None
    if not (call.name in (*_CONVERSIONS, "device") or "device" in call.kwargs):
        return None
    if call.unknowns or not (call.library == "torch" or weights.is_torch_model(call.owner)):
        return None
    args = [_cpu(argument) for argument in call.args]
    kwargs = {key: _cpu(value) for key, value in call.kwargs.items()}
    if weights.is_torch_model(call.owner) and call.name in _CONVERSIONS:
        return functools.partial(_converted, call.owner, call.name, *args, **kwargs)
    return functools.partial(call.function, *args, **kwargs)


def _cpu(value: Any) -> Any:
    return "cpu" if isinstance(value, str) and _GPU.fullmatch(value) else value


def _converted(model: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
    """Converts a model's dtype. The weights of a huge one stay memory that was never touched."""
    torch = sys.modules["torch"]
    if weights.is_torch_model(model):
        for parameter in model.parameters():
            if getattr(parameter, "fedcount_untouched", False):
                dtype = getattr(parameter.new_empty(0), method)(*args, **kwargs).dtype
                if dtype != parameter.dtype:
                    parameter.data = torch.empty(parameter.shape, dtype=dtype)
    return getattr(sys.modules["torch"].nn.Module, method)(model, *args, **kwargs)


def _gives_shape(call: Call) -> bool:
    """Whether the call makes weights, which the model would silently lack if it were skipped."""
    made = call.function if isinstance(call.function, type) else None
    layer = made or (type(call.owner) if call.name == "__init__" else None)
    if layer is not None and (weights.is_layer(layer) or call.name in ("Parameter", "Variable")):
        return not _HAS_NO_WEIGHTS.search(f"{layer.__module__}.{layer.__name__}")
    of_a_model = weights.is_torch_model(call.owner) or weights.is_keras_model(call.owner)
    named = call.name in _GIVES_SHAPE
    return named and (of_a_model or call.name in ("Input", "from_pretrained"))


def _built_to_a_guess(call: Call) -> Any:
    """Builds a layer to this world's width, so that the worlds disagree on what rests on it."""
    _GUESSED.add(call.name)
    try:
        return call.function(*_guessed(call.args), **_guessed(call.kwargs))
    except Exception as error:
        raise NeedsDataError("the model's weights depend on the data") from error


def _loaded_over_a_guess(call: Call) -> Any:
    """PyTorch loads no weights of another shape, so those that the app loads settle a guess."""
    given = call.argument(0, "state_dict")
    own = call.owner.state_dict(keep_vars=True) if weights.is_torch_model(call.owner) else {}
    for name, tensor in own.items():
        if name in given and weights.is_array(tensor) and tensor.shape != given[name].shape:
            tensor.data = tensor.new_empty(given[name].shape)
    return call.run()


def _guessed(value: Any) -> Any:
    if isinstance(value, Unknown):
        return (WORLD.width,) * WORLD.length if value._kind == "shape" else WORLD.width
    if type(value) is dict:
        return {key: _guessed(item) for key, item in value.items()}
    if isinstance(value, int) and is_unknown(value):
        return WORLD.width
    return type(value)(map(_guessed, value)) if type(value) in (list, tuple) else plain(value)


def _without_torchvision_weights(call: Call) -> Any:
    # Asking for weights also chooses the architecture, so `weights=None` would be another model.
    api, torch = importlib.import_module("torchvision.models._api"), sys.modules["torch"]
    with (
        mock.patch.object(api.WeightsEnum, "get_state_dict", lambda *_, **__: {}),
        mock.patch.object(torch.nn.Module, "load_state_dict", lambda *_, **__: None),
    ):
        return _built_to_a_guess(call) if call.unknowns else call.run()


def _quantization_config(call: Call) -> Any:
    """Only its presence counts, so the library that it asks for need not be installed."""
    try:
        return call.run()
    except ImportError:
        return types.SimpleNamespace(**call.kwargs)


def _refuse_download(call: Call) -> Any:
    raise NeedsDataError(f"{call.module}.{call.name} would download weights")


def _from_pretrained(call: Call) -> Any:
    kind = call.owner
    if _PREPROCESSORS.search(kind.__name__):
        WORLD.meet_data()
        return unknown("result")
    if kind.__name__.endswith("Config"):
        return call.function(*call.args, **_guessed(call.kwargs))
    if call.library == "peft" and call.args and weights.is_torch_model(call.args[0]):
        peft = sys.modules["peft"]
        config = peft.PeftConfig.from_pretrained(call.argument(1, "model_id"))
        config.inference_mode = not call.kwargs.get("is_trainable", False)
        return peft.get_peft_model(call.args[0], config)
    if call.library != "transformers":
        return _refuse_download(call)
    if is_unknown(call.argument(0, "")):
        raise NeedsDataError("the model's name depends on the data")
    model = _from_config(kind, call.argument(0, "pretrained_model_name_or_path"), call.kwargs)
    WORLD.meet_data()
    return model


def _from_config(kind: Any, name: Any, asked: dict[str, Any]) -> Any:
    torch, transformers = sys.modules["torch"], sys.modules["transformers"]
    settings = {key: value for key, value in asked.items() if key not in _HOW_TO_LOAD}
    config = settings.pop("config", None)
    if not isinstance(config, transformers.PretrainedConfig):
        reader = getattr(kind, "config_class", None) or transformers.AutoConfig
        config = reader.from_pretrained(config or name, **_guessed(settings))
    dtype = asked.get("dtype") or asked.get("torch_dtype")
    # Since release 5, a model is loaded in the dtype that it was saved in.
    if dtype == "auto" or (dtype is None and int(transformers.__version__.split(".")[0]) >= 5):
        dtype = vars(config).get("dtype") or vars(config).get("torch_dtype")
        if dtype is None:
            WORLD.note("assumed", f"the config of {name} names no dtype; it is taken as float32")
    dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype or torch.float32
    quantized = any(
        asked.get(key) for key in ("quantization_config", "load_in_4bit", "load_in_8bit")
    )
    quantized = vars(config).pop("quantization_config", None) is not None or quantized
    keyword = "dtype" if "dtype" in vars(config) else "torch_dtype"
    options = {keyword: dtype}
    if hasattr(kind, "from_config") and "trust_remote_code" in asked:
        options["trust_remote_code"] = asked["trust_remote_code"]
    with _no_initial_values():
        model = (getattr(kind, "from_config", None) or kind._from_config)(config, **options)
    model.tie_weights()
    if quantized:
        _pack(model)
    _fill(model)
    return model.eval()


@contextlib.contextmanager
def _no_initial_values() -> Iterator[None]:
    try:
        home = importlib.import_module("transformers.initialization")
    except ImportError:
        home = importlib.import_module("transformers.modeling_utils")
    with home.no_init_weights():
        yield


def _pack(model: Any) -> None:
    """Quantized weights are packed in a way of their own, so sending one is of unknown size."""
    torch, head = sys.modules["torch"], model.get_output_embeddings()
    for layer in model.modules():
        if type(layer).__name__ == "Linear" and layer is not head:
            layer.weight = torch.nn.Parameter(weights.placeholder_tensor(), requires_grad=False)
        elif type(layer).__name__ == "Conv1D":
            # peft reads this layer's widths from its weight, by this name if it is there.
            layer.weight.ds_shape = layer.weight.shape
            layer.weight.data = weights.placeholder_tensor()


def _fill(model: Any) -> None:
    """Gives values to the weights, which were left as whatever their memory held."""
    parameters = list(model.parameters())
    huge = sum(parameter.numel() for parameter in parameters) > weights.MOST_ELEMENTS / 2
    for parameter in parameters:
        if huge and parameter.numel() > _LARGE:
            parameter.fedcount_untouched = True
        else:
            parameter.data.copy_(weights.noise_like(parameter))
