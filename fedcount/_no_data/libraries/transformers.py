"""Builds the models of transformers and PEFT from their configs."""

import contextlib
import functools
import importlib
import inspect
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

from fedcount._core.loaded import is_a
from fedcount._no_data import guessed_sizes, marks, notes, parties
from fedcount._no_data.libraries.torch import converted, placeholder_tensor
from fedcount._no_data.libraries.torch_functions import is_model
from fedcount._no_data.library_call import Call
from fedcount._no_data.library_hooks import Action, Library
from fedcount._no_data.names import full_names
from fedcount._no_data.unknown import NeedsDataError, is_unknown, meet_data, unknown
from fedcount._runs.prediction_events import Assumed

_PREPROCESSORS = re.compile(r"Tokenizer|Processor|FeatureExtractor")
# Arguments of `from_pretrained` that say how to load, and not what to build.
_HOW_TO_LOAD = """device_map low_cpu_mem_usage use_safetensors ignore_mismatched_sizes max_memory
    offload_folder weights_only variant attn_implementation quantization_config load_in_4bit
    load_in_8bit torch_dtype dtype""".split()
_OF_VOCABULARY = re.compile(r"add_|get_(added_)?vocab|__len__")
_KEEP_MODELS = frozenset(
    [
        *full_names("peft", "set_peft_model_state_dict get_peft_model_state_dict"),
        *full_names("transformers", "DataCollatorForSeq2Seq"),
    ]
)
_LARGE = 1_000_000


def rule(call: Call) -> Action | None:
    name, library = call.name, call.library
    if library == "peft":
        _skip_norms_of_dora()
    if is_a(call.owner, "transformers.tokenization_utils_base", "PreTrainedTokenizerBase"):
        # Only its vocabulary is real. The tokens of a fixed prompt would set the model running.
        return None if _OF_VOCABULARY.match(name) else lambda: unknown("result")
    if name == "resize_token_embeddings" and not marks.source_in(call.arguments):
        return functools.partial(_resized, call)
    if (
        name == "get_peft_model_state_dict"
        and parties.current().client is not None
        and _prunes(call)
    ):
        return lambda: unknown("many")
    if name == "from_pretrained" and library != "torch":
        return functools.partial(_from_pretrained, call)
    if name == "SentenceTransformer" or (library, name) == ("transformers", "pipeline"):
        return functools.partial(_refuse_download, call)
    if call.module == "transformers.utils.quantization_config" and call.owner is None:
        return functools.partial(_quantization_config, call)
    if name == "prepare_model_for_kbit_training" and not call.unknowns:
        return lambda: (converted(call.argument(0, "model"), "float"), call.run())[1]
    return None


@functools.cache
def _skip_norms_of_dora() -> None:
    """Has DoRA start its magnitudes at 1, without reading the weight.

    DoRA starts from a norm for each row of a weight, which may be packed, or too large.
    """
    layer = getattr(sys.modules.get("peft.tuners.lora.dora"), "DoraLinearLayer", None)
    if layer is None:
        return
    real = layer.update_layer

    def update_layer(self: Any, *, base_layer: Any, lora_B: Any, **others: Any) -> None:
        if lora_B.ndim > 2:  # A convolution is neither.
            real(self, base_layer=base_layer, lora_B=lora_B, **others)
        else:
            self.weight = sys.modules["torch"].nn.Parameter(base_layer.weight.new_ones(len(lora_B)))

    layer.update_layer = update_layer


def _prunes(call: Call) -> bool:
    """Whether the call's model has adapters whose ranks training may cut.

    AdaLoRA leaves out the ranks that training found needless, also under a skipped trainer.
    """
    configs = getattr(call.argument(0, "model"), "peft_config", None)
    return type(configs) is dict and any(one.peft_type == "ADALORA" for one in configs.values())


def _resized(call: Call) -> Any:
    """Resizes on the meta device, as the tables of a huge model would fill the memory."""
    model = call.owner
    for table in filter(None, (model.get_input_embeddings(), model.get_output_embeddings())):
        table.to("meta")
    takes_mean = "mean_resizing" in inspect.signature(call.function).parameters
    resized = call.run(mean_resizing=False) if takes_mean else call.run()
    for table in filter(None, (model.get_input_embeddings(), model.get_output_embeddings())):
        table.to_empty(device="cpu")
    model.tie_weights()
    _fill(model)
    return resized


def _quantization_config(call: Call) -> Any:
    """Returns the config, or its bare settings if it needs a library that is absent.

    Only its presence counts, so the library that it asks for need not be installed.
    """
    try:
        return call.run()
    except ImportError:
        return types.SimpleNamespace(**call.kwargs)


def _refuse_download(call: Call) -> Any:
    raise NeedsDataError(f"{call.module}.{call.name} would download weights")


def _from_pretrained(call: Call) -> Any:
    kind = call.owner
    if _PREPROCESSORS.search(kind.__name__):
        meet_data()
        return _tokenizer_at_hand(call)
    if kind.__name__.endswith("Config"):
        return call.function(*call.args, **guessed_sizes.guessed_settings(call.kwargs))
    if call.library == "peft" and call.args and is_model(call.args[0]):
        peft = sys.modules["peft"]
        config = peft.PeftConfig.from_pretrained(call.argument(1, "model_id"))
        config.inference_mode = not call.kwargs.get("is_trainable", False)
        return marks.mark(peft.get_peft_model(call.args[0], config))
    if call.library != "transformers":
        return _refuse_download(call)
    if is_unknown(call.argument(0, "")):
        raise NeedsDataError("the model's name depends on the data")
    model = _from_config(kind, call.argument(0, "pretrained_model_name_or_path"), call.kwargs)
    meet_data()
    return model


def _tokenizer_at_hand(call: Call) -> Any:
    """Returns the real tokenizer if its files are in a folder or the cache, or else an unknown."""
    if "Tokenizer" in call.owner.__name__ and not call.unknowns:
        with contextlib.suppress(Exception):  # Each release fails in its own ways.
            tokenizer = call.run(local_files_only=True)
            # Without its files, release 5 makes an empty one.
            has_file = sys.modules["transformers.utils"].has_file
            files = ("tokenizer.json", *tokenizer.vocab_files_names.values())
            if any(has_file(tokenizer.name_or_path, one, local_files_only=True) for one in files):
                return tokenizer
    return unknown("result")


def _from_config(kind: Any, name: Any, asked: dict[str, Any]) -> Any:
    torch, transformers = sys.modules["torch"], sys.modules["transformers"]
    settings = {key: value for key, value in asked.items() if key not in _HOW_TO_LOAD}
    config = settings.pop("config", None)
    if not isinstance(config, transformers.PretrainedConfig):
        reader = getattr(kind, "config_class", None) or transformers.AutoConfig
        config = reader.from_pretrained(config or name, **guessed_sizes.guessed_settings(settings))
    dtype = asked.get("dtype") or asked.get("torch_dtype")
    # Since release 5, a model is loaded in the dtype that it was saved in.
    if dtype == "auto" or (dtype is None and int(transformers.__version__.split(".")[0]) >= 5):
        dtype = vars(config).get("dtype") or vars(config).get("torch_dtype")
        if dtype is None:
            notes.report(Assumed(f"the config of {name} names no dtype; it is taken as float32"))
    dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype or torch.float32
    packing = vars(config).pop("quantization_config", None) or asked.get("quantization_config")
    if not packing and (asked.get("load_in_4bit") or asked.get("load_in_8bit")):
        packing = asked
    # Before release 4.56, a config only happens to hold a "dtype" that its file has.
    release = tuple(map(int, transformers.__version__.split(".")[:2]))
    keyword = "dtype" if release >= (4, 56) else "torch_dtype"
    options = {keyword: dtype}
    if hasattr(kind, "from_config") and "trust_remote_code" in asked:
        options["trust_remote_code"] = asked["trust_remote_code"]
    with _no_initial_values():
        model = (getattr(kind, "from_config", None) or kind._from_config)(config, **options)
    model.tie_weights()
    if packing:
        _pack(model, packing if isinstance(packing, dict) else vars(packing))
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


def _pack(model: Any, packing: dict[str, Any]) -> None:
    """Puts placeholders in place of the weights that would be quantized.

    Quantized weights are packed in a way of their own, so sending one is of unknown size.
    """
    torch, head = sys.modules["torch"], model.get_output_embeddings()
    is_4_bits = packing.get("load_in_4bit") or packing.get("_load_in_4bit")
    dtype = (is_4_bits and packing.get("bnb_4bit_compute_dtype")) or "float32"
    model.fedcount_packed = True
    for layer in model.modules():
        if type(layer).__name__ in ("Linear", "Conv1D") and layer is not head:
            # peft makes the layer's adapters in this dtype, and by default widens them later.
            layer.compute_dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype
        if type(layer).__name__ == "Linear" and layer is not head:
            layer.weight = torch.nn.Parameter(placeholder_tensor(), requires_grad=False)
        elif type(layer).__name__ == "Conv1D":
            # peft reads this layer's widths from its weight, by this name if it is there.
            layer.weight.ds_shape = layer.weight.shape
            layer.weight.data = placeholder_tensor()


def _fill(model: Any) -> None:
    """Gives values to the weights, which were left as whatever their memory held."""
    parameters = list(model.parameters())
    elements = sum(parameter.numel() for parameter in parameters)
    huge = elements > marks.MOST_ELEMENTS / 2 or hasattr(model, "fedcount_packed")
    for parameter in parameters:
        if huge and parameter.numel() > _LARGE:
            parameter.fedcount_untouched = True
        else:
            parameter.data.copy_(marks.noise_like(parameter.detach()))
    marks.mark(model)


def _store(owner: Any, name: str, value: Any) -> bool | None:
    if not is_a(owner, "transformers", "PretrainedConfig"):
        return None
    if not name.endswith("token_id"):
        setattr(owner, name, guessed_sizes.guessed_setting(name, value))
    return True


LIBRARY = Library(rule, keeps_models=lambda call: call.origin in _KEEP_MODELS, store=_store)
