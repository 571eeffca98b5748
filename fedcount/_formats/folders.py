"""From what a user names, a file, a folder or a checkpoint's prefix, to one file."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from fedcount._core.errors import FedcountError, MissingFileError, some, suggestion
from fedcount._formats import table
from fedcount._formats.tensorflow import checkpoint_names

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_READ = tuple(suffix for row in table.FORMATS if row.reader for suffix in row.suffixes)
_INDEXES = tuple(suffix for suffix in _READ if suffix.endswith(".json"))
_REFUSED = tuple(suffix for row in table.FORMATS if row.refusal for suffix in row.suffixes)
_NUMBERED = re.compile(r"(.*?)(\d{1,30})")


class Located(NamedTuple):
    """A file; or a model of several files, which has a `reader` of its `path`."""

    path: Path
    reader: str = ""
    warnings: tuple[str, ...] = ()


def exists(path: Path) -> bool:
    return os.path.exists(path) or checkpoint_names.exists(checkpoint_names.prefix_of(path))


def locate(path: Path) -> Located:
    if os.path.isdir(path):
        return _in_folder(path)
    prefix = checkpoint_names.prefix_of(path)
    if (
        os.path.isfile(path)
        and path.name == checkpoint_names.STATE_FILE
        and not checkpoint_names.is_table(path)
    ):
        return _checkpoint(checkpoint_names.named_by(path))
    if os.path.exists(path) and (prefix == path or not checkpoint_names.exists(prefix)):
        if ".data-" in path.name and prefix != path:
            raise MissingFileError(
                f"a checkpoint's values, but its index {prefix.name}.index is missing"
            )
        return Located(path)
    if os.path.exists(path) or (
        checkpoint_names.exists(prefix) and (prefix == path or "?" in path.name)
    ):
        return _checkpoint(prefix)
    near = os.listdir(path.parent) if os.path.isdir(path.parent) else []
    raise MissingFileError(
        f"no such file, folder or checkpoint{suggestion(path.name, near[:10_000])}"
    )


def _checkpoint(prefix: Path, *warnings: str) -> Located:
    """The variables of a SavedModel get their roles from it."""
    if prefix.name == "variables" and (folder := prefix.absolute().parent).name == "variables":
        for name in SAVED_MODEL_FILES:
            if (folder.parent / name).is_file():
                return Located(folder.parent / name)
    return Located(prefix, "tensorflow.checkpoint:read", warnings)


def _in_folder(folder: Path) -> Located:
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    for name in SAVED_MODEL_FILES:
        if name in names:
            return Located(folder / name)
    if (folder / checkpoint_names.STATE_FILE).is_file():
        return locate(folder / checkpoint_names.STATE_FILE)
    if {"config.json", "metadata.json"} <= set(names) and any(
        n.endswith(".weights.h5") for n in names
    ):
        return Located(folder, "keras.files:read_unzipped")
    if prefixes := checkpoint_names.among(folder, names):
        name, warnings = _latest(prefixes)
        return _checkpoint(folder / name, *warnings)
    for suffixes in (_INDEXES, _READ, _REFUSED):
        if files := [n for n in names if n.endswith(suffixes) and (folder / n).is_file()]:
            if len(files) > 1:
                raise _several(files)
            return locate(folder / files[0])
    # TensorFlow Serving and TFF's program state keep each version in a numbered folder.
    versions = [
        n for n in names if any((folder / n / file).is_file() for file in SAVED_MODEL_FILES)
    ]
    if not versions:
        raise FedcountError("the folder holds no model that fedcount reads")
    name, warnings = _latest(versions)
    return _in_folder(folder / name)._replace(warnings=warnings)


def _latest(names: list[str]) -> tuple[str, tuple[str, ...]]:
    if len(names) == 1:
        return names[0], ()
    matches = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    if len(matches) < len(names) or len({match[1] for match in matches}) > 1:
        raise _several(names)
    name = max(matches, key=lambda match: int(match[2]))[0]
    return name, (f"the folder holds {len(names)} versions; this is the latest, {name}",)


def _several(names: list[str]) -> FedcountError:
    return FedcountError(f"the folder holds several models; name one of {some(names, 10)}")
