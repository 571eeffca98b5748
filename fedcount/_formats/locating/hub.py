"""A Hugging Face folder: which of its files transformers would load, and its cache."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from fedcount._core import disk, limits, text
from fedcount._core.errors import FedcountError, MissingFileError, naming, some
from fedcount._formats import presence
from fedcount._formats.locating import shard_names

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
# In the order that transformers tries them, each before the index of its shards. After
# them come the names of diffusers and OpenCLIP.
_PYTORCH = (
    "model.safetensors",
    "pytorch_model.bin",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.bin",
    "open_clip_model.safetensors",
    "open_clip_pytorch_model.bin",
)
_CONVERTED = ("tf_model.h5", "flax_model.msgpack")
_ONNX = "model.onnx"
_ADAPTERS = ("adapter_model.safetensors", "adapter_model.bin")
_VARIANT = re.compile(
    r"\w+\.(?P<variant>[\w-]+)\.(safetensors|bin)"
    r"|\w+\.(safetensors|bin)\.(index\.(?P<indexed>[\w-]+)|(?P<early>[\w-]+)\.index)\.json"
)
# What Trainer and Accelerate save beside a model.
_TRAINING_STATE = re.compile(
    r"(training_args|optimizer|scheduler|scaler|rng_state|sampler|dl_state_dict)(_\d+)?"
    r"\.(bin|pt|pth)"
)


def is_training_state(name: str) -> bool:
    return bool(_TRAINING_STATE.fullmatch(name))


def is_known_name(name: str) -> bool:
    """Says whether Hugging Face's libraries give this name to weights."""
    return _plain_name(name) in (*_PYTORCH, *_CONVERTED, *_ADAPTERS)


def is_for_transformers(names: Collection[str]) -> bool:
    """Says whether a folder has a config, and weights that transformers tries first."""
    return CONFIG in names and any(_plain_name(name) in _PYTORCH for name in names)


def weights(folder: Path, names: list[str], models: list[str]) -> list[Path]:
    """Returns the model's file and then its adapter's, each only if it is there.

    `models` are the model files among `names`. Without a config, a folder is taken for
    Hugging Face's only if they all have its names.
    """
    is_hubs = CONFIG in names or ADAPTER_CONFIG in names or folder.absolute().name == "onnx"
    if not is_hubs and not all(is_known_name(n) or shard_names.set_of(n) for n in models):
        return []
    model = _named_in_config(folder, names) or _first(folder, names, _PYTORCH)
    model = model or _variant(folder, names)
    # Shards that have lost their index are still the model, and no copy takes their place.
    if not model and any(map(shard_names.set_of, models)):
        return []
    model = model or _first(folder, names, _CONVERTED)
    # The others are its quantized forms, such as `model_int8.onnx`.
    if (
        not model
        and _ONNX in models
        and all(re.fullmatch(r"model(_\w+)?\.onnx", n) for n in models)
    ):
        model = folder / _ONNX
    adapter = _first(folder, names, _ADAPTERS) if ADAPTER_CONFIG in names or not model else None
    found = [path for path in (model, adapter) if path]
    for path in found:
        presence.check_named(path)
    return found


def subfolders(folder: Path, names: list[str]) -> list[str]:
    """Returns the folders in `folder` that hold weights under one of the usual names."""
    inside = {n: os.listdir(folder / n) for n in names if _is_readable_folder(folder / n)}
    found = [name for name, files in inside.items() if any(map(is_known_name, files))]
    return found or [n for n, files in inside.items() if n == "onnx" and files]


def parts(folder: Path, names: list[str]) -> list[str]:
    """Returns the further modules of a sentence-transformers model that have weights."""
    return subfolders(folder, [name for name in names if re.match(r"\d+_", name)])


def _is_readable_folder(path: Path) -> bool:
    return os.path.isdir(path) and os.access(path, os.R_OK)


def adapter_warnings(paths: list[Path]) -> list[str]:
    if paths[-1].name not in _ADAPTERS:
        return []
    if len(paths) > 1:
        return [f"the adapter {paths[-1].name} is counted with the model, as both are loaded"]
    return ["the folder holds a peft adapter; the model that it adapts isn't counted"]


def snapshot(folder: Path, names: Collection[str]) -> Path | None:
    """Returns the current snapshot, if `folder` is a model's in the cache, or its snapshots."""
    if folder.absolute().name == "snapshots":
        folder = Path(os.path.normpath(folder / os.pardir))
    elif "snapshots" not in names:
        return None
    snapshots, main = folder / "snapshots", folder / "refs" / "main"
    if not (os.path.isdir(folder / "refs") or folder.absolute().name.startswith("models--")):
        return None
    if presence.is_there(main):
        with naming(main):
            commit = text.decode(disk.read_bytes(main, limits.HEADER_BYTES)).strip()
            if not os.path.isdir(found := disk.inside(snapshots, commit)):
                raise MissingFileError(f"names the snapshot {commit}, which isn't in the cache")
        return found
    commits = sorted(name for name in os.listdir(snapshots) if not name.startswith("."))
    if len(commits) > 1:
        choices = some([f"snapshots/{commit}" for commit in commits], 10)
        raise FedcountError(f"the cache has no main branch of this model; name one of {choices}")
    return snapshots / commits[0] if commits else None


def _named_in_config(folder: Path, names: Collection[str]) -> Path | None:
    key, config = "transformers_weights", folder / CONFIG
    if CONFIG not in names or not os.path.isfile(config):
        return None
    with naming(config):
        data = disk.read_bytes(config, limits.HEADER_BYTES)
        name = text.json_object(data, "the config").get(key) if key.encode() in data else None
        return disk.inside(folder, name) if name else None


def _first(folder: Path, names: Collection[str], wanted: tuple[str, ...]) -> Path | None:
    for name in wanted:
        if name in names:
            return folder / name
        if (index := f"{name}.index.json") in names and not shard_names.is_stale(folder / index):
            return folder / index
    return None


def _variant(folder: Path, names: Collection[str]) -> Path | None:
    """Finds weights such as `model.fp16.safetensors`, where there are no plain ones."""
    variants: dict[str, str] = {}
    candidates = [name for name in names if _plain_name(name) in _PYTORCH]
    for name in sorted(candidates, key=lambda n: (_PYTORCH.index(_plain_name(n)), len(n))):
        if (match := _VARIANT.fullmatch(name)) and not (
            shard_names.is_index(name) and shard_names.is_stale(folder / name)
        ):
            variants.setdefault(match["variant"] or match["indexed"] or match["early"], name)
    if len(variants) > 1:
        choices = some(sorted(variants.values()), 10)
        raise FedcountError(f"the folder holds several variants of a model; name one of {choices}")
    return next((folder / name for name in variants.values()), None)


def _plain_name(name: str) -> str:
    """Returns a name without its variant and `.index.json`. A shard's name stays as it is."""
    if shard_names.set_of(name):
        return name
    if variant := _VARIANT.fullmatch(name):
        return f"{name.partition('.')[0]}.{variant[2] or variant[3]}"
    return name.removesuffix(".index.json")
