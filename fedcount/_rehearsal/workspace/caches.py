"""The one exception to the rule that nothing changes: caches of downloads and of compiled code."""

import contextlib
import importlib.machinery
import importlib.util
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fedcount._rehearsal.workspace.folder import Workspace, is_under


class _Home(NamedTuple):
    """A library's home, and its caches there. The rest of a home may be the user's own."""

    variable: str
    default: str
    caches: tuple[str, ...]


_HOMES = (
    _Home("HF_HOME", "{cache}/huggingface", ("hub", "datasets", "xet", "modules")),
    _Home("TORCH_HOME", "{cache}/torch", ("hub",)),
    _Home("KERAS_HOME", "~/.keras", ("datasets", "models")),
    _Home("XDG_CACHE_HOME", "~/.cache", ("kagglehub", "pip", "uv", "torch_extensions")),
    _Home("HOME", "~", ("tensorflow_datasets", "scikit_learn_data", "nltk_data", ".medmnist")),
    _Home("HOME", "~", (".triton", ".nv")),  # A GPU's bytecode.
)
# These name a cache itself. One may be set to a folder such as /scratch/me, which has the user's
# files too, so it counts only if its name says that it is a cache.
_VARIABLES = """HF_HUB_CACHE HF_DATASETS_CACHE HF_XET_CACHE HUGGINGFACE_HUB_CACHE TRANSFORMERS_CACHE
KAGGLEHUB_CACHE PIP_CACHE_DIR UV_CACHE_DIR TFDS_DATA_DIR SCIKIT_LEARN_DATA TORCH_EXTENSIONS_DIR
TRITON_CACHE_DIR CUDA_CACHE_PATH""".split()
_NAME_OF_A_CACHE = re.compile(
    "cache|hub$|tensorflow_datasets|tfds|scikit_learn_data", re.IGNORECASE
)


def of_downloads(folders: Sequence[str]) -> list[str]:
    """Returns the caches' real paths. None holds the home folder or one of the program's."""
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    named = [
        os.path.join(os.environ.get(home.variable) or home.default.format(cache=cache), name)
        for home in _HOMES
        for name in home.caches
    ]
    given = (os.environ.get(variable, "") for variable in _VARIABLES)
    named += [path for path in given if _NAME_OF_A_CACHE.search(Path(path).name)]
    real = {os.path.realpath(Path(folders[0], os.path.expanduser(one))) for one in named}
    users = [*folders, os.path.realpath(os.path.expanduser("~"))]
    return sorted(cache for cache in real if not any(is_under(one, [cache]) for one in users))


def divert_bytecode(space: Workspace | None, is_own: Callable[[str], bool]) -> None:
    """In the child: drops the program's bytecode, and saves a library's for `keep_bytecode`.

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
