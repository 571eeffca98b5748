"""From what a user names, a file, a folder or a checkpoint's prefix, to a model's files."""

import os
import re
from pathlib import Path

from fedcount._core.errors import FedcountError, MissingFileError, naming, some, suggestion
from fedcount._formats import presence, table
from fedcount._formats.candidate import Candidate
from fedcount._formats.locating import shard_names
from fedcount._formats.locating.located import Located
from fedcount._formats.tensorflow import checkpoint_names

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
KERAS_WEIGHTS = ("model.weights.h5", "model.weights.json")
_OF_A_CHECKPOINT = (".pb", ".pbtxt", ".meta", ".index")
_ORBAX_FILES = frozenset(["_METADATA", "_CHECKPOINT_METADATA", "manifest.ocdbt"])
# A package of Core ML, and a compiled model.
_CORE_ML_FILES = ("Data/com.apple.CoreML", "coremldata.bin")
# Where a folder has no model, reading one of these gives an error that says what it is.
_REFUSED = (".distcp", ".mlmodel", ".mlpackage", ".mlmodelc", ".joblib")
_NUMBERED = re.compile(r"(.*?)(\d{1,30})")


def exists(path: Path) -> bool:
    return os.path.lexists(path) or checkpoint_names.exists(checkpoint_names.prefix_of(path))


def locate(path: Path) -> Located:
    presence.check_not_dangling(path)
    if os.path.isdir(path):
        return _in_folder(path)
    if _is_state_file(path):
        return _checkpoint(checkpoint_names.named_by(path))
    prefix = checkpoint_names.prefix_of(path)
    if os.path.exists(path) and (prefix == path or not checkpoint_names.exists(prefix)):
        if ".data-" in path.name and prefix != path:
            raise MissingFileError(
                f"a checkpoint's values, but its index {prefix.name}.index is missing"
            )
        return _file(path)
    if os.path.exists(path) or (
        checkpoint_names.exists(prefix) and (prefix == path or "?" in path.name)
    ):
        return _checkpoint(prefix)
    for parent in path.parents:
        presence.check_named(parent)
    near = os.listdir(path.parent) if os.path.isdir(path.parent) else []
    raise MissingFileError(
        f"no such file, folder or checkpoint{suggestion(path.name, near[:10_000])}"
    )


def _is_state_file(path: Path) -> bool:
    """Whether it is the text file in which TensorFlow names its latest checkpoint.

    A binary file named `checkpoint` is a model itself.
    """
    if path.name != checkpoint_names.STATE_FILE or not presence.is_there(path):
        return False
    return os.path.isfile(path) and Candidate(path).start is not None


def _file(path: Path) -> Located:
    """Locates the model that a file belongs to: for a shard, the whole of it."""
    if indexed := shard_names.index_of(path):
        index, shards = indexed
        if absent := [shard.name for shard in shards if not os.path.exists(shard)]:
            return Located(path, missing=f"{path.name} is one shard, and {some(absent)} is missing")
        counted = f"{path.name} is one of {len(shards)} shards, so all of {index.name} is counted"
        return Located(index, warnings=(counted,) if len(shards) > 1 else ())
    if shard_names.set_of(path.name) or shard_names.is_of_one_device(path):
        return Located(path, missing=f"{path.name} is one shard, and no index beside it lists it")
    if shard_names.is_part_of_deepspeed(path.name):
        return Located(path, missing=f"{path.name} is one part of a checkpoint of DeepSpeed")
    return Located(path)


def _checkpoint(prefix: Path) -> Located:
    """Locates a checkpoint, or else the SavedModel around it, which has its roles."""
    if prefix.name == "variables" and (folder := prefix.absolute().parent).name == "variables":
        for name in SAVED_MODEL_FILES:
            if presence.is_there(folder.parent / name):
                return Located(folder.parent / name)
    return Located(prefix, "tensorflow.checkpoint:read")


def _in_folder(folder: Path) -> Located:
    from fedcount._formats.locating import folder_models, hub

    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    for name in SAVED_MODEL_FILES:
        if name in names and presence.is_there(folder / name):
            return Located(folder / name)
    if {"config.json", "metadata.json"} <= set(names) and set(KERAS_WEIGHTS) & set(names):
        return Located(folder, "keras.files:read_unzipped")
    if not _ORBAX_FILES.isdisjoint(names):
        raise FedcountError(
            "an Orbax checkpoint, which isn't read; restore it, and pass the result to `describe`"
        )
    if any(os.path.lexists(folder / name) for name in _CORE_ML_FILES):
        raise FedcountError(table.CORE_ML.name + table.CORE_ML.refusal)
    if snapshot := hub.snapshot(folder, names):
        return _in_folder(snapshot)
    models = folder_models.by_suffix(folder, names)
    if not hub.is_for_transformers(names) and (checkpoint := _checkpoint_in(folder, names)):
        others = [name for name in models if not name.lower().endswith(_OF_A_CHECKPOINT)]
        return _naming_the_rest(
            checkpoint, [name for name in others if not checkpoint_names.is_table(folder / name)]
        )
    if loaded := hub.weights(folder, names, models):
        located = Located(loaded[0], more=tuple(loaded[1:])).warning(*hub.adapter_warnings(loaded))
        others = [*models, *checkpoint_names.among(folder, names), *hub.parts(folder, names)]
        return _naming_the_rest(located, list(dict.fromkeys(others)))
    unmarked = folder_models.by_content(folder, names)
    if not models and (version := _in_subfolder(folder, names)):
        return version
    if not (models or unmarked):
        # Reading a stale index says which shard is missing.
        if stale := [n for n in filter(shard_names.is_index, names) if hub.is_known_name(n)]:
            return Located(folder / stale[0])
        if refused := [name for name in names if name.endswith(_REFUSED)]:
            with naming(refused[0]):
                return locate(folder / refused[0])
        raise FedcountError("the folder holds no model that fedcount reads")
    first, *more = (folder / name for name in folder_models.choose(models or unmarked))
    presence.check_named(first)
    located = locate(first)
    if more:
        located = Located(first, more=tuple(more), missing="the folder holds shards, but no index")
    return _naming_the_rest(located, [*models, *unmarked])


def _checkpoint_in(folder: Path, names: list[str]) -> Located | None:
    if _is_state_file(folder / checkpoint_names.STATE_FILE):
        return locate(folder / checkpoint_names.STATE_FILE)
    if not (prefixes := checkpoint_names.among(folder, names)):
        return None
    name, warnings = _latest(prefixes)
    return _checkpoint(folder / name).warning(*warnings)


def _in_subfolder(folder: Path, names: list[str]) -> Located | None:
    """Locates the model in the latest version's folder, if there are such folders.

    TensorFlow Serving, TFF and Hugging Face's Trainer keep each version in a folder.
    """
    from fedcount._formats.locating import hub

    saved = [n for n in names if any(os.path.lexists(folder / n / f) for f in SAVED_MODEL_FILES)]
    if not (versions := saved or hub.subfolders(folder, names)):
        return None
    # The latest version may be a link to nothing.
    lost = [n for n in names if _NUMBERED.fullmatch(n) and not os.path.exists(folder / n)]
    name, warnings = _latest([*versions, *lost])
    presence.check_named(folder / name)
    return _in_folder(folder / name).warning(*warnings)


def _naming_the_rest(located: Located, models: list[str]) -> Located:
    counted = [path.name for path in (located.path, *located.more)]
    if not (rest := [name for name in models if name not in counted]):
        return located
    return located.warning(f"{counted[0]} is counted; the folder also holds {some(rest)}")


def _latest(names: list[str]) -> tuple[str, tuple[str, ...]]:
    from fedcount._formats.locating import folder_models

    if len(names) == 1:
        return names[0], ()
    matches = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    if len(matches) < len(names) or len({match[1] for match in matches}) > 1:
        raise folder_models.several(names)
    name = max(matches, key=lambda match: int(match[2]))[0]
    return name, (f"the folder holds {len(names)} versions; this is the latest, {name}",)
