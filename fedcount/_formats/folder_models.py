"""The model files in a folder, and which one of them the folder stands for."""

import os
from pathlib import Path

from fedcount._core.errors import FedcountError, some
from fedcount._formats import hub, shard_names, stand_ins, table
from fedcount._formats.candidate import Candidate

_SUFFIXES = tuple(suffix for row in table.FORMATS for suffix in row.suffixes)
_EXPORTS = tuple(suffix for row in table.FORMATS if row.is_export for suffix in row.suffixes)
# Vocabularies and data sets have these too, so the content decides.
_VAGUE = (".bin", ".tar")


def by_suffix(folder: Path, names: list[str]) -> list[str]:
    """Returns each model's file. An index stands for its shards, unless it is stale."""
    found = [
        name
        for name in names
        if not os.path.isdir(folder / name) and _is_named_as_a_model(folder / name)
    ]
    listed: set[Path] = set()
    for index in list(filter(shard_names.is_index, found)):
        shards = shard_names.listed_by(folder / index) or []
        if shards and not any(map(os.path.lexists, shards)):
            found.remove(index)
        listed.update(shards)
    return [name for name in found if folder / name not in listed]


def by_content(folder: Path, names: list[str]) -> list[str]:
    """Returns the models that no suffix marks."""
    return [
        name
        for name in names
        if not name.lower().endswith(_SUFFIXES)
        and os.path.isfile(folder / name)
        and _is_a_model(folder / name, if_unreadable=False)
    ]


def choose(models: list[str]) -> list[str]:
    """Returns one file, or the shards of one set. Whatever is left must be a copy of it."""
    indexes = list(filter(shard_names.is_index, models))
    # transformers too takes a whole file before an index of the same name.
    wholes = [name for name in models if f"{name}.index.json" in indexes]
    originals = [name for name in models if not is_export(name)]
    # Nothing is exported from bare arrays, so beside them an export is a model of its own.
    if all(name.lower().endswith(".npz") for name in originals):
        originals = models
    chosen = wholes or indexes or originals
    sets = {shard_names.set_of(name) for name in chosen}
    if len(chosen) == 1 or (len(sets) == 1 and None not in sets):
        return chosen
    # As `model.safetensors` beside the `model.pt` that it was converted from.
    rest = [name for name in chosen if not name.lower().endswith(table.PYTORCH.suffixes)]
    if len(rest) == 1 and len({name.rpartition(".")[0] for name in chosen}) == 1:
        return rest
    raise several(chosen)


def is_export(name: str) -> bool:
    return name.lower().endswith(_EXPORTS)


def several(names: list[str]) -> FedcountError:
    return FedcountError(f"the folder holds several models; name one of {some(names, 10)}")


def _is_named_as_a_model(path: Path) -> bool:
    name = path.name.lower()
    if shard_names.is_index(name):
        # A search index, or a tokenizer's, may be named alike.
        is_usual = name.endswith((".safetensors.index.json", ".bin.index.json", ".weights.json"))
        return is_usual or bool(shard_names.listed_by(path))
    if not name.endswith(_SUFFIXES) or hub.is_training_state(name):
        return False
    is_vague = name.endswith(_VAGUE) and not hub.is_known_name(name)
    return not is_vague or _is_a_model(path, if_unreadable=True)


def _is_a_model(path: Path, if_unreadable: bool) -> bool:
    try:
        file = Candidate(path)
        stand_ins.refuse(file)
        rows = (*table.SIGNED, table.FLAX)
        return any(row.reader and row.suffixes and row.is_one(file) for row in rows)
    except (FedcountError, OSError):
        return if_unreadable
