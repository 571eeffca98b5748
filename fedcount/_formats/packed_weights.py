"""Unpacks the quantized weights of a model's files, by their own values and their config."""

import contextlib
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedcount._core import disk, dtypes, limits, text
from fedcount._core.errors import FedcountError
from fedcount._formats.stored import Contents
from fedcount._roles import packing
from fedcount._roles.packing import configs
from fedcount._roles.packing.weights import Evidence

# Where the tools of GPTQ, AWQ, ModelOpt and others leave their settings.
_OWN_CONFIGS = (
    *("quantize_config.json", "quant_config.json"),
    *("hf_quant_config.json", "quantization_config.json"),
)


def counted(contents: Contents, file: Path) -> Contents:
    """Unpacks the weights of `file`, with all its shards, as a weight and its scales may part."""
    folder = file.parent
    by_path = {item.tensor.path: item for item in contents.stored}

    def values(path: str) -> list[int] | None:
        pieces = by_path[path].pieces
        return pieces and [n for piece in pieces() for part in piece.chunks for n in part.tolist()]

    @functools.cache
    def common() -> dict[str, Any]:
        found = configs.settings_in(_config(folder / "config.json"))
        for name in _OWN_CONFIGS:
            if not found and (own := _config(folder / name)):
                found = own["quantization"] if isinstance(own.get("quantization"), dict) else own
        # torchao's own key.
        return found | (
            {"metadata": contents.metadata} if "tensor_names" in contents.metadata else {}
        )

    @functools.lru_cache(maxsize=1)
    def settings(layer: str) -> Mapping[str, Any]:
        """Returns a layer's settings. MLX lists the layers that differ from the rest."""
        own = common().get(layer)
        return common() | own if isinstance(own, dict) else common()

    evidence = Evidence(values, settings, is_state_dict=contents.is_module)
    contents = contents.with_tensors(*packing.counted(contents.tensors, evidence))
    # "dense" is how compressed-tensors says that it left the weights as they were.
    if _has_only_wide_weights(contents, file) and common() and common().get("format") != "dense":
        return contents.as_lower_bound(
            "the config says that the model is quantized, but fedcount finds no quantized weight"
            " and can't rule out packed ones"
        )
    return contents


def _has_only_wide_weights(contents: Contents, file: Path) -> bool:
    """Whether it has matrices, none of them quantized, and is no adapter of the config's model."""
    weights = [tensor for tensor in contents.tensors if tensor.role == "model"]
    if any(t.shape is None or (dtypes.BITS.get(t.dtype) or 0) <= 8 for t in weights):
        return False
    is_adapter = file.name.startswith("adapter_") or any("lora_" in t.path for t in weights)
    return not is_adapter and any(len(t.shape or ()) > 1 for t in weights)


def _config(path: Path) -> dict[str, Any]:
    """Returns the object in a JSON file, or nothing, so that a layout that needs it is unknown."""
    with contextlib.suppress(FedcountError, OSError):
        return text.json_object(disk.read_bytes(path, limits.HEADER_BYTES), "the config")
    return {}
