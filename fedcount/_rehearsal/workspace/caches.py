"""The one exception to the rule that nothing changes: caches of downloads and of compiled code."""

import contextlib
import importlib.machinery
import importlib.util
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fedcount._rehearsal.workspace.folder import Workspace, is_under

# Each cache's usual place, and the variables that name another.
_CACHES = {
    "{cache}/huggingface": (
        *("HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "HF_XET_CACHE"),
        *("HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE"),
    ),
    "{cache}/torch": ("TORCH_HOME",),
    "{cache}/kagglehub": ("KAGGLEHUB_CACHE",),
    "{cache}/pip": ("PIP_CACHE_DIR",),
    "{cache}/uv": ("UV_CACHE_DIR",),
    "{keras}/datasets": (),
    "{keras}/models": (),
    "~/tensorflow_datasets": ("TFDS_DATA_DIR",),
    "~/scikit_learn_data": ("SCIKIT_LEARN_DATA",),
    "~/nltk_data": (),
    "~/.medmnist": (),
    # A GPU's bytecode.
    "{cache}/torch_extensions": ("TORCH_EXTENSIONS_DIR",),
    "~/.triton": ("TRITON_CACHE_DIR",),
    "~/.nv": ("CUDA_CACHE_PATH",),
}


def of_downloads(folders: Sequence[str]) -> list[str]:
    """Returns the caches' real paths. None holds the home folder or one of the program's."""
    places = {
        "cache": os.environ.get("XDG_CACHE_HOME") or "~/.cache",
        "keras": os.environ.get("KERAS_HOME") or "~/.keras",
    }
    named = [usual.format(**places) for usual in _CACHES]
    named += filter(None, (os.environ.get(key) for keys in _CACHES.values() for key in keys))
    real = {os.path.realpath(Path(folders[0], os.path.expanduser(one))) for one in named}
    users = [*folders, os.path.realpath(os.path.expanduser("~"))]
    return sorted(cache for cache in real if not any(is_under(one, [cache]) for one in users))


def divert_bytecode(space: Workspace | None, is_own: Callable[[str], bool]) -> None:
    """In the child: writes no bytecode for the program, and a library's for `keep_bytecode`.

    Without the libraries' bytecode, each rehearsal would compile PyTorch again.
    """
    loader: Any = importlib.machinery.SourceFileLoader
    write, prefix = loader.set_data, space.part("bytecode") if space else ""

    def set_data(self: Any, path: str, *args: Any, **kwargs: Any) -> None:
        if not is_own(self.path):
            write(self, prefix + os.path.abspath(path), *args, **kwargs)

    loader.set_data = set_data
    # For the interpreters that the program starts, such as a data loader's workers.
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"


def keep_bytecode(space: Workspace) -> None:
    """In the parent: puts the libraries' new bytecode where Python would have."""
    top = space.part("bytecode")
    for file in Path(top).rglob("*.pyc"):
        real = str(file).removeprefix(top)
        with contextlib.suppress(OSError, ValueError):
            source = importlib.util.source_from_cache(real)
            if os.path.isfile(source):
                loader = importlib.machinery.SourceFileLoader(file.stem, source)
                loader.set_data(real, file.read_bytes())
