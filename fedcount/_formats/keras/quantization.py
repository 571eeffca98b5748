"""What `quantize` leaves trainable in a Keras layer."""

import re
from collections.abc import Sequence
from typing import Any

from fedcount._core.tensor import Tensor

_POLICY_NAME = re.compile(r"([a-z0-9]+)[\w/-]*?_from_.*")
# A mode: where the bias is among the variables that a layer saves.
_BIAS_AT = {"int8": 1, "int4": 1, "ternary": 1, "gptq": 0, "awq": 0}
_WITHOUT_BIAS = ("Embedding", "ReversibleEmbedding")


def mode_of(config: dict[str, Any]) -> str | None:
    """Returns "int4" for a policy whose mode is "int4/128", whatever the policy's class."""
    policy = config.get("dtype")
    if isinstance(policy, dict) and isinstance(inner := policy.get("config"), dict):
        if isinstance(mode := inner.get("mode"), str):
            return mode.partition("/")[0]
        policy = inner.get("name")
    named = _POLICY_NAME.fullmatch(policy) if isinstance(policy, str) else None
    return named[1] if named else None


def is_a_kernel(tensor: Tensor) -> bool:
    """Whether a tensor is a quantized kernel.

    This shows a quantized layer that has no config of its own, as inside attention.
    """
    return tensor.dtype in ("int8", "uint8") and len(tensor.shape or ()) >= 2


def flags(class_name: str, config: dict[str, Any], names: Sequence[str]) -> list[bool] | None:
    """Says which variables of a quantized layer train, or `None` if that isn't known.

    `names` are the variables' own, or their positions as text.
    """
    mode = mode_of(config)
    if config.get("lora_rank") or class_name not in ("Dense", "EinsumDense", *_WITHOUT_BIAS):
        return None
    if mode == "float8":  # Its scales are trained too, by being overwritten.
        return [True for _ in names]
    if mode not in _BIAS_AT:
        return None
    has_bias = config.get("use_bias", True) if class_name == "Dense" else config.get("bias_axes")
    bias = ("bias", str(_BIAS_AT[mode])) if has_bias else ()
    return [name in bias for name in names]
