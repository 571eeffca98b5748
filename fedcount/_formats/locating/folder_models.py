"""The model files in a folder, and which one of them the folder stands for."""

import os
from pathlib import Path

from fedcount._core.errors import FedcountError, some
from fedcount._formats import placeholders, table
from fedcount._formats.candidate import Candidate
from fedcount._formats.locating import hub, shard_names

_SUFFIXES = tuple(suffix for row in table.FORMATS for suffix in row.suffixes)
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
    """Returns one file, or the shards of one set."""
    first = min(map(_precedence, models))
    rivals = [name for name in models if _precedence(name) == first]
    indexes = list(filter(shard_names.is_index, rivals))
    # transformers too takes a whole file before an index of the same name.
    wholes = [name for name in rivals if f"{name}.index.json" in indexes]
    chosen = wholes or indexes or rivals
    sets = {shard_names.set_of(name) for name in chosen}
    if len(chosen) == 1 or (len(sets) == 1 and None not in sets):
        return chosen
    raise several(chosen)


def _precedence(name: str) -> table.Precedence:
    """Returns the precedence of the format that a file's suffix marks.

    An index is named after the file that its shards replace.
    """
    whole = name.rpartition(".index")[0] if shard_names.is_index(name) else name
    rows = (row for row in table.FORMATS if whole.lower().endswith(row.suffixes))
    return next((row.precedence for row in rows), table.Precedence.FIRST)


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
        placeholders.refuse(file)
        row = next((row for row in (*table.SIGNED, table.FLAX) if row.is_one(file)), None)
        return bool(row and row.reader and row.suffixes)
    except (FedcountError, OSError):
        return if_unreadable
