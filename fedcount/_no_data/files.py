"""Keeps the app from saving, sleeping and downloading.

A model that it saves is not written, and is unknown when it is read back. Whatever else it
writes goes to a folder of this world's own, where it finds it again.
"""

import functools
import os
import pathlib
import re
import tempfile
import time
from collections.abc import Callable
from typing import Any, NoReturn

from fedcount._no_data import weights
from fedcount._no_data.skipping import Call
from fedcount._no_data.unknown import is_unknown, unknown
from fedcount._no_data.world import WORLD, NeedsDataError

_SAVES = re.compile(
    r"save.*|dump(_.*)?|export|write_(index|table)|to_(csv|json|pickle|parquet)|tofile|imwrite"
)
_OPENS = ("open", "File", "ZipFile")
_WRITES = frozenset("mkdir makedirs write_text write_bytes touch FileHandler".split())
_REMOVES = frozenset("remove unlink rmdir rmtree".split())
_COPIES = frozenset("copy copy2 copyfile copytree move rename replace".split())
_READS = re.compile(
    r"open|(Zip)?File|(load|read).*|exists|is_?(file|dir)|getsize|stat|listdir|iterdir"
)
_FILE_LIBRARIES = ("os", "posix", "nt", "shutil", "pathlib", "logging")
_DOWNLOADS = re.compile(r"urlopen|urlretrieve|get_file|snapshot_download|hf_hub_download")


def rule(call: Call) -> Callable[[], Any] | None:
    name, library = call.name, call.library
    if call.function is time.sleep:
        return lambda: None
    if _DOWNLOADS.fullmatch(name) or call.module in ("requests.api", "gdown.download"):
        return functools.partial(refuse_download, f"{call.module}.{name}")
    is_read = name.startswith("read") and hasattr(call.owner, "seek")
    if is_read and getattr(call.owner, "name", None) in WORLD.unknown_files:
        return lambda: unknown("many")
    on_path = isinstance(call.owner, pathlib.Path)
    paths = [call.owner] if on_path else _paths(call)
    if not paths or not (
        _READS.fullmatch(name) or _SAVES.fullmatch(name) or library in _FILE_LIBRARIES
    ):
        return None
    if any(is_unknown(os.fspath(path)) for path in paths):
        return lambda: unknown("truth" if name.startswith(("exists", "is")) else "result")
    if _SAVES.fullmatch(name):
        return functools.partial(_not_saved, paths[0])
    if name == "loads":
        return None
    own = _own(paths[0])
    mode = str(call.argument(0 if on_path else 1, "mode", "r")) if name in _OPENS else ""
    if name in _WRITES or set(mode) & set("wax+"):
        return functools.partial(_written, call, paths[0], mode)
    if name in _REMOVES and library in _FILE_LIBRARIES:
        return _redirected(call, paths[0]) if own.exists() else lambda: None
    if name in _COPIES and library in _FILE_LIBRARIES and call.args:
        return functools.partial(_not_saved, call.args[-1])
    if not _READS.fullmatch(name) or not os.path.lexists(own):
        return None
    if str(own) in WORLD.unknown_files and not name.startswith(("exists", "is")):
        return functools.partial(_read_back, call)
    in_both = own.is_dir() and os.path.isdir(paths[0])
    return None if in_both else _redirected(call, paths[0])


def note_save(method: str, arguments: list[Any]) -> None:
    """For a method of an unknown, such as that of boosted trees which saves them."""
    paths = [one for one in arguments if isinstance(one, str | os.PathLike)]
    if paths and _SAVES.fullmatch(method) and not is_unknown(os.fspath(paths[0])):
        _not_saved(paths[0])


def refuse_download(what: str) -> NoReturn:
    raise NeedsDataError(f"{what} would download")


def _paths(call: Call) -> list[Any]:
    if isinstance(call.owner, str | bytes):
        return []
    named = [value for key, value in call.kwargs.items() if re.search(r"^f$|file|path|dir", key)]
    # What `json.dump` and its like take first is the thing to write.
    first = 1 if call.name == "dump" and call.owner is None else 0
    return [one for one in (*call.args[first:2], *named) if isinstance(one, str | os.PathLike)]


def _own(path: Any) -> pathlib.Path:
    """Where this world keeps a file. Devices and `tempfile`'s own files are left where they are."""
    whole = pathlib.Path(os.path.abspath(path))
    if whole.is_relative_to(WORLD.scratch) or whole.is_char_device():
        return whole
    return WORLD.scratch.joinpath("files", *whole.parts[1:])


def _not_saved(path: Any) -> None:
    WORLD.meet_data()
    own = _own(path)
    _make_folder(own.parent)
    # NumPy adds its suffix to a name that lacks it.
    for name in (str(own), f"{own}.npy", f"{own}.npz"):
        WORLD.unknown_files.add(name)
        if not os.path.exists(name):
            pathlib.Path(name).touch()


def _make_folder(folder: pathlib.Path) -> None:
    # What a skipped save left as a file may have been a folder, as `save_pretrained` writes.
    for above in (folder, *folder.parents):
        if str(above) in WORLD.unknown_files and above.is_file():
            above.unlink()
    folder.mkdir(parents=True, exist_ok=True)


def _read_back(call: Call) -> Any:
    if weights.is_torch_model(call.owner) or weights.is_keras_model(call.owner):
        weights.perturb(call.owner)
    elif call.owner is not None and not isinstance(call.owner, type | pathlib.Path):
        WORLD.change(call.owner)
    return unknown("data")


def _written(call: Call, path: Any, mode: str) -> Any:
    own = _own(path)
    _make_folder(own.parent)
    if call.unknowns and not mode:
        return _not_saved(path)
    if "w" in mode or not mode:
        WORLD.unknown_files.discard(str(own))
    elif not own.exists() and os.path.isfile(path):
        own.write_bytes(pathlib.Path(path).read_bytes())
    if call.name in ("mkdir", "makedirs"):
        return _make_folder(own)
    return _redirected(call, path)()


def _redirected(call: Call, path: Any) -> Callable[[], Any]:
    own = _own(path)
    if call.owner is path:
        return functools.partial(getattr(own, call.name), *call.args, **call.kwargs)
    args = [str(own) if argument is path else argument for argument in call.args]
    kwargs = {key: str(own) if value is path else value for key, value in call.kwargs.items()}
    return functools.partial(call.function, *args, **kwargs)


def use(scratch: pathlib.Path) -> None:
    WORLD.scratch = scratch
    tempfile.tempdir = str(scratch)
