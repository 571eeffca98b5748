"""Finds a quantizer's settings in a model's config."""

import contextlib
from collections.abc import Mapping
from typing import Any

# A key with "quant" in its name may be the architecture's, as a VQ-VAE's `num_quantizers` is.
_DECLARATIONS = (
    *("quantization", "quantization_config", "compression_config", "quantize_config"),
    *("quant_config", "quantization_bit", "quantization_bits", "quantization_method"),
    *("quant_method", "load_in_4bit", "load_in_8bit"),
)


def settings_in(config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the quantization that a config declares, or any part such as `text_config`.

    The result is empty only if it declares none.
    """
    holders = [config]
    for holder in holders:
        holders += [
            v for k, v in holder.items() if k.endswith("_config") and isinstance(v, Mapping)
        ]
        declared = {key: holder[key] for key in _DECLARATIONS if holder.get(key)}
        for found in declared.values():
            if isinstance(found, Mapping):
                return dict(found) | _common_width(found.get("config_groups"))
        if declared:
            return declared
    return {}


def settings_of(config: object) -> dict[str, Any]:
    """Returns the quantization that a live config of transformers declares."""
    declared: dict[str, Any] = {key: getattr(config, key, None) for key in _DECLARATIONS}
    return settings_in(
        {k: v.to_dict() if hasattr(v, "to_dict") else v for k, v in declared.items()}
    )


def _common_width(groups: Any) -> dict[str, int]:
    """Returns the width that all of compressed-tensors' groups of layers have, if they agree."""
    with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
        (bits,) = {group["weights"]["num_bits"] for group in groups.values()}
        return {"num_bits": bits}
    return {}
