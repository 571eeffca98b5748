"""Takes into the mirror the paths that the frameworks hand to their compiled code."""

import functools
import os
import types
import urllib.parse
from collections.abc import Callable
from typing import Any, NamedTuple

from fedcount._rehearsal.workspace import replacing
from fedcount._rehearsal.workspace.folder import SHARED_MEMORY, Change
from fedcount._rehearsal.workspace.mirror import Mirror
from fedcount._rehearsal.workspace.python_calls import OWN_WORK, Guard, database_file, whole


class _Saver(NamedTuple):
    """A function or method of a module, and its parameter that is a path.

    Attributes:
      change: What it does there, or None if it only reads.
      is_tree: Whether it may also change what is in a folder there.
      suffixes: What it may add to the name.
      names: Whether it returns a path, or a list of them.
    """

    name: str
    position: int
    keyword: str
    change: Change | None = None
    is_tree: bool = False
    suffixes: tuple[str, ...] = ()
    names: bool = False


_EDIT, _OVERWRITE = Change.EDIT, Change.OVERWRITE
_GFILE = "_pywrap_file_io."
_SAVERS = {
    "torch.serialization": [_Saver("save", 1, "f", _OVERWRITE), _Saver("load", 0, "f")],
    "torch.jit._serialization": [_Saver("save", 1, "f", _OVERWRITE), _Saver("load", 0, "f")],
    "torch.jit._script": [_Saver("RecursiveScriptModule.save", 1, "f", _OVERWRITE)],
    "torch.export": [_Saver("save", 1, "f", _OVERWRITE), _Saver("load", 0, "f")],
    "safetensors": [
        _Saver("serialize_file", 1, "filename", _OVERWRITE),
        _Saver("safe_open", 0, "filename"),
    ],
    "h5py._hl.files": [_Saver("make_fid", 0, "name", _EDIT)],
    "mlx.core": [
        _Saver("save", 0, "file", _OVERWRITE, suffixes=(".npy",)),
        _Saver("save_safetensors", 0, "file", _OVERWRITE, suffixes=(".safetensors",)),
        _Saver("save_gguf", 0, "file", _OVERWRITE, suffixes=(".gguf",)),
        _Saver("load", 0, "file"),
    ],
    "orbax.checkpoint": [
        _Saver(f"{kind}.{method}", 1, "directory", change)
        for kind in ("Checkpointer", "AsyncCheckpointer")
        for method, change in (("save", Change.REPLACE), ("restore", None))
    ],
    "tensorflow.python.lib.io.file_io": [
        *(_Saver(_GFILE + name, 0, "") for name in ("BufferedInputStream", "FileExists", "Stat")),
        *(_Saver(_GFILE + name, 0, "") for name in ("IsDirectory", "GetChildren", "CopyFile")),
        _Saver(_GFILE + "WritableFile", 0, "", _EDIT),
        _Saver(_GFILE + "CreateDir", 0, "", Change.MAKE),
        _Saver(_GFILE + "RecursivelyCreateDir", 0, "", Change.MAKE),
        _Saver(_GFILE + "DeleteFile", 0, "", Change.REMOVE),
        _Saver(_GFILE + "DeleteRecursively", 0, "", Change.REMOVE, is_tree=True),
        _Saver(_GFILE + "RenameFile", 0, "", Change.REMOVE),
        _Saver(_GFILE + "RenameFile", 1, "", Change.REPLACE),
        _Saver(_GFILE + "CopyFile", 1, "", _EDIT),
        _Saver("get_matching_files_v2", 0, "pattern", names=True),
    ],
    "tensorflow.python.checkpoint.checkpoint": [
        _Saver("TrackableSaver.save", 1, "file_prefix", _EDIT, suffixes=(".index",), names=True),
        _Saver("TrackableSaver.restore", 1, "save_path"),
    ],
    "tensorflow.python.training.py_checkpoint_reader": [
        _Saver("NewCheckpointReader", 0, "filepattern")
    ],
    "tensorflow.python.training.saver": [
        _Saver("Saver.save", 2, "save_path", _EDIT, suffixes=(".index",), names=True),
        _Saver("Saver.restore", 2, "save_path"),
    ],
    "tensorflow.python.saved_model.save": [
        _Saver("save_and_return_nodes", 1, "export_dir", _EDIT, is_tree=True)
    ],
    "tensorflow.python.saved_model.load": [_Saver("load_partial", 0, "export_dir")],
    "tensorflow.python.ops.summary_ops_v2": [_Saver("create_file_writer_v2", 0, "logdir", _EDIT)],
    "tensorflow.python.lib.io.tf_record": [_Saver("TFRecordWriter.__init__", 1, "path", _EDIT)],
    "dbm.gnu": [_Saver("open", 0, "filename", _EDIT)],
    "dbm.ndbm": [_Saver("open", 0, "filename", _EDIT, suffixes=(".db", ".dir", ".pag"))],
}


def redirect(mirror: Mirror, guard: Guard) -> None:
    """Replaces the savers of each library, now or once it is imported."""

    def change_module(module: types.ModuleType) -> list[replacing.Replacement]:
        replacements = []
        if module.__name__ in _OTHERS:
            name, other = _OTHERS[module.__name__]
            instead = functools.partial(other, mirror, guard)
            replacements += replacing.attribute(module, name, instead)
        for saver in _SAVERS.get(module.__name__, ()):
            instead = functools.partial(_call, mirror, guard, saver)
            replacements += replacing.attribute(module, saver.name, instead)
        return replacements

    replacing.in_modules({*_SAVERS, *_OTHERS}, change_module)


def _call(
    mirror: Mirror, guard: Guard, saver: _Saver, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
    arguments = list(args)
    holder: Any = arguments if saver.position < len(args) else kwargs
    key = saver.position if holder is arguments else saver.keyword
    given: Any = args[saver.position] if holder is arguments else kwargs.get(saver.keyword)
    if not isinstance(given, str | bytes | os.PathLike) or not (place := whole(given)):
        return function(*args, **kwargs)
    if os.path.isabs(given):
        place = mirror.place_of(place)
        kind: Any = os.fsencode if isinstance(given, bytes) else type(given)
        holder[key] = kind(place)
    only_reads = saver.name == "make_fid" and args[1] == "r"
    if saver.change and not only_reads:
        for suffix in ("", *saver.suffixes):
            guard(place + suffix, saver.change)
        if saver.is_tree:
            with OWN_WORK:
                mirror.prepare_tree(place, saver.change)
    result = function(*arguments, **kwargs)
    return _real_paths(result, mirror) if saver.names and os.path.isabs(given) else result


def _connect(
    mirror: Mirror, guard: Guard, function: Any, /, database: Any, *args: Any, **kwargs: Any
) -> Any:
    """Opens SQLite's file by its place, which a URI must escape."""
    name = os.fsdecode(database)
    uri = urllib.parse.urlsplit(name) if name.startswith("file:") else None
    path = urllib.parse.unquote(uri.path) if uri else name
    if os.path.isabs(path):
        path = mirror.place_of(path)
        database = f"file:{urllib.parse.quote(path)}?{uri.query}" if uri else path
    if place := whole(database_file(database)):
        guard(place, Change.EDIT)
    return function(database, *args, **kwargs)


def _share(
    mirror: Mirror, guard: Guard, function: Any, /, path: str, flags: int, **kwargs: Any
) -> Any:
    """Tells the guard of a new segment of shared memory, so that it is removed in the end."""
    if flags & os.O_CREAT:
        guard(f"{SHARED_MEMORY}/{path.lstrip('/')}", Change.MAKE)
    return function(path, flags, **kwargs)


# By module, a function whose argument is no plain path, and what is called in its place.
_OTHERS: dict[str, tuple[str, Callable[..., Any]]] = {
    "sqlite3.dbapi2": ("connect", _connect),
    "multiprocessing.shared_memory": ("_posixshmem.shm_open", _share),
}


def _real_paths(result: Any, mirror: Mirror) -> Any:
    if isinstance(result, list):
        return [_real_paths(one, mirror) for one in result]
    text = result.numpy() if hasattr(result, "numpy") else result
    return mirror.path_of(os.fsdecode(text)) if isinstance(text, str | bytes) else result
