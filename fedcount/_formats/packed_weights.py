"""Unpacks the quantized weights of a model's files, by their own values and their config."""

import contextlib
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedcount._core import disk, limits, text
from fedcount._core.errors import FedcountError
from fedcount._formats.stored import Contents
from fedcount._roles import packing

# Where GPTQ's and AWQ's own tools leave their settings.
_OWN_CONFIGS = ("quantize_config.json", "quant_config.json")


def counted(contents: Contents, folder: Path) -> Contents:
    """Takes all of a model's shards at once, as a weight and its scales may lie apart."""
    by_path = {item.tensor.path: item for item in contents.stored}

    def values(path: str) -> list[int] | None:
        pieces = by_path[path].pieces
        return pieces and [n for piece in pieces() for part in piece.chunks for n in part.tolist()]

    @functools.cache
    def common() -> dict[str, Any]:
        found = packing.settings_in(_config(folder / "config.json"))
        for name in _OWN_CONFIGS:
            found = found or _config(folder / name)
        # torchao's own key.
        return found | (
            {"metadata": contents.metadata} if "tensor_names" in contents.metadata else {}
        )

    @functools.lru_cache(maxsize=1)
    def settings(layer: str) -> Mapping[str, Any]:
        """MLX lists the layers that differ from the rest."""
        own = common().get(layer)
        return common() | own if isinstance(own, dict) else common()

    return contents.with_tensors(
        *packing.counted(contents.tensors, packing.Evidence(values, settings))
    )


def _config(path: Path) -> dict[str, Any]:
    """Without a sound config, a layout that needs one stays unknown."""
    with contextlib.suppress(FedcountError, OSError):
        return text.json_object(disk.read_bytes(path, limits.HEADER_BYTES), "the config")
    return {}
