"""Unpacks the quantized weights of a model's files, by their own values and their config."""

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
    """Returns `contents` with each packed weight at its shape from before it was packed.

    `contents` has all the shards of `file`, as a weight and its scales may be in different ones.
    """
    folder = file.parent
    by_path = {item.tensor.path: item for item in contents.stored}

    def values(path: str) -> list[int] | None:
        pieces = by_path[path].pieces
        return pieces and [n for piece in pieces() for part in piece.chunks for n in part.tolist()]

    unreadable: list[str] = []

    def config(name: str) -> dict[str, Any]:
        try:
            return _json_object(folder / name)
        except (FedcountError, OSError) as error:
            unreadable.append(
                f"{name} can't be read, and may say how the weights are packed: {error}"
            )
            return {}

    @functools.cache
    def common() -> dict[str, Any]:
        found = configs.settings_in(config("config.json"))
        for name in _OWN_CONFIGS:
            if not found and (own := config(name)):
                found = own["quantization"] if isinstance(own.get("quantization"), dict) else own
        # torchao's own key.
        return found | (
            {"metadata": contents.metadata} if "tensor_names" in contents.metadata else {}
        )

    @functools.lru_cache(maxsize=1)
    def settings(layer: str) -> Mapping[str, Any]:
        """Returns a layer's settings. MLX lists the layers that differ from the rest."""
        if not common() and unreadable:
            return {"quant_method": "unknown"}
        own = common().get(layer)
        return common() | own if isinstance(own, dict) else common()

    evidence = Evidence(values, settings, is_state_dict=contents.is_module)
    contents = contents.with_tensors(*packing.counted(contents.tensors, evidence))
    if unreadable and any(tensor.shape is None for tensor in contents.tensors):
        contents.warnings += unreadable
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
    matrices = [t for t in weights if len(t.shape or ()) > 1]
    return not (file.name.startswith("adapter_") or all("lora_" in t.path for t in matrices))


def _json_object(path: Path) -> dict[str, Any]:
    """Returns the object in a config, or nothing if there is no such file."""
    if not path.exists():
        return {}
    return text.json_object(disk.read_bytes(path, limits.HEADER_BYTES), "the config")
