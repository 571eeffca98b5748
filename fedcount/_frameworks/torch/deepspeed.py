"""A live mixture of experts of DeepSpeed, of which each rank holds an equal share."""

import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from fedcount._frameworks.torch import tensors
from fedcount._roles import sharding

A_SHARE = "DeepSpeed split the experts over its ranks, and these are one rank's"


def is_a_share(parameter: Any) -> bool:
    """Whether it belongs to experts that DeepSpeed split over more than one rank."""
    flags = vars(parameter)
    group = re.fullmatch(r"ep_size_(\d+)", str(flags.get("group_name")))
    return flags.get("allreduce") is False and group is not None and int(group[1]) > 1


def other_ranks_experts(held: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Yields each tensor of the other ranks' experts, which are copies of the first one here.

    With each, on the meta device, come its own key and the key of the tensor that it is like.
    """
    torch = sys.modules["torch"]
    gates = {key: tensors.leaf(held[key]).shape for key in held if key.endswith(sharding.GATE)}
    for layer, (wanted, present) in sharding.experts_by_layer(held, gates).items():
        first = f"{layer}{sharding.EXPERTS}0."
        template = {k: v for k, v in held.items() if k.startswith(first) and torch.is_tensor(v)}
        for number in range(len(present), wanted or 0):
            for key, tensor in template.items():
                if (shape := tensors.leaf(tensor).shape) is not None:
                    copy = torch.empty(shape, dtype=tensor.dtype, device="meta")
                    yield f"{layer}{sharding.EXPERTS}{number}.{key[len(first) :]}", key, copy
