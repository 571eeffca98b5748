"""Builds the models of transformers and PEFT from their configs, and skips their trainers."""

import contextlib
import functools
import importlib
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

from fedcount._no_data import layers, skipping, weights
from fedcount._no_data.libraries.torch import converted, is_trainer
from fedcount._no_data.skipping import Action, Call
from fedcount._no_data.unknown import (
    is_unknown,
    unknown,
)
from fedcount._no_data.world import WORLD, NeedsDataError

_PREPROCESSORS = re.compile(r"Tokenizer|Processor|FeatureExtractor")
# Arguments of `from_pretrained` that say how to load, and not what to build.
_HOW_TO_LOAD = """device_map low_cpu_mem_usage use_safetensors ignore_mismatched_sizes max_memory
    offload_folder weights_only variant attn_implementation quantization_config load_in_4bit
    load_in_8bit torch_dtype dtype""".split()
_LARGE = 1_000_000


def rule(call: Call) -> Action | None:
    name, library = call.name, call.library
    if name == "from_pretrained" and library != "torch":
        return functools.partial(_from_pretrained, call)
    if name == "SentenceTransformer" or (library, name) == ("transformers", "pipeline"):
        return functools.partial(_refuse_download, call)
    if call.module == "transformers.utils.quantization_config" and call.owner is None:
        return functools.partial(_quantization_config, call)
    if name == "prepare_model_for_kbit_training":
        return lambda: (converted(call.argument(0, "model"), "float"), call.run())[1]
    if library == "transformers" and is_trainer(call):
        WORLD.meet_data()
        return lambda: skipping.skip(call)
    return None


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
        return call.function(*call.args, **layers.guessed(call.kwargs))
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
        config = reader.from_pretrained(config or name, **layers.guessed(settings))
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
