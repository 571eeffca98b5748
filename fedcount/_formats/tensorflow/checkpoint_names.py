"""How a checkpoint's files are named, and the `checkpoint` file that names the latest."""

import os
import re
from pathlib import Path, PureWindowsPath

from fedcount._core import disk, limits, text
from fedcount._core.errors import MissingFileError, damaged, naming

STATE_FILE = "checkpoint"
TABLE_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_V2_SUFFIX = re.compile(r"(?<=.)\.(index|meta|data-\d{5}-of-\d{5})$")
_V1_SHARD = re.compile(r"(.+)-(?:\d{5}|\?{5})-of-(\d{5})")


def is_table(path: Path) -> bool:
    if not os.path.isfile(path):
        return False
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(TABLE_MAGIC)))
        return file.read() == TABLE_MAGIC


def prefix_of(path: Path) -> Path:
    """Strips whatever marks `path` as one file of a checkpoint."""
    name = _V2_SUFFIX.sub("", path.name)
    if not os.path.exists(path.parent / f"{name}.index") and (shard := _V1_SHARD.fullmatch(name)):
        name = shard[1]
    return path.parent / name


def exists(prefix: Path) -> bool:
    return os.path.lexists(f"{prefix}.index") or bool(_v1_shards(prefix))


def among(folder: Path, names: list[str]) -> list[str]:
    """Returns the prefixes of the checkpoints that `names` belong to."""
    indexes = [name.removesuffix(".index") for name in names if name.endswith(".index")]
    tables = (prefix_of(folder / name).name for name in names if is_table(folder / name))
    return indexes or list(dict.fromkeys(tables))


def named_by(state_file: Path) -> Path:
    """Returns the prefix in a `checkpoint` file, which may have come from another machine."""
    from fedcount._formats import placeholders
    from fedcount._formats.tensorflow import proto_files
    from fedcount._protos import tensorflow

    placeholders.check_is_real(state_file)
    with naming(state_file):
        content = text.decode(disk.read_bytes(state_file, limits.HEADER_BYTES))
        state, _ = proto_files.parse_text(tensorflow.checkpoints()["CheckpointState"], content)
        name = PureWindowsPath(state.model_checkpoint_path).name
        prefix = prefix_of(disk.inside(state_file.parent, name)) if name else None
        if prefix is None or not exists(prefix):
            raise MissingFileError(f"names the checkpoint {name!r}, which isn't in its folder")
    return prefix


def v1_shards(prefix: Path) -> list[Path]:
    shards = _v1_shards(prefix)
    if shards != [prefix] and {int(shard.name[-5:]) for shard in shards} != {len(shards)}:
        raise damaged(f"the shards of {prefix.name} are not one whole set")
    return shards


def _v1_shards(prefix: Path) -> list[Path]:
    if is_table(prefix):
        return [prefix]
    if not os.path.isdir(prefix.parent):
        return []
    matches = map(_V1_SHARD.fullmatch, sorted(os.listdir(prefix.parent)))
    return [prefix.parent / match[0] for match in matches if match and match[1] == prefix.name]
