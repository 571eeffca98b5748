"""How the shards of one model are named, and the index that lists them."""

import os
import re
from pathlib import Path
from typing import Any

from fedcount._core import disk, limits, text
from fedcount._core.errors import FedcountError, naming

# A variant, as in `model.safetensors.index.fp16.json`, may follow "index".
_INDEX = re.compile(r".+\.(index(\.[\w-]+)?|weights)\.json", re.IGNORECASE)
# Without leading zeros, `fold-1-of-5.pt` is as likely to be a whole model.
_NUMBERED = re.compile(
    r"(?P<before>.*[-_](?=0\d{3})|(pytorch_)?model-)\d{1,6}"
    r"(?P<after>-of-(?P<count>\d{1,6})(\..*)?)"
)
_OF_DEEPSPEED = re.compile(
    r"((layer_\d+_)?expert_\d+_mp_rank_\d+_|layer_\d+-model_\d+-)model_states\.pt"
    r"|expp_rank_\d+_mp_rank_\d+_optim_states\.pt"
)


def is_index(name: str) -> bool:
    return bool(_INDEX.fullmatch(name))


def set_of(name: str) -> str | None:
    """Returns `model-*-of-00003.bin` for any shard of that set, and `None` for another name."""
    match = _NUMBERED.fullmatch(name)
    return f"{match['before']}*{match['after']}" if match and int(match["count"]) > 1 else None


def is_of_one_device(path: Path) -> bool:
    """Whether it is one of several files such as Llama's `consolidated.00.pth`, one a device."""
    match = re.fullmatch(r"consolidated\.(\d\d)\.\w+", path.name)
    if not match:
        return False
    return match[1] != "00" or os.path.lexists(path.with_name(f"consolidated.01{path.suffix}"))


def is_part_of_deepspeed(name: str) -> bool:
    """Whether DeepSpeed saves under this name one expert, one stage's layer or one rank's state."""
    return bool(_OF_DEEPSPEED.fullmatch(name))


def in_map(folder: Path, weight_map: dict[str, Any]) -> list[Path]:
    """Returns each shard that an index's `weight_map` names, once.

    Keras gives a list of shards for a layer that spans several.
    """
    values = (value if isinstance(value, list) else [value] for value in weight_map.values())
    names = [name for value in values for name in value]
    if all(isinstance(name, str) for name in names):
        names = list(dict.fromkeys(names))
    return list(dict.fromkeys(disk.inside(folder, name) for name in names))


def listed_by(index: Path) -> list[Path] | None:
    """Returns the shards that an index lists, or `None` if the file is no sound index."""
    try:
        with naming(index):
            document = text.json_object(disk.read_bytes(index, limits.HEADER_BYTES), "the index")
            weight_map = document.get("weight_map")
            return in_map(index.parent, weight_map) if isinstance(weight_map, dict) else None
    except FedcountError:
        return None


def is_stale(index: Path) -> bool:
    """Says whether all its shards are gone, as after a download of one format only."""
    shards = listed_by(index)
    return shards is not None and not any(map(os.path.lexists, shards))


def index_of(shard: Path) -> tuple[Path, list[Path]] | None:
    """Returns the index beside `shard` that lists it, and all that it lists."""
    if not os.access(shard.parent, os.R_OK):
        return None
    for name in sorted(filter(is_index, os.listdir(shard.parent))):
        if shard in (shards := listed_by(shard.parent / name) or []):
            return shard.parent / name, shards
    return None
