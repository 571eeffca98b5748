"""The experts of gpt-oss in MXFP4, as transformers holds them live.

They are bytes with no scale beside them. Once the model is loaded, they are no parameters at
all, but objects of Triton's kernels. Their layer knows their sizes either way.
"""

import sys
from collections.abc import Iterator
from typing import Any

CLASS_NAME = "Mxfp4GptOssExperts"
_BLOCK = 32


def packed_in(layer: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yields each weight's key, the weight, and any scales, on the meta device."""
    if type(layer).__name__ != CLASS_NAME:
        return
    torch = sys.modules["torch"]
    hidden, inner = layer.hidden_size, layer.intermediate_size
    sizes = {"gate_up_proj": (2 * inner, hidden), "down_proj": (hidden, inner)}
    for key, (outputs, inputs) in sizes.items():
        if getattr(layer, key, None) is None:  # Older releases start with `_blocks` and `_scales`.
            continue
        rows, scales = (layer.num_experts, outputs), None
        pairs = torch.empty(*rows, inputs // 2, dtype=torch.float4_e2m1fn_x2, device="meta")
        if getattr(layer, f"{key}_precision_config", None) is not None:
            scales = torch.empty(*rows, inputs // _BLOCK, dtype=torch.uint8, device="meta")
        yield key, torch.nn.Parameter(pairs, requires_grad=False), scales
